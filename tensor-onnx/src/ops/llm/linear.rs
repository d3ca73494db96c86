//! Linear attention, whose state is a matrix for each head: the sum of the outer products of keys and values.

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::heads::{head_count, merge_heads, split_heads};
use super::state::only_defaults;
use crate::error::{bail, ensure};
use crate::ops::control::{always, build_loop};
use crate::ops::{Entry, multi};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[multi("LinearAttention", 27, standard)];

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[multi("GatedDeltaNet", 1, gated_delta_net), multi("LinearAttention", 1, contrib)];

/// The operands, as `[batch, heads, length, ..]` in the type that is computed in.
struct Series {
    queries: Expr,
    keys: Expr,
    values: Expr,
    /// The logarithm of what is left of the state at each step: one number, or one for each feature of a key.
    decay: Option<Expr>,
    /// How much of the difference between a value and what the state recalls is added to it.
    beta: Option<Expr>,
}

impl Series {
    /// The output and the last state, which is `[batch, heads, key depth, value depth]`. With `keeps_states`, the state
    /// after each step follows.
    fn run(self, node: &Node, first: Option<Expr>, keeps_states: bool) -> Result<Vec<Expr>> {
        let rules = [
            ("gated_delta", (true, true)),
            ("linear", (false, false)),
            ("gated", (true, false)),
            ("delta", (false, true)),
        ];
        let (decays, corrects) = node.choice("update_rule", &rules)?;
        let fits = (decays, corrects) == (self.decay.is_some(), self.beta.is_some());
        ensure!(fits, Argument, "decay is for the gated rules and beta for the delta rules, which need them");
        let count = |x: &Expr| x.dim(1)?.size();
        let (query_heads, key_heads, heads) = (count(&self.queries)?, count(&self.keys)?, count(&self.values)?);
        let outputs = query_heads.max(heads);
        let fits = query_heads.min(key_heads).min(heads) > 0
            && heads.is_multiple_of(key_heads)
            && outputs.is_multiple_of(query_heads)
            && outputs.is_multiple_of(heads);
        ensure!(fits, Argument, "{query_heads} query, {key_heads} key and {heads} value heads do not form groups");

        let (values, queries) = (self.values, self.queries.repeat_interleave(1, outputs / query_heads)?);
        let keys = self.keys.repeat_interleave(1, heads / key_heads)?;
        let (batch, length) = (values.dim(0)?, values.dim(2)?);
        let shape = [batch.clone(), heads.into(), keys.dim(3)?, values.dim(3)?];
        let scale = match node.attr_or("scale", 0.0)? {
            0.0 => (keys.dim(3)?.size()? as f64).sqrt().recip(),
            scale => scale,
        };
        let first = match first {
            Some(state) => state.cast(values.element_type()?)?.reshape(&shape)?,
            None => values.scalar_like(0)?.broadcast_to(&shape)?,
        };
        let unused = values.narrow(3, 0, 0)?;
        let decay = self.decay.map_or_else(|| Ok(unused.clone()), |decay| decay.exp())?;
        let series = [queries, keys, values, decay, self.beta.unwrap_or(unused)];
        let results = build_loop(&Expr::from_dim(&length, DType::I64)?, &always(), &[first], &series, |turn| {
            let time = turn.iteration.to_dims()?.swap_remove(0);
            let [query, key, value, decay, beta] = std::array::from_fn(|index| turn.fixed[index].narrow(2, &time, 1));
            let (key, mut value, mut state) = (key?, value?, turn.carried[0].clone());
            let decay = if decays { decay?.t()? } else { state.scalar_like(1)? };
            if corrects {
                // Decaying the key and not the state leaves one pass that writes the state.
                let recalled = if decays { key.mul(decay.t())? } else { key.clone() }.matmul(&state)?;
                value = value.sub(recalled)?.mul(beta)?;
            }
            state = state.mul(decay)?.add(key.t()? * value)?;
            let y = query?.squeeze(2)?.reshape_axes(1..2, [heads, outputs / heads])?.matmul(&state)?;
            Ok([always(), state.clone(), y].into_iter().chain(keeps_states.then_some(state)).collect())
        })?;

        let stacked = |scanned: &Expr, item: &[Dim]| scanned.reshape([&length].into_iter().chain(item));
        let y = (stacked(&results[1], &[batch, outputs.into(), shape[3].clone()])? * scale).move_axis(0, 2);
        let states = results.get(2).map(|states| stacked(states, &shape)?.transpose(0, 1));
        [y, results[0].reshape(&shape)].into_iter().chain(states).collect()
    }
}

fn standard(node: &Node) -> Result<Vec<Expr>> {
    let key_heads = head_count(node, "kv_num_heads")?;
    let heads = if node.attr_or("v_num_heads", 0)? == 0 { key_heads } else { head_count(node, "v_num_heads")? };
    packed(node, key_heads, heads)
}

