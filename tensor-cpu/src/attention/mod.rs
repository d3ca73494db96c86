//! Scaled dot-product attention in `f32`, which never holds the whole matrix of scores.

mod decode;
mod tiled;

use tensor_core::op::{self, Scoring};

use crate::layout::View;
use crate::map::Floats;
use crate::runtime::Machine;
use crate::simd::{Batch, Strided, Vector, math};

/// With at most this many queries, they are too few to fill the lanes of a vector.
const FEW_QUERIES: usize = 3;

/// A matrix for each head of each item of a batch.
#[derive(Clone, Copy)]
struct Heads {
    first: Strided,
    item_stride: isize,
    head_stride: isize,
}

impl Heads {
    #[inline]
    fn at(&self, item: usize, head: usize) -> Strided {
        let offset = item as isize * self.item_stride + head as isize * self.head_stride;
        Strided { ptr: self.first.ptr.wrapping_offset(offset), ..self.first }
    }
}

/// One call. The rows of `q`, `k`, `v` and `out` are contiguous.
///
/// It is *valid* if each of its matrices is a valid [`Strided`] at these sizes for every item and head, there is a sink
/// for each head if there are any, and nothing else uses `out` meanwhile.
struct Attention {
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
    k: Heads,
    v: Heads,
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
unsafe impl Sync for Attention {}

impl Attention {
    /// The sink of a head, or `-inf`, which has no weight.
    ///
    /// # Safety
    /// The call must be valid, and have this head.
    #[inline]
    unsafe fn sink(&self, head: usize) -> f32 {
        // SAFETY: there is a sink for each head.
        self.sinks.map_or(f32::NEG_INFINITY, |sinks| unsafe { *sinks.at(0, head).ptr })
    }

    /// How many keys, from the first, a query sees.
    #[inline]
    fn visible(&self, query: usize) -> usize {
        if self.causal { (query + 1 + self.keys).saturating_sub(self.queries) } else { self.keys }
    }

    /// What a row gives when its weights are not numbers. With no keys at all, it is an empty sum.
    fn undefined(&self) -> f32 {
        if self.zero_masked_rows || self.keys == 0 { 0.0 } else { f32::NAN }
    }
}

/// # Safety
/// The views must be valid and fit the op, all floats but for `is_seen`, and `out` dense with its last axis innermost.
pub(crate) unsafe fn attend(machine: &Machine, op: &op::Attention, scoring: &Scoring, inputs: &[View], out: View) {
    // SAFETY: the input is one of the valid views.
    let floats = |view, suits| unsafe { Floats::input(machine, view, suits, || (0..view.rank()).collect()) };
    let [q, k, v] = [0, 1, 2].map(|index| floats(inputs[index], inputs[index].is_unit(3)));
    let optional = scoring.optional(&inputs[3..]).unwrap_or_default();
    let [mask, is_seen, sinks] = optional.map(|input| input.map(|&view| floats(view, true)));
    let result = Floats::output(out);
    let heads = |floats: &Floats| {
        let view = floats.view();
        Heads { first: view.matrix(0), item_stride: view.stride(0, 4), head_stride: view.stride(1, 4) }
    };
    let call = Attention {
        items: out.shape[0],
        heads: out.shape[1],
        group: out.shape[1] / inputs[1].shape[1],
        queries: out.shape[2],
        keys: inputs[1].shape[2],
        depth: inputs[1].shape[3],
        width: out.shape[3],
        q: heads(&q),
        k: heads(&k),
        v: heads(&v),
        mask: mask.as_ref().map(heads),
        is_seen: is_seen.as_ref().map(heads),
        sinks: sinks.as_ref().map(|sinks| sinks.view().matrix(0)),
        soft_cap: scoring.soft_cap.map(|cap| cap as f32),
        out: heads(&result),
        scale: op.scale as f32,
        causal: op.causal,
        zero_masked_rows: op.zero_masked_rows,
    };
    // SAFETY: the call describes the views, whose rows have been made contiguous.
    unsafe {
        if call.queries <= FEW_QUERIES {
            decode::run(&call, machine)
        } else {
            tiled::run(&call, machine)
        }
        result.write_back(machine);
    }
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
