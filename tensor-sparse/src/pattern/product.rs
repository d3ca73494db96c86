//! Where the product of two sparse matrices has entries.

use std::ops::Range;

use tensor_core::op::Csr;
use tensor_core::{DType, Device, Result};

use super::entry_count;
use super::work::{Array, in_parallel, take};

/// The terms that one task covers: enough to fill huge pages, and to dwarf clearing a set of columns.
const PART: usize = 1 << 21;
/// How many rows of the right matrix are brought into the cache at a time, unless they lie close together.
const BATCH: usize = 256;

/// The positions of the product, in order. The rows of `right` must be distinct and ascending.
pub(crate) fn product(left: &Csr, right: &Csr, device: &Device) -> Result<Csr> {
    let (inner, offsets, width) = (left.columns(), right.offsets(), right.width());
    // Rows are cut into parts by their terms, so that a few heavy ones do not hold up the rest.
    let (mut parts, mut start, mut terms, mut room, mut least) = (Vec::new(), 0, 0u64, 0, 0usize);
    for (row, entries) in left.rows().enumerate() {
        let lens = inner[entries].iter().map(|&k| offsets[k as usize + 1] - offsets[k as usize]);
        let (sum, longest) = lens.fold((0, 0), |(sum, longest), len| (sum + u64::from(len), len.max(longest)));
        (terms, room) = (terms + sum, room + sum.min(width as u64) as usize);
        least = least.saturating_add(longest as usize);
        if terms >= PART.max(width / 64) as u64 || row + 1 == left.height() {
            parts.push((start..row + 1, room));
            (start, terms, room) = (row + 1, 0, 0);
        }
    }
    entry_count(&[least])?;

    let mut ends = Array::<u32>::new(left.height() + 1)?;
    ends[0] = 0;
    let mut rest = &mut ends[1..];
    let tasks = parts.iter().map(|(rows, room)| (rows.clone(), *room, take(&mut rest, rows.len()))).collect();
    let found = in_parallel(device, tasks, |(rows, room, ends)| find_columns(left, right, rows, room, ends));
    let found = found.into_iter().collect::<Result<Vec<_>>>()?;

    let mut columns = Array::new(entry_count(&[found.iter().map(|part| part.len()).sum()])?)?;
    let (mut rest, mut first) = ((&mut ends[1..], &mut *columns), 0);
    let cut = |((rows, _), part): (&(Range<usize>, _), Array<u32>)| {
        first += part.len() as u32;
        (take(&mut rest.0, rows.len()), first - part.len() as u32, take(&mut rest.1, part.len()), part)
    };
    in_parallel(device, parts.iter().zip(found).map(cut).collect(), |(ends, first, columns, part)| {
        ends.iter_mut().for_each(|end| *end += first);
        columns.copy_from_slice(&part);
    });
    Csr::new(&ends.into_tensor(DType::I32)?, &columns.into_tensor(DType::I32)?, width)
}

/// The columns of some rows of the product, at most `room`, noting where each row ends.
fn find_columns(left: &Csr, right: &Csr, rows: Range<usize>, room: usize, ends: &mut [u32]) -> Result<Array<u32>> {
    let (starts, inner, offsets, columns) = (left.offsets(), left.columns(), right.offsets(), right.columns());
    let row_of = |k: &u32| &columns[offsets[*k as usize] as usize..offsets[*k as usize + 1] as usize];
    let (mut set, mut array) = (ColumnSet::new(right.width()), Array::new(room + 1)?);
    let (found, mut len, mut fetched) = (&mut *array, 0, starts[rows.start] as usize);
    for (row, end) in rows.zip(ends) {
        let entries = starts[row] as usize..starts[row + 1] as usize;
        if entries.end > fetched {
            // Safe code cannot prefetch, but the misses of a loop that does nothing else overlap just as well.
            let ahead = &inner[fetched..inner.len().min(entries.end + BATCH)];
            if ahead[0].abs_diff(ahead[ahead.len() - 1]) as usize > BATCH {
                let edges = ahead.iter().map(row_of).map(|row| row.first().unwrap_or(&0) ^ row.last().unwrap_or(&0));
                std::hint::black_box(edges.fold(0, |all, edge| all ^ edge));
            }
            fetched += ahead.len();
        }
        set.insert_rows(inner[entries].iter().map(row_of));
        len += set.drain_into(&mut found[len..]);
        *end = len as u32;
    }
    array.truncated(len)
}

