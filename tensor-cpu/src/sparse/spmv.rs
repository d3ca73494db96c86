//! A sparse matrix times a vector. It is bound by memory, so the entries are asked for well ahead.

use std::mem::MaybeUninit;
use std::sync::Arc;

use tensor_core::op::Csr;
use tensor_core::{Device, Result};

use super::lanes::{Lanes, Number};
use super::sddmm::dot;
use super::spans::{SPAN, Span, Spans};
use super::spmm::Part;
use crate::simd::{Isa, prefetch};

/// How many entries ahead their columns and values are asked for. From 1,024 to 2,048 measure alike.
const AHEAD: usize = 2048;
/// Rows of up to this many entries on average are summed faster one entry at a time.
const SHORT_ROW: usize = 2;

/// The instruction set to use. Rows seldom fill a wider register than AVX2's, and with one they measure a fifth slower.
pub(super) fn narrow(isa: Isa) -> Isa {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => Isa::Avx2,
        other => other,
    }
}

/// For each span whose rows are all runs of neighbouring columns, as in a band, the first column of each. The product
/// then reads no others.
pub(super) struct Runs(Vec<Option<Box<[u32]>>>);

impl Runs {
    pub fn of(csr: &Csr, spans: &Spans) -> Result<Arc<Self>> {
        let (offsets, columns) = (csr.offsets(), csr.columns());
        let starts = |span: &Span| {
            let mut start = span.entries.start;
            let rows = span.ends(offsets).map(|end| &columns[std::mem::replace(&mut start, end)..end]);
            rows.map(|row| row.is_sorted_by(|a, b| a + 1 == *b).then(|| row.first().map_or(0, |&first| first)))
                .collect()
        };
        let find = || spans.all.iter().map(|span| if is_short(span) { None } else { starts(span) }).collect();
        csr.prepared(&Device::host(), || Ok(Self(find())))
    }

    pub fn starts(&self, span: usize) -> Option<&[u32]> {
        self.0[span].as_deref()
    }
}

impl<T: Number> Part<'_, T> {
    /// # Safety
    /// The [`Part`] must be valid at one column, with `x` contiguous, and `runs` must be this span's.
    #[inline(always)]
    pub unsafe fn vector<L: Lanes<T>>(&self, runs: Option<&[u32]>) {
        let Self { span, columns, values, out, .. } = *self;
        let (ends, x, mut start) = (span.ends(self.offsets).enumerate(), self.x.first, span.entries.start);
        let values_from = |entry: usize| {
            prefetch(values.skip(entry + AHEAD).first);
            values.skip(entry).first
        };
        // SAFETY: `x` has an element for any column, and so for each run. A span has at most `SPAN` entries, and only
        // what was gathered for them is read.
        unsafe {
            if let Some(runs) = runs.filter(|_| values.stride == 1) {
                for ((row, end), &column) in ends.zip(runs) {
                    out.at(row).write(row_dot::<T, L>(values_from(start), x.add(column as usize), end - start));
                    start = end;
                }
                return;
            }
            // A loop with no branch to mispredict at the end of a row overlaps many cache misses. Its reads are
            // volatile to keep the compiler from using gather instructions, which measure slower.
            let (mut buffer, first) = ([const { MaybeUninit::<T>::uninit() }; SPAN], start);
            for (cell, &column) in buffer.iter_mut().zip(&columns[span.entries.clone()]) {
                cell.write(x.add(column as usize).read_volatile());
            }
            let gathered = buffer.as_ptr().cast::<T>().wrapping_sub(first);
            if is_short(span) || values.stride != 1 {
                for (row, end) in ends {
                    let term = |entry: usize| values.at(entry).read_volatile().times(*gathered.wrapping_add(entry));
                    out.at(row).write((start..end).fold(T::default(), |sum, entry| sum.plus(term(entry))));
                    start = end;
                }
            } else {
                for (row, end) in ends {
                    prefetch(columns.as_ptr().wrapping_add(start + AHEAD));
                    out.at(row).write(row_dot::<T, L>(values_from(start), gathered.wrapping_add(start), end - start));
                    start = end;
                }
            }
        }
    }
}

fn is_short(span: &Span) -> bool {
    span.entries.len() <= SHORT_ROW * span.rows.len()
}

/// As [`dot`], with no branch on a length of up to two registers.
///
/// # Safety
/// Both rows must have `n` elements.
#[inline(always)]
unsafe fn row_dot<T: Number, L: Lanes<T>>(a: *const T, b: *const T, n: usize) -> T {
    // SAFETY: `low` and `n - low` are each at most a register, and together make `n`.
    unsafe {
        if n > 2 * L::COUNT {
            return dot::<T, L>(a, b, n);
        }
        let (low, zero) = (n.min(L::COUNT), L::fill(T::default()));
        let sum = zero.add_product(L::read_first(a, low), L::read_first(b, low));
        sum.add_product(L::read_first(a.add(low), n - low), L::read_first(b.add(low), n - low)).total()
    }
}
