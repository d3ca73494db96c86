//! Reading an image at arbitrary positions.

use tensor_core::Dim;
use tensor_core::internal::Filter;
use tensor_core::op::Op;
use tensor_core::prelude::*;

use crate::error::{bail, ensure};
use crate::ops::conv::geometry;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] =
    &[op("AffineGrid", 20, affine_grid), op("DeformConv", 19, deform_conv), op("GridSample", 16, grid_sample)];

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[op("CropAndResize", 1, crop_and_resize), op("GridSample", 1, grid_sample)];

/// Each point has a tap for every combination of its neighbours on each axis. This allows cubic interpolation over five.
const MAX_TAPS: usize = 1024;

/// What lies beyond the edges.
#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Zeros,
    Edge,
    /// The mirror image about the centre of the outermost element.
    Reflected,
    /// The mirror image about its outer side.
    Symmetric,
}

/// The indices and the weights, `[n, taps, points]`, of the neighbours of `[n, 1, points]` positions on an axis of `len`.
fn taps(positions: &Expr, len: &Dim, filter: Option<Filter>, outside: Outside) -> Result<[Expr; 2]> {
    let (wide, radius) = (positions.element_type()?, filter.map_or(0, |filter| filter.radius() as i64));
    let number = |size: Dim| Expr::from_dim(size, wide);
    let offsets = Tensor::vector(Vec::from_iter((1 - radius).min(0)..=radius)).cast(wide)?.reshape([1, -1, 1])?;
    let index = if filter.is_some() { positions.floor()? } else { positions.round()? } + Expr::from(offsets);
    let weight = match filter {
        Some(filter) => filter.weights(&(positions - &index))?,
        None => index.scalar_like(1)?.broadcast_to(index.dims()?)?,
    };
    let mirrored = |period: Dim, shift: i64| {
        let phase = index.remainder(number(period.max(1)))?;
        phase.minimum(phase.rsub(number(period - shift)))
    };
    let inside = match outside {
        Outside::Zeros | Outside::Edge => index.clamp(0, number(len - 1))?,
        Outside::Reflected => mirrored((len - 1) * 2, 0)?,
        Outside::Symmetric => mirrored(len * 2, 1)?,
    };
    let weight = if outside == Outside::Zeros { (&inside - &index).abs()?.gt(0)?.where_(0, weight)? } else { weight };
    Ok([inside.cast(DType::I64)?, weight])
}

/// `[n, c, points]`: the values of `[n, c, ..]` at `[n, 1, points]` positions along each spatial axis, each perhaps scaled.
fn sample(
    x: &Expr,
    positions: &[Expr],
    filter: Option<Filter>,
    outside: Outside,
    scales: Option<Expr>,
) -> Result<Expr> {
    let count = filter.map_or(1, |filter| 2 * filter.radius()).saturating_pow(positions.len() as u32);
    ensure!(count <= MAX_TAPS, Unsupported, "cannot interpolate over all axes of {}", x.ty());
    let (sizes, mut joined) = (x.dims()?, None::<[Expr; 2]>);
    for (positions, len) in positions.iter().zip(&sizes[2..]) {
        let [index, weight] = taps(positions, len, filter, outside)?;
        joined = Some(match joined {
            None => [index, scales.iter().try_fold(weight, |weight, scales| weight.mul(scales))?],
            Some([outer_index, outer_weight]) => {
                let line = outer_index.mul(Expr::from_dim(len, DType::I64))?;
                [
                    line.unsqueeze(2)?.add(index.unsqueeze(1))?.flatten(1, 2)?,
                    outer_weight.unsqueeze(2)?.mul(weight.unsqueeze(1))?.flatten(1, 2)?,
                ]
            }
        });
    }
    let Some([indices, weights]) = joined else { bail!(Shape, "{} has no spatial axis", x.ty()) };
    Expr::apply(Op::Sample, &[&x.flatten(2, -1)?, &indices, &weights])
}

