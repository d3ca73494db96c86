//! Sorting a matrix's triplets straight into compressed rows.
//!
//! Dealing each item to its row at once would miss the cache every time. So items are first dealt to a few hundred
//! buckets of rows, and each bucket, which fits the cache, is then sorted on its own.

use std::sync::Arc;

use tensor_core::op::Csr;
use tensor_core::{DType, Device, Result};

use super::Pattern;
use super::grouping::{Order, check_range};
use super::work::{Array, in_parallel, part_count, take};

/// The items that a bucket should hold: with their keys, 640 KiB.
const BUCKET: usize = 1 << 15;
/// With more buckets, the lines being written to no longer fit the nearest caches.
const MAX_BUCKETS: usize = 1024;

/// A row, a column and the item's number.
type Item = [u32; 3];

/// Some of the items, by bucket, and where each bucket ends.
struct Dealt(Array<Item>, Vec<usize>);

impl Dealt {
    fn bucket(&self, bucket: usize) -> &[Item] {
        &self.0[bucket.checked_sub(1).map_or(0, |before| self.1[before])..self.1[bucket]]
    }
}

/// Turns counts into the start of each, from `first`.
fn to_starts<N: Copy + std::ops::Add<Output = N>>(counts: &mut [N], first: N) {
    counts.iter_mut().fold(first, |start, count| start + std::mem::replace(count, start));
}

pub(super) fn sort(
    [height, width]: [usize; 2],
    len: usize,
    at: impl Fn(usize, usize) -> i64 + Sync,
    device: &Device,
) -> Result<(Arc<Pattern>, Order)> {
    let shift = height.div_ceil((len / BUCKET).clamp(1, MAX_BUCKETS)).next_power_of_two().ilog2();
    let (buckets, parts) = (height.div_ceil(1 << shift), part_count(device, len));
    let deal = |part: usize| {
        let (items, mut next) =
            (part * len.div_ceil(parts)..len.min((part + 1) * len.div_ceil(parts)), vec![0; buckets]);
        for item in items.clone() {
            let (row, column) = (at(item, 0) as u64, at(item, 1) as u64);
            if row >= height as u64 || column >= width as u64 {
                check_range(&[height, width], len, &at)?;
            }
            next[(row >> shift) as usize] += 1;
        }
        to_starts(&mut next, 0);
        let mut dealt = Array::new(items.len())?;
        let cells = &mut *dealt;
        for item in items {
            let row = at(item, 0) as u32;
            let place = &mut next[(row >> shift) as usize];
            cells[*place] = [row, at(item, 1) as u32, item as u32];
            *place += 1;
        }
        Ok(Dealt(dealt, next))
    };
    let dealt = in_parallel(device, (0..parts).collect(), deal).into_iter().collect::<Result<Vec<_>>>()?;

    let (mut offsets, mut columns, mut items) = (Array::<u32>::new(height + 1)?, Array::new(len)?, Array::new(len)?);
    offsets[0] = 0;
    let (mut rest, mut first) = ([&mut *columns, &mut *items], 0);
    let cut = |(bucket, ends)| {
        let size = dealt.iter().map(|part| part.bucket(bucket).len()).sum();
        first += size;
        (bucket, first - size, ends, rest.each_mut().map(|rest| take(rest, size)))
    };
    let tasks = offsets[1..].chunks_mut(1 << shift).enumerate().map(cut).collect();
    let repeats = in_parallel(device, tasks, |(bucket, first, ends, outputs)| {
        sort_bucket(dealt.iter().map(|part| part.bucket(bucket)), bucket << shift, first, ends, outputs)
    });
    drop(dealt);

    let repeats = repeats.concat();
    let starts = (!repeats.is_empty()).then(|| remove(&repeats, &mut offsets, &mut columns)).transpose()?;
    let columns = columns.truncated(len - repeats.len())?.into_tensor(DType::I32)?;
    let order =
        Order::new(items.into_tensor(DType::I32)?, starts.map(|starts| starts.into_tensor(DType::I32)).transpose()?)?;
    Ok((Pattern::from_rows(Csr::new(&offsets.into_tensor(DType::I32)?, &columns, width)?), order))
}

/// Fills in the rows from `first_row`, whose items have the places from `first`. Gives the places of those that repeat
/// the one before.
fn sort_bucket<'a>(
    parts: impl Iterator<Item = &'a [Item]> + Clone,
    first_row: usize,
    first: usize,
    ends: &mut [u32],
    [columns, items]: [&mut [u32]; 2],
) -> Vec<u32> {
    ends.fill(0);
    parts.clone().flatten().for_each(|item| ends[item[0] as usize - first_row] += 1);
    to_starts(ends, 0);
    let mut keys = vec![0; columns.len()];
    parts.flatten().for_each(|&[row, column, item]| {
        let place = &mut ends[row as usize - first_row];
        keys[*place as usize] = u64::from(column) << 32 | u64::from(item);
        *place += 1;
    });
    let (mut start, mut repeats) = (0, Vec::new());
    for end in ends {
        let row = &mut keys[start..*end as usize];
        row.sort_unstable();
        let equal = (1..row.len()).filter(|&at| row[at] >> 32 == row[at - 1] >> 32);
        repeats.extend(equal.map(|at| (first + start + at) as u32));
        start = *end as usize;
        *end += first as u32;
    }
    for ((key, column), item) in keys.into_iter().zip(columns).zip(items) {
        (*column, *item) = ((key >> 32) as u32, key as u32);
    }
    repeats
}

/// Closes up the places in `repeats`. Gives the old place of each that is left, and last the old length.
fn remove(repeats: &[u32], offsets: &mut [u32], columns: &mut [u32]) -> Result<Array<u32>> {
    let len = columns.len();
    let mut array = Array::new(len - repeats.len() + 1)?;
    let (starts, mut from) = (&mut *array, 0);
    for (gone, end) in repeats.iter().map(|&place| place as usize).chain([len]).enumerate() {
        columns.copy_within(from..end, from - gone);
        starts[from - gone..end - gone].iter_mut().zip(from as u32..).for_each(|(start, place)| *start = place);
        from = end + 1;
    }
    starts[len - repeats.len()] = len as u32;
    let mut gone = 0;
    for offset in offsets {
        while repeats.get(gone).is_some_and(|place| place < offset) {
            gone += 1;
        }
        *offset -= gone as u32;
    }
    Ok(array)
}
