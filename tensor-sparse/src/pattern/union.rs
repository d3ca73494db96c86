//! The positions that either of two patterns has.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use tensor_core::op::{Csr, Sides};
use tensor_core::{DType, Device, Result, Tensor};

use super::work::{Array, in_parallel, part_count, partition_point, take};
use super::{Pattern, entry_count};

const LEFT: u8 = 1;
const RIGHT: u8 = 2;

impl Pattern {
    /// The union with a pattern of the same shape, and which of the two has each of its entries.
    pub fn union(&self, other: &Self, device: &Device) -> Result<(Arc<Self>, Sides)> {
        if self.rows().or(other.rows()).is_some() {
            return union_of_rows(&self.matrix(&[])?, &other.matrix(&[])?, device);
        }
        let (rank, left, right) = (self.rank(), self.to_list(), other.to_list());
        let (mut i, mut j, mut list, mut flags) = (0, 0, Vec::new(), Vec::new());
        while i < self.len() || j < other.len() {
            let (a, b) = (|| &left[i * rank..][..rank], || &right[j * rank..][..rank]);
            let flag = match (i < self.len() && j < other.len()).then(|| a().cmp(b())) {
                Some(Ordering::Equal) => LEFT | RIGHT,
                Some(Ordering::Less) => LEFT,
                None if i < self.len() => LEFT,
                _ => RIGHT,
            };
            list.extend_from_slice(if flag == RIGHT { b() } else { a() });
            flags.push(flag);
            (i, j) = (i + usize::from(flag & LEFT), j + usize::from(flag / RIGHT));
        }
        Ok((Self::from_sorted(self.shape(), flags.len(), list)?, Sides::new(&Tensor::vector(flags))?))
    }
}

/// Each thread writes its rows where they would lie if nothing were shared, and the gaps are closed afterwards.
fn union_of_rows(a: &Csr, b: &Csr, device: &Device) -> Result<(Arc<Pattern>, Sides)> {
    let (height, room) = (a.height(), a.len() + b.len());
    let before = |row: usize| a.offsets()[row] as usize + b.offsets()[row] as usize;
    let parts = part_count(device, room);
    let edge =
        |part| if part == parts { height } else { partition_point(height, |row| before(row) < room / parts * part) };
    let (mut offsets, mut columns, mut flags) = (Array::<u32>::new(height + 1)?, Array::new(room)?, Array::new(room)?);
    offsets[0] = 0;
    let mut rest = (&mut offsets[1..], &mut *columns, &mut *flags);
    let cut = |part| {
        let rows = edge(part)..edge(part + 1);
        let size = before(rows.end) - before(rows.start);
        (
            take(&mut rest.0, rows.len()),
            Output { columns: take(&mut rest.1, size), flags: take(&mut rest.2, size), len: 0 },
            rows,
        )
    };
    let lens = in_parallel(device, (0..parts).map(cut).collect(), |(ends, output, rows)| output.fill(a, b, rows, ends));
    let mut len = lens[0];
    for (part, &size) in lens.iter().enumerate().skip(1) {
        let from = before(edge(part));
        columns.copy_within(from..from + size, len);
        flags.copy_within(from..from + size, len);
        offsets[1..][edge(part)..edge(part + 1)].iter_mut().for_each(|end| *end += len as u32);
        len += size;
    }
    let columns = columns.truncated(entry_count(&[len])?)?.into_tensor(DType::I32)?;
    let pattern = Pattern::from_rows(Csr::new(&offsets.into_tensor(DType::I32)?, &columns, a.width())?);
    Ok((pattern, Sides::new(&flags.truncated(len)?.into_tensor(DType::U8)?)?))
}

struct Output<'a> {
    columns: &'a mut [u32],
    flags: &'a mut [u8],
    len: usize,
}

impl Output<'_> {
    /// Merges some rows, and notes where each ends. Gives the number of entries.
    fn fill(mut self, a: &Csr, b: &Csr, rows: Range<usize>, ends: &mut [u32]) -> usize {
        let (a_columns, b_columns, mut last) = (a.columns(), b.columns(), [0; 3]);
        let spans = a.offsets()[rows.start..].windows(2).zip(b.offsets()[rows.start..].windows(2));
        for (end, (a, b)) in ends.iter_mut().zip(spans) {
            let (a, b) = (&a_columns[a[0] as usize..a[1] as usize], &b_columns[b[0] as usize..b[1] as usize]);
            // Rows that begin like the ones before, as in a band or a stencil, will likely go on so. Branches are
            // then predicted, and quicker than arithmetic whose every step waits for the last.
            let gap = a.first().unwrap_or(&0).wrapping_sub(*b.first().unwrap_or(&0));
            let outline = [a.len(), b.len(), gap as usize];
            if std::mem::replace(&mut last, outline) == outline {
                self.merge_regular(a, b)
            } else {
                self.merge(a, b)
            }
            *end = self.len as u32;
        }
        self.len
    }

    #[inline(always)]
    fn push(&mut self, column: u32, flag: u8) {
        (self.columns[self.len], self.flags[self.len]) = (column, flag);
        self.len += 1;
    }

    #[inline(always)]
    fn merge(&mut self, a: &[u32], b: &[u32]) {
        let (mut i, mut j) = (0, 0);
        while let (Some(&x), Some(&y)) = (a.get(i), b.get(j)) {
            self.push(x.min(y), u8::from(x <= y) * LEFT + u8::from(y <= x) * RIGHT);
            (i, j) = (i + usize::from(x <= y), j + usize::from(y <= x));
        }
        let (rest, flag) = std::hint::select_unpredictable(i < a.len(), (&a[i..], LEFT), (&b[j..], RIGHT));
        rest.iter().for_each(|&column| self.push(column, flag));
    }

    #[inline(always)]
    fn merge_regular(&mut self, a: &[u32], b: &[u32]) {
        let mut j = 0;
        for &x in a {
            while let Some(&y) = b.get(j).filter(|&&y| y < x) {
                self.push(y, RIGHT);
                j += 1;
            }
            if b.get(j) == Some(&x) {
                self.push(x, LEFT | RIGHT);
                j += 1;
            } else {
                self.push(x, LEFT);
            }
        }
        b[j..].iter().for_each(|&column| self.push(column, RIGHT));
    }
}
