//! The largest or smallest elements along an axis, in order. Sorting is the case of all of them.

use std::hint::select_unpredictable;

use super::keys::Reader;
use crate::layout::{Space, View, by_size};
use crate::runtime::{Machine, Scratch};
use crate::simd::{Isa, dispatch};

/// The keys that are read at a time: 2 KiB.
const CHUNK: usize = 256;
/// The keys that are tested together for one that is still in the running.
const GROUP: usize = 16;

/// Up to this many wanted elements are kept in order as they are found.
const FEW: usize = 8;

/// An element's key above its index, so that the best element is the least, and equal ones keep their order.
type Entry = u128;

/// Writes the `indices`, and perhaps the `values`, of as many elements of each lane as those have room for, the best
/// first. NaN counts as largest.
///
/// # Safety
/// The views must be valid, and of one shape but for `axis`, along which the outputs are no longer than `x`. `x` and
/// `values` must be of one type that [`is_ordered`](super::is_ordered), and `indices` of `i64`.
pub(crate) unsafe fn top(machine: &Machine, axis: usize, largest: bool, x: View, values: Option<View>, indices: View) {
    let (len, count) = (x.shape[axis], indices.shape[axis]);
    let lanes = Space::lanes(axis, &[x, indices, values.unwrap_or(indices)]);
    let search =
        Search { isa: machine.isa, reader: Reader::new(x.dtype), flip: if largest { u64::MAX } else { 0 }, count };
    // About a cycle to pass over an element, and some tens to sort one.
    machine.parallel_ranges(lanes.len(), lanes.len().saturating_mul(len + 32 * count), &|some| {
        let room = len.min(count.saturating_mul(2).saturating_add(CHUNK));
        let (entries, keys) = (Scratch::<Entry>::filled(room, 0), &mut [0; CHUNK]);
        for lane in some {
            let (first, stride) = (x.at(lanes.offset(lane, 0)), x.strides[axis]);
            // SAFETY: the scratch has that room, an entry's index is within the lane, and each task writes its own lanes.
            unsafe {
                let entries = std::slice::from_raw_parts_mut(entries.ptr(), room);
                search.find(first, stride, x.dtype.size(), len, keys, entries);
                let best = (0..).zip(entries[..count].iter().map(|&entry| entry as u64 as isize));
                let to = indices.at(lanes.offset(lane, 1)).cast::<i64>();
                best.clone().for_each(|(rank, index)| to.offset(rank * indices.strides[axis]).write(index as i64));
                let Some(values) = values else { continue };
                by_size!(x.dtype.size(), T => for (rank, index) in best {
                    let to = values.at(lanes.offset(lane, 2) + rank * values.strides[axis]);
                    to.cast::<T>().write(*first.cast::<T>().offset(index * stride));
                });
            }
        }
    });
}

struct Search {
    isa: Isa,
    reader: Reader,
    /// What makes the best key the least, by exclusive or.
    flip: u64,
    /// How many elements are wanted: at least one.
    count: usize,
}

impl Search {
    /// Leaves the best elements of a lane at the front of `entries`, in order.
    ///
    /// Elements are collected until there is no room for another chunk. Then all but the best `count` are dropped, and
    /// the worst that stays is the *bar* which a later element must beat. Soon few do, and the rest cost one comparison.
    ///
    /// # Safety
    /// There must be `len` elements of the reader's type, which has `size` bytes, lying `stride` apart from `first`.
    unsafe fn find(
        &self,
        first: *const u8,
        stride: isize,
        size: usize,
        len: usize,
        keys: &mut [u64; CHUNK],
        entries: &mut [Entry],
    ) {
        let (mut held, mut bar) = (0, None);
        for start in (0..len).step_by(CHUNK) {
            let keys = &mut keys[..CHUNK.min(len - start)];
            if self.count > FEW && held + keys.len() > entries.len() {
                let (_, worst, _) = entries[..held].select_nth_unstable(self.count - 1);
                (held, bar) = (self.count, Some((*worst >> u64::BITS) as u64));
            }
            dispatch!(self.isa, V => {
                // SAFETY: the chunk ends within the lane.
                unsafe { self.reader.read(first.offset(start as isize * stride * size as isize), stride, keys) };
                for (group, at) in keys.chunks(GROUP).zip((start..).step_by(GROUP)) {
                    let beats = |key: u64, bar: Option<u64>| bar.is_none_or(|bar| key ^ self.flip < bar);
                    if !group.iter().fold(false, |any, &key| any | beats(key, bar)) {
                        continue;
                    }
                    for (&key, index) in group.iter().zip(at..) {
                        // Many of the first few beat the bar, so a test would often be mispredicted.
                        if at > 0 && !beats(key, bar) {
                            continue;
                        }
                        let entry = Entry::from(key ^ self.flip) << u64::BITS | index as Entry;
                        if self.count > FEW {
                            (entries[held], held) = (entry, held + 1);
                            continue;
                        }
                        if held < self.count {
                            (entries[held], held) = (Entry::MAX, held + 1);
                        }
                        insert(&mut entries[..held], entry);
                        bar = (held == self.count).then(|| (entries[held - 1] >> u64::BITS) as u64);
                    }
                }
            });
        }
        if held > self.count {
            entries[..held].select_nth_unstable(self.count - 1);
        }
        if self.count > FEW {
            entries[..self.count].sort_unstable();
        }
    }
}

/// Puts an entry in its place among some that are in order, and drops whichever is then the worst.
#[inline(always)]
fn insert(entries: &mut [Entry], mut entry: Entry) {
    for other in entries {
        let is_better = entry < *other;
        (*other, entry) =
            (select_unpredictable(is_better, entry, *other), select_unpredictable(is_better, *other, entry));
    }
}
