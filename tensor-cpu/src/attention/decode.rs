//! Attention for a few queries, whose cost is reading the cache.
//!
//! The keys are cut into *spans*. A task streams the keys of one span and then its values, once for all the *rows* that share
//! them: each query of each head of a group. It leaves a [`Part`] for each row, and a last pass joins those. Spans start at
//! fixed places, so a row's bits depend neither on the threads nor on the other rows.

use std::ops::Range;

use half::{bf16, f16};
use tensor_core::DType;

use super::{Attention, squash};
use crate::layout::View;
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Batch, LINE_BYTES, Vector, Widen, dispatch, math, prefetch_near};

/// The keys of a span. Shorter ones share out better, and longer ones leave less to join.
const SPAN: usize = if cfg!(test) { 32 } else { 256 };
/// The keys or values that all rows use while they are in L1.
const BLOCK: usize = 16;
/// How many keys ahead the cache is asked for: 8 KiB with heads of 64, which covers the memory's latency.
const AHEAD: usize = 32;
/// The keys whose scores are summed in step, enough to cover the latency of a multiply-add.
const GROUP: usize = 8;

/// What one span gives one row. The weighted sum of its values follows it in memory.
#[repr(C)]
struct Part {
    /// The largest score, which the weights are relative to. It is finite, so that `-inf` has a weight of 0 rather than NaN.
    peak: f32,
    /// The sum of the weights.
    total: f32,
}

/// The floats of a [`Part`].
const HEAD: usize = 2;

/// # Safety
/// The call must be [valid](Attention).
pub(super) unsafe fn run(call: &Attention, machine: &Machine) {
    let (shared, rows, spans) = (call.heads / call.group, call.group * call.queries, call.keys.div_ceil(SPAN));
    let (caches, pitch) = (call.items * shared, HEAD + call.width);
    let scratch = Scratch::<f32>::new((caches * spans * rows).saturating_mul(pitch));
    let parts = Shared::new(scratch.ptr());
    // A core reads about one float a cycle from memory, and each row multiplies eight.
    let floats = caches.saturating_mul(call.keys.min(call.window) + 8).saturating_mul(call.depth + call.width);
    machine.parallel_ranges(caches * spans, floats.saturating_mul(4 + rows) / 6, &|tasks| {
        let (scores, widened) = (Scratch::new(rows * SPAN), Scratch::new(BLOCK * call.depth.max(call.width)));
        for task in tasks {
            let (item, head) = (task / spans / shared, task / spans % shared);
            // SAFETY: each task writes its own parts, and the buffers have the sizes that a span needs.
            unsafe {
                let (call, parts) = (&call.for_item(item), parts.get().add(task * rows * pitch));
                let first = task % spans * SPAN;
                let span = Span { call, item, head, first, scores: scores.ptr(), widened: widened.ptr(), parts };
                dispatch!(machine.isa, V => span.attend::<V>());
            }
        }
    });
    machine.parallel_ranges(caches * rows, caches * rows * (spans + 1) * (pitch / 4 + 20), &|some| {
        for index in some {
            let (cache, row) = (index / rows, index % rows);
            let (head, query) = (cache % shared * call.group + row / call.queries, row % call.queries);
            let part = |span: usize| parts.get().wrapping_add(((cache * spans + span) * rows + row) * pitch);
            // SAFETY: all the parts were written above, and each task writes its own rows.
            unsafe {
                let out = call.out.at(cache / shared, head).at(query, 0).ptr.cast_mut();
                join(call, head, (0..spans).map(part), std::slice::from_raw_parts_mut(out, call.width));
            }
        }
    });
}

/// Writes a row's result from its parts.
///
/// # Safety
/// The call must be valid and have this head, and each part must be followed by as many floats as `out` has.
unsafe fn join(call: &Attention, head: usize, parts: impl Iterator<Item = *mut f32> + Clone, out: &mut [f32]) {
    // SAFETY: only those floats are read.
    unsafe {
        let sink = call.sink(head);
        let peak = parts.clone().fold(sink.max(f32::MIN), |peak, part| peak.max((*part.cast::<Part>()).peak));
        let mut total = if call.sinks.is_some() { (sink - peak).exp() } else { 0.0 };
        out.fill(0.0);
        for part in parts {
            let (own, sums) = (&*part.cast::<Part>(), std::slice::from_raw_parts(part.add(HEAD), out.len()));
            let factor = if own.peak == peak { 1.0 } else { (own.peak - peak).exp() };
            total += own.total * factor;
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum * factor);
        }
        let factor = total.recip();
        if total > 0.0 { out.iter_mut().for_each(|out| *out *= factor) } else { out.fill(call.undefined()) }
    }
}

