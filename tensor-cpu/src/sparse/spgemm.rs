//! The values of a product of two sparse matrices, summed a row at a time in a dense vector (Gustavson's method).

use std::sync::{Mutex, PoisonError};

use tensor_core::Result;
use tensor_core::op::Csr;

use super::Rows;
use super::lanes::Number;
use super::spans::Spans;
use crate::runtime::{Machine, Scratch};
use crate::simd::{dispatch, prefetch_near};

/// How many entries of the left matrix ahead a row of the right is asked for. Its offsets are, twice as far.
const AHEAD: usize = 6;

/// # Safety
/// `a`, `b` and `out` are contiguous, with an element for each entry of their matrices, whose shapes fit.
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
        // SAFETY: the caller's. `sums` has an element for each column, and each task writes its own rows.
        dispatch!(machine.isa, V => unsafe {
            for row in span.rows.clone() {
                // What other columns hold from earlier rows is never read out.
                wanted[range(ends, row)].iter().for_each(|&column| sums.add(column as usize).write(T::default()));
                for entry in range(starts, row) {
                    if let Some(&far) = inner.get(entry + 2 * AHEAD) {
                        prefetch_near(offsets.as_ptr().add(far as usize));
                        let near = *offsets.get_unchecked(*inner.get_unchecked(entry + AHEAD) as usize) as usize;
                        for step in [0, 12] {
                            prefetch_near(columns.as_ptr().wrapping_add(near + step));
                            prefetch_near(b.skip(near + step).first);
                        }
                    }
                    let (factor, terms) = (*a.at(entry), range(offsets, inner[entry] as usize));
                    let values = b.at(terms.start);
                    for (at, &column) in columns.get_unchecked(terms).iter().enumerate() {
                        let sum = sums.add(column as usize);
                        *sum = (*sum).plus(factor.times(*values.add(at)));
                    }
                }
                range(ends, row).for_each(|entry| out.at(entry).write(*sums.add(wanted[entry] as usize)));
            }
        });
        spare().push(scratch);
    });
    Ok(())
}
