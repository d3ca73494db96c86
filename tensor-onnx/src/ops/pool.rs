//! Pooling.

use tensor_core::Dim;
use tensor_core::op::{Pool, PoolAxis, PoolKind, Reduction, Sweep};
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

/// For each window of `x`, which of its elements is the first largest, counted in row-major order with the padding.
fn best_taps(x: &Expr, pool: &Pool) -> Result<Expr> {
    let rank = x.ndim()?;
    let padding = pool.axes.iter().map(|axis| (&axis.sweep.pad_before, &axis.sweep.pad_after + &axis.overhang));
    let padded = x.pad(padding, Reduction::Max.identity(x.element_type()?))?;
    let windows = (2usize..)
        .zip(&pool.axes)
        .try_fold(padded, |x, (index, axis)| x.unfold(index, axis.size, axis.sweep.stride, axis.sweep.dilation))?;
    // With the taps outermost, many windows are searched side by side.
    let by_tap = windows.permute((rank..2 * rank - 2).chain(0..rank).collect::<Vec<_>>())?;
    by_tap.flatten(0, rank - 3)?.argmax(0, false)
}

fn max_pool(node: &Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let pool = geometry(node, x, PoolKind::Max)?;
    let maxima = x.pool(&pool)?;
    if !node.has_output(1) {
        return Ok(vec![maxima]);
    }
    let (shape, is_reversed) = (x.dims()?, node.attr_or("storage_order", false)?);
    let number = |size: Dim| Expr::from_dim(size, DType::I64);
    let planes = maxima.indices_along(0)? * number(shape[1].clone())? + maxima.indices_along(1)?;
    let (mut indices, mut taps) = (planes * number(Dim::product(&shape[2..]))?, best_taps(x, &pool)?.cast(DType::I32)?);
    let mut is_empty = Expr::from(Tensor::scalar(false));
    for (index, PoolAxis { size, sweep, .. }) in pool.axes.iter().enumerate().rev() {
        let (axis, outer_taps) = (index + 2, taps.div_trunc(*size)?);
        let tap = (&taps - &outer_taps * *size).cast(DType::I64)?;
        let start = maxima.indices_along(axis)? * sweep.stride - number(sweep.pad_before.clone())?;
        // Padding wins only if every element ties with it, and then the first of those is meant.
        let first_inside = start.lt(0)?.where_(start.remainder(sweep.dilation), &start)?;
        let position = (&start + tap * sweep.dilation).maximum(&first_inside)?;
        let pitch = Dim::product(if is_reversed { &shape[2..axis] } else { &shape[axis + 1..] });
        let end = (start + number(sweep.span(*size))?).minimum(number(shape[axis].clone()))?;
        (indices, taps, is_empty) =
            (indices + position * number(pitch)?, outer_taps, is_empty.or(first_inside.ge(end))?);
    }
    let indices = is_empty.where_(-1, indices)?;
    Ok(vec![maxima, indices])
}
