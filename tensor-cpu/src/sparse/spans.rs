//! Cutting a sparse matrix into tasks of about equal work, however skewed its rows are.

use std::ops::Range;
use std::sync::Arc;

use tensor_core::op::Csr;
use tensor_core::{Device, Result};

/// The most entries, and the most rows, in a span. A span's products fill a quarter of a 32 KiB cache as `f32`.
pub(super) const SPAN: usize = if cfg!(test) { 24 } else { 2048 };

/// Whole rows, or a piece of one that is longer than [`SPAN`]. The cuts depend on the matrix alone, and so do the sums.
pub(super) struct Span {
    pub rows: Range<usize>,
    pub entries: Range<usize>,
    /// For a piece, its number among all pieces.
    pub piece: Option<usize>,
}

pub(super) struct Spans {
    pub all: Vec<Span>,
    /// Each row that was cut, and its pieces.
    pub long_rows: Vec<(usize, Range<usize>)>,
}

impl Spans {
    pub fn of(csr: &Csr) -> Result<Arc<Self>> {
        csr.prepared(&Device::host(), || Ok(Self::new(csr.offsets())))
    }

    fn new(offsets: &[u32]) -> Self {
        let (mut spans, mut row) = (Self { all: Vec::new(), long_rows: Vec::new() }, 0);
        while row + 1 < offsets.len() {
            let start = offsets[row] as usize;
            let ends = &offsets[row + 1..offsets.len().min(row + 1 + SPAN)];
            let count = ends.partition_point(|&end| end as usize - start <= SPAN);
            if count > 0 {
                spans.all.push(Span { rows: row..row + count, entries: start..ends[count - 1] as usize, piece: None });
            } else {
                let (first, end) = (spans.pieces(), ends[0] as usize);
                for (piece, from) in (first..).zip((start..end).step_by(SPAN)) {
                    spans.all.push(Span {
                        rows: row..row + 1,
                        entries: from..end.min(from + SPAN),
                        piece: Some(piece),
                    });
                }
                spans.long_rows.push((row, first..first + (end - start).div_ceil(SPAN)));
            }
            row += count.max(1);
        }
        spans
    }

    pub fn pieces(&self) -> usize {
        self.long_rows.last().map_or(0, |(_, pieces)| pieces.end)
    }
}

impl Span {
    /// Where the entries of each of the rows end, within this span.
    #[inline(always)]
    pub fn ends<'a>(&self, offsets: &'a [u32]) -> impl Iterator<Item = usize> + use<'a> {
        let last = self.entries.end;
        offsets[self.rows.start + 1..=self.rows.end].iter().map(move |&end| last.min(end as usize))
    }
}