fn contrib(node: &Node) -> Result<Vec<Expr>> {
    only_defaults(node, &[("state_window", 0)])?;
    // There may be fewer heads of keys than of values. They are as deep as those of the queries.
    let depth = node.input(0)?.dim(2)?.div_floor(head_count(node, "q_num_heads")?).max(1);
    packed(node, node.input(1)?.dim(2)?.div_floor(depth).max(1).size()?, head_count(node, "kv_num_heads")?)
}

/// For operands that have their heads side by side.
fn packed(node: &Node, key_heads: usize, heads: usize) -> Result<Vec<Expr>> {
    let dtype = node.input(0)?.element_type()?;
    let in_heads = |x: &Expr, count: usize| split_heads(&x.cast(dtype.accumulator())?, count);
    let series = Series {
        queries: in_heads(node.input(0)?, head_count(node, "q_num_heads")?)?,
        keys: in_heads(node.input(1)?, key_heads)?,
        values: in_heads(node.input(2)?, heads)?,
        decay: node.optional(4).map(|decay| in_heads(decay, heads)).transpose()?,
        beta: node.optional(5).map(|beta| beta.cast(dtype.accumulator())?.t()?.unsqueeze(3)).transpose()?,
    };
    let outputs = series.run(node, node.optional(3).cloned(), node.has_output(2))?;
    let stored = node.optional(3).map_or(Ok(dtype), Expr::element_type)?;
    [merge_heads(&outputs[0])?.cast(dtype)]
        .into_iter()
        .chain(outputs[1..].iter().map(|state| state.cast(stored)))
        .collect()
}

/// The operands have an axis for their heads, after one of all tokens or else two of the batch and the length. The
/// state lies transposed.
fn gated_delta_net(node: &Node) -> Result<Vec<Expr>> {
    let (given, state) = (node.input(0)?, node.optional(6));
    ensure!(node.optional(3).is_none(), Unsupported, "cu_seqlens is for onnxruntime-genai's batching engine on CUDA");
    only_defaults(node, &[("state_update_capacity", 0)])?;
    let [queries, keys, values] = match (node.optional(1), node.optional(2), state) {
        (Some(keys), Some(values), _) => [given, keys, values].map(Expr::clone),
        (None, None, Some(state)) => {
            let (last, heads, [value_depth, depth]) = (given.axis(-1)?, state.dim(1)?, [state.dim(2)?, state.dim(3)?]);
            let width = (given.dim(last)? - &heads * &value_depth).div_floor(2);
            let parts = given.split(last, [&width, &width, &(&heads * &value_depth)])?;
            let in_heads = |part: usize, depth: &Dim| parts[part].reshape_axes(last..last + 1, [&(-1).into(), depth]);
            [in_heads(0, &depth)?, in_heads(1, &depth)?, in_heads(2, &value_depth)?]
        }
        _ => bail!(Argument, "give both key and value, or else initial_state, whose shape says how query is packed"),
    };
    let token_axes = queries.axis(-2)?;
    let batch = if token_axes == 2 { queries.dim(0)? } else { node.input(6)?.dim(0)? };
    let length = Dim::product(&queries.dims()?[..token_axes]).div_floor(batch.max(1));
    let in_heads = |x: &Expr| {
        let x = if x.ndim()? == token_axes + 1 { x.unsqueeze(-1)? } else { x.clone() };
        x.cast(DType::F32)?.reshape_axes(0..token_axes, [&batch, &length])?.transpose(1, 2)
    };
    let normalised = |x: Expr| match node.attr_or("qk_l2_norm", false)? {
        true => x.mul((x.square()?.sum(3, true)? + 1e-12).rsqrt()),
        false => Ok(x),
    };
    let squashes = node.choice("beta_activation", &[("none", false), ("sigmoid", true)])?;
    let series = Series {
        queries: normalised(in_heads(&queries)?)?,
        keys: normalised(in_heads(&keys)?)?,
        values: in_heads(&values)?,
        decay: node.optional(4).map(|raw| log_decay(node, in_heads(raw)?)).transpose()?,
        beta: node
            .optional(5)
            .map(|beta| if squashes { in_heads(beta)?.sigmoid() } else { in_heads(beta) })
            .transpose()?,
    };
    let outputs = series.run(node, state.map(Expr::t).transpose()?, false)?;
    let y = outputs[0].transpose(1, 2)?.reshape_axes(0..2, &queries.dims()?[..token_axes])?;
    Ok(vec![y.cast(given.element_type()?)?, outputs[1].t()?])
}

fn log_decay(node: &Node, raw: Expr) -> Result<Expr> {
    let choices = [
        ("none", None),
        ("softplus", Some(false)),
        ("qwen", Some(false)),
        ("sigmoid", Some(true)),
        ("kda", Some(true)),
    ];
    let Some(is_bounded) = node.choice("gate_activation", &choices)? else { return Ok(raw) };
    let per_head = |index: usize| node.input(index)?.reshape([raw.dim(1)?, 1.into(), (-1).into()]);
    let (rate, shifted) = (per_head(7)?.exp()?, raw.add(per_head(8))?);
    match is_bounded {
        true => (shifted * rate).sigmoid()?.mul(node.attr_or("gate_lower_bound", -5.0)?),
        false => shifted.softplus()?.mul(rate.neg()),
    }
}
