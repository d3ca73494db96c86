//! Attention over blocks of keys, with a running softmax.
//!
//! Everything is held transposed, with a panel of queries across the lanes. Scores are then `keys * queriesᵀ`, which
//! leaves them in the packed form that `valuesᵀ * weights` wants, and the softmax needs no sum across lanes.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::paired::{self, PairedBlock};
use super::{Attention, Heads, squash};
use crate::gemm::paired::Pairing;
use crate::gemm::{Rows, Strip, locate_rows, pack_panel};
use crate::product::Target;
use crate::runtime::{Machine, Scratch, part};
use crate::simd::{Batch, LINE, Strided, Vector, copy_matrix, dispatch, math, prefetch};

/// The queries in a task, which share each transposed block of values. Their state is 260 KiB with heads of 64.
const QUERY_BLOCK: usize = 512;
/// The scores of one panel and one block of keys, which stay in L1: 12 KiB.
const SCORE_BLOCK: usize = 3072;
/// With fewer keys in a block, loading and storing the running sums would show.
const MIN_KEY_BLOCK: usize = 96;
/// With no more queries and keys than this, a head waits for its rows about as long as it computes.
const SHORT: usize = 64;

/// # Safety
/// The call must be [valid](Attention).
pub(super) unsafe fn run(call: &Attention, machine: &Machine) {
    let (heads, panel) = (call.items * call.heads, machine.isa.panel());
    let cycles = (heads * call.queries).saturating_mul(call.keys * (call.depth + call.width + 16)) / 16;
    let (threads, panels) = (machine.threads_for(cycles), call.queries.div_ceil(panel));
    let mut blocks = call.queries.div_ceil(QUERY_BLOCK);
    if threads > 1 {
        blocks = blocks.max((4 * threads).div_ceil(heads));
    }
    let (blocks, pairing) = (blocks.min(panels), paired::pairing(call, machine));
    machine.parallel_for(heads * blocks, cycles, &|task| {
        let (head, panels) = (task / blocks, part(panels, blocks, task % blocks));
        let queries = panels.start * panel..call.queries.min(panels.end * panel);
        if call.queries.max(call.keys) <= SHORT && head + 1 < heads {
            prefetch_head(call, (head + 1) / call.heads, (head + 1) % call.heads);
        }
        // SAFETY: each task writes its own rows.
        unsafe {
            let (item, head) = (head / call.heads, head % call.heads);
            dispatch!(machine.isa, V => attend::<V>(&call.for_item(item), pairing, [item, head], queries))
        }
    });
}

/// Asks for a head's rows, which lie too far apart for the processor to foresee.
fn prefetch_head(call: &Attention, item: usize, head: usize) {
    let [k, v] = [call.k, call.v].map(|view| Heads::of(view).at(item, head / call.group));
    let [q, out] = [call.q, call.out].map(|heads| heads.at(item, head));
    let &Attention { queries, keys, depth, width, .. } = call;
    for (matrix, rows, cols) in [(q, queries, depth), (k, keys, depth), (v, keys, width), (out, queries, width)] {
        for row in 0..rows {
            (0..cols).step_by(LINE).for_each(|col| prefetch(matrix.at(row, col).ptr));
        }
    }
}

/// The running state of one panel of queries. Each matrix has rows of `width` lanes.
///
/// A panel is *valid* for a call if `width` is whole vectors that cover its queries, `q` has the call's `depth` rows,
/// `out` its `width` rows, and `peak` and `total` one each.
pub(super) struct Panel {
    pub queries: Range<usize>,
    pub width: usize,
    /// The scaled queries, transposed.
    pub q: *mut f32,
    /// The weighted sum of values so far, transposed.
    pub out: *mut f32,
    /// The largest score so far, which the weights are relative to.
    pub peak: *mut f32,
    /// The sum of the weights so far.
    pub total: *mut f32,
}

