//! Pooling.

use tensor_core::Dim;
use tensor_core::op::{Pool, PoolAxis, PoolKind, Sweep};
use tensor_core::prelude::*;

use super::cast::in_float;
use super::conv::{AutoPad, sweeps};
use super::{Entry, multi, op};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("AveragePool", 1, average_pool),
    op("GlobalAveragePool", 1, |node| node.input(0)?.mean(spatial_axes(node)?, true)),
    op("GlobalLpPool", 1, |node| node.input(0)?.norm(exponent(node)?, spatial_axes(node)?, true)),
    op("GlobalMaxPool", 1, |node| node.input(0)?.max(spatial_axes(node)?, true)),
    op("LpPool", 1, lp_pool),
    multi("MaxPool", 1, max_pool),
];

fn spatial_axes(node: &Node) -> Result<std::ops::Range<usize>> {
    Ok(2..node.input(0)?.ndim()?)
}

fn exponent(node: &Node) -> Result<f64> {
    let p: f64 = node.attr_or("p", 2.0)?;
    ensure!(p > 0.0 && p.is_finite(), Argument, "p must be positive and finite, but is {p}");
    Ok(p)
}

/// How far past the padding the last window reaches in ceil mode. None may start in the padding at the end.
fn overhang(sweep: &Sweep, len: &Dim, size: usize) -> Dim {
    let slack = len + &sweep.pad_before + &sweep.pad_after - sweep.span(size);
    let last = slack.div_ceil(sweep.stride).min((len + &sweep.pad_before - 1).div_floor(sweep.stride));
    (last * sweep.stride - slack).max(0)
}

/// How far past the padding a first window reaches that is longer than its input. ONNX Runtime rounds the count of
/// windows towards zero, so it keeps one that misses by less than a stride.
fn shortfall(sweep: &Sweep, len: &Dim, size: usize) -> Dim {
    (sweep.span(size) - &sweep.pad_before - &sweep.pad_after - len.max(1)).clamp(0, sweep.stride.saturating_sub(1))
}

/// The parameters of any operator that has the attributes of `AveragePool` or `MaxPool`.
pub(super) fn geometry(node: &Node, x: &Expr, kind: PoolKind) -> Result<Pool> {
    let kernel: Vec<usize> = node.attr("kernel_shape")?;
    let sweeps = sweeps(node, x, &kernel.iter().map(Dim::from).collect::<Vec<_>>())?;
    let (auto_pad, rounds_up) = (AutoPad::of(node)?, node.attr_or("ceil_mode", false)?);
    let axis = |((sweep, size), len): ((Sweep, usize), &Dim)| {
        let overhang = match auto_pad {
            AutoPad::SameUpper | AutoPad::SameLower => 0.into(),
            AutoPad::Explicit if rounds_up => overhang(&sweep, len, size),
            AutoPad::Explicit | AutoPad::Valid => shortfall(&sweep, len, size),
        };
        PoolAxis { size, sweep, overhang }
    };
    Ok(Pool { kind, axes: sweeps.into_iter().zip(kernel).zip(&x.dims()?[2..]).map(axis).collect() })
}

fn average_pool(node: &Node) -> Result<Expr> {
    let (x, count_padding) = (node.input(0)?, node.attr_or("count_include_pad", false)?);
    // The specification leaves open whether an overhang counts as padding. As in PyTorch and ONNX Runtime, it does not.
    x.pool(&geometry(node, x, PoolKind::Mean { count_padding })?)
}

fn lp_pool(node: &Node) -> Result<Expr> {
    let (x, p) = (node.input(0)?, exponent(node)?);
    let mut pool = geometry(node, x, PoolKind::Mean { count_padding: true })?;
    // With the overhang counted as padding, every mean has the same divisor.
    for axis in &mut pool.axes {
        axis.sweep.pad_after = &axis.sweep.pad_after + std::mem::replace(&mut axis.overhang, 0.into());
    }
    let window: f64 = pool.axes.iter().map(|axis| axis.size as f64).product();
    in_float(x, |x| (x.abs()?.pow(p)?.pool(&pool)? * window).pow(p.recip()))
}

/// The pooling windows of `x`, padded with `fill`, each laid along a new last axis.
fn windows(x: &Expr, pool: &Pool, fill: i64) -> Result<Expr> {
    let padding = pool.axes.iter().map(|axis| (&axis.sweep.pad_before, &axis.sweep.pad_after + &axis.overhang));
    let unfolded = (2usize..).zip(&pool.axes).try_fold(x.pad(padding, fill)?, |x, (index, axis)| {
        x.unfold(index, axis.size, axis.sweep.stride, axis.sweep.dilation)
    })?;
    unfolded.flatten(x.ndim()?, -1)
}

fn max_pool(node: &Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let pool = geometry(node, x, PoolKind::Max)?;
    let maxima = x.pool(&pool)?;
    if !node.has_output(1) {
        return Ok(vec![maxima]);
    }
    let mut order: Vec<usize> = (0..x.ndim()?).collect();
    if node.attr_or("storage_order", false)? {
        order[2..].reverse();
    }
    let stored = x.permute(&order)?.dims()?;
    let positions = Expr::iota(Dim::product(&stored))?.reshape_axes(0..1, stored)?.permute(order)?;
    let (positions, values) = (windows(&positions, &pool, -1)?, windows(x, &pool, 0)?);
    let is_best = values.eq(maxima.unsqueeze(-1))?.or(values.ne(&values))?.and(positions.ge(0))?;
    let indices = positions.gather(-1, &is_best.cast(DType::U8)?.argmax(-1, true)?)?.squeeze(-1)?;
    Ok(vec![maxima, indices])
}