fn grid_sample(node: &Node) -> Result<Expr> {
    let (x, grid, aligned) = (node.input(0)?, node.input(1)?, node.attr_or("align_corners", false)?);
    let (rank, dtype) = (x.ndim()?, x.element_type()?);
    let fits = rank > 2 && grid.ndim()? == rank && !grid.dim(-1)?.differs_from(&(rank - 2).into());
    ensure!(fits, Shape, "the grid {} does not fit {}", grid.ty(), x.ty());
    let (linear, cubic) = (Some(Filter::Linear), Some(Filter::Cubic { a: -0.75 }));
    let modes = [("linear", linear), ("bilinear", linear), ("nearest", None), ("cubic", cubic), ("bicubic", cubic)];
    let mirror = if aligned { Outside::Reflected } else { Outside::Symmetric };
    let outside =
        node.choice("padding_mode", &[("zeros", Outside::Zeros), ("border", Outside::Edge), ("reflection", mirror)])?;

    let wide = if dtype.is_float() { dtype.accumulator() } else { DType::F64 };
    let points = grid.cast(wide)?.flatten(1, -2)?.unsqueeze(1)?;
    // The grid lists the last axis first, and spans each from -1 to 1.
    let along = |axis: usize| {
        let (span, len) = (points.select(3, rank - 1 - axis)? + 1, Expr::from_dim(x.dim(axis)?, wide)?);
        Ok(if aligned { span / 2 * (len - 1) } else { (span * len - 1) / 2 })
    };
    let positions: Vec<Expr> = (2..rank).map(along).collect::<Result<_>>()?;
    let y = sample(&x.cast(wide)?, &positions, node.choice("mode", &modes)?, outside, None)?;
    y.reshape_axes(2..3, &grid.dims()?[1..rank - 1])?.cast(dtype)
}

/// Samples a grid from corner to corner of each box, whose sides are given as parts of its image's.
fn crop_and_resize(node: &Node) -> Result<Expr> {
    let (x, boxes, size) = (node.input(0)?, node.input(1)?, node.dims(3)?);
    ensure!(x.ndim()? == 4 && size.len() == 2, Shape, "cannot crop {} to {size:?}", x.ty());
    let (dtype, shape) = (x.element_type()?, [boxes.dim(0)?, size[0].clone(), size[1].clone()]);
    let filter = node.choice("mode", &[("bilinear", Some(Filter::Linear)), ("nearest", None)])?;
    let images = crate::ops::gather::checked_indices(node.input(2)?, &x.dim(0)?)?;
    let (mut positions, mut is_inside) = (vec![images.cast(dtype)?.along(0, 3)?], Expr::from(Tensor::scalar(true)));
    for (axis, count) in size.iter().enumerate() {
        let (last, gaps) = (Expr::from_dim(x.dim(2 + axis)? - 1, dtype)?, Expr::from_dim(count - 1, dtype)?);
        let (start, end) = (boxes.select(1, axis)?.along(0, 3)?, boxes.select(1, 2 + axis)?.along(0, 3)?);
        let share = gaps.gt(0)?.where_(Expr::iota(count)?.cast(dtype)?.along(1 + axis, 3)? / gaps, 0.5)?;
        let position = (&start * (1 - &share) + end * share) * &last;
        is_inside = is_inside.and(position.ge(0))?.and(position.le(last))?;
        // A tie goes up, where sampling would take it to the even neighbour.
        positions.push(if filter.is_some() { position } else { (position + 0.5).floor()? });
    }
    let listed = |position: &Expr| position.broadcast_to(&shape)?.flatten(0, 2)?.along(2, 3);
    let positions: Vec<Expr> = positions.iter().map(listed).collect::<Result<_>>()?;
    // The batch is one more axis to sample along, so that no image is copied for each box.
    let y = sample(&x.transpose(0, 1)?.unsqueeze(0)?, &positions, filter, Outside::Edge, None)?;
    let y = y.squeeze(0)?.reshape_axes(1..2, &shape)?;
    is_inside.where_(y, node.attr_or("extrapolation_value", 0.0)?)?.transpose(0, 1)
}

