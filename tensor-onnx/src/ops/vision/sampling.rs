//! Reading an image at arbitrary positions.

use tensor_core::Dim;
use tensor_core::internal::{Filter, Outside, sample};
use tensor_core::ops::Sampling;
use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::conv::geometry;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] =
    &[op("AffineGrid", 20, affine_grid), op("DeformConv", 19, deform_conv), op("GridSample", 16, grid_sample)];

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[op("CropAndResize", 1, crop_and_resize), op("GridSample", 1, grid_sample)];

fn grid_sample(node: &Node) -> Result<Expr> {
    let (linear, cubic, nearest) = (Sampling::LINEAR, Sampling::CUBIC, Sampling::NEAREST);
    let modes = [("linear", linear), ("bilinear", linear), ("nearest", nearest), ("cubic", cubic), ("bicubic", cubic)];
    let how = node.choice("mode", &modes)?;
    let how =
        node.choice("padding_mode", &[("zeros", how), ("border", how.border()), ("reflection", how.reflection())])?;
    let how = if node.attr_or("align_corners", false)? { how.align_corners() } else { how };
    node.input(0)?.grid_sample(node.input(1)?, how)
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
