//! Placing elements on a canvas of zeros.

use tensor_core::ops::AxisList;
use tensor_core::prelude::*;
use tensor_core::{Dim, Dims};

use crate::data::zero;
use crate::error::ensure;
use crate::ops::conv::explicit_sweeps;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] =
    &[op("CenterCropPad", 18, center_crop_pad), op("Col2Im", 18, col2im), op("MaxUnpool", 9, max_unpool)];

fn center_crop_pad(node: &Node) -> Result<Expr> {
    let (x, sizes) = (node.input(0)?, node.dims(1)?);
    let rank = x.ndim()?;
    let axes = node.attr_or("axes", (0..rank as i64).collect::<Vec<_>>())?.resolve_all(rank)?;
    ensure!(axes.len() == sizes.len(), Shape, "the shape {sizes:?} does not fit the axes {axes:?}");
    let mut padding = vec![(Dim::from(0), Dim::from(0)); rank];
    for (axis, size) in axes.into_iter().zip(sizes) {
        // An odd element is added or cut at the end.
        let growth = size - x.dim(axis)?;
        let before = growth.max(0).div_floor(2) - (-&growth).max(0).div_floor(2);
        padding[axis] = (before.clone(), growth - before);
    }
    x.pad(padding, Expr::from(zero(x.element_type()?)?))
}

fn col2im(node: &Node) -> Result<Expr> {
    let (columns, image, block) = (node.input(0)?, node.dims(1)?, node.dims(2)?);
    let spatial = image.len();
    let fits = columns.ndim()? == 3 && block.len() == spatial && spatial > 0;
    ensure!(fits, Shape, "cannot place {} as blocks of {block:?} in an image of {image:?}", columns.ty());
    let sweeps = explicit_sweeps(node, spatial)?;
    let padded: Dims =
        image.iter().zip(&sweeps).map(|(len, sweep)| len + &sweep.pad_before + &sweep.pad_after).collect();

    // Cutting the same blocks from an image of positions shows where each element belongs.
    let mut positions = Expr::iota(Dim::product(&padded))?.reshape_axes(0..1, &padded)?;
    for (axis, (sweep, size)) in sweeps.iter().zip(&block).enumerate() {
        positions = positions.unfold(axis, size, sweep.stride, sweep.dilation)?;
    }
    let positions = positions.permute((spatial..2 * spatial).chain(0..spatial).collect::<Vec<_>>())?.flatten(0, -1)?;
    let (batch, channels) = (columns.dim(0)?, columns.dim(1)?.div_floor(Dim::product(&block)));
    let updates = columns.reshape([&batch, &channels, &positions.dim(0)?])?;
    let canvas = columns.scalar_like(0)?.broadcast_to([batch, channels, Dim::product(&padded)])?;
    let y = canvas.index_add(2, &positions, &updates)?.reshape_axes(2..3, padded)?;
    (2usize..)
        .zip(sweeps.iter().zip(image))
        .try_fold(y, |y, (axis, (sweep, len))| y.narrow(axis, &sweep.pad_before, len))
}

fn max_unpool(node: &Node) -> Result<Expr> {
    let (x, kernel) = (node.input(0)?, node.attr::<Vec<usize>>("kernel_shape")?);
    let mut shape = x.dims()?;
    ensure!(shape.len() == kernel.len() + 2, Shape, "a window of {kernel:?} does not fit an input of {shape:?}");
    for ((len, sweep), size) in shape[2..].iter_mut().zip(explicit_sweeps(node, kernel.len())?).zip(kernel) {
        *len = (&*len - 1) * sweep.stride + size - sweep.pad_before - sweep.pad_after;
    }
    let shape = node.optional(2).map_or(Ok(shape), Expr::to_dims)?;
    let canvas = x.scalar_like(0)?.broadcast_to([Dim::product(&shape)])?;
    canvas.scatter(0, &node.input(1)?.flatten(0, -1)?, &x.flatten(0, -1)?)?.reshape_axes(0..1, shape)
}
