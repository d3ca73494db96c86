//! Layers on images whose channels come last, as in optimised diffusion models.

use tensor_core::op::PoolKind;
use tensor_core::prelude::*;

use super::layers::activate_conv;
use crate::error::ensure;
use crate::ops::cast::in_float;
use crate::ops::{Entry, conv, multi, op, pool};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    op("GroupNorm", 1, |node| group_norm(node, node.input(0)?)),
    op("NhwcConv", 1, convolve),
    op("NhwcFusedConv", 1, convolve),
    op("NhwcMaxPool", 1, max_pool),
    multi("SkipGroupNorm", 1, skip_group_norm),
];

/// The filters have their channels last too, whatever the schema's text says.
fn convolve(node: &Node) -> Result<Expr> {
    let (x, weights) = (node.input(0)?.move_axis(-1, 1)?, node.input(1)?.move_axis(-1, 1)?);
    let y = x.conv(&weights, node.optional(2), &conv::geometry(node, &x, &weights)?)?;
    let y = node.optional(3).map_or_else(|| Ok(y.clone()), |residual| y.add(residual.move_axis(-1, 1)))?;
    activate_conv(node, y)?.move_axis(1, -1)
}

fn max_pool(node: &Node) -> Result<Expr> {
    let x = node.input(0)?.move_axis(-1, 1)?;
    x.pool(&pool::geometry(node, &x, PoolKind::Max)?)?.move_axis(1, -1)
}

fn channel_axis(node: &Node) -> Result<usize> {
    node.input(0)?.axis(if node.attr_or("channels_last", true)? { -1 } else { 1 })
}

fn group_norm(node: &Node, x: &Expr) -> Result<Expr> {
    let (groups, channels, rank) = (node.attr::<i64>("groups")?, channel_axis(node)?, x.ndim()?);
    ensure!(groups > 0, Argument, "groups must be positive, but is {groups}");
    let y = in_float(&x.move_axis(channels, 1)?, |x| {
        let grouped = x.reshape_axes(1..2, [groups, -1])?;
        let normed = grouped.layer_norm(rank - 1, None, None, node.attr_or("epsilon", 1e-5f32.into())?)?;
        let per_channel = |index: usize| node.input(index)?.cast(x.element_type()?)?.along(1, rank);
        let y = normed.reshape_axes(1..3, [x.dim(1)?])?.mul(per_channel(1))?.add(per_channel(2))?;
        if node.attr("activation")? { y.silu() } else { Ok(y) }
    });
    y?.move_axis(1, channels)
}

fn skip_group_norm(node: &Node) -> Result<Vec<Expr>> {
    let (x, skip, channels) = (node.input(0)?, node.input(3)?, channel_axis(node)?);
    // A skip of `[batch, channels]` is the same at every pixel.
    let skip = if skip.ndim()? == 2 { skip.along(0, x.ndim()?)?.move_axis(1, channels)? } else { skip.clone() };
    let mut sum = x.add(skip)?;
    if let Some(bias) = node.optional(4) {
        sum = sum.add(bias.along(channels, x.ndim()?))?;
    }
    Ok(vec![group_norm(node, &sum)?, sum])
}
