//! ONNX Runtime's `GroupQueryAttention`: rotary embedding, a key/value cache and causal attention in one node.
//!
//! Usually the cache holds exactly the earlier tokens of every batch entry, and the new ones are appended in place.
//! A branch picks another [`Cache`] form for the runs in which it does not. A session's own caches need no branch.

use tensor_core::Dim;
use tensor_core::internal::DimExt;
use tensor_core::prelude::*;

use super::cache_codes;
use super::heads::{Attend, appended, head_count, lags, split_heads};
use super::rotary::Rotation;
use crate::error::{bail, ensure};
use crate::ops::control::build_branch;
use crate::ops::{Entry, multi};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[multi("GroupQueryAttention", 1, |node| grouped_query_attention(node, false))];

/// The positions of the node's inputs, under the names in its schema.
mod input {
    /// The queries or, if there is no `KEY`, the queries, keys and values side by side.
    pub const QUERY: usize = 0;
    pub const KEY: usize = 1;
    pub const VALUE: usize = 2;
    pub const PAST_KEY: usize = 3;
    pub const PAST_VALUE: usize = 4;
    /// For each batch entry, the position of its last token.
    pub const SEQLENS_K: usize = 5;
    pub const TOTAL_SEQUENCE_LENGTH: usize = 6;
    pub const COS_CACHE: usize = 7;
    pub const SIN_CACHE: usize = 8;
    pub const POSITION_IDS: usize = 9;
    pub const ATTENTION_BIAS: usize = 10;
    pub const HEAD_SINK: usize = 11;
    pub const K_SCALE: usize = 12;
    pub const V_SCALE: usize = 13;
    pub const Q_NORM_WEIGHT: usize = 14;
    pub const K_NORM_WEIGHT: usize = 15;
    pub const QUERY_SEQLENS: usize = 16;
}

/// The position of the output that shows the scores.
const OUTPUT_QK: usize = 3;

/// The axes of a tensor that is split into heads.
const HEADS: usize = 1;
const TOKENS: usize = 2;
const DEPTH: usize = 3;

/// How a step's cache comes about.
#[derive(Clone, Copy, PartialEq)]
enum Cache {
    /// The past is exactly the earlier tokens of every entry, and the new ones go behind it.
    Appended,
    /// There are no new keys. The past is another layer's cache, which ends on this step's tokens.
    Borrowed,
    /// The past is a longer buffer, or the entries differ in length, or a first prompt is padded on the right.
    Ragged,
    /// The past is as long as its longest entry, and nobody reads what follows a shorter one. So the new tokens are all
    /// that is written.
    Owned,
}

/// What every branch starts from.
struct Step {
    queries: Expr,
    /// The new keys and values.
    new: [Expr; 2],
    past: [Expr; 2],
    /// For each batch entry, the position of its first query.
    starts: Expr,
    /// For each batch entry, its length after this step.
    ends: Expr,
    /// The length of the longest entry after this step.
    total: Expr,
    bias: Expr,
    sinks: Expr,
    /// Those of the keys and of the values, if the cache holds codes.
    scales: [Expr; 2],
}

impl Step {
    fn total(&self) -> Result<Dim> {
        Ok(self.total.to_dims()?.swap_remove(0))
    }

    fn into_values(self) -> Vec<Expr> {
        [self.queries, self.starts, self.ends, self.total, self.bias, self.sinks]
            .into_iter()
            .chain(self.new)
            .chain(self.past)
            .chain(self.scales)
            .collect()
    }

    fn from_values(values: &[Expr]) -> Self {
        let [queries, starts, ends, total, bias, sinks, keys, values, past_keys, past_values, key_scale, value_scale] =
            std::array::from_fn(|index| values[index].clone());
        let (new, past, scales) = ([keys, values], [past_keys, past_values], [key_scale, value_scale]);
        Self { queries, starts, ends, total, bias, sinks, new, past, scales }
    }
}

fn number(size: impl Into<Dim>) -> Result<Expr> {
    Expr::from_dim(size, DType::I64)
}