/// The keys, or the values, of one head: contiguous rows of `len` floats of any width.
struct Stored {
    ptr: *const u8,
    dtype: DType,
    /// In bytes.
    stride: isize,
    len: usize,
}

impl Stored {
    #[inline(always)]
    fn new(view: View, item: usize, head: usize) -> Self {
        let ptr = view.at(item as isize * view.strides[0] + head as isize * view.strides[1]);
        Self { ptr, dtype: view.dtype, stride: view.strides[2] * view.dtype.size() as isize, len: view.shape[3] }
    }

    #[inline(always)]
    fn row(&self, key: usize) -> *const u8 {
        self.ptr.wrapping_offset((key as isize).wrapping_mul(self.stride))
    }

    /// Asks for these rows, which need not exist.
    #[inline(always)]
    fn prefetch(&self, keys: Range<usize>) {
        let lines = (self.len * self.dtype.size()).div_ceil(LINE_BYTES);
        for key in keys {
            (0..lines).for_each(|line| prefetch_near(self.row(key).wrapping_add(line * LINE_BYTES)));
        }
    }

    /// The first of these rows as `f32`, and the distance between them.
    ///
    /// # Safety
    /// The rows must exist, and the buffer have room for them.
    #[inline(always)]
    unsafe fn floats<V: Vector>(&self, keys: Range<usize>, buffer: *mut f32) -> (*const f32, isize) {
        // SAFETY: each arm reads the rows' own type.
        unsafe {
            match self.dtype {
                DType::F16 => self.widen::<V, f16>(keys, buffer),
                DType::BF16 => self.widen::<V, bf16>(keys, buffer),
                _ => return (self.row(keys.start).cast(), self.stride / size_of::<f32>() as isize),
            }
        }
        (buffer, self.len as isize)
    }

    /// # Safety
    /// As for [`Stored::floats`], and `T` must be the rows' type.
    #[inline(always)]
    unsafe fn widen<V: Vector, T: Widen + Into<f32>>(&self, keys: Range<usize>, buffer: *mut f32) {
        let vectors = self.len / V::LANES;
        for (index, key) in keys.enumerate() {
            // SAFETY: both loops stay within a row.
            unsafe {
                let (from, to) = (self.row(key).cast::<T>(), buffer.add(index * self.len));
                for vector in 0..vectors {
                    T::load::<V>(from.add(vector * V::LANES)).store(to.add(vector * V::LANES));
                }
                (vectors * V::LANES..self.len).for_each(|at| to.add(at).write((*from.add(at)).into()));
            }
        }
    }
}

/// One task. It is *valid* if its call is and has this item and head of keys, and its buffers are as described.
struct Span<'a> {
    call: &'a Attention<'a>,
    item: usize,
    head: usize,
    /// The first key.
    first: usize,
    /// Room for [`SPAN`] scores of each row.
    scores: *mut f32,
    /// Room for a [`BLOCK`] of keys or of values.
    widened: *mut f32,
    /// Room for a [`Part`] of each row.
    parts: *mut f32,
}

