//! Operators that carry a state of fixed size from one run to the next.

use tensor_core::Dim;
use tensor_core::op::Conv;
use tensor_core::prelude::*;

use super::heads::{head_count, split_heads};
use crate::error::ensure;
use crate::ops::cast::in_float;
use crate::ops::control::{always, build_loop};
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[
    multi("CausalConvWithState", 27, causal_conv),
    multi("LinearAttention", 27, linear_attention),
    op("TensorScatter", 24, tensor_scatter),
];

fn tensor_scatter(node: &Node) -> Result<Expr> {
    let (cache, update) = (node.input(0)?, node.input(1)?);
    let axis = cache.axis(node.attr_or("axis", -2)?)?;
    ensure!(axis > 0, Argument, "the sequence axis cannot be the batch axis");
    let mut positions = update.indices_along(axis)?;
    if let Some(starts) = node.optional(2) {
        positions = positions.add(starts.along(0, cache.ndim()?))?;
    }
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        positions = positions.remainder(Expr::from_dim(cache.dim(axis)?, DType::I64))?;
    }
    cache.scatter(axis, &positions, update)
}

fn causal_conv(node: &Node) -> Result<Vec<Expr>> {
    let (x, weights, dilation) = (node.input(0)?, node.input(1)?, node.attr_or("dilation", 1usize)?);
    let history = (weights.dim(2)? - 1) * dilation;
    let joined = match node.optional(3) {
        Some(state) => Expr::concat(&[&state.reshape_axes(2..3, [&history])?, x], 2)?,
        None => x.pad([(&history, 0)], 0)?,
    };
    let y = joined.conv(weights, node.optional(2), &Conv::new(1).dilation(dilation).groups(weights.dim(0)?.size()?))?;
    let is_activated = node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok(vec![if is_activated { in_float(&y, Expr::silu)? } else { y }, joined.narrow(2, x.dim(2)?, history)?])
}

fn linear_attention(node: &Node) -> Result<Vec<Expr>> {
    let rules =
        [("gated_delta", (true, true)), ("linear", (false, false)), ("gated", (true, false)), ("delta", (false, true))];
    let (decays, corrects) = node.choice("update_rule", &rules)?;
    let fits = (decays, corrects) == (node.optional(4).is_some(), node.optional(5).is_some());
    ensure!(fits, Argument, "decay is for the gated rules and beta for the delta rules, which need them");
    let (query_heads, key_heads) = (head_count(node, "q_num_heads")?, head_count(node, "kv_num_heads")?);
    let heads = if node.attr_or("v_num_heads", 0)? == 0 { key_heads } else { head_count(node, "v_num_heads")? };
    let outputs = query_heads.max(heads);
    let fits = heads.is_multiple_of(key_heads) && outputs.is_multiple_of(query_heads) && outputs.is_multiple_of(heads);
    ensure!(fits, Argument, "{query_heads} query, {key_heads} key and {heads} value heads do not form groups");

    // Everything is `[batch, heads, length, ..]`, and the state is `[batch, heads, key depth, value depth]`.
    let dtype = node.input(0)?.element_type()?;
    let in_heads = |index: usize, count: usize| split_heads(&node.input(index)?.cast(dtype.accumulator())?, count);
    let queries = in_heads(0, query_heads)?.repeat_interleave(1, outputs / query_heads)?;
    let keys = in_heads(1, key_heads)?.repeat_interleave(1, heads / key_heads)?;
    let values = in_heads(2, heads)?;
    let (batch, length) = (values.dim(0)?, values.dim(2)?);
    let shape = [batch.clone(), heads.into(), keys.dim(3)?, values.dim(3)?];
    let scale = match node.attr_or("scale", 0.0)? {
        0.0 => (keys.dim(3)?.size()? as f64).sqrt().recip(),
        scale => scale,
    };
    let first = match node.optional(3) {
        Some(state) => state.cast(dtype.accumulator())?.reshape(&shape)?,
        None => values.scalar_like(0)?.broadcast_to(&shape)?,
    };
    let unused = values.narrow(3, 0, 0)?;
    let decay = if decays { in_heads(4, heads)?.exp()? } else { unused.clone() };
    let beta = if corrects { node.input(5)?.cast(dtype.accumulator())?.t()?.unsqueeze(3)? } else { unused };

    let series = [queries, keys, values, decay, beta];
    let results = build_loop(&Expr::from_dim(&length, DType::I64)?, &always(), &[first], &series, |turn| {
        let time = turn.iteration.to_dims()?.swap_remove(0);
        let [query, key, value, decay, beta] = std::array::from_fn(|index| turn.fixed[index].narrow(2, &time, 1));
        let (key, mut value, mut state) = (key?, value?, turn.carried[0].clone());
        if decays {
            state = state.mul(decay?.t())?;
        }
        if corrects {
            value = value.sub(key.matmul(&state))?.mul(beta)?;
        }
        state = state.add(key.t()? * value)?;
        let y = query?.squeeze(2)?.reshape_axes(1..2, [heads, outputs / heads])?.matmul(&state)?;
        Ok([always(), state.clone(), y].into_iter().chain(node.has_output(2).then_some(state)).collect())
    })?;

    let stored = node.optional(3).map_or(Ok(dtype), Expr::element_type)?;
    let by_batch = |scanned: &Expr, item: &[Dim]| scanned.reshape([&length].into_iter().chain(item))?.transpose(0, 1);
    let y = (by_batch(&results[1], &[batch, &shape[3] * outputs])? * scale).cast(dtype);
    let states = results.get(2).map(|states| by_batch(states, &shape)?.cast(stored));
    [y, results[0].reshape(&shape)?.cast(stored)].into_iter().chain(states).collect()
}