/// # Safety
/// The call must be valid and have this item, head and queries, and no other thread may have any of those queries.
#[inline(always)]
unsafe fn attend<V: Vector>(
    call: &Attention,
    pairing: Option<Pairing>,
    [item, head]: [usize; 2],
    queries: Range<usize>,
) {
    let block = if cfg!(test) { 16 } else { (SCORE_BLOCK / V::PANEL).max(MIN_KEY_BLOCK) };
    let state_rows = call.depth + call.width + 2;
    let state = Scratch::<f32>::new(queries.len().next_multiple_of(V::PANEL) * state_rows);
    let (scores, mask_block) = (Scratch::<f32>::new(block * V::PANEL), Scratch::<f32>::new(block * V::PANEL));
    let (values, tables) = (Scratch::<f32>::new(call.width * block), Scratch::<*const f32>::new(block + call.width));
    let panels = queries.clone().step_by(V::PANEL).map(|first| {
        let own = state.ptr().wrapping_add((first - queries.start) * state_rows);
        Panel::new::<V>(call, first..queries.end.min(first + V::PANEL), own)
    });
    let [k, v] = [call.k, call.v].map(|view| Heads::of(view).at(item, head / call.group));
    let paired = pairing.map(|pairing| PairedBlock::new(pairing, call, block));

    // SAFETY: each buffer was sized above for what is put in it, a block has at most `block` keys, and the keys and
    // queries are among the call's.
    unsafe {
        for panel in panels.clone() {
            panel.start::<V>(call, item, head);
            paired.iter().for_each(|paired| paired.round_queries(call, &panel));
        }
        let (key_table, value_table) = (tables.ptr(), tables.ptr().add(block));
        locate_rows(values.ptr(), block as isize, 0..call.width, value_table);
        // The blocks depend on the number of keys alone, so the results do not depend on how the queries were cut.
        let blocks = call.keys.div_ceil(block);
        for keys in (0..blocks).map(|index| part(call.keys.div_ceil(8), blocks, index)) {
            let whole = keys.start * 8..call.keys.min(keys.end * 8);
            let keys = whole.start..whole.end.min(call.visible(queries.end - 1).end);
            if keys.is_empty() || keys.end <= call.visible(queries.start).start {
                continue;
            }
            // Padding takes in a few values beyond a panel's last key, and those too must not depend on the cut.
            let keys = if paired.is_some() { whole } else { keys };
            locate_rows(k.ptr, k.row_stride, keys.clone(), key_table);
            copy_matrix::<V, f32>(
                v.at(keys.start, 0).transposed(),
                call.width,
                keys.len(),
                values.ptr(),
                block as isize,
            );
            if let Some(paired) = &paired {
                let count = keys.len();
                paired.fill(&Rows::new(key_table, count, 1, call.depth), &Rows::new(value_table, call.width, 1, count));
            }
            for panel in panels.clone() {
                let keys = keys.start..keys.end.min(call.visible(panel.queries.end - 1).end);
                if keys.is_empty() || keys.end <= call.visible(panel.queries.start).start {
                    continue;
                }
                let (count, cols, scores) = (keys.len(), panel.width, scores.ptr());
                let strip = panel.scoring(call, count, key_table, scores);
                match &paired {
                    Some(paired) => paired.score(strip),
                    None => strip.run::<V>(),
                }
                panel.adjust::<V>(call, [item, head], keys, scores, mask_block.ptr());
                panel.weigh::<V>(scores, count, call.width);
                let (rows, target) = (Rows::new(value_table, call.width, 1, count), Target::plain(panel.out, cols));
                let upcoming = (panel.total.add(cols).cast_const(), call.depth * cols);
                let strip = Strip { rows, panel: scores, cols, target, accumulates: true, upcoming };
                match &paired {
                    Some(paired) => paired.add_values(strip),
                    None => strip.run::<V>(),
                }
            }
        }
        for panel in panels {
            panel.write::<V>(call, call.out.at(item, head).at(panel.queries.start, 0));
        }
    }
}

impl Panel {
    /// The panel of these queries, with `state` for its `call.depth + call.width + 2` rows.
    #[inline(always)]
    pub fn new<V: Vector>(call: &Attention, queries: Range<usize>, state: *mut f32) -> Self {
        let width = queries.len().next_multiple_of(V::LANES);
        let [out, peak, total] =
            [0, call.width, call.width + 1].map(|row| state.wrapping_add((call.depth + row) * width));
        Self { queries, width, q: state, out, peak, total }
    }

    /// Packs the queries, and sets the sums to those of no keys.
    ///
    /// # Safety
    /// The call must be valid and have this item and head, and the panel be valid for it.
    #[inline(always)]
    pub unsafe fn start<V: Vector>(&self, call: &Attention, item: usize, head: usize) {
        // SAFETY: the queries are among the call's, and each write is within the panel's rows.
        unsafe {
            let q = call.q.at(item, head).at(self.queries.start, 0).transposed();
            pack_panel::<V, f32>(q, call.depth, self.queries.len(), self.width, self.q);
            for at in (0..call.depth * self.width).step_by(V::LANES) {
                (V::load(self.q.add(at)) * V::splat(call.scale)).store(self.q.add(at));
            }
            self.out.write_bytes(0, (call.width + 2) * self.width);
            // The sink is the first score. The peak is finite, so that a block of `-inf` has weights of 0 rather than NaN.
            let sink = call.sink(head);
            let peak = sink.max(f32::MIN);
            for lane in 0..self.width {
                self.peak.add(lane).write(peak);
                self.total.add(lane).write(if call.sinks.is_some() { (sink - peak).exp() } else { 0.0 });
            }
        }
    }

