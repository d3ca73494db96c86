//! Changes of shape and of the order of axes.

use tensor_core::internal::{DimExt, DimForm};
use tensor_core::ops::AxisList;
use tensor_core::prelude::*;
use tensor_core::{Dim, Dims};

use super::{Entry, op};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("DepthToSpace", 1, depth_to_space),
    op("Expand", 8, |node| node.input(0)?.expand(node.dims(1)?)),
    op("Flatten", 1, flatten),
    op("Identity", 1, |node| node.input(0).cloned()),
    op("Reshape", 1, reshape),
    op("SpaceToDepth", 1, space_to_depth),
    op("Squeeze", 1, squeeze),
    op("Tile", 1, tile_one_axis).until(5),
    op("Tile", 6, tile),
    op("Transpose", 1, transpose),
    op("Unsqueeze", 1, unsqueeze),
];

fn reshape(node: &Node) -> Result<Expr> {
    let (x, old) = (node.input(0)?, node.input(0)?.dims()?);
    let Some(mut shape) = node.dims_or_attr(1, "shape")? else { bail!(Argument, "the shape is required") };
    let zero_copies = !node.attr_or("allowzero", false)?;
    let is_literal = zeros_are_literal(&old, &shape);
    for (size, copied) in shape.iter_mut().zip(&old) {
        if *size == copied.max(0) {
            *size = copied.clone();
        } else if zero_copies && !(is_literal && size.shares_symbol(&old)) {
            *size = &*size + size.is_equal(0) * copied;
        }
    }
    x.reshape(shape)
}

/// Whether sizes computed from the input's own can be taken as they stand, which keeps shapes simple enough to fuse
/// on. If one were 0, copying the input's size would give the wrong number of elements, unless a -1 or a second 0 made
/// up for it. Sizes such as `height / 4` are trusted not to be 0 two at a time.
fn zeros_are_literal(old: &[Dim], shape: &[Dim]) -> bool {
    let is_arithmetic = |size: &Dim| matches!(size.form(), DimForm::Div(..) | DimForm::Sum(_) | DimForm::Product(_));
    let may_be_empty = old.iter().filter(|size| size.range().0 <= 0 && !is_arithmetic(size)).count();
    may_be_empty < 2 && shape.iter().all(|size| size.range().0 >= 0 && *size != 0)
}

fn flatten(node: &Node) -> Result<Expr> {
    let (x, axis) = (node.input(0)?, node.attr_or("axis", 1i64)?);
    let shape = x.dims()?;
    let (outer, inner) = shape.split_at(if axis == shape.len() as i64 { shape.len() } else { x.axis(axis)? });
    x.reshape_axes(0..shape.len(), [Dim::product(outer), Dim::product(inner)])
}

fn squeeze(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    // As in ONNX Runtime, an empty list is no list.
    if let Some(axes) = node.ints_or_attr(1, "axes")?.filter(|axes| !axes.is_empty()) {
        return x.squeeze(axes);
    }
    let is_one = |size: &Dim| Ok(!size.differs_from(&1.into()) && size.get()? == 1);
    let ones: Vec<bool> = x.dims()?.iter().map(is_one).collect::<Result<_>>()?;
    x.squeeze((0..ones.len()).filter(|&axis| ones[axis]).collect::<Vec<_>>())
}

fn unsqueeze(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let Some(axes) = node.ints_or_attr(1, "axes")? else { bail!(Argument, "the axes are required") };
    let mut shape = x.dims()?;
    let mut axes = (&axes).resolve_all(shape.len() + axes.len())?;
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
    x.reshape_axes(0..x.ndim()?, shape)
}

fn transpose(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    match node.optional_attr::<Vec<i64>>("perm")? {
        Some(axes) => x.permute(axes),
        None => x.permute((0..x.ndim()?).rev().collect::<Vec<_>>()),
    }
}

fn tile(node: &Node) -> Result<Expr> {
    let (x, counts) = (node.input(0)?, node.dims(1)?);
    ensure!(counts.len() == x.ndim()?, Shape, "the repeats {counts:?} do not fit the shape {:?}", x.dims()?);
    x.repeat(counts)
}

fn tile_one_axis(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let mut counts = vec![1; x.ndim()?];
    counts[x.axis(node.int(2)?)?] = node.int(1)?;
    x.repeat(counts)
}

/// The sizes of an image, the block size, and whether a block's elements are adjacent among the channels.
fn blocks(node: &Node) -> Result<([Dim; 4], usize, bool)> {
    let (shape, block): (Dims, usize) = (node.input(0)?.dims()?, node.attr("blocksize")?);
    ensure!((1..=u16::MAX.into()).contains(&block), Argument, "the block size {block} is out of range");
    let Ok(sizes) = shape.to_vec().try_into() else { bail!(Shape, "expected [N, C, H, W], but got {shape:?}") };
    Ok((sizes, block, node.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn depth_to_space(node: &Node) -> Result<Expr> {
    let ([_, _, height, width], block, is_crd) = blocks(node)?;
    let (x, side) = (node.input(0)?, block as i64);
    let spread = match is_crd {
        true => x.reshape_axes(1..2, [-1, side, side])?.permute([0, 1, 4, 2, 5, 3])?,
        false => x.reshape_axes(1..2, [side, side, -1])?.permute([0, 3, 4, 1, 5, 2])?,
    };
    spread.reshape_axes(2..6, [height * block, width * block])
}

fn space_to_depth(node: &Node) -> Result<Expr> {
    let (_, block, is_crd) = blocks(node)?;
    let split = [-1, block as i64];
    let tiles = node.input(0)?.reshape_axes(3..4, split)?.reshape_axes(2..3, split)?;
    tiles.permute(if is_crd { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] })?.flatten(1, 3)
}