/// If the caches are `owned`, they are [`Cache::Owned`] where they can be, and may be of any float type.
pub(crate) fn grouped_query_attention(node: &Node, owned: bool) -> Result<Vec<Expr>> {
    let (batch, length) = (node.input(input::QUERY)?.dim(0)?, node.input(input::QUERY)?.dim(1)?);
    let total = node.dim(input::TOTAL_SEQUENCE_LENGTH)?;
    let ends = node.input(input::SEQLENS_K)?.reshape([-1])?.cast(DType::I64)? + 1;
    // A first prompt starts at 0 however it is padded on the right.
    let has_history = if node.optional(input::QUERY_SEQLENS).is_some() { 1.into() } else { length.is_less(&total) };
    let starts = match node.optional(input::QUERY_SEQLENS) {
        Some(lengths) => ends.sub(lengths.cast(DType::I64))?,
        None => (&ends - number(&length)?).mul(number(&has_history))?,
    };
    let [queries, keys, values] = projections(node, &starts, &has_history)?;
    let stored = |new: Expr, past: usize, scale: usize| {
        let Some(scale) = node.optional(scale) else {
            let dtype = node.optional(past).filter(|_| owned).unwrap_or(&new).element_type()?;
            return Ok((new.cast(dtype)?, queries.scalar_like(1)?));
        };
        let dtype = node.optional(past).map_or_else(|| cache_codes::default_type(node), Expr::element_type)?;
        let scale = cache_codes::fitted_scale(scale, &new)?;
        cache_codes::encode(&new, &scale, dtype).map(|codes| (codes, scale))
    };
    let (keys, key_scale) = stored(keys, input::PAST_KEY, input::K_SCALE)?;
    let (values, value_scale) = stored(values, input::PAST_VALUE, input::V_SCALE)?;
    let past = |index: usize, new: &Expr| node.optional(index).cloned().map_or_else(|| new.narrow(TOKENS, 0, 0), Ok);
    let or_zero = |index: usize| node.optional(index).cloned().map_or_else(|| queries.scalar_like(0), Ok);
    let step = Step {
        past: [past(input::PAST_KEY, &keys)?, past(input::PAST_VALUE, &values)?],
        new: [keys, values],
        total: number(&total)?,
        bias: or_zero(input::ATTENTION_BIAS)?,
        sinks: or_zero(input::HEAD_SINK)?,
        queries: queries.clone(),
        scales: [key_scale, value_scale],
        starts,
        ends,
    };
    let grows = step.past[0].dim(TOKENS)?.known().is_none() && step.new[0].dim(TOKENS)? == length;
    let mut outputs = match (node.attr_or("sliding_window_cache", false)?, node.optional(input::QUERY_SEQLENS)) {
        (true, _) => attend_in_window(node, step)?,
        (false, Some(_)) => attend(node, &step, Cache::Ragged)?,
        (false, None) if owned && grows && !node.has_output(OUTPUT_QK) => attend(node, &step, Cache::Owned)?,
        (false, None) => attend_by_case(node, step)?,
    };
    outputs[0] = outputs[0].reshape([batch, length, queries.dim(HEADS)? * queries.dim(DEPTH)?])?;
    Ok(outputs)
}

/// Branches to the form of cache that a run has.
fn attend_by_case(node: &Node, step: Step) -> Result<Vec<Expr>> {
    let (length, added, total) =
        (step.queries.dim(TOKENS)?, step.new[0].dim(TOKENS)?, node.dim(input::TOTAL_SEQUENCE_LENGTH)?);
    let are_level = step.ends.eq(&step.total)?.all(.., false)?.to_dims()?.swap_remove(0);
    let is_exact = are_level.min((step.past[0].dim(TOKENS)? + &added).is_equal(total));
    let attend_with = |cache: Cache| move |values: &[Expr]| attend(node, &Step::from_values(values), cache);
    let exact = |values: &[Expr]| {
        if added == length {
            return attend_with(Cache::Appended)(values);
        }
        let borrows = Expr::from_dim(Step::from_values(values).new[0].dim(TOKENS)?.is_less(1), DType::Bool)?;
        build_branch(&borrows, values, attend_with(Cache::Borrowed), attend_with(Cache::Appended))
    };
    let is_exact = Expr::from_dim(is_exact, DType::Bool)?;
    build_branch(&is_exact, &step.into_values(), exact, attend_with(Cache::Ragged))
}

