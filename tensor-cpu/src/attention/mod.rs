//! Scaled dot-product attention in `f32`, which never holds the whole matrix of scores.

mod decode;
mod gradient;
mod paired;
mod tiled;

use std::ops::Range;

use tensor_core::op::{self, Scoring};

pub(crate) use self::gradient::gradient;
use crate::layout::View;
use crate::map::Floats;
use crate::runtime::Machine;
use crate::simd::{Batch, Strided, Vector, math};

/// With at most this many queries, they are too few to fill the lanes of a vector.
const FEW_QUERIES: usize = 3;
/// Up to this many that follow a cache give the very bits that they would one at a time.
const GUESSED_QUERIES: usize = 8;

/// A matrix for each head of each item of a batch.
#[derive(Clone, Copy)]
struct Heads {
    first: Strided,
    item_stride: isize,
    head_stride: isize,
}

impl Heads {
    fn of(view: View) -> Self {
        Self { first: view.matrix(0), item_stride: view.stride(0, 4), head_stride: view.stride(1, 4) }
    }

    #[inline]
    fn at(&self, item: usize, head: usize) -> Strided {
        let offset = item as isize * self.item_stride + head as isize * self.head_stride;
        Strided { ptr: self.first.ptr.wrapping_offset(offset), ..self.first }
    }
}

/// One call. The rows of `q`, `k`, `v` and `out` are contiguous.
///
/// It is *valid* if each of its matrices is valid at these sizes for every item and head, there is a sink for each head and a
/// length for each item if there are any, and nothing else uses `out` meanwhile.
#[derive(Clone, Copy)]
struct Attention<'a> {
    items: usize,
    heads: usize,
    /// The query heads that share a key head.
    group: usize,
    queries: usize,
    keys: usize,
    /// The length of a query or key.
    depth: usize,
    /// The length of a value.
    width: usize,
    q: Heads,
    /// These two are of any float type for [`decode`], and of `f32` for [`tiled`].
    k: View<'a>,
    v: View<'a>,
    /// The `i64` number of keys that each item has.
    lengths: Option<View<'a>>,
    /// How far back a query sees, its own place included. It is `keys + queries` if there is no limit.
    window: usize,
    /// Queries by keys, added to the scaled scores.
    mask: Option<Heads>,
    /// Queries by keys: 0 where a score is to become `-inf`.
    is_seen: Option<Heads>,
    /// One score for each head, which counts in the softmax but has no value.
    sinks: Option<Strided>,
    soft_cap: Option<f32>,
    out: Heads,
    scale: f32,
    causal: bool,
    zero_masked_rows: bool,
}

// SAFETY: tasks write disjoint rows of `out`, and only read the rest.
unsafe impl Sync for Attention<'_> {}

impl Attention<'_> {
    /// The call with only the keys that an item has.
    ///
    /// # Safety
    /// The call must be valid, and have this item.
    #[inline]
    unsafe fn for_item(&self, item: usize) -> Self {
        let Some(lengths) = self.lengths else { return *self };
        // SAFETY: there is a length for each item.
        let length = unsafe { *lengths.at(item as isize * lengths.strides[0]).cast::<i64>() };
        Self { keys: length.clamp(0, self.keys as i64) as usize, ..*self }
    }

    /// The sink of a head, or `-inf`, which has no weight.
    ///
    /// # Safety
    /// The call must be valid, and have this head.
    #[inline]
    unsafe fn sink(&self, head: usize) -> f32 {
        // SAFETY: there is a sink for each head.
        self.sinks.map_or(f32::NEG_INFINITY, |sinks| unsafe { *sinks.at(0, head).ptr })
    }

    /// The keys that a query sees.
    #[inline]
    fn visible(&self, query: usize) -> Range<usize> {
        let after_own = (query + 1 + self.keys).saturating_sub(self.queries);
        after_own.saturating_sub(self.window)..if self.causal { after_own } else { self.keys }
    }

    /// What a row gives when its weights are not numbers. With no keys at all, it is an empty sum.
    fn undefined(&self) -> f32 {
        if self.zero_masked_rows || self.k.shape[2] == 0 { 0.0 } else { f32::NAN }
    }
}

