//! Convolution, and the attributes that place a window over an image.

use tensor_core::Dim;
use tensor_core::op::{Conv, Sweep};
use tensor_core::prelude::*;

use super::{Entry, op};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[op("Conv", 1, conv), op("ConvTranspose", 1, conv_transpose)];

pub(super) const CONTRIB: &[Entry] = &[op("ConvTransposeWithDynamicPads", 1, transpose_with_pads)];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    Explicit,
    Valid,
    /// The odd element of padding goes at the end.
    SameUpper,
    SameLower,
}

impl AutoPad {
    pub fn of(node: &Node) -> Result<Self> {
        let choices = [
            ("NOTSET", Self::Explicit),
            ("", Self::Explicit),
            ("VALID", Self::Valid),
            ("SAME_UPPER", Self::SameUpper),
            ("SAME_LOWER", Self::SameLower),
        ];
        node.choice("auto_pad", &choices)
    }

    fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }

    /// The padding before and after that adds up to `total`.
    fn split(self, total: Dim) -> (Dim, Dim) {
        let half = total.div_floor(2);
        if self == Self::SameUpper { (half.clone(), total - half) } else { (total - &half, half) }
    }
}

/// A list attribute that must have `count` entries, which default to `default`.
fn per_axis(node: &Node, name: &str, count: usize, default: usize) -> Result<Vec<usize>> {
    let values = node.optional_attr::<Vec<usize>>(name)?.filter(|values| !values.is_empty());
    let values = values.unwrap_or_else(|| vec![default; count]);
    ensure!(values.len() == count, Argument, "{name} must have {count} entries, but is {values:?}");
    Ok(values)
}

/// The strides, dilations and pads as written.
pub(super) fn explicit_sweeps(node: &Node, spatial: usize) -> Result<Vec<Sweep>> {
    let (strides, dilations) = (per_axis(node, "strides", spatial, 1)?, per_axis(node, "dilations", spatial, 1)?);
    let pads = match AutoPad::of(node)? {
        AutoPad::Explicit => per_axis(node, "pads", 2 * spatial, 0)?,
        _ => vec![0; 2 * spatial],
    };
    let sweep = |axis: usize| Sweep {
        stride: strides[axis],
        dilation: dilations[axis],
        pad_before: pads[axis].into(),
        pad_after: pads[spatial + axis].into(),
    };
    Ok((0..spatial).map(sweep).collect())
}

/// How windows of the sizes `kernel` move over the spatial axes of `x`, with `auto_pad` worked out.
pub(super) fn sweeps(node: &Node, x: &Expr, kernel: &[Dim]) -> Result<Vec<Sweep>> {
    let shape = x.dims()?;
    ensure!(shape.len() == kernel.len() + 2, Shape, "a window of {kernel:?} does not fit an input of {shape:?}");
    let (auto_pad, mut sweeps) = (AutoPad::of(node)?, explicit_sweeps(node, kernel.len())?);
    for ((sweep, len), size) in sweeps.iter_mut().zip(&shape[2..]).zip(kernel).filter(|_| auto_pad.is_same()) {
        let reach = (len.div_ceil(sweep.stride) - 1) * sweep.stride + sweep.span(size);
        (sweep.pad_before, sweep.pad_after) = auto_pad.split((reach - len).max(0));
    }
    Ok(sweeps)
}

fn kernel_of(node: &Node, weights: &Expr) -> Result<Vec<Dim>> {
    let shape = weights.dims()?;
    let Some(kernel @ [_, ..]) = shape.get(2..) else { bail!(Shape, "the weights {shape:?} have no spatial axis") };
    if let Some(stated) = node.optional_attr::<Vec<i64>>("kernel_shape")? {
        let fits = stated.len() == kernel.len() && stated.iter().zip(kernel).all(|(a, b)| !b.differs_from(&a.into()));
        ensure!(fits, Shape, "kernel_shape is {stated:?}, but the weights are {shape:?}");
    }
    Ok(kernel.to_vec())
}

/// The parameters of any operator that has the attributes of `Conv`.
pub(super) fn geometry(node: &Node, x: &Expr, weights: &Expr) -> Result<Conv> {
    Ok(Conv { axes: sweeps(node, x, &kernel_of(node, weights)?)?.into(), groups: node.attr_or("group", 1)? })
}

fn conv(node: &Node) -> Result<Expr> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    x.conv(weights, node.optional(2), &geometry(node, x, weights)?)
}

fn conv_transpose(node: &Node) -> Result<Expr> {
    transposed(node, &[], node.optional(2))
}

fn transpose_with_pads(node: &Node) -> Result<Expr> {
    transposed(node, &node.optional(2).map(Expr::to_dims).transpose()?.unwrap_or_default(), node.optional(3))
}

/// Any `pads` stand in for the attribute.
fn transposed(node: &Node, pads: &[Dim], bias: Option<&Expr>) -> Result<Expr> {
    let (x, weights, auto_pad) = (node.input(0)?, node.input(1)?, AutoPad::of(node)?);
    let (shape, kernel) = (x.dims()?, kernel_of(node, weights)?);
    let spatial = kernel.len();
    ensure!(shape.len() == spatial + 2, Shape, "a window of {kernel:?} does not fit an input of {shape:?}");
    let extra = per_axis(node, "output_padding", spatial, 0)?;
    // Some exporters put the batch and the channels in front.
    let stated = node.attr_or("output_shape", Vec::<usize>::new())?;
    let fits = [0, spatial, spatial + 2].contains(&stated.len());
    ensure!(fits, Argument, "output_shape must have {spatial} entries, but is {stated:?}");
    let stated = &stated[stated.len().saturating_sub(spatial)..];

    let mut sweeps = explicit_sweeps(node, spatial)?;
    ensure!([0, 2 * spatial].contains(&pads.len()), Shape, "the pads {pads:?} do not fit {spatial} axes");
    for (axis, (sweep, len)) in sweeps.iter_mut().zip(&shape[2..]).enumerate() {
        if !pads.is_empty() {
            (sweep.pad_before, sweep.pad_after) = (pads[axis].clone(), pads[spatial + axis].clone());
        }
        let target = stated.get(axis).map(Dim::from).or_else(|| auto_pad.is_same().then(|| len * sweep.stride));
        if let Some(target) = target {
            let excess = (len - 1) * sweep.stride + extra[axis] + sweep.span(&kernel[axis]) - target;
            // A result that is too short is lengthened at its end.
            let (before, after) = auto_pad.split(excess.max(0));
            (sweep.pad_before, sweep.pad_after) = (before, after + excess.min(0));
        }
        sweep.pad_after = &sweep.pad_after - extra[axis];
    }
    x.conv_transpose(weights, bias, &Conv { axes: sweeps.into(), groups: node.attr_or("group", 1)? })
}
