//! Normalisation.

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::cast::in_float;
use super::{Entry, multi, op};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    multi("BatchNormalization", 1, batch_norm),
    op("GroupNormalization", 18, group_norm),
    op("InstanceNormalization", 1, instance_norm),
    op("LRN", 1, local_response_norm),
    // ONNX Runtime's optimiser wrote it into models long before opset 17 defined it.
    multi("LayerNormalization", 1, layer_norm),
    op("LpNormalization", 1, lp_norm),
    op("MeanVarianceNormalization", 9, mean_variance_norm),
    op("RMSNormalization", 23, rms_norm),
];

fn epsilon(node: &Node) -> Result<f64> {
    node.attr_or("epsilon", 1e-5f32.into())
}

/// An input with one value for each channel of `x`, in the type of `x` and shaped to broadcast against it.
fn per_channel(node: &Node, index: usize, x: &Expr) -> Result<Expr> {
    let rank = x.ndim()?;
    node.input(index)?.cast(x.element_type()?)?.along(usize::from(rank > 1), rank)
}

fn batch_norm(node: &Node) -> Result<Vec<Expr>> {
    let dtype = node.input(0)?.element_type()?;
    let x = node.input(0)?.cast(dtype.accumulator())?;
    let (scale, bias) = (per_channel(node, 1, &x)?, per_channel(node, 2, &x)?);
    let running = [per_channel(node, 3, &x)?, per_channel(node, 4, &x)?];
    let is_training = if node.opset() < 14 { node.has_output(1) } else { node.attr_or("training_mode", false)? };
    if !is_training || node.is_evaluating {
        let [mean, variance] = running;
        let factor = scale / (variance + epsilon(node)?).sqrt();
        let y = (&x * &factor + (bias - mean * factor)).cast(dtype)?;
        // A node made for training has outputs for its statistics, which stay as they are.
        let unchanged: &[usize] = if is_training { &[3, 4, 3, 4] } else { &[] };
        return [Ok(y)].into_iter().chain(unchanged.iter().map(|&index| node.input(index).cloned())).collect();
    }
    let pools_space = node.attr_or("spatial", true)?;
    let axes: Vec<usize> = (0..x.ndim()?).filter(|&axis| axis == 0 || (axis > 1 && pools_space)).collect();
    let (mean, variance) = (x.mean(&axes, true)?, x.var(&axes, 0, true)?);
    let y = (&x - &mean) / (&variance + epsilon(node)?).sqrt() * scale + bias;
    let momentum = node.attr_or("momentum", 0.9)?;
    let updated = |old: &Expr, new: &Expr| old * momentum + new * (1.0 - momentum);
    let stored = node.input(3)?.tensor_type()?;
    let statistics = [updated(&running[0], &mean), updated(&running[1], &variance), mean, variance];
    let statistics = statistics.map(|value| value.reshape(&stored.shape)?.cast(stored.dtype));
    [y.cast(dtype)].into_iter().chain(statistics).collect()
}

fn instance_norm(node: &Node) -> Result<Expr> {
    in_float(node.input(0)?, |x| {
        let (scale, bias) = (per_channel(node, 1, x)?, per_channel(node, 2, x)?);
        x.layer_norm(x.ndim()? - x.axis(1)? - 1, Some(&scale), Some(&bias), epsilon(node)?)
    })
}

fn group_norm(node: &Node) -> Result<Expr> {
    let groups: i64 = node.attr("num_groups")?;
    ensure!(groups > 0, Argument, "num_groups must be positive, but is {groups}");
    in_float(node.input(0)?, |x| {
        let grouped = x.reshape_axes(1..2, [groups, -1])?;
        let normalised = grouped.layer_norm(x.ndim()? - 1, None, None, epsilon(node)?)?;
        let affine = |y: Expr| y.mul(per_channel(node, 1, &y))?.add(per_channel(node, 2, &y));
        // The scale and bias had one value for each group until opset 21, and have one for each channel since.
        let is_per_group = node.opset() < 21 && !node.input(1)?.dim(0)?.differs_from(&groups.into());
        let merged = |y: Expr| y.reshape_axes(1..3, [x.dim(1)?]);
        if is_per_group { merged(affine(normalised)?) } else { affine(merged(normalised)?) }
    })
}

fn layer_norm(node: &Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let axes = x.axis(node.attr_or("axis", -1)?)?..x.ndim()?;
    let y = x.layer_norm(axes.len(), Some(node.input(1)?), node.optional(2), epsilon(node)?)?;
    if node.output_count() < 2 {
        return Ok(vec![y]);
    }
    let (wide, stash) = (x.cast(x.element_type()?.accumulator())?, node.attr_or("stash_type", DType::F32)?);
    let inverse_deviation = (wide.var(axes.clone(), 0, true)? + epsilon(node)?).rsqrt()?;
    Ok(vec![y, wide.mean(axes, true)?.cast(stash)?, inverse_deviation.cast(stash)?])
}

fn rms_norm(node: &Node) -> Result<Expr> {
    let (x, scale) = (node.input(0)?, node.input(1)?);
    let (axes, dtype) = (x.ndim()? - x.axis(node.attr_or("axis", -1)?)?, scale.element_type()?);
    if dtype == x.element_type()? {
        return x.rms_norm(axes, Some(scale), epsilon(node)?);
    }
    x.cast(x.element_type()?.accumulator())?.rms_norm(axes, None, epsilon(node)?)?.cast(dtype)?.mul(scale)
}

fn lp_norm(node: &Node) -> Result<Expr> {
    let (axis, p) = (node.attr_or("axis", -1)?, node.attr_or("p", 2.0)?);
    ensure!(p == 1.0 || p == 2.0, Argument, "p must be 1 or 2, but is {p}");
    in_float(node.input(0)?, |x| {
        let norm = x.norm(p, axis, true)?;
        x.div(norm.eq(0)?.where_(1, &norm))
    })
}

fn mean_variance_norm(node: &Node) -> Result<Expr> {
    let (mut axes, epsilon) = (node.attr_or("axes", vec![0i64, 2, 3])?, node.attr_or("epsilon", 1e-9f32)?);
    if axes.is_empty() {
        axes.extend(0..node.input(0)?.ndim()? as i64);
    }
    in_float(node.input(0)?, |x| (x - x.mean(&axes, true)).div(x.std(&axes, 0, true)? + epsilon))
}

fn local_response_norm(node: &Node) -> Result<Expr> {
    let size: usize = node.attr("size")?;
    let (alpha, beta, bias) = (node.attr_or("alpha", 1e-4)?, node.attr_or("beta", 0.75)?, node.attr_or("bias", 1.0)?);
    ensure!(size > 0, Argument, "size must be positive");
    in_float(node.input(0)?, |x| {
        let mut padding = vec![(Dim::from(0), Dim::from(0)); x.ndim()?];
        padding[x.axis(1)?] = (((size - 1) / 2).into(), (size / 2).into());
        let sums = x.square()?.pad(padding, 0)?.unfold(1, size, 1, 1)?.sum(-1, false)?;
        x.div((sums * (alpha / size as f64) + bias).pow(beta))
    })
}