    /// The strip that writes to `scores` the products of the queries with the `count` keys that `key_table` points to.
    #[inline(always)]
    pub fn scoring(&self, call: &Attention, count: usize, key_table: *const *const f32, scores: *mut f32) -> Strip {
        let (rows, cols) = (Rows::new(key_table, count, 1, call.depth), self.width);
        let (target, upcoming) = (Target::plain(scores, cols), (self.out.cast_const(), call.width * cols));
        Strip { rows, panel: self.q, cols, target, accumulates: false, upcoming }
    }

    /// Turns the products with `keys` into the scores that the softmax takes.
    ///
    /// # Safety
    /// As for [`Panel::start`]. The keys must be the call's, and `scores` and `buffer` hold a row of the panel's width for each.
    #[inline(always)]
    pub unsafe fn adjust<V: Vector>(
        &self,
        call: &Attention,
        [item, head]: [usize; 2],
        keys: Range<usize>,
        scores: *mut f32,
        buffer: *mut f32,
    ) {
        let (count, cols) = (keys.len(), self.width);
        let [mask, is_seen] = [call.mask, call.is_seen].map(|heads| heads.map(|heads| heads.at(item, head)));
        // SAFETY: each step stays within `count` rows of the panel's width, and the masks have these queries and keys.
        unsafe {
            if let Some(cap) = call.soft_cap {
                squash::<V>(scores, count * cols, cap);
            }
            let corner = |matrix: Strided| matrix.at(self.queries.start, keys.start);
            if let Some(mask) = mask {
                self.apply::<V>(corner(mask), 0.0, count, scores, buffer, V::add);
            }
            if let Some(is_seen) = is_seen {
                self.apply::<V>(corner(is_seen), 1.0, count, scores, buffer, hide_unseen::<V>);
            }
            self.hide_out_of_sight::<V>(call, keys, scores);
        }
    }

    /// Replaces each score by `combine` of it and its element of `mask`, which changes nothing where that is `neutral`.
    ///
    /// # Safety
    /// The mask must be valid at the panel's queries by `keys`. The scores and the buffer must hold `keys` rows of its
    /// width.
    #[inline(always)]
    unsafe fn apply<V: Vector>(
        &self,
        mask: Strided,
        neutral: f32,
        keys: usize,
        scores: *mut f32,
        buffer: *mut f32,
        combine: impl Fn(V, V) -> V,
    ) {
        // SAFETY: the loops stay within `keys` rows of the panel's width.
        unsafe {
            if mask.row_stride == 0 {
                for key in 0..keys {
                    let element = *mask.at(0, key).ptr;
                    if element != neutral {
                        for at in (key * self.width..(key + 1) * self.width).step_by(V::LANES) {
                            combine(V::load(scores.add(at)), V::splat(element)).store(scores.add(at));
                        }
                    }
                }
            } else {
                pack_panel::<V, f32>(mask.transposed(), keys, self.queries.len(), self.width, buffer);
                for at in (0..keys * self.width).step_by(V::LANES) {
                    combine(V::load(scores.add(at)), V::load(buffer.add(at))).store(scores.add(at));
                }
            }
        }
    }

    /// Sets to `-inf` the scores of the `keys` that a query does not see yet, or no longer.
    ///
    /// # Safety
    /// The panel must be valid for the call, and the scores hold a row of its width for each of `keys`.
    #[inline(always)]
    unsafe fn hide_out_of_sight<V: Vector>(&self, call: &Attention, keys: Range<usize>, scores: *mut f32) {
        let seen_by_all = call.visible(self.queries.end - 1).start..call.visible(self.queries.start).end;
        let (early, late) = (keys.start..keys.end.min(seen_by_all.start), keys.start.max(seen_by_all.end)..keys.end);
        for key in early.chain(late) {
            // So many queries of the panel come before the first that sees the key, and before the first that has left it.
            let lanes_before =
                |distance: usize| (key + call.queries + distance).saturating_sub(call.keys + self.queries.start);
            let (blind, within) = (if call.causal { lanes_before(0) } else { 0 }, lanes_before(call.window));
            for lane in (0..self.width).step_by(V::LANES) {
                let (hidden, lanes) =
                    (V::splat(f32::NEG_INFINITY), |count: usize| count.saturating_sub(lane).min(V::LANES));
                // SAFETY: the scores hold a row for each key.
                unsafe {
                    let score = scores.add((key - keys.start) * self.width + lane);
                    let kept = V::select(V::first_lanes(lanes(within)), V::load(score), hidden);
                    V::select(V::first_lanes(lanes(blind)), hidden, kept).store(score);
                }
            }
        }
    }