impl Span<'_> {
    /// The keys of this span that a query sees.
    #[inline(always)]
    fn visible(&self, query: usize) -> Range<usize> {
        let (all, within) = (self.call.visible(query), |key: usize| key.clamp(self.first, self.first + SPAN));
        within(all.start)..within(all.end)
    }

    /// The place of a row's score for a key.
    #[inline(always)]
    fn score(&self, row: usize, key: usize) -> *mut f32 {
        self.scores.wrapping_add(row * SPAN + key - self.first)
    }

    /// # Safety
    /// The span must be valid.
    #[inline(always)]
    unsafe fn attend<V: Vector>(&self) {
        let call = self.call;
        let (rows, pitch) = (call.group * call.queries, HEAD + call.width);
        let (start, end) = (self.visible(0).start, self.visible(call.queries - 1).end);
        let blocks = (start / BLOCK * BLOCK..end).step_by(BLOCK).map(|first| first..end.min(first + BLOCK));
        // Each row asks for its share of a later block, so that the memory works while the rows do.
        let share = BLOCK.div_ceil(rows);
        let ahead = |block: &Range<usize>, row: usize| {
            let at = |row: usize| call.keys.min(block.start + AHEAD + BLOCK.min(row * share));
            at(row)..at(row + 1)
        };
        let (keys, values) = (Stored::new(call.k, self.item, self.head), Stored::new(call.v, self.item, self.head));
        // Later spans find their first rows asked for by the span before.
        let opening = if self.first == 0 { start..end.min(start + AHEAD) } else { 0..0 };
        keys.prefetch(opening.clone());
        let heads = self.head * call.group..(self.head + 1) * call.group;

        // SAFETY: the blocks lie in the span and among the item's keys, and whole groups of scores still lie in the span.
        unsafe {
            for block in blocks.clone() {
                let (floats, stride) = keys.floats::<V>(block.clone(), self.widened);
                for (own, head) in heads.clone().enumerate() {
                    for query in 0..call.queries {
                        let (row, q) = (own * call.queries + query, call.q.at(self.item, head).at(query, 0).ptr);
                        keys.prefetch(ahead(&block, row));
                        for first in (0..block.len()).step_by(GROUP) {
                            let from = floats.offset(first as isize * stride);
                            let to = self.score(row, block.start + first);
                            dots::<V>(q, call.depth, from, stride, block.len() - first, to);
                        }
                    }
                }
            }
            values.prefetch(opening);
            self.parts.write_bytes(0, rows * pitch);
            for row in 0..rows {
                let part = self.weigh::<V>(row, heads.start + row / call.queries, row % call.queries);
                self.parts.add(row * pitch).cast::<Part>().write(part);
            }
            for block in blocks {
                let (floats, stride) = values.floats::<V>(block.clone(), self.widened);
                for query in 0..call.queries {
                    let seen = self.visible(query);
                    let own = block.start.max(seen.start)..block.end.min(seen.end);
                    let from = floats.wrapping_offset((own.start - block.start) as isize * stride);
                    for row in (0..call.group).map(|head| head * call.queries + query) {
                        values.prefetch(ahead(&block, row));
                        let (weights, sums) = (self.score(row, own.start), self.parts.add(row * pitch + HEAD));
                        add_weighted::<V>(weights, own.len(), from, stride, call.width, sums);
                    }
                }
            }
        }
    }

    /// Turns a row's products into weights.
    ///
    /// # Safety
    /// The span must be valid, and the row's products with the keys that it sees must have been written.
    #[inline(always)]
    unsafe fn weigh<V: Vector>(&self, row: usize, head: usize, query: usize) -> Part {
        let (call, seen) = (self.call, self.visible(query));
        if seen.is_empty() {
            return Part { peak: f32::MIN, total: 0.0 };
        }
        let whole = seen.start / V::LANES * V::LANES..seen.end.next_multiple_of(V::LANES);
        // SAFETY: a span is whole vectors, so `whole` lies in it. The masks have an element for each key that is seen.
        unsafe {
            let scores = std::slice::from_raw_parts_mut(self.score(row, seen.start), seen.len());
            scores.iter_mut().for_each(|score| *score *= call.scale);
            if let Some(cap) = call.soft_cap {
                squash::<V>(scores.as_mut_ptr(), seen.len(), cap);
            }
            if let Some(mask) = call.mask.map(|mask| mask.at(self.item, head).at(query, seen.start)) {
                scores.iter_mut().enumerate().for_each(|(key, score)| *score += *mask.at(0, key).ptr);
            }
            if let Some(is_seen) = call.is_seen.map(|is_seen| is_seen.at(self.item, head).at(query, seen.start)) {
                let hidden = scores.iter_mut().enumerate().filter(|(key, _)| *is_seen.at(0, *key).ptr == 0.0);
                hidden.for_each(|(_, score)| *score = f32::NEG_INFINITY);
            }
            for key in (whole.start..seen.start).chain(seen.end..whole.end) {
                self.score(row, key).write(f32::NEG_INFINITY);
            }

            let (mut peaks, mut total) = (V::splat(f32::MIN), V::zero());
            let (first, vectors) = (self.score(row, whole.start), whole.len() / V::LANES);
            for vector in 0..vectors {
                peaks = V::load(first.add(vector * V::LANES)).max(peaks);
            }
            let peak = peaks.largest();
            for vector in 0..vectors {
                let scores = first.add(vector * V::LANES);
                let [weights] = math::exp_nonpositive(Batch([V::load(scores) - V::splat(peak)])).0;
                weights.store(scores);
                total = total + weights;
            }
            Part { peak, total: total.sum() }
        }
    }
}

