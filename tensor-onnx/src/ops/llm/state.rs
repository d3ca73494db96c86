//! Operators that carry a state of fixed size from one run to the next.

use tensor_core::op::Conv;
use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::cast::in_float;
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[
    multi("CausalConvWithState", 27, |node| causal_conv(node, node.input(0)?, node.optional(3))),
    op("TensorScatter", 24, tensor_scatter),
];

pub(in crate::ops) const CONTRIB: &[Entry] = &[multi("CausalConvWithState", 1, contrib_causal_conv)];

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

/// Refuses the forms that serve only speculative decoding on CUDA. Each attribute comes with its default.
pub(super) fn only_defaults(node: &Node, attributes: &[(&str, i64)]) -> Result<()> {
    for &(name, default) in attributes {
        ensure!(node.attr_or(name, default)? == default, Unsupported, "{name} is supported only at {default}");
    }
    Ok(())
}

fn contrib_causal_conv(node: &Node) -> Result<Vec<Expr>> {
    only_defaults(node, &[("ndim", 1), ("state_window", 0), ("state_update_capacity", 0), ("state_length", 0)])?;
    only_defaults(node, &[("state_channels_last", -1), ("input_channel_offset", 0), ("input_channels", 0)])?;
    let (x, state) = (node.input(0)?, node.optional(3));
    if !node.attr_or("channels_last", false)? {
        return causal_conv(node, x, state);
    }
    // The channels may take several axes.
    let (turned, shape) = (|x: &Expr| x.flatten(2, -1)?.t(), x.dims()?);
    let outputs = causal_conv(node, &turned(x)?, state.map(turned).transpose()?.as_ref())?;
    outputs.iter().map(|output| output.t()?.reshape_axes(2..3, &shape[2..])).collect()
}

fn causal_conv(node: &Node, x: &Expr, state: Option<&Expr>) -> Result<Vec<Expr>> {
    let (weights, dilation) = (node.input(1)?, node.attr_or("dilation", 1usize)?);
    let history = (weights.dim(2)? - 1) * dilation;
    let joined = match state {
        Some(state) => Expr::concat(&[&state.reshape_axes(2..3, [&history])?, x], 2)?,
        None => x.pad([(&history, 0)], 0)?,
    };
    let y = joined.conv(weights, node.optional(2), &Conv::new(1).dilation(dilation).groups(weights.dim(0)?.size()?))?;
    let is_activated = node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok(vec![if is_activated { in_float(&y, Expr::silu)? } else { y }, joined.narrow(2, x.dim(2)?, history)?])
}
