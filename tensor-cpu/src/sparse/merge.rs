//! Sums and differences of two interleaved lists of rows.

use tensor_core::internal::Sides;

use super::Rows;
use super::lanes::Number;
use crate::runtime::{Machine, Scratch};
use crate::simd::{dispatch, prefetch};

/// How many elements ahead memory is asked for. Taking turns at the lists defeats the processor's own prefetcher.
const AHEAD: usize = 1024;
/// The lowest bit of each byte.
const ONES: u64 = u64::MAX / 255;

/// # Safety
/// The lists must have as many rows of `n` as `sides` takes from them, and `out` be dense with one for each place. If
/// `n` is 1, the lists must be contiguous.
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
        // SAFETY: each list starts at the first row that this block takes from it, and each task has its own places.
        dispatch!(machine.isa, V => unsafe {
            match (subtract, n) {
                (false, 1) => elements(flags, lists, out.at(first), T::plus),
                (true, 1) => elements(flags, lists, out.at(first), T::minus),
                (false, _) => rows(flags, lists, n, out.at(first), T::plus),
                (true, _) => rows(flags, lists, n, out.at(first), T::minus),
            }
        });
    });
}

/// Each list is first spread over the places, with its next element standing in where it has none. That takes no
/// branch, and the stand-ins are then masked a register at a time.
///
/// # Safety
/// Each list must be contiguous, with an element for each flag that has its bit. `out` must have room for one for each
/// flag.
#[inline(always)]
unsafe fn elements<T: Number>(flags: &[u8], lists: [Rows<T>; 2], out: *mut T, combine: impl Fn(T, T) -> T) {
    let scratch = Scratch::<T>::new(flags.len());
    let spread = [out, scratch.ptr()];
    // SAFETY: `out` and the scratch have an element for each flag. Up to a list's last place, it has a next element.
    unsafe {
        for (side, (list, to)) in lists.into_iter().zip(spread).enumerate() {
            let (end, mut next) = (flags.iter().rposition(|flag| flag >> side & 1 == 1).map_or(0, |last| last + 1), 0);
            let (groups, rest) = flags[..end].as_chunks::<8>();
            for (group, &flags) in groups.iter().enumerate() {
                prefetch(list.first.wrapping_add(next + AHEAD));
                prefetch(out.wrapping_add(group * 8 + side * Sides::BLOCK + AHEAD));
                // Each byte of the product counts the list's places up to its own.
                let counts = (u64::from_le_bytes(flags) >> side & ONES).wrapping_mul(ONES);
                for (place, before) in (counts << 8).to_le_bytes().into_iter().enumerate() {
                    to.add(group * 8 + place).write(list.first.add(next).add(before.into()).read_volatile());
                }
                next += (counts >> 56) as usize;
            }
            for (place, flag) in (end - rest.len()..).zip(rest) {
                to.add(place).write(*list.first.add(next));
                next += usize::from(flag >> side & 1);
            }
            to.add(end).write_bytes(0, flags.len() - end);
        }
        let [a, b] = spread.map(|first| std::slice::from_raw_parts_mut(first, flags.len()));
        for ((a, &b), flag) in a.iter_mut().zip(&*b).zip(flags) {
            *a = combine(if flag & 1 != 0 { *a } else { T::default() }, if flag & 2 != 0 { b } else { T::default() });
        }
    }
}

/// A missing row is read from one of zeros.
///
/// # Safety
/// Each list must have a row of `n` for each flag that has its bit, and `out` room for one for each flag.
#[inline(always)]
unsafe fn rows<T: Number>(flags: &[u8], [a, b]: [Rows<T>; 2], n: usize, out: *mut T, combine: impl Fn(T, T) -> T) {
    let (zeros, mut left, mut right) = (Scratch::filled(n, T::default()), 0, 0);
    for (place, &flag) in flags.iter().enumerate() {
        let x = if flag & 1 != 0 { a.at(left) } else { zeros.ptr() };
        let y = if flag & 2 != 0 { b.at(right) } else { zeros.ptr() };
        // SAFETY: `x` and `y` are each a list's next row or the zeros, and `at` is below `n`.
        (0..n).for_each(|at| unsafe { out.add(place * n + at).write(combine(*x.add(at), *y.add(at))) });
        left += usize::from(flag & 1);
        right += usize::from(flag >> 1 & 1);
    }
}
