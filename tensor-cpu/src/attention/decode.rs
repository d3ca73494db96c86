//! Attention for one query at a time, which streams the keys and then the values.

use super::Attention;
use crate::gemm::{Rows, dots, locate_rows, weighted_rows};
use crate::rowwise::softmax_row;
use crate::runtime::{Machine, Scratch};
use crate::simd::dispatch;

pub(super) unsafe fn run(call: &Attention, machine: &Machine) {
    let count = call.items * call.heads * call.queries;
    let cycles = count.saturating_mul((call.keys + 8) * (call.depth + call.width)) / 3;
    machine.parallel_ranges(count, cycles, &|rows| {
        let (table, scores) = (Scratch::new(call.keys), Scratch::<f32>::new(call.keys));
        for row in rows {
            let (query, head, item) =
                (row % call.queries, row / call.queries % call.heads, row / call.queries / call.heads);
            let (k, v) = (call.k.at(item, head / call.group), call.v.at(item, head / call.group));
            let (keys, scores) = (call.visible(query), scores.ptr());
            let out = call.out.at(item, head).at(query, 0).ptr.cast_mut();
            // SAFETY: the scratch holds every key, and each task writes its own rows.
            unsafe {
                locate_rows(k.ptr, k.row_stride, 0..keys, table.ptr());
                dots(
                    machine.isa,
                    &Rows::new(table.ptr(), keys, 1, call.depth),
                    call.q.at(item, head).at(query, 0).ptr,
                    scores,
                    1,
                );
                match call.mask.map(|mask| mask.at(item, head)) {
                    Some(mask) => (0..keys)
                        .for_each(|key| *scores.add(key) = *scores.add(key) * call.scale + *mask.at(query, key).ptr),
                    None => (0..keys).for_each(|key| *scores.add(key) *= call.scale),
                }
                dispatch!(machine.isa, V => softmax_row::<V>(scores, keys, false, scores));
                if keys == 0 || (*scores).is_nan() {
                    (0..call.width).for_each(|col| out.add(col).write(call.undefined()));
                } else {
                    weighted_rows(machine.isa, scores, v, keys, call.width, out);
                }
            }
        }
    });
}
