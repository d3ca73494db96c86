//! The gradient of attention. A panel of queries has its scores computed again, so memory is linear in the keys.
//!
//! As in [`tiled`](super::tiled), the queries lie across the lanes. With `P` the weights, and `G` the output's gradient:
//!
//! ```text
//! slopes = P * (G Vᵀ - sum(P * G Vᵀ)) * scale      dQ = slopes K      dK = slopesᵀ Q      dV = Pᵀ G
//! ```

use tensor_core::op::{self, Scoring};

use super::tiled::Panel;
use super::{Attention, Heads, with_call};
use crate::gemm::{Rows, Strip, locate_rows, pack_panel};
use crate::layout::View;
use crate::map::Floats;
use crate::product::Target;
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Strided, Vector, copy_matrix, dispatch};

/// # Safety
/// The views must be valid and fit the op, the first four and the outputs of `f32`, and the outputs dense with their last
/// axis innermost.
pub(crate) unsafe fn gradient(
    machine: &Machine,
    op: &op::Attention,
    scoring: &Scoring,
    inputs: &[View],
    outputs: &[View],
) {
    let forward = [&inputs[..3], &inputs[4..]].concat();
    let outputs = Shared::new([0, 1, 2].map(|index| Heads::of(outputs[index])));
    // SAFETY: the output's gradient stands in for the output, and is only read. Each task writes its own head.
    unsafe {
        let grad = Floats::input(machine, inputs[3], inputs[3].is_unit(3), || (0..4).collect());
        with_call(machine, op, scoring, &forward, grad.view(), false, &|call| {
            let heads = call.items * call.heads;
            let cycles = (heads * call.queries).saturating_mul(call.keys * (3 * call.depth + 2 * call.width + 16)) / 16;
            machine.parallel_for(heads, cycles, &|task| {
                let (item, head) = (task / call.heads, task % call.heads);
                let outputs = outputs.get().map(|output| output.at(item, head));
                dispatch!(machine.isa, V => of_head::<V>(call, item, head, outputs))
            });
        });
    }
}