    /// Turns scores into weights, and rescales what was summed so far to the new peak.
    ///
    /// # Safety
    /// The panel must be valid with `out_rows` rows of `out`, and the scores hold `keys` rows of its width.
    #[inline(always)]
    pub unsafe fn weigh<V: Vector>(&self, scores: *mut f32, keys: usize, out_rows: usize) {
        for lane in (0..self.width).step_by(V::LANES) {
            // SAFETY: every row has these lanes.
            unsafe {
                let (scores, old_peak) = (scores.add(lane), V::load(self.peak.add(lane)));
                let (mut peaks, batched) = (Batch::<V, 4>::repeat(old_peak), keys / 4 * 4);
                for key in (0..batched).step_by(4) {
                    peaks = Batch::load(scores.add(key * self.width), self.width).max(peaks);
                }
                let mut peak = peaks.0[0].max(peaks.0[1]).max(peaks.0[2].max(peaks.0[3]));
                for key in batched..keys {
                    peak = V::load(scores.add(key * self.width)).max(peak);
                }
                let [decay] = relative_weights(Batch([old_peak]), peak).0;
                let mut total = V::zero();
                for key in (0..batched).step_by(4) {
                    total = total + weigh_rows::<V, 4>(scores.add(key * self.width), self.width, peak);
                }
                for key in batched..keys {
                    total = total + weigh_rows::<V, 1>(scores.add(key * self.width), self.width, peak);
                }
                peak.store(self.peak.add(lane));
                V::load(self.total.add(lane)).mul_add(decay, total).store(self.total.add(lane));
                if V::any(old_peak.lt(peak)) {
                    for row in 0..out_rows {
                        let out = self.out.add(row * self.width + lane);
                        (V::load(out) * decay).store(out);
                    }
                }
            }
        }
    }

    /// Divides the sums by their weights, and writes them as rows.
    ///
    /// # Safety
    /// The panel must be valid for the call, and `to` have room for a contiguous row of `call.width` for each of its
    /// queries.
    #[inline(always)]
    unsafe fn write<V: Vector>(&self, call: &Attention, to: Strided) {
        // SAFETY: `to` has a row for each query of the panel.
        unsafe {
            for lane in (0..self.width).step_by(V::LANES) {
                let total = V::load(self.total.add(lane));
                let (defined, factor) = (V::zero().lt(total), V::splat(1.0) / total);
                for row in 0..call.width {
                    let out = self.out.add(row * self.width + lane);
                    V::select(defined, V::load(out) * factor, V::splat(call.undefined())).store(out);
                }
            }
            let from = Strided { ptr: self.out, row_stride: 1, col_stride: self.width as isize };
            copy_matrix::<V, f32>(from, self.queries.len(), call.width, to.ptr.cast_mut(), to.row_stride);
        }
    }
}

#[inline(always)]
fn hide_unseen<V: Vector>(score: V, is_seen: V) -> V {
    V::select(is_seen.eq(V::zero()), V::splat(f32::NEG_INFINITY), score)
}

#[inline(always)]
fn relative_weights<V: Vector, const N: usize>(scores: Batch<V, N>, peak: V) -> Batch<V, N> {
    math::exp2_nonpositive((scores - Batch::repeat(peak)) * Batch::splat(LOG2_E))
}

/// Replaces a vector of scores in each of `N` rows by their weights, and gives the sum of those.
///
/// # Safety
/// There must be a vector at each of `N` starts, `stride` apart from `scores`.
#[inline(always)]
unsafe fn weigh_rows<V: Vector, const N: usize>(scores: *mut f32, stride: usize, peak: V) -> V {
    // SAFETY: the load and the store are both of those `N` vectors.
    unsafe {
        let weights = relative_weights(Batch::<V, N>::load(scores, stride), peak);
        weights.store(scores, stride);
        weights.total()
    }
}
