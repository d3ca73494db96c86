//! The values of a product of two sparse matrices, summed a row at a time in a dense vector (Gustavson's method).

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use tensor_core::op::Csr;
use tensor_core::{Device, Result};

use super::Rows;
use super::lanes::{Lanes, Number};
use super::spans::Spans;
use crate::runtime::{Machine, Scratch};
use crate::simd::{dispatch, prefetch_near};

/// How many entries of the left matrix ahead a row of the right is asked for. Its offsets are, twice as far.
const AHEAD: usize = 6;
/// A span whose first and last entries pick rows this close together is taken to read the right matrix in order,
/// which the processor foresees.
const NEAR: u32 = 1024;
/// The shortest run of neighbouring columns that is added a register at a time.
const RUN: usize = 8;

/// Whether the columns of each row of a matrix are distinct and in order.
struct IsAscending(bool);

/// # Safety
/// The three matrices must have the shapes of a product. `a`, `b` and `out` must be contiguous, with an element for
/// each entry of their matrices.
pub(super) unsafe fn multiply<T: Number>(
    machine: &Machine,
    [left, right, result]: &[Csr; 3],
    a: Rows<T>,
    b: Rows<T>,
    out: Rows<T>,
) -> Result<()> {
    // The result's entries are the best measure of the work that is at hand.
    let (spans, spare) = (Spans::of(result)?, Mutex::new(Vec::<Scratch<u64>>::new()));
    let spare = || spare.lock().unwrap_or_else(PoisonError::into_inner);
    let [starts, inner, offsets, columns, ends, wanted] =
        [left.offsets(), left.columns(), right.offsets(), right.columns(), result.offsets(), result.columns()];
    let is_sorted = |entries: Range<usize>| columns[entries].is_sorted_by(|a, b| a < b);
    let is_ascending = right.prepared(&Device::host(), || Ok(IsAscending(right.rows().all(is_sorted))))?.0;
    let range = |offsets: &[u32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    machine.parallel_for(spans.all.len(), (left.len() + result.len()).saturating_mul(8), &|task| {
        let span = &spans.all[task];
        if span.entries.start != ends[span.rows.start] as usize {
            // The first piece of a long row does all of it.
            return;
        }
        let taken = spare().pop();
        let scratch = taken.unwrap_or_else(|| Scratch::filled((right.width() * size_of::<T>()).div_ceil(8), 0));
        let sums = scratch.ptr().cast::<T>();
        let picks = &inner[starts[span.rows.start] as usize..starts[span.rows.end] as usize];
        let is_scattered = picks.first().zip(picks.last()).is_some_and(|(first, &last)| first.abs_diff(last) > NEAR);
        // SAFETY: a column of the left matrix is a row of the right, whose offsets lie within its entries. `sums` has
        // an element for each column, and each task writes its own rows.
        dispatch!(machine.isa, V => unsafe {
            let (a, b, out, sums, inner, offsets, columns, wanted) = (a, b, out, sums, inner, offsets, columns, wanted);
            let (is_scattered, is_ascending) = (is_scattered, is_ascending);
            for row in span.rows.clone() {
                // What other columns hold from earlier rows is never read out. Volatile accesses keep the compiler
                // from using scatter and gather instructions, which measure slower.
                for &column in &wanted[range(ends, row)] {
                    sums.add(column as usize).write_volatile(T::default());
                }
                for entry in range(starts, row) {
                    if is_scattered && let Some(&far) = inner.get(entry + 2 * AHEAD) {
                        prefetch_near(offsets.as_ptr().add(far as usize));
                        let near = *offsets.get_unchecked(*inner.get_unchecked(entry + AHEAD) as usize) as usize;
                        for step in [0, 12] {
                            prefetch_near(columns.as_ptr().wrapping_add(near + step));
                            prefetch_near(b.skip(near + step).first);
                        }
                    }
                    let (factor, k) = (*a.first.add(entry), *inner.get_unchecked(entry) as usize);
                    let terms = *offsets.get_unchecked(k) as usize..*offsets.get_unchecked(k + 1) as usize;
                    let (values, columns) = (b.first.add(terms.start), columns.get_unchecked(terms));
                    add_row::<T, T::Lanes<V>>(sums, factor, values, columns, is_ascending);
                }
                for (entry, &column) in (ends[row] as usize..).zip(&wanted[range(ends, row)]) {
                    out.first.add(entry).write(sums.add(column as usize).read_volatile());
                }
            }
        });
        spare().push(scratch);
    });
    Ok(())
}

/// Adds `factor` times a row of the right matrix to `sums`.
///
/// # Safety
/// `values` must have an element for each of `columns`, and `sums` one at each. If `is_ascending`, they must strictly
/// rise.
#[inline(always)]
unsafe fn add_row<T: Number, L: Lanes<T>>(
    sums: *mut T,
    factor: T,
    values: *const T,
    columns: &[u32],
    is_ascending: bool,
) {
    let len = columns.len();
    // SAFETY: columns that strictly rise and span `len` are neighbours, so the registers touch only their sums.
    unsafe {
        if let [first, .., last] = *columns
            && (last.wrapping_sub(first) as usize == len - 1) & (len >= RUN) & is_ascending
        {
            for done in (0..len).step_by(L::COUNT) {
                let (sums, left) = (sums.add(first as usize + done), len - done);
                L::read(sums, left).add_product(L::fill(factor), L::read(values.add(done), left)).write(sums, left);
            }
        } else {
            for (at, &column) in columns.iter().enumerate() {
                let sum = sums.add(column as usize);
                *sum = (*sum).plus(factor.times(*values.add(at)));
            }
        }
    }
}