/// A bit for each column, and a list of the words that are not zero.
struct ColumnSet {
    words: Vec<u64>,
    used: Vec<u32>,
    count: usize,
    /// Puts a long list of words in order, by taking them as its columns.
    sorter: Option<Box<Self>>,
}

impl ColumnSet {
    /// A list this short is sorted directly.
    const SHORT: usize = 6;

    fn new(width: usize) -> Self {
        let words = width / 64 + 1;
        let sorter = (words > Self::SHORT).then(|| Box::new(Self::new(words)));
        Self { words: vec![0; words], used: vec![0; words + 1], count: 0, sorter }
    }

    /// Sets some bits of each of some words.
    #[inline(always)]
    fn set(&mut self, changes: impl IntoIterator<Item = (u32, u64)>) {
        let (words, used, mut count) = (&mut self.words[..], &mut self.used[..], self.count);
        for (word, bits) in changes {
            let old = words[word as usize];
            (words[word as usize], used[count]) = (old | bits, word);
            count += usize::from(old == 0);
        }
        self.count = count;
    }

    #[inline(always)]
    fn insert(&mut self, columns: &[u32]) {
        self.set(columns.iter().map(|column| (column / 64, 1 << (column % 64))));
    }

    /// Inserts rows of ascending columns. Neighbouring columns, as in a band or a block, go in at once, and those of
    /// successive rows are first collected in a register, as bits from some column on.
    #[inline(always)]
    fn insert_rows<'a>(&mut self, rows: impl Iterator<Item = &'a [u32]>) {
        let (mut from, mut bits) = (0u32, 0);
        for columns in rows {
            match *columns {
                [first, .., last] if (last - first) as usize + 1 == columns.len() && columns.len() <= 64 => {
                    if first < from || last - from >= 64 {
                        self.insert_bits(from, bits);
                        (from, bits) = (first, 0);
                    }
                    bits |= u64::MAX >> (63 - (last - first)) << (first - from);
                }
                _ => self.insert(columns),
            }
        }
        self.insert_bits(from, bits);
    }

    /// Inserts the column `from + i` for each bit `i`.
    #[inline(always)]
    fn insert_bits(&mut self, from: u32, bits: u64) {
        let both = u128::from(bits) << (from % 64);
        for (word, bits) in [(from / 64, both as u64), (from / 64 + 1, (both >> 64) as u64)] {
            if bits != 0 {
                self.set([(word, bits)]);
            }
        }
    }

    /// Moves the columns to `out`, in order, and gives their number. It needs room for one more.
    fn drain_into(&mut self, out: &mut [u32]) -> usize {
        let (count, words, mut len) = (std::mem::take(&mut self.count), &mut self.words[..], 0);
        match self.sorter.as_mut().filter(|_| count > Self::SHORT) {
            Some(sorter) => {
                sorter.insert(&self.used[..count]);
                sorter.drain_into(&mut self.used);
            }
            None => self.used[..count].sort_unstable(),
        }
        for &word in &self.used[..count] {
            let mut bits = std::mem::take(&mut words[word as usize]);
            // Two bits to a turn, so that in a sparse row the loop nearly always ends after one.
            loop {
                let rest = bits & (bits - 1);
                (out[len], out[len + 1]) = (word * 64 + bits.trailing_zeros(), word * 64 + rest.trailing_zeros());
                (len, bits) = (len + 1 + usize::from(rest != 0), rest & rest.wrapping_sub(1));
                if bits == 0 {
                    break;
                }
            }
        }
        len
    }
}