fn affine_grid(node: &Node) -> Result<Expr> {
    let (theta, size, aligned) = (node.input(0)?, node.dims(1)?, node.attr_or("align_corners", false)?);
    ensure!(size.len() > 2, Shape, "the size {size:?} has no spatial axis");
    let (dtype, spatial) = (theta.element_type()?, size.len() - 2);
    let wide = dtype.accumulator();
    let theta = theta.cast(wide)?.reshape([size[0].clone(), spatial.into(), (spatial + 1).into()])?;
    // The last axis and the coordinates are joined, so that the sums run along whole lines.
    let line = [size[spatial + 1].clone(), spatial.into()];
    let spread = |term: Expr| {
        let shape = term.dims()?[..spatial].iter().chain(&line).cloned().collect::<Vec<_>>();
        term.broadcast_to(shape)?.flatten(spatial, spatial + 1)
    };
    let column = |index: usize| theta.select(2, index)?.reshape_axes(1..1, vec![1; spatial]);
    let mut grid = spread(column(spatial)?)?;
    for (axis, len) in size[2..].iter().enumerate().rev() {
        let odd = Expr::iota(len)?.cast(wide)? * 2 + 1 - Expr::from_dim(len, wide);
        let coordinates = odd / Expr::from_dim(if aligned { (len - 1).max(1) } else { len.clone() }, wide);
        let (coordinates, factors) = (coordinates.along(axis + 1, spatial + 2)?, column(spatial - 1 - axis)?);
        let term = if axis + 1 == spatial {
            spread(coordinates * factors)?
        } else {
            coordinates.squeeze(-1)? * spread(factors)?
        };
        grid = grid.add(term)?;
    }
    let grid = grid.reshape_axes(spatial..spatial + 1, line)?;
    grid.cast(dtype)
}

fn deform_conv(node: &Node) -> Result<Expr> {
    let dtype = node.input(0)?.element_type()?;
    let wide = |index: usize| node.input(index)?.cast(dtype.accumulator());
    let (x, weights) = (wide(0)?, wide(1)?);
    let (conv, sets) = (geometry(node, &x, &weights)?, node.attr_or("offset_group", 1usize)?);
    let (shape, kernel, spatial) = (x.dims()?, &weights.dims()?[2..], conv.axes.len());
    let sizes: Vec<Dim> =
        conv.axes.iter().zip(&shape[2..]).zip(kernel).map(|((sweep, len), size)| sweep.count(len, size)).collect();
    let (images, window, places) = (&shape[0] * sets, Dim::product(kernel), Dim::product(&sizes));

    // Each set of channels that shares offsets is an image of its own, read at `[places, window]` points.
    let offsets = wide(2)?.reshape([&images, &window, &spatial.into(), &places])?;
    let as_points = |table: Expr| table.transpose(1, 2)?.flatten(1, 2)?.unsqueeze(1);
    let along = |axis: usize| {
        let (sweep, rank) = (&conv.axes[axis], 2 * spatial);
        let within = Expr::iota(&kernel[axis])?.along(axis, rank)? * sweep.dilation;
        let starts = Expr::iota(&sizes[axis])?.along(spatial + axis, rank)? * sweep.stride;
        let regular = (within + starts - Expr::from_dim(&sweep.pad_before, DType::I64)).cast(dtype.accumulator())?;
        let regular = regular.broadcast_to(kernel.iter().chain(&sizes))?.reshape([&window, &places])?;
        as_points(offsets.select(2, axis)?.add(regular)?)
    };
    let positions: Vec<Expr> = (0..spatial).map(along).collect::<Result<_>>()?;
    let split = x.reshape_axes(0..2, [&images, &shape[1].div_floor(sets)])?;
    let mask = node.optional(4).map(|_| as_points(wide(4)?.reshape([&images, &window, &places])?)).transpose()?;
    let samples = sample(&split, &positions, Some(Filter::Linear), Outside::Zeros, mask)?;

    // A group's product has a row for each place, along which lie the window and then the group's channels.
    let (groups, inputs) = (Dim::from(conv.groups), weights.dim(1)?);
    let (outputs, inner) = (weights.dim(0)?.div_floor(&groups), &inputs * &window);
    let rows = samples.reshape([&shape[0], &groups, &inputs, &places, &window])?.move_axis(2, 4)?.flatten(3, 4)?;
    let columns = weights
        .reshape([&groups, &outputs, &inputs, &window])?
        .permute([0, 3, 2, 1])?
        .reshape([groups, inner, outputs])?;
    let y = rows.matmul(&columns)?.transpose(2, 3)?.flatten(1, 2)?;
    let y = if node.optional(3).is_some() { y.add(wide(3)?.unsqueeze(1))? } else { y };
    y.reshape_axes(2..3, sizes)?.cast(dtype)
}
