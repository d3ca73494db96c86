//! Attention for one query at a time, which streams the keys and then the values.

use super::{Attention, squash};
use crate::gemm::{Rows, dots, locate_rows, weighted_rows};
use crate::rows::softmax_row;
use crate::runtime::{Machine, Scratch};
use crate::simd::dispatch;

/// # Safety
/// The call must be [valid](Attention).
pub(super) unsafe fn run(call: &Attention, machine: &Machine) {
    let count = call.items * call.heads * call.queries;
    let cycles = count.saturating_mul((call.keys + 8) * (call.depth + call.width)) / 3;
    machine.parallel_ranges(count, cycles, &|rows| {
        let (table, scores) = (Scratch::new(call.keys), Scratch::<f32>::new(call.keys + 1));
        for row in rows {
            let (query, head, item) =
                (row % call.queries, row / call.queries % call.heads, row / call.queries / call.heads);
            let (k, v) = (call.k.at(item, head / call.group), call.v.at(item, head / call.group));
            let (keys, scores) = (call.visible(query), scores.ptr());
            let out = call.out.at(item, head).at(query, 0).ptr.cast_mut();
            // SAFETY: the scratch holds every key and a sink, and each task writes its own rows.
            unsafe {
                locate_rows(k.ptr, k.row_stride, 0..keys, table.ptr());
                dots(
                    machine.isa,
                    &Rows::new(table.ptr(), keys, 1, call.depth),
                    call.q.at(item, head).at(query, 0).ptr,
                    scores,
                    1,
                );
                let row = std::slice::from_raw_parts_mut(scores, keys);
                row.iter_mut().for_each(|score| *score *= call.scale);
                if let Some(cap) = call.soft_cap {
                    dispatch!(machine.isa, V => squash::<V>(row.as_mut_ptr(), keys, cap));
                }
                if let Some(mask) = call.mask.map(|mask| mask.at(item, head)) {
                    row.iter_mut().enumerate().for_each(|(key, score)| *score += *mask.at(query, key).ptr);
                }
                if let Some(is_seen) = call.is_seen.map(|is_seen| is_seen.at(item, head)) {
                    let hidden = row.iter_mut().enumerate().filter(|(key, _)| *is_seen.at(query, *key).ptr == 0.0);
                    hidden.for_each(|(_, score)| *score = f32::NEG_INFINITY);
                }
                scores.add(keys).write(call.sink(head));
                let len = keys + usize::from(call.sinks.is_some());
                dispatch!(machine.isa, V => softmax_row::<V>(scores, len, scores));
                if len == 0 || (*scores).is_nan() {
                    (0..call.width).for_each(|col| out.add(col).write(call.undefined()));
                } else {
                    weighted_rows(machine.isa, scores, v, keys, call.width, out);
                }
            }
        }
    });
}
