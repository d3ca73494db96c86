//! The product of two dense matrices at the entries of a sparse one.

use tensor_core::Result;
use tensor_core::op::Csr;

use super::Rows;
use super::lanes::{Lanes, Number};
use super::spans::Spans;
use super::spmm::{AHEAD, Part, prefetch_row};
use crate::runtime::Machine;
use crate::simd::dispatch;

/// The processor's own prefetcher takes over in a row longer than this.
const PREFETCHED: usize = 128;

/// # Safety
/// `a` must have a row of `n` for each row of the matrix, and `b` one for each column. `out` must be contiguous, with
/// an element for each entry.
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
        let part = Part { span, offsets, columns, values: a, x: b, out };
        // SAFETY: the span is one of this matrix's, each arm passes `n` itself, and each task has its own entries.
        dispatch!(machine.isa, V => unsafe {
            // A row of whole registers, as most are, needs neither a loop nor a mask.
            let lanes = <T::Lanes<V> as Lanes<T>>::COUNT;
            match (n % lanes, n / lanes) {
                (0, 2) => sample_span::<T, T::Lanes<V>>(part, 2 * lanes),
                (0, 4) => sample_span::<T, T::Lanes<V>>(part, 4 * lanes),
                _ => sample_span::<T, T::Lanes<V>>(part, n),
            }
        });
    });
    Ok(())
}

/// # Safety
/// The span, offsets and columns must be of one matrix, and the operands as [`sample`] needs them for it.
#[inline(always)]
unsafe fn sample_span<T: Number, L: Lanes<T>>(
    Part { span, offsets, columns, values: a, x: b, out }: Part<T>,
    n: usize,
) {
    let mut start = span.entries.start;
    for (row, end) in span.rows.clone().zip(span.ends(offsets)) {
        for entry in start..end {
            // SAFETY: both indices are below the number of entries. `a` has the span's rows, and `b` a row for any
            // column.
            unsafe {
                let [own, later] = [entry, (entry + AHEAD).min(columns.len() - 1)].map(|at| *columns.get_unchecked(at));
                prefetch_row(b.at(later as usize), n.min(PREFETCHED));
                out.first.add(entry).write(dot::<T, L>(a.at(row), b.at(own as usize), n));
            }
        }
        start = end;
    }
}

/// # Safety
/// Both rows must have `n` elements.
#[inline(always)]
pub(super) unsafe fn dot<T: Number, L: Lanes<T>>(a: *const T, b: *const T, n: usize) -> T {
    let (mut sums, mut done) = ([L::fill(T::default()); 2], 0);
    // SAFETY: every read stops at `n`.
    unsafe {
        if n <= L::COUNT {
            return sums[0].add_product(L::read(a, n), L::read(b, n)).total();
        }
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
