//! The product of two dense matrices at the entries of a sparse one.

use tensor_core::Result;
use tensor_core::op::Csr;

use super::Rows;
use super::lanes::{Lanes, Number};
use super::spans::Spans;
use super::spmm::{AHEAD, prefetch_row};
use crate::runtime::Machine;
use crate::simd::dispatch;

/// The processor's own prefetcher takes over in a row longer than this.
const PREFETCHED: usize = 128;

/// # Safety
/// `a` has a row of `n` for each row of the matrix, `b` one for each column, and `out` an element for each entry.
pub(super) unsafe fn sample<T: Number>(
    machine: &Machine,
    csr: &Csr,
    a: Rows<T>,
    b: Rows<T>,
    n: usize,
    out: Rows<T>,
) -> Result<()> {
    let (spans, offsets, columns) = (Spans::of(csr)?, csr.offsets(), csr.columns());
    machine.parallel_for(spans.all.len(), csr.len().saturating_mul(6 + n / 8), &|task| {
        let span = &spans.all[task];
        dispatch!(machine.isa, V => {
            let mut start = span.entries.start;
            for (row, end) in span.rows.clone().zip(span.ends(offsets)) {
                for entry in start..end {
                    prefetch_row(b.at(columns[(entry + AHEAD).min(columns.len() - 1)] as usize), n.min(PREFETCHED));
                    // SAFETY: the caller's, and each task has its own entries.
                    unsafe { out.at(entry).write(dot::<T, T::Lanes<V>>(a.at(row), b.at(columns[entry] as usize), n)) };
                }
                start = end;
            }
        });
    });
    Ok(())
}

#[inline(always)]
unsafe fn dot<T: Number, L: Lanes<T>>(a: *const T, b: *const T, n: usize) -> T {
    let (mut sums, mut done) = ([L::fill(T::default()); 2], 0);
    // SAFETY: both rows have `n` elements.
    unsafe {
        while done + 2 * L::COUNT <= n {
            for sum in &mut sums {
                *sum = sum.add_product(L::read(a.add(done), L::COUNT), L::read(b.add(done), L::COUNT));
                done += L::COUNT;
            }
        }
        while done < n {
            sums[0] = sums[0].add_product(L::read(a.add(done), n - done), L::read(b.add(done), n - done));
            done += L::COUNT;
        }
    }
    sums[0].add_lanes(sums[1]).total()
}
