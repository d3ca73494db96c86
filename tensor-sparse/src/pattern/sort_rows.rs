//! Sorting a matrix's triplets straight into compressed rows.
//!
//! Dealing each item to its row at once would miss the cache every time. So items are first dealt to a few hundred
//! buckets of rows, and each bucket, which fits the cache, is then sorted on its own.

use std::ops::Range;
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
/// The longest row that is sorted by counting, for each item, how many others precede it.
const RANKED: usize = 24;

pub(super) fn sort(
    [height, width]: [usize; 2],
    len: usize,
    at: impl Fn(usize, usize) -> i64 + Sync + Copy,
    device: &Device,
) -> Result<(Arc<Pattern>, Order)> {
    let shift = height.div_ceil((len / BUCKET).clamp(1, MAX_BUCKETS)).next_power_of_two().ilog2();
    let (buckets, parts) = (height.div_ceil(1 << shift), part_count(device, len));
    let items_of = |part: usize| part * len.div_ceil(parts)..len.min((part + 1) * len.div_ceil(parts));
    let counts = in_parallel(device, (0..parts).collect(), |part| count(items_of(part), at, [height, width], shift));
    let Some(counts) = counts.into_iter().collect::<Option<Vec<_>>>() else {
        return Err(check_range(&[height, width], len, &at).expect_err("an index is out of range"));
    };

    // Within a bucket, each thread has its own stretch of the rows, the columns and the items' numbers.
    let mut arrays = [Array::<u32>::new(len)?, Array::new(len)?, Array::new(len)?];
    let mut rest = arrays.each_mut().map(|array| &mut **array);
    let mut stretches: Vec<Vec<_>> = counts.iter().map(|_| Vec::with_capacity(buckets)).collect();
    for bucket in 0..buckets {
        for (own, counts) in stretches.iter_mut().zip(&counts) {
            own.push((0, rest.each_mut().map(|rest| take(rest, counts[bucket]))));
        }
    }
    in_parallel(device, stretches.into_iter().enumerate().collect(), |(part, mut own)| {
        deal(items_of(part), at, shift, &mut own)
    });

    let mut offsets = Array::<u32>::new(height + 1)?;
    offsets[0] = 0;
    let (mut rest, mut first) = (arrays.each_mut().map(|array| &mut **array), 0);
    let cut = |(bucket, ends): (usize, _)| {
        let size = counts.iter().map(|counts| counts[bucket]).sum();
        first += size;
        (bucket << shift, first - size, ends, rest.each_mut().map(|rest| take(rest, size)))
    };
    let tasks = offsets[1..].chunks_mut(1 << shift).enumerate().map(cut).collect();
    let repeats =
        in_parallel(device, tasks, |(first_row, first, ends, bucket)| sort_bucket(first_row, first, ends, bucket))
            .concat();

    let [spare, mut columns, items] = arrays;
    drop(spare);
    let starts = (!repeats.is_empty()).then(|| remove(&repeats, &mut offsets, &mut columns)?.into_tensor(DType::I32));
    let columns = columns.truncated(len - repeats.len())?.into_tensor(DType::I32)?;
    let order = Order::new(items.into_tensor(DType::I32)?, starts.transpose()?)?;
    Ok((Pattern::from_rows(Csr::new(&offsets.into_tensor(DType::I32)?, &columns, width)?), order))
}

/// How many of some items each bucket has, unless an index is out of range.
fn count(
    items: Range<usize>,
    at: impl Fn(usize, usize) -> i64,
    [height, width]: [usize; 2],
    shift: u32,
) -> Option<Vec<usize>> {
    let mut counts = vec![0; height.div_ceil(1 << shift)];
    for item in items {
        let (row, column) = (at(item, 0) as u64, at(item, 1) as u64);
        if row >= height as u64 || column >= width as u64 {
            return None;
        }
        counts[(row >> shift) as usize] += 1;
    }
    Some(counts)
}

fn deal(items: Range<usize>, at: impl Fn(usize, usize) -> i64, shift: u32, buckets: &mut [(usize, [&mut [u32]; 3])]) {
    for item in items {
        let (row, column) = (at(item, 0) as u32, at(item, 1) as u32);
        let (next, [rows, columns, items]) = &mut buckets[(row >> shift) as usize];
        let place = std::mem::replace(next, *next + 1);
        (rows[place], columns[place], items[place]) = (row, column, item as u32);
    }
}

/// Sorts the rows from `first_row`, whose items have the places from `first`, and notes where each ends. Gives the
/// places of the items that repeat the one before.
fn sort_bucket(first_row: usize, first: usize, ends: &mut [u32], [rows, columns, items]: [&mut [u32]; 3]) -> Vec<u32> {
    ends.fill(0);
    rows.iter().for_each(|&row| ends[row as usize - first_row] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut pairs = vec![[0; 2]; rows.len() + RANKED];
    for ((&row, &column), &item) in rows.iter().zip(&*columns).zip(&*items) {
        let place = &mut ends[row as usize - first_row];
        pairs[*place as usize] = [column, item];
        *place += 1;
    }
    let (mut start, mut repeats) = (0, Vec::new());
    for end in ends {
        let (columns, items) = (&mut columns[start..*end as usize], &mut items[start..*end as usize]);
        let len = columns.len();
        let is_sorted = match len {
            ..=16 => rank::<16>(&pairs[start..], columns, items),
            17..=RANKED => rank::<RANKED>(&pairs[start..], columns, items),
            _ => false,
        };
        if !is_sorted {
            let row = &mut pairs[start..start + len];
            row.sort_unstable_by_key(|&[column, item]| u64::from(column) << 32 | u64::from(item));
            row.iter().enumerate().for_each(|(at, &pair)| [columns[at], items[at]] = pair);
            repeats.extend((1..len).filter(|&at| columns[at] == columns[at - 1]).map(|at| (first + start + at) as u32));
        }
        start += len;
        *end += first as u32;
    }
    repeats
}

/// Sorts the first of `N` or more pairs into `columns` and `items`, unless a column repeats. The comparisons are
/// vectorised, and none is a branch to mispredict.
#[inline(always)]
fn rank<const N: usize>(pairs: &[[u32; 2]], columns: &mut [u32], items: &mut [u32]) -> bool {
    let (pairs, len) = (&pairs[..N], columns.len());
    let (keys, mut ranks): ([i32; N], _) = (std::array::from_fn(|at| pairs[at][0] as i32), [0; N]);
    for &other in &keys[..len] {
        ranks.iter_mut().zip(keys).for_each(|(rank, key)| *rank += u32::from(other < key));
    }
    let mut total = 0;
    for (&rank, &pair) in ranks[..len].iter().zip(pairs) {
        [columns[rank as usize], items[rank as usize]] = pair;
        total += rank as usize;
    }
    // Equal columns share the lower rank, and so the total falls short.
    2 * total + len == len * len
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
