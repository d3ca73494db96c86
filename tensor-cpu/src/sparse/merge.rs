//! Sums and differences of two interleaved lists of rows.

use std::hint::select_unpredictable;

use tensor_core::op::Sides;

use super::Rows;
use super::lanes::Number;
use crate::runtime::Machine;

/// # Safety
/// The lists have as many rows of `n` as `sides` takes from them, and `out` has one for each place.
pub(super) unsafe fn merge<T: Number>(
    machine: &Machine,
    sides: &Sides,
    subtract: bool,
    lists: [Rows<T>; 2],
    n: usize,
    out: Rows<T>,
) {
    let (flags, starts) = (sides.flags(), sides.starts());
    machine.parallel_for(starts.len() - 1, flags.len().saturating_mul(2 + n / 4), &|block| {
        let first = block * Sides::BLOCK;
        let flags = &flags[first..flags.len().min(first + Sides::BLOCK)];
        let lists = [0, 1].map(|side| Rows { first: lists[side].at(starts[block][side]), ..lists[side] });
        // SAFETY: the caller's, and each task has its own places.
        unsafe {
            match (subtract, n) {
                (false, 1) => walk(flags, lists, &[T::default()], out.at(first), T::plus),
                (true, 1) => walk(flags, lists, &[T::default()], out.at(first), T::minus),
                (false, _) => walk(flags, lists, &vec![T::default(); n], out.at(first), T::plus),
                (true, _) => walk(flags, lists, &vec![T::default(); n], out.at(first), T::minus),
            }
        }
    });
}

/// A missing row is read from `zeros`, which takes no branch.
#[inline(always)]
unsafe fn walk<T: Number>(flags: &[u8], [a, b]: [Rows<T>; 2], zeros: &[T], out: *mut T, combine: impl Fn(T, T) -> T) {
    let (mut left, mut right) = (0, 0);
    for (place, &flag) in flags.iter().enumerate() {
        let x = select_unpredictable(flag & 1 != 0, a.at(left).cast_const(), zeros.as_ptr());
        let y = select_unpredictable(flag & 2 != 0, b.at(right).cast_const(), zeros.as_ptr());
        for column in 0..zeros.len() {
            // SAFETY: the caller's.
            unsafe { out.add(place * zeros.len() + column).write(combine(*x.add(column), *y.add(column))) };
        }
        left += usize::from(flag & 1);
        right += usize::from(flag >> 1 & 1);
    }
}
