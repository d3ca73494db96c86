//! The positions that either of two patterns has.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use tensor_core::internal::Sides;
use tensor_core::op::Csr;
use tensor_core::{DType, Device, Result, Tensor};

use super::work::{Array, in_parallel, part_count, partition_point, take};
use super::{Pattern, entry_count};

const LEFT: u8 = 1;
const RIGHT: u8 = 2;
/// The most rows that are compared with the one before at a time, and the most columns.
const STRETCH: usize = 64;
/// The end of a row is copied whole if it is no longer than this, so that its length is no branch to mispredict.
const TAIL: usize = 8;
/// A row that is this many times as long as the other is searched and copied in stretches, not compared throughout.
const UNEVEN: usize = 8;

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

/// The offsets of some rows of a matrix, and all its columns.
#[derive(Clone, Copy)]
struct Input<'a>(&'a [u32], &'a [u32]);

impl<'a> Input<'a> {
    #[inline(always)]
    fn row(self, row: usize) -> &'a [u32] {
        &self.1[self.0[row] as usize..self.0[row + 1] as usize]
    }

    /// How many rows after `row`, of at most `most`, are each the one before moved `step` columns on.
    fn count_shifted(self, row: usize, step: u32, most: usize) -> usize {
        let (start, len) = (self.0[row] as usize, self.row(row).len());
        let later = self.0[row + 1..].windows(2).take(most);
        let count = later.take_while(|ends| (ends[1] - ends[0]) as usize == len).count();
        let (old, new) = (&self.1[start..][..count * len], &self.1[start + len..][..count * len]);
        let fault = |(old, new): (&u32, &u32)| old.wrapping_add(step) ^ new;
        for (done, (old, new)) in (0..).step_by(STRETCH).zip(old.chunks(STRETCH).zip(new.chunks(STRETCH))) {
            if old.iter().zip(new).fold(0, |all, pair| all | fault(pair)) != 0 {
                return (done + old.iter().zip(new).take_while(|&pair| fault(pair) == 0).count()) / len;
            }
        }
        count
    }
}

impl Output<'_> {
    /// Merges some rows, and notes where each ends. Gives the number of entries.
    fn fill(mut self, a: &Csr, b: &Csr, rows: Range<usize>, ends: &mut [u32]) -> usize {
        let [a, b] = [a, b].map(|csr| Input(&csr.offsets()[rows.start..=rows.end], csr.columns()));
        let (mut row, mut last) = (0, ([0; 3], 0));
        while row < ends.len() {
            let (left, right, start) = (a.row(row), b.row(row), self.len);
            if left.len().max(right.len()) / UNEVEN <= left.len().min(right.len()) + 1 {
                self.merge(left, right, [&a.1[a.0[row] as usize..], &b.1[b.0[row] as usize..]]);
            } else if left.len() > right.len() {
                self.insert(right, RIGHT, left, LEFT);
            } else {
                self.insert(left, LEFT, right, RIGHT);
            }
            ends[row] = self.len as u32;
            // After two rows that begin alike, as in a band or a stencil, the next are likely the same but for a shift.
            let [first, second] = [left, right].map(|columns| columns.first().map_or(0, |&first| first));
            let outline = [left.len(), right.len(), first.wrapping_sub(second) as usize];
            let (old_outline, old_first) = std::mem::replace(&mut last, (outline, first.max(second)));
            if old_outline.iter().zip(outline).fold(0, |all, (old, new)| all | old ^ new) == 0 {
                let step = last.1.wrapping_sub(old_first);
                let count = b.count_shifted(row, step, a.count_shifted(row, step, STRETCH));
                self.repeat(start, step, &mut ends[row + 1..][..count]);
                (row, last.1) = (row + count, last.1.wrapping_add(step.wrapping_mul(count as u32)));
            }
            row += 1;
        }
        self.len
    }

    /// `onwards` has the columns of each matrix from its row's first to its own last.
    #[inline(always)]
    fn merge(&mut self, a: &[u32], b: &[u32], onwards: [&[u32]; 2]) {
        let (columns, flags) = (&mut self.columns[self.len..], &mut self.flags[self.len..]);
        let [i, j, len] = interleave(a, b, columns, flags);
        let (rest, flag) = select_unpredictable(i < a.len(), (&onwards[0][i..], LEFT), (&onwards[1][j..], RIGHT));
        let (columns, flags, count) = (&mut columns[len..], &mut flags[len..], a.len() - i + b.len() - j);
        match (rest.first_chunk::<TAIL>(), columns.first_chunk_mut(), flags.first_chunk_mut()) {
            (Some(rest), Some(columns), Some(flags)) if count <= TAIL => (*columns, *flags) = (*rest, [flag; TAIL]),
            _ => {
                columns[..count].copy_from_slice(&rest[..count]);
                flags[..count].fill(flag);
            }
        }
        self.len += len + count;
    }

    /// Merges a few columns into many. Each list has its flag.
    fn insert(&mut self, few: &[u32], own: u8, mut many: &[u32], other: u8) {
        for &column in few {
            let (before, rest) = many.split_at(many.partition_point(|&their| their < column));
            let is_shared = rest.first() == Some(&column);
            self.extend(before, other);
            self.extend(&[column], if is_shared { own | other } else { own });
            many = &rest[usize::from(is_shared)..];
        }
        self.extend(many, other);
    }

    #[inline(always)]
    fn extend(&mut self, columns: &[u32], flag: u8) {
        self.columns[self.len..][..columns.len()].copy_from_slice(columns);
        self.flags[self.len..][..columns.len()].fill(flag);
        self.len += columns.len();
    }

    /// Repeats the last row, which began at `start`, once for each of `ends`, each time `step` columns further on.
    fn repeat(&mut self, start: usize, step: u32, ends: &mut [u32]) {
        let (len, rows) = (self.len - start, ends.len() + 1);
        let (columns, flags, mut done) = (&mut self.columns[start..], &mut self.flags[start..], 1);
        // Doubling what is there makes the loops long.
        while done < rows {
            let (more, shift) = (done.min(rows - done), step.wrapping_mul(done as u32));
            let (old, new) = columns[..(done + more) * len].split_at_mut(done * len);
            new.iter_mut().zip(old).for_each(|(new, old)| *new = old.wrapping_add(shift));
            flags.copy_within(..more * len, done * len);
            done += more;
        }
        ends.iter_mut().zip(2..).for_each(|(end, rows)| *end = (start + rows * len) as u32);
        self.len = start + rows * len;
    }
}

/// Merges until either list ends, with no branch on which comes next. Gives how much was taken from each, and written.
/// Inlined, its loop runs out of registers.
#[inline(never)]
fn interleave(a: &[u32], b: &[u32], columns: &mut [u32], flags: &mut [u8]) -> [usize; 3] {
    let (mut i, mut j, mut len) = (0, 0, 0);
    for (column, flag) in columns.iter_mut().zip(flags) {
        let (Some(&x), Some(&y)) = (a.get(i), b.get(j)) else { break };
        let (is_left, is_right) = (usize::from(x <= y), usize::from(y <= x));
        (*column, *flag) = (x.min(y), (is_left * LEFT as usize + is_right * RIGHT as usize) as u8);
        (i, j, len) = (i + is_left, j + is_right, len + 1);
    }
    [i, j, len]
}
