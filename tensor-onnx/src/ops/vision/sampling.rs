//! Reading an image at arbitrary positions.

use tensor_core::Dim;
use tensor_core::internal::Filter;
use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::conv::geometry;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] =
    &[op("AffineGrid", 20, affine_grid), op("DeformConv", 19, deform_conv), op("GridSample", 16, grid_sample)];

/// Each point gathers once for every combination of its neighbours on each axis, so the graph grows
/// exponentially with the rank. This allows cubic interpolation over five axes.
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

/// One of the elements that make up the value at each point.
#[derive(Clone)]
struct Tap {
    index: Expr,
    weight: Expr,
}

/// The taps along an axis of `len`.
fn taps(positions: &Expr, len: &Dim, filter: Option<Filter>, outside: Outside) -> Result<Vec<Tap>> {
    let number = |size: Dim| Expr::from_dim(size, DType::I64);
    let (base, reach) = match filter {
        Some(filter) => (positions.floor()?, 1 - filter.radius() as i64..=filter.radius() as i64),
        None => (positions.round()?, 0..=0),
    };
    let tap = |offset: i64| {
        let index = (&base + offset).cast(DType::I64)?;
        let weight =
            filter.map_or_else(|| base.scalar_like(1), |filter| filter.weights(&(positions - &base - offset)))?;
        let mirrored = |period: Dim, shift: i64| {
            let phase = index.remainder(number(period.max(1)))?;
            phase.minimum(phase.rsub(number(period - shift)))
        };
        let inside = match outside {
            Outside::Zeros | Outside::Edge => index.clamp(0, number(len - 1))?,
            Outside::Reflected => mirrored((len - 1) * 2, 0)?,
            Outside::Symmetric => mirrored(len * 2, 1)?,
        };
        let weight = if outside == Outside::Zeros { inside.eq(&index)?.where_(weight, 0)? } else { weight };
        Ok(Tap { index: inside, weight })
    };
    reach.map(tap).collect()
}

/// `[n, c, points]`: the values of `[n, c, ..]` at `[n, 1, points]` positions along each spatial axis.
fn sample(x: &Expr, positions: &[Expr], filter: Option<Filter>, outside: Outside) -> Result<Expr> {
    let mut combined = vec![Tap { index: Expr::from_dim(0, DType::I64)?, weight: x.scalar_like(1)? }];
    for (positions, len) in positions.iter().zip(&x.dims()?[2..]) {
        let (own, stride) = (taps(positions, len, filter, outside)?, Expr::from_dim(len, DType::I64)?);
        ensure!(combined.len() * own.len() <= MAX_TAPS, Unsupported, "cannot interpolate over all axes of {}", x.ty());
        let join = |a: &Tap, b: &Tap| Tap { index: &a.index * &stride + &b.index, weight: &a.weight * &b.weight };
        combined = combined.iter().flat_map(|outer| own.iter().map(|inner| join(outer, inner))).collect();
    }
    let flat = x.flatten(2, -1)?;
    // An infinity that has no weight must not show.
    let term = |tap: &Tap| tap.weight.eq(0)?.where_(0, flat.gather(2, &tap.index)? * &tap.weight);
    combined[1..].iter().try_fold(term(&combined[0])?, |sum, tap| sum.add(term(tap)))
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
    let y = sample(&x.cast(wide)?, &positions, node.choice("mode", &modes)?, outside)?;
    y.reshape_axes(2..3, &grid.dims()?[1..rank - 1])?.cast(dtype)
}

fn affine_grid(node: &Node) -> Result<Expr> {
    let (theta, size, aligned) = (node.input(0)?, node.dims(1)?, node.attr_or("align_corners", false)?);
    ensure!(size.len() > 2, Shape, "the size {size:?} has no spatial axis");
    let (dtype, spatial) = (theta.element_type()?, size.len() - 2);
    let wide = dtype.accumulator();
    let theta = theta.cast(wide)?.reshape([size[0].clone(), spatial.into(), (spatial + 1).into()])?;
    let column = |index: usize| theta.select(2, index)?.reshape_axes(1..1, vec![1; spatial]);
    let mut grid = column(spatial)?;
    for (axis, len) in size[2..].iter().enumerate() {
        let odd = Expr::iota(len)?.cast(wide)? * 2 + 1 - Expr::from_dim(len, wide);
        let coordinates = odd / Expr::from_dim(if aligned { (len - 1).max(1) } else { len.clone() }, wide);
        grid = grid.add(coordinates.along(axis + 1, spatial + 2)? * column(spatial - 1 - axis))?;
    }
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

    // Each set of channels that shares offsets is an image of its own, read at `[window, places]` points.
    let offsets = wide(2)?.reshape([&images, &window, &spatial.into(), &places])?;
    let along = |axis: usize| {
        let (sweep, rank) = (&conv.axes[axis], 2 * spatial);
        let within = Expr::iota(&kernel[axis])?.along(axis, rank)? * sweep.dilation;
        let starts = Expr::iota(&sizes[axis])?.along(spatial + axis, rank)? * sweep.stride;
        let regular = (within + starts - Expr::from_dim(&sweep.pad_before, DType::I64)).cast(dtype.accumulator())?;
        let regular = regular.broadcast_to(kernel.iter().chain(&sizes))?.reshape([&window, &places])?;
        offsets.select(2, axis)?.add(regular)?.flatten(1, 2)?.unsqueeze(1)
    };
    let positions: Vec<Expr> = (0..spatial).map(along).collect::<Result<_>>()?;
    let split = x.reshape_axes(0..2, [&images, &shape[1].div_floor(sets)])?;
    let mut columns = sample(&split, &positions, Some(Filter::Linear), Outside::Zeros)?;
    if node.optional(4).is_some() {
        columns = columns.mul(wide(4)?.reshape([images, 1.into(), &window * &places]))?;
    }

    let (groups, inner) = (Dim::from(conv.groups), weights.dim(1)? * window);
    let rows = weights.reshape([&groups, &weights.dim(0)?.div_floor(&groups), &inner])?;
    let y = rows.matmul(&columns.reshape([&shape[0], &groups, &inner, &places])?)?.flatten(1, 2)?;
    let y = if node.optional(3).is_some() { y.add(wide(3)?.unsqueeze(1))? } else { y };
    y.reshape_axes(2..3, sizes)?.cast(dtype)
}
