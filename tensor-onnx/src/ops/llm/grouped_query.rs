//! ONNX Runtime's `GroupQueryAttention`: rotary embedding, a key/value cache and causal attention in one node.
//!
//! Usually the cache holds exactly the earlier tokens of every batch entry, and the new ones are appended in place.
//! But it may also be a longer buffer, or hold entries of different lengths. A branch picks the form on each run.

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::heads::{Attend, appended, head_count, lags, split_heads};
use super::rotary::Rotation;
use crate::error::{bail, ensure};
use crate::ops::control::build_branch;
use crate::ops::{Entry, multi};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[multi("GroupQueryAttention", 1, grouped_query_attention)];

/// What both branches start from.
struct Step {
    queries: Expr,
    /// The new keys and values.
    new: [Expr; 2],
    past: [Expr; 2],
    /// For each batch entry, the position of its first new token.
    starts: Expr,
    /// The length of the longest entry after this step.
    total: Expr,
    bias: Expr,
    sinks: Expr,
}

impl Step {
    fn total(&self) -> Result<Dim> {
        Ok(self.total.to_dims()?.swap_remove(0))
    }

    fn into_values(self) -> Vec<Expr> {
        [self.queries, self.starts, self.total, self.bias, self.sinks]
            .into_iter()
            .chain(self.new)
            .chain(self.past)
            .collect()
    }

    fn from_values(values: &[Expr]) -> Self {
        let [queries, starts, total, bias, sinks, keys, values, past_keys, past_values] =
            std::array::from_fn(|index| values[index].clone());
        Self { queries, starts, total, bias, sinks, new: [keys, values], past: [past_keys, past_values] }
    }
}

fn grouped_query_attention(node: &Node) -> Result<Vec<Expr>> {
    let is_quantised = node.optional(12).is_some() || node.optional(13).is_some();
    ensure!(!is_quantised, Unsupported, "a quantised key/value cache is not supported");
    ensure!(!node.attr_or("sliding_window_cache", false)?, Unsupported, "sliding_window_cache is not supported");
    ensure!(node.optional(16).is_none(), Unsupported, "query_seqlens is not supported");

    let (batch, length) = (node.input(0)?.dim(0)?, node.input(0)?.dim(1)?);
    let total = node.dim(6)?;
    let number = |dim: Dim| Expr::from_dim(dim, DType::I64);
    // A first prompt starts at 0 however it is padded on the right.
    let ends = node.input(5)?.reshape([-1])?.cast(DType::I64)? + 1;
    let starts = (ends - number(length.clone())).mul(number(length.is_less(&total)))?;
    let [queries, keys, values] = projections(node, &starts)?;
    let past = |index: usize, new: &Expr| node.optional(index).cloned().map_or_else(|| new.narrow(2, 0, 0), Ok);
    let or_zero = |index: usize| node.optional(index).cloned().map_or_else(|| queries.scalar_like(0), Ok);
    let step = Step {
        past: [past(3, &keys)?, past(4, &values)?],
        new: [keys, values],
        total: number(total.clone())?,
        bias: or_zero(10)?,
        sinks: or_zero(11)?,
        queries: queries.clone(),
        starts,
    };

    let are_level = step.starts.eq(number(&total - &length))?.all(.., false)?.to_dims()?.swap_remove(0);
    let is_exact = are_level.min((step.past[0].dim(2)? + &length).is_equal(total));
    let mut outputs = build_branch(
        &Expr::from_dim(is_exact, DType::Bool)?,
        &step.into_values(),
        |values| attend(node, &Step::from_values(values), true),
        |values| attend(node, &Step::from_values(values), false),
    )?;
    outputs[0] = outputs[0].reshape([batch, length, queries.dim(1)? * queries.dim(3)?])?;
    Ok(outputs)
}

