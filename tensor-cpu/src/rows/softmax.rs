//! Softmax and its logarithm. A lane that is all `-inf`, or holds NaN or `+inf`, gives NaN throughout.
//!
//! For the logarithm, the 1 that each peak adds to the sum is counted apart, since it would swallow a small rest.

use super::across::{self, MAX_WIDTH};
use super::lanes::{fold, rewrite};
use crate::layout::{Space, View, innermost};
use crate::map::Floats;
use crate::runtime::Machine;
use crate::simd::{Batch, Strided, Vector, dispatch, math};

/// # Safety
/// The views must be valid floats of one shape. `out` must be dense, with `axis` innermost unless [`across::suits`] `x`.
pub(crate) unsafe fn softmax(machine: &Machine, axis: usize, log: bool, x: View, out: View) {
    let (len, rank, is_across) = (x.shape[axis], x.rank(), across::suits(axis, x));
    let order = || if is_across { x.order() } else { innermost(axis, rank) };
    // SAFETY: the input is one of the valid views.
    let (x, result) = (unsafe { Floats::input(machine, x, is_across || x.is_unit(axis), order) }, Floats::output(out));
    let (x, to) = (x.view(), result.view());
    let mut rows = Space::new(1);
    (0..rank).filter(|&other| other != axis).for_each(|other| rows.push(x.shape[other], |_| x.strides[other]));
    let cycles = rows.len() * (2 * len + 40);
    // SAFETY: each task writes its own lanes, and then all have been written.
    unsafe {
        if is_across {
            across::for_each_block(
                machine,
                axis,
                [x, to],
                cycles,
                &|from, width, to| dispatch!(machine.isa, V => columns::<V>(from, len, width, log, to.cast())),
            );
        } else {
            machine.parallel_ranges(rows.len(), cycles, &|some| {
                dispatch!(machine.isa, V => for row in some {
                    let (from, to) = (x.at(rows.offset(row, 0)).cast(), to.floats().add(row * len));
                    if log { log_softmax_row::<V>(from, len, to) } else { softmax_row::<V>(from, len, to) }
                })
            });
        }
        result.write_back(machine)
    }
}

/// The vectors whose exponentials are taken in step.
const BATCH: usize = 4;

/// # Safety
/// The row must hold `len` elements.
#[inline(always)]
unsafe fn peak<V: Vector>(from: *const f32, len: usize) -> V {
    // SAFETY: the fold stops at `len`.
    V::splat(
        unsafe {
            fold::<V>(
                from,
                len,
                f32::NEG_INFINITY,
                #[inline(always)]
                |x| x,
                V::max,
            )
        }
        .largest(),
    )
}

/// # Safety
/// Both rows must hold `len` elements. They may be the same.
#[inline(always)]
unsafe fn softmax_row<V: Vector>(from: *const f32, len: usize, to: *mut f32) {
    let batched = len - len % (BATCH * V::LANES);
    // SAFETY: each pass stops at `len`, and reads a vector before it writes the same place.
    unsafe {
        let (peak, mut total) = (peak::<V>(from, len), V::zero());
        for at in (0..batched).step_by(BATCH * V::LANES) {
            let weights = math::exp_nonpositive(Batch::<V, BATCH>::load(from.add(at), V::LANES) - Batch::repeat(peak));
            total = total + weights.total();
            weights.store(to.add(at), V::LANES);
        }
        for at in (batched..len).step_by(V::LANES) {
            let [weight] = math::exp_nonpositive(Batch([V::load_upto(from.add(at), len - at) - peak])).0;
            total = total + V::select(V::first_lanes(len - at), weight, V::zero());
            weight.store_upto(to.add(at), len - at);
        }
        let factor = V::splat(1.0 / total.sum());
        rewrite::<V>(
            to,
            len,
            to,
            #[inline(always)]
            |x, _, _| x * factor,
        );
    }
}

/// # Safety
/// Both rows must hold `len` elements.
#[inline(always)]
unsafe fn log_softmax_row<V: Vector>(from: *const f32, len: usize, to: *mut f32) {
    let batched = len - len % (BATCH * V::LANES);
    // SAFETY: each pass stops at `len`.
    unsafe {
        let (peak, mut rest, mut ties) = (peak::<V>(from, len), V::zero(), V::zero());
        for at in (0..batched).step_by(BATCH * V::LANES) {
            let shifted = Batch::<V, BATCH>::load(from.add(at), V::LANES) - Batch::repeat(peak);
            let weights = math::exp_nonpositive(shifted);
            let total = weights.total();
            // A peak's weight is 1, so few batches can hold one.
            if !V::any(V::splat(0.99).lt(total)) {
                rest = rest + total;
                continue;
            }
            let tied = Batch::select(shifted.eq(Batch::zero()), weights, Batch::zero());
            (rest, ties) = (rest + (weights - tied).total(), ties + tied.total());
        }
        for at in (batched..len).step_by(V::LANES) {
            let shifted = V::load_upto(from.add(at), len - at) - peak;
            let weight = V::select(V::first_lanes(len - at), math::exp_nonpositive(Batch([shifted])).0[0], V::zero());
            let tied = V::select(shifted.eq(V::zero()), weight, V::zero());
            (rest, ties) = (rest + (weight - tied), ties + tied);
        }
        let [shift] = math::log1p(Batch([V::splat(rest.sum() + (ties.sum() - 1.0))])).0;
        rewrite::<V>(
            from,
            len,
            to,
            #[inline(always)]
            |x, _, _| x - peak - shift,
        );
    }
}

/// Takes each column as a lane.
///
/// # Safety
/// Both matrices must be valid at `len` x `width`, with contiguous rows of at most [`MAX_WIDTH`].
#[inline(always)]
unsafe fn columns<V: Vector>(from: Strided, len: usize, width: usize, log: bool, to: Strided) {
    let mut state = [[f32::NEG_INFINITY; MAX_WIDTH], [0.0; MAX_WIDTH], [-1.0; MAX_WIDTH]];
    let [peaks, totals, other_ties] = state.each_mut().map(|row| row.as_mut_ptr());
    let cols = (0..width).step_by(V::LANES);
    // SAFETY: accesses to the matrices stop at `width`, and the state has whole vectors.
    unsafe {
        for row in 0..len {
            for col in cols.clone() {
                V::load_upto(from.at(row, 0).ptr.add(col), width - col)
                    .max(V::load(peaks.add(col)))
                    .store(peaks.add(col));
            }
        }
        for row in 0..len {
            for col in cols.clone() {
                let shifted = V::load_upto(from.at(row, 0).ptr.add(col), width - col) - V::load(peaks.add(col));
                let [mut weight] = math::exp_nonpositive(Batch([shifted])).0;
                if log { shifted } else { weight }.store_upto(to.at(row, 0).ptr.cast_mut().add(col), width - col);
                if log {
                    let tied = V::select(shifted.eq(V::zero()), weight, V::zero());
                    (V::load(other_ties.add(col)) + tied).store(other_ties.add(col));
                    weight = weight - tied;
                }
                (V::load(totals.add(col)) + weight).store(totals.add(col));
            }
        }
        for col in cols.clone() {
            let total = V::load(totals.add(col));
            if log { math::log1p(Batch([total + V::load(other_ties.add(col))])).0[0] } else { V::splat(1.0) / total }
                .store(totals.add(col));
        }
        for row in 0..len {
            for col in cols.clone() {
                let at = to.at(row, 0).ptr.cast_mut().add(col);
                let (x, by) = (V::load_upto(at, width - col), V::load(totals.add(col)));
                if log { x - by } else { x * by }.store_upto(at, width - col);
            }
        }
    }
}