/// For a cache of a fixed size that holds only the latest tokens, from its first row on. When it is full it drops at once
/// all that have left the window.
fn attend_in_window(node: &Node, step: Step) -> Result<Vec<Expr>> {
    let (capacity, window) =
        (node.input(input::PAST_KEY)?.dim(TOKENS)?.size()?, node.attr::<usize>("local_window_size")?);
    ensure!((1..=capacity).contains(&window), Argument, "a cache of {capacity} cannot hold a window of {window}");
    ensure!(node.optional(input::ATTENTION_BIAS).is_none(), Unsupported, "attention_bias with sliding_window_cache");
    let at_once = (capacity - window + 1) as i64;
    let dropped = |tokens: &Expr| ((tokens - capacity as i64).relu()? + (at_once - 1)).div_trunc(at_once)?.mul(at_once);
    let (before, after) = (dropped(&step.starts)?, dropped(&step.ends)?);

    // The step is taken on a longer copy, in which positions count from the first row.
    let total = number(step.new[0].dim(TOKENS)? + capacity)?;
    let step = Step { starts: step.starts.sub(&before)?, ends: step.ends.sub(&before)?, total, ..step };
    let mut outputs = attend(node, &step, Cache::Ragged)?;
    let rows = (after - before).along(0, 4)?.add(Expr::iota(capacity)?.along(TOKENS, 4))?.minimum(&step.total - 1)?;
    for cache in &mut outputs[1..3] {
        *cache = cache.gather(TOKENS, &rows)?;
    }
    Ok(outputs)
}

/// The queries, keys and values of the new tokens, in heads, normalised and rotated as the node asks.
fn projections(node: &Node, starts: &Expr, has_history: &Dim) -> Result<[Expr; 3]> {
    let (heads, shared) = (head_count(node, "num_heads")?, head_count(node, "kv_num_heads")?);
    let (query, length) = (node.input(input::QUERY)?, node.input(input::QUERY)?.dim(1)?);
    let rotated = |x: Expr| {
        if !node.attr_or("do_rotary", false)? {
            return Ok(x);
        }
        let positions = positions(node, starts, has_history, x.dim(TOKENS)?)?;
        let (cos, sin) = (node.input(input::COS_CACHE)?, node.input(input::SIN_CACHE)?);
        // The padding after `query_seqlens` may reach past the tables.
        let is_padded = node.optional(input::QUERY_SEQLENS).is_some();
        let positions = if is_padded { positions.minimum(number(cos.dim(0)? - 1))? } else { positions };
        Rotation::at(&positions, cos, sin, node.attr_or("rotary_interleaved", false)?)?.apply(&x)
    };
    let [queries, keys, values] = match node.optional(input::KEY) {
        Some(key) => {
            // There is a key and a value for each query, or none at all. Reshaping checks that.
            let added = key.dim(1)?.is_less(1).select(0, &length);
            let added = if key.dim(1)? == length { length } else { added };
            let new = |x: &Expr| split_heads(&x.reshape_axes(1..2, [&added])?, shared);
            [split_heads(query, heads)?, new(key)?, new(node.input(input::VALUE)?)?]
        }
        None => {
            let packed = split_heads(query, heads + 2 * shared)?;
            let both = packed.narrow(HEADS, 0, heads + shared)?;
            let values = packed.narrow(HEADS, heads + shared, shared)?;
            let parts = |both: Expr| Ok([both.narrow(HEADS, 0, heads)?, both.narrow(HEADS, heads, shared)?, values]);
            if node.optional(input::Q_NORM_WEIGHT).is_none() {
                // Lying side by side, queries and keys turn in one pass.
                return parts(rotated(both)?);
            }
            parts(both)?
        }
    };
    let normalised = |x: Expr, weight: usize, epsilon: &str| match node.optional(weight) {
        Some(scale) => x.rms_norm(1, Some(scale), node.attr_or(epsilon, node.attr_or("qk_norm_epsilon", 1e-6)?)?),
        None => Ok(x),
    };
    Ok([
        rotated(normalised(queries, input::Q_NORM_WEIGHT, "q_norm_epsilon")?)?,
        rotated(normalised(keys, input::K_NORM_WEIGHT, "k_norm_epsilon")?)?,
        values,
    ])
}

/// `[batch, count]`: the positions by which the first `count` new tokens of each entry are rotated.
fn positions(node: &Node, starts: &Expr, has_history: &Dim, count: Dim) -> Result<Expr> {
    let steps = Expr::iota(&count)?;
    let Some(given) = node.optional(input::POSITION_IDS) else { return starts.unsqueeze(1)?.add(steps) };
    // On a first prompt only the very first position is read, and every entry counts up from it.
    let counted = given.narrow(0, 0, 1)?.narrow(1, 0, 1)?.add(steps)?;
    Expr::from_dim(has_history, DType::Bool)?.where_(given.narrow(1, 0, count)?, counted)
}