/// # Safety
/// The views must be valid and fit the op, all floats but for `is_seen` and `lengths`, and `out` dense with its last axis innermost.
pub(crate) unsafe fn attend(machine: &Machine, op: &op::Attention, scoring: &Scoring, inputs: &[View], out: View) {
    let (queries, keys) = (out.shape[2], inputs[1].shape[2]);
    let is_decoding = queries <= FEW_QUERIES || (queries <= GUESSED_QUERIES && keys > queries);
    let result = Floats::output(out);
    // SAFETY: the views are valid, and each method gets the call that suits it.
    unsafe {
        with_call(machine, op, scoring, inputs, result.view(), is_decoding, &|call| match is_decoding {
            true => decode::run(call, machine),
            false => tiled::run(call, machine),
        });
        result.write_back(machine);
    }
}

/// Lends `work` a valid call that describes the views, with copies of those that need one.
///
/// # Safety
/// As for [`attend`], with an `out` of `f32` whose rows are contiguous.
unsafe fn with_call(
    machine: &Machine,
    op: &op::Attention,
    scoring: &Scoring,
    inputs: &[View],
    out: View,
    is_decoding: bool,
    work: &dyn Fn(&Attention),
) {
    // SAFETY: the input is one of the valid views.
    let floats = |view, suits| unsafe { Floats::input(machine, view, suits, || (0..view.rank()).collect()) };
    let (queries, keys) = (out.shape[2], inputs[1].shape[2]);
    let (q, stored) = (floats(inputs[0], inputs[0].is_unit(3)), [inputs[1], inputs[2]]);
    // Decoding widens a few rows at a time.
    let [k, v] = stored.map(|view| (!is_decoding || !view.is_unit(3)).then(|| floats(view, view.is_unit(3))));
    let [mask, is_seen, sinks, lengths] = scoring.optional(&inputs[3..]).unwrap_or_default();
    let [mask, is_seen, sinks] = [mask, is_seen, sinks].map(|input| input.map(|&view| floats(view, true)));
    let heads = |floats: &Floats| Heads::of(floats.view());
    work(&Attention {
        items: out.shape[0],
        heads: out.shape[1],
        group: out.shape[1] / inputs[1].shape[1],
        queries,
        keys,
        depth: inputs[1].shape[3],
        width: out.shape[3],
        q: heads(&q),
        k: k.as_ref().map_or(stored[0], Floats::view),
        v: v.as_ref().map_or(stored[1], Floats::view),
        lengths: lengths.copied(),
        window: scoring.window.unwrap_or(usize::MAX).min(keys + queries),
        mask: mask.as_ref().map(heads),
        is_seen: is_seen.as_ref().map(heads),
        sinks: sinks.as_ref().map(|sinks| sinks.view().matrix(0)),
        soft_cap: scoring.soft_cap.map(|cap| cap as f32),
        out: Heads::of(out),
        scale: op.scale as f32,
        causal: op.causal,
        zero_masked_rows: op.zero_masked_rows,
    });
}

/// Squashes each of `count` scores to within `cap`.
///
/// # Safety
/// `scores` must have `count` elements.
#[inline(always)]
unsafe fn squash<V: Vector>(scores: *mut f32, count: usize, cap: f32) {
    for at in (0..count).step_by(V::LANES) {
        // SAFETY: the accesses stop at `count`.
        unsafe {
            let [squashed] = math::tanh(Batch([V::load_upto(scores.add(at), count - at) / V::splat(cap)])).0;
            (squashed * V::splat(cap)).store_upto(scores.add(at), count - at);
        }
    }
}