/// # Safety
/// The call must be valid, with the output's gradient as `out`, and have this item and head. The matrices must have room for
/// the head's gradients, in contiguous rows that nothing else uses.
#[inline(always)]
unsafe fn of_head<V: Vector>(call: &Attention, item: usize, head: usize, [of_q, of_k, of_v]: [Strided; 3]) {
    let Attention { keys, depth, width, .. } = *call;
    let [k, v] = [call.k, call.v].map(|view| Heads::of(view).at(item, head / call.group));
    let (q, grad) = (call.q.at(item, head), call.out.at(item, head));
    // An odd number of cache lines between the rows keeps them out of one another's sets.
    let pitch = keys.next_multiple_of(32) + 16;
    let (turned_keys, state) =
        (Scratch::<f32>::new(depth * pitch), Scratch::<f32>::new((depth + width + 2) * V::PANEL));
    let (scores, block) = (Scratch::<f32>::new(2 * keys * V::PANEL), Scratch::<f32>::new(V::PANEL * V::PANEL));
    let tables = Scratch::<*const f32>::new(3 * keys + depth);
    // SAFETY: each buffer was sized above for what is put in it, and the keys and the queries are among the call's.
    unsafe {
        let (weights, slopes) = (scores.ptr(), scores.ptr().add(keys * V::PANEL));
        let [key_rows, value_rows, score_rows, turned_rows] = [0, 1, 2, 3].map(|index| tables.ptr().add(index * keys));
        for key in 0..keys {
            of_k.at(key, 0).ptr.cast_mut().write_bytes(0, depth);
            of_v.at(key, 0).ptr.cast_mut().write_bytes(0, width);
        }
        copy_matrix::<V, f32>(k.transposed(), depth, keys, turned_keys.ptr(), pitch as isize);
        locate_rows(k.ptr, k.row_stride, 0..keys, key_rows);
        locate_rows(v.ptr, v.row_stride, 0..keys, value_rows);
        locate_rows(turned_keys.ptr(), pitch as isize, 0..depth, turned_rows);

        for first in (0..call.queries).step_by(V::PANEL) {
            let panel = Panel::new::<V>(call, first..call.queries.min(first + V::PANEL), state.ptr());
            let (queries, cols, seen) = (panel.queries.len(), panel.width, call.visible(panel.queries.end - 1).end);
            if seen == 0 {
                panel.queries.for_each(|query| of_q.at(query, 0).ptr.cast_mut().write_bytes(0, depth));
                continue;
            }
            panel.start::<V>(call, item, head);
            panel.scoring(call, seen, key_rows, weights).run::<V>();
            panel.adjust::<V>(call, [item, head], 0..seen, weights, slopes);
            panel.weigh::<V>(weights, seen, 0);
            pack_panel::<V, f32>(grad.at(first, 0).transposed(), width, queries, cols, panel.out);
            multiply::<V>(Rows::new(value_rows, seen, 1, width), panel.out, cols, Target::plain(slopes, cols), false);
            through_softmax::<V>(call, &panel, seen, weights, slopes);

            multiply::<V>(Rows::new(turned_rows, depth, 1, seen), slopes, cols, Target::plain(panel.q, cols), false);
            let turned = Strided { ptr: panel.q, row_stride: 1, col_stride: cols as isize };
            copy_matrix::<V, f32>(turned, queries, depth, of_q.at(first, 0).ptr.cast_mut(), of_q.row_stride);

            for (factors, rows, total, size) in [(slopes, q, of_k, depth), (weights, grad, of_v, width)] {
                locate_rows(factors, cols as isize, 0..seen, score_rows);
                for col in (0..size).step_by(V::PANEL) {
                    let own = V::PANEL.min(size - col);
                    pack_panel::<V, f32>(
                        rows.at(first, col),
                        queries,
                        own,
                        own.next_multiple_of(V::LANES),
                        block.ptr(),
                    );
                    let target = Target::plain(total.at(0, col).ptr.cast_mut(), total.row_stride as usize);
                    multiply::<V>(Rows::new(score_rows, seen, 1, queries), block.ptr(), own, target, true);
                }
            }
        }
    }
}

/// # Safety
/// These must make a valid [`Strip`].
#[inline(always)]
unsafe fn multiply<V: Vector>(rows: Rows, panel: *const f32, cols: usize, target: Target, accumulates: bool) {
    // SAFETY: the strip is valid.
    unsafe { Strip { rows, panel, cols, target, accumulates, upcoming: (panel, 0) }.run::<V>() }
}

/// Divides the `weights` by their totals, and turns their gradients, in `slopes`, into those of the unscaled scores.
///
/// # Safety
/// The panel must be valid, and both matrices hold `keys` rows of its width.
#[inline(always)]
unsafe fn through_softmax<V: Vector>(
    call: &Attention,
    panel: &Panel,
    keys: usize,
    weights: *mut f32,
    slopes: *mut f32,
) {
    for lane in (0..panel.width).step_by(V::LANES) {
        let places = (lane..keys * panel.width).step_by(panel.width);
        // SAFETY: every row has these lanes.
        unsafe {
            let total = V::load(panel.total.add(lane));
            let (is_defined, factor) = (V::zero().lt(total), V::splat(1.0) / total);
            let mut mean = V::zero();
            for at in places.clone() {
                let weight = V::select(is_defined, V::load(weights.add(at)) * factor, V::splat(call.undefined()));
                weight.store(weights.add(at));
                mean = weight.mul_add(V::load(slopes.add(at)), mean);
            }
            for at in places {
                (V::load(weights.add(at)) * (V::load(slopes.add(at)) - mean) * V::splat(call.scale))
                    .store(slopes.add(at));
            }
        }
    }
}