/// Writes [`GROUP`] dot products of a query with keys. If there are fewer keys, the last is repeated.
///
/// # Safety
/// The query, and each of `count.min(GROUP)` keys that lie `stride` apart, must have `depth` elements. `count` must not be 0.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the sums in registers")]
unsafe fn dots<V: Vector>(
    query: *const f32,
    depth: usize,
    keys: *const f32,
    stride: isize,
    count: usize,
    to: *mut f32,
) {
    let (mut sums, mut rows, whole) = ([V::zero(); GROUP], [keys; GROUP], depth / V::LANES * V::LANES);
    // SAFETY: the loads stop at `depth`.
    unsafe {
        for key in 0..GROUP {
            rows[key] = keys.offset(key.min(count - 1) as isize * stride);
        }
        let mut at = 0;
        while at < whole {
            let factor = V::load(query.add(at));
            for key in 0..GROUP {
                sums[key] = V::load(rows[key].add(at)).mul_add(factor, sums[key]);
            }
            at += V::LANES;
        }
        if whole < depth {
            let factor = V::load_first(query.add(whole), depth - whole);
            for key in 0..GROUP {
                sums[key] = V::load_first(rows[key].add(whole), depth - whole).mul_add(factor, sums[key]);
            }
        }
        let [a, b, c, d, e, f, g, h] = sums;
        to.cast::<[[f32; 4]; 2]>().write([V::sums([a, b, c, d]), V::sums([e, f, g, h])]);
    }
}

/// Adds `count` rows of values, each times its weight, to `sums`.
///
/// # Safety
/// There must be `count` weights, and as many rows `stride` apart. Those and `sums` must have `width` elements.
#[inline(always)]
unsafe fn add_weighted<V: Vector>(
    weights: *const f32,
    count: usize,
    values: *const f32,
    stride: isize,
    width: usize,
    sums: *mut f32,
) {
    let mut col = 0;
    // SAFETY: each step takes only columns that are left.
    unsafe {
        while width - col >= 8 * V::LANES {
            add_vectors::<V, 8>(weights, count, values.wrapping_add(col), stride, sums.add(col));
            col += 8 * V::LANES;
        }
        while width - col >= 4 * V::LANES {
            add_vectors::<V, 4>(weights, count, values.wrapping_add(col), stride, sums.add(col));
            col += 4 * V::LANES;
        }
        for col in (col..width).step_by(V::LANES) {
            let mut sum = V::load_upto(sums.add(col), width - col);
            for key in 0..count {
                let value = V::load_upto(values.offset(key as isize * stride).add(col), width - col);
                sum = value.mul_add(V::splat(*weights.add(key)), sum);
            }
            sum.store_upto(sums.add(col), width - col);
        }
    }
}

/// # Safety
/// As for [`add_weighted`], with a width of `N` vectors.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the sums in registers")]
unsafe fn add_vectors<V: Vector, const N: usize>(
    weights: *const f32,
    count: usize,
    values: *const f32,
    stride: isize,
    to: *mut f32,
) {
    // SAFETY: only those vectors are touched.
    unsafe {
        let Batch(mut sums) = Batch::<V, N>::load(to, V::LANES);
        for key in 0..count {
            let (weight, row) = (V::splat(*weights.add(key)), values.offset(key as isize * stride));
            for vector in 0..N {
                sums[vector] = V::load(row.add(vector * V::LANES)).mul_add(weight, sums[vector]);
            }
        }
        Batch(sums).store(to, V::LANES);
    }
}