/// The cache with each batch entry's new tokens at its own position, and zeros after them.
fn written(step: &Step, past: &Expr, new: &Expr) -> Result<Expr> {
    let growth = (step.total()? - past.dim(TOKENS)?).clamp(0, new.dim(TOKENS)?);
    let room = past.pad([(0, growth), (0, 0.into())], 0)?;
    let borrows = Expr::from_dim(new.dim(TOKENS)?.is_less(1), DType::Bool)?;
    let kept = borrows.where_(&step.ends, &step.starts)?.along(0, 4)?;
    let earlier = room.indices_along(TOKENS)?.lt(&kept)?.where_(&room, 0)?;
    earlier.scatter(TOKENS, &kept.add(new.indices_along(TOKENS))?, new)
}

/// The output with its heads after its tokens, the new caches, and the scores if they are asked for.
fn attend(node: &Node, step: &Step, cache: Cache) -> Result<Vec<Expr>> {
    let updated = |past: &Expr, new: &Expr| match cache {
        Cache::Appended => appended(Some(past), new.clone()),
        Cache::Borrowed => Ok(past.clone()),
        Cache::Ragged => written(step, past, new),
        Cache::Owned => {
            // A lone entry is the longest, so appending has already put its tokens in their places.
            let moved = new.narrow(TOKENS, 0, new.dim(0)?.is_less(2).select(0, new.dim(TOKENS)?))?;
            let places = step.starts.along(0, 4)?.add(moved.indices_along(TOKENS))?;
            appended(Some(past), new.clone())?.scatter(TOKENS, &places, &moved)
        }
    };
    let (queries, present) =
        (&step.queries, [updated(&step.past[0], &step.new[0])?, updated(&step.past[1], &step.new[1])?]);
    let used = if cache == Cache::Ragged { step.total()? } else { present[0].dim(TOKENS)? };
    let seen = |side: usize| match (present[side].narrow(TOKENS, 0, &used)?, node.optional(input::K_SCALE + side)) {
        (codes, Some(_)) => cache_codes::decode(&codes, &step.scales[side], queries.element_type()?),
        (floats, None) => Ok(floats),
    };
    let (keys, values) = (seen(0)?, seen(1)?);

    let mut attend = Attend::new(node, queries)?;
    let (lags, is_causal) = (lags(&step.starts, queries, &keys)?, node.attr_or("causal", true)?);
    if cache == Cache::Ragged {
        let is_token = Expr::iota(used)?.lt(step.ends.along(0, 4)?)?;
        attend.keep(&if is_causal { is_token.and(lags.ge(0))? } else { is_token }, queries)?;
        // The window of a query in the padding may hold no token at all.
        attend.kernel.zero_masked_rows = true;
    } else {
        attend.kernel.causal = is_causal;
    }
    attend.lengths = (cache == Cache::Owned).then(|| step.ends.clone());
    match node.attr_or("local_window_size", -1i64)? {
        ..0 => {}
        window if cache == Cache::Ragged || node.has_output(OUTPUT_QK) => attend.keep(&lags.lt(window)?, queries)?,
        window => attend.window = Some(usize::try_from(window).unwrap_or(usize::MAX)),
    }
    if node.optional(input::ATTENTION_BIAS).is_some() {
        attend.add_bias(step.bias.narrow(-1, 0, step.total()?)?)?;
    }
    if node.optional(input::HEAD_SINK).is_some() || node.attr_or("smooth_softmax", -1)? == 1 {
        attend.sinks = Some(step.sinks.clone());
    }
    let mut outputs = vec![attend.output(queries, &keys, &values)?.transpose(HEADS, TOKENS)?];
    outputs.extend(present);
    if node.has_output(OUTPUT_QK) {
        let stages = attend.stages(&attend.scores(queries, &keys)?)?;
        outputs.push(match node.attr_or("qk_output", 0)? {
            1 => stages.masked.eq(f64::NEG_INFINITY)?.where_(0, &stages.masked)?,
            2 => stages.weights,
            mode => bail!(Argument, "qk_output must be 1 or 2 for there to be a fourth output, but is {mode}"),
        });
    }
    Ok(outputs)
}
