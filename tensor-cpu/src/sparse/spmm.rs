//! A sparse matrix times a dense one.

use tensor_core::Result;
use tensor_core::op::Csr;

use super::Rows;
use super::lanes::{Lanes, Number};
use super::spans::{Span, Spans};
use super::spmv::{Runs, narrow};
use crate::runtime::{Machine, Scratch};
use crate::simd::{dispatch, prefetch_near};

/// The columns of the result that one task covers, so that few entries and long rows still make several tasks.
const BAND: usize = if cfg!(test) { 96 } else { 512 };
/// How many entries ahead a dense row is asked for: about one memory latency's worth of work.
pub(super) const AHEAD: usize = 24;

/// # Safety
/// `values` must have the matrix's entries, `x` a row of `n` for each of its columns, and `out` one for each of its
/// rows. If `n` is 1, `x` must be contiguous.
pub(super) unsafe fn multiply<T: Number>(
    machine: &Machine,
    csr: &Csr,
    values: Rows<T>,
    x: Rows<T>,
    n: usize,
    out: Rows<T>,
) -> Result<()> {
    let (spans, bands) = (Spans::of(csr)?, n.div_ceil(BAND));
    let scratch = Scratch::<T>::new(spans.pieces() * n);
    let partial = Rows { first: scratch.ptr(), stride: n as isize };
    let (offsets, columns) = (csr.offsets(), csr.columns());
    let runs = (n == 1).then(|| Runs::of(csr, &spans)).transpose()?;
    let cycles = (csr.len() + csr.height()).saturating_mul(2 + n / 8);
    machine.parallel_for(spans.all.len() * bands, cycles, &|task| {
        let (span, start) = (&spans.all[task / bands], task % bands * BAND);
        let out = match span.piece {
            Some(piece) => Rows { first: partial.at(piece), stride: 0 },
            None => Rows { first: out.at(span.rows.start), stride: out.stride },
        };
        let part = Part { span, offsets, columns, values, x, out };
        // SAFETY: the span is one of this matrix's and the band ends within `n`. Each task has its own part of the
        // output or the pieces, and there are runs only if `n` is 1.
        unsafe {
            match &runs {
                Some(runs) => dispatch!(narrow(machine.isa), V => part.vector::<T::Lanes<V>>(runs.starts(task))),
                None => dispatch!(machine.isa, V => part.matrix::<T::Lanes<V>>(start, n.min(start + BAND))),
            }
        }
    });
    for (row, pieces) in &spans.long_rows {
        for column in 0..n {
            // SAFETY: the tasks wrote every piece.
            unsafe {
                let sum = pieces.clone().fold(T::default(), |sum, piece| sum.plus(*partial.at(piece).add(column)));
                out.at(*row).add(column).write(sum);
            }
        }
    }
    Ok(())
}

/// One span's share of a product, with its two operands. For SpMM, `out` starts at the span's first row.
///
/// It is *valid* for SpMM at some columns if the span, `offsets` and `columns` are of one matrix, `values` has its
/// entries, and those columns are in a row of `x` for each of its columns and in a row of `out` for each of the span's
/// rows.
pub(super) struct Part<'a, T> {
    pub span: &'a Span,
    pub offsets: &'a [u32],
    pub columns: &'a [u32],
    pub values: Rows<T>,
    pub x: Rows<T>,
    pub out: Rows<T>,
}

impl<T: Number> Part<'_, T> {
    /// # Safety
    /// The part must be valid at columns `start..end`.
    #[inline(always)]
    unsafe fn matrix<L: Lanes<T>>(&self, mut start: usize, end: usize) {
        while start < end {
            let left = end - start;
            // SAFETY: each arm takes no more than the `left` columns.
            start += unsafe {
                match left / L::COUNT {
                    8.. => self.strip::<L, 8>(start, L::COUNT),
                    4.. => self.strip::<L, 4>(start, L::COUNT),
                    2.. => self.strip::<L, 2>(start, L::COUNT),
                    1 => self.strip::<L, 1>(start, L::COUNT),
                    0 => self.strip::<L, 1>(start, left),
                }
            };
        }
    }

    /// Sums `N` registers of `lanes` columns each, from column `start`. Gives how many columns that is.
    ///
    /// # Safety
    /// `lanes` must be `L::COUNT`, or less if `N` is 1, and the part valid at those columns.
    #[inline(always)]
    unsafe fn strip<L: Lanes<T>, const N: usize>(&self, start: usize, lanes: usize) -> usize {
        let Self { span, columns, values, .. } = *self;
        let (x, out, mut entry) = (self.x.skip(start), self.out.skip(start), span.entries.start);
        for (row, end) in span.ends(self.offsets).enumerate() {
            let mut sums = [L::fill(T::default()); N];
            // SAFETY: both indices are below the number of entries, `x` has a row for any column, and accesses stop
            // after `lanes`.
            unsafe {
                while entry < end {
                    let later = *columns.get_unchecked((entry + AHEAD).min(columns.len() - 1));
                    prefetch_row(x.at(later as usize), N * L::COUNT);
                    let (factor, from) = (L::fill(*values.at(entry)), x.at(*columns.get_unchecked(entry) as usize));
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum = sum.add_product(factor, L::read(from.add(index * L::COUNT), lanes));
                    }
                    entry += 1;
                }
                for (index, sum) in sums.into_iter().enumerate() {
                    sum.write(out.at(row).add(index * L::COUNT), lanes);
                }
            }
        }
        N * lanes
    }
}

#[inline(always)]
pub(super) fn prefetch_row<T>(row: *const T, len: usize) {
    for line in 0..(len * size_of::<T>()).div_ceil(64) {
        prefetch_near(row.cast::<u8>().wrapping_add(line * 64));
    }
}