/// The queries, keys and values of the new tokens, in heads, normalised and rotated as the node asks.
fn projections(node: &Node, starts: &Expr) -> Result<[Expr; 3]> {
    let (heads, shared) = (head_count(node, "num_heads")?, head_count(node, "kv_num_heads")?);
    let rotation = match node.attr_or("do_rotary", false)? {
        true => Some(rotation(node, starts)?),
        false => None,
    };
    let rotated = |x: Expr| rotation.as_ref().map_or_else(|| Ok(x.clone()), |rotation| rotation.apply(&x));
    let [queries, keys, values] = match node.optional(1) {
        Some(keys) => {
            [split_heads(node.input(0)?, heads)?, split_heads(keys, shared)?, split_heads(node.input(2)?, shared)?]
        }
        None => {
            let packed = split_heads(node.input(0)?, heads + 2 * shared)?;
            let (both, values) = (packed.narrow(1, 0, heads + shared)?, packed.narrow(1, heads + shared, shared)?);
            if node.optional(14).is_none() {
                // Lying side by side, queries and keys turn in one pass.
                let both = rotated(both)?;
                return Ok([both.narrow(1, 0, heads)?, both.narrow(1, heads, shared)?, values]);
            }
            [both.narrow(1, 0, heads)?, both.narrow(1, heads, shared)?, values]
        }
    };
    let normalised = |x: Expr, index: usize, epsilon: &str| match node.optional(index) {
        Some(scale) => x.rms_norm(1, Some(scale), node.attr_or(epsilon, node.attr_or("qk_norm_epsilon", 1e-6)?)?),
        None => Ok(x),
    };
    Ok([
        rotated(normalised(queries, 14, "q_norm_epsilon")?)?,
        rotated(normalised(keys, 15, "k_norm_epsilon")?)?,
        values,
    ])
}

fn rotation(node: &Node, starts: &Expr) -> Result<Rotation> {
    let positions = match node.optional(9) {
        Some(positions) => positions.clone(),
        None => starts.unsqueeze(1)?.add(Expr::iota(node.input(0)?.dim(1)?))?,
    };
    Rotation::at(&positions, node.input(7)?, node.input(8)?, node.attr_or("rotary_interleaved", false)?)
}

/// The cache with each batch entry's new tokens at its own position, and zeros after them.
fn written(step: &Step, past: &Expr, new: &Expr) -> Result<Expr> {
    let room = past.pad([(0, (step.total()? - past.dim(2)?).max(0)), (0, 0.into())], 0)?;
    let starts = step.starts.along(0, 4)?;
    let earlier = room.indices_along(2)?.lt(&starts)?.where_(&room, 0)?;
    earlier.scatter(2, &starts.add(new.indices_along(2))?, new)
}

/// The output with its heads after its tokens, the new caches, and the scores if they are asked for.
fn attend(node: &Node, step: &Step, is_exact: bool) -> Result<Vec<Expr>> {
    let cache = |index: usize| match is_exact {
        true => appended(Some(&step.past[index]), step.new[index].clone()),
        false => written(step, &step.past[index], &step.new[index]),
    };
    let (queries, present) = (&step.queries, [cache(0)?, cache(1)?]);
    let used = if is_exact { present[0].dim(2)? } else { step.total()? };
    let (keys, values) = (present[0].narrow(2, 0, &used)?, present[1].narrow(2, 0, &used)?);

    let mut attend = Attend::new(node, queries)?;
    let (lags, is_causal) = (lags(&step.starts, queries, &keys)?, node.attr_or("causal", true)?);
    attend.kernel.causal = is_exact && is_causal;
    if !is_exact {
        attend.keep(&if is_causal { lags.clone() } else { lags.narrow(2, queries.dim(2)? - 1, 1)? }.ge(0)?, queries)?;
    }
    if let window @ 0.. = node.attr_or("local_window_size", -1i64)? {
        attend.keep(&lags.lt(window)?, queries)?;
    }
    if node.optional(10).is_some() {
        attend.add_bias(step.bias.narrow(3, 0, step.total()?)?)?;
    }
    if node.optional(11).is_some() || node.attr_or("smooth_softmax", -1)? == 1 {
        attend.sinks = Some(step.sinks.clone());
    }
    let mut outputs = vec![attend.output(queries, &keys, &values)?.transpose(1, 2)?];
    outputs.extend(present);
    if node.has_output(3) {
        let stages = attend.stages(&attend.scores(queries, &keys)?)?;
        outputs.push(match node.attr_or("qk_output", 0)? {
            1 => stages.masked.eq(f64::NEG_INFINITY)?.where_(0, &stages.masked)?,
            2 => stages.weights,
            mode => bail!(Argument, "qk_output must be 1 or 2 for there to be a fourth output, but is {mode}"),
        });
    }
    Ok(outputs)
}
