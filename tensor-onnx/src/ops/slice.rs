//! Cutting, joining and padding along axes.

use tensor_core::internal::DimExt;
use tensor_core::ops::{AxisList, PadMode};
use tensor_core::prelude::*;
use tensor_core::{Dim, Dims};

use super::{Entry, multi, op};
use crate::data::zero;
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Concat", 1, concat),
    op("Pad", 1, pad),
    op("Slice", 1, slice),
    multi("Split", 1, split),
    op("Trilu", 14, trilu),
];

fn concat(node: &Node) -> Result<Expr> {
    let axis: i64 = if node.opset() < 4 { node.attr_or("axis", 1)? } else { node.attr("axis")? };
    let (parts, axis) = (node.inputs_from(0)?, node.input(0)?.axis(axis)?);
    let shapes: Vec<Dims> = parts.iter().map(Expr::dims).collect::<Result<_>>()?;
    if shapes.iter().any(|shape| shape.len() != shapes[0].len()) {
        return Expr::concat(&parts, axis);
    }
    // ONNX Runtime ignores the other sizes of a part that adds nothing along the axis, such as a cache that is fed as
    // [1, 0, 4] for a batch of 2. Such a part is reshaped to fit, and any other is left for the join to check.
    let joined = joined_shape(&shapes, axis);
    let fitted = |(part, shape): (&Expr, &Dims)| {
        let is_empty = shape[axis].is_less(1);
        // Two numbers that conflict are a fault in the model, unless the part is always empty.
        let size = |(wanted, own): (&Dim, &Dim)| match wanted.differs_from(own) && is_empty != 1 {
            true => own.clone(),
            false => is_empty.select(wanted, own),
        };
        let mut sizes: Dims = joined.iter().zip(shape).map(size).collect();
        sizes[axis] = shape[axis].clone();
        if sizes == *shape { Ok(part.clone()) } else { part.reshape_axes(0..shape.len(), sizes) }
    };
    let fitted: Vec<Expr> = parts.iter().zip(&shapes).map(fitted).collect::<Result<_>>()?;
    let y = Expr::concat(&fitted, axis)?;
    let is_unchanged = fitted.iter().zip(&parts).all(|(new, old)| new.ty() == old.ty());
    // The join names its sizes after the first part's, which are now longer formulas than they need to be.
    if is_unchanged { Ok(y) } else { y.reshape_axes(0..joined.len(), joined) }
}

/// The shape of a join, whose other sizes are those of a part that is not empty along `axis`, or else of the first.
fn joined_shape(shapes: &[Dims], axis: usize) -> Dims {
    let surely_filled = shapes.iter().find(|shape| shape[axis].range().0 > 0);
    let total = shapes.iter().fold(Dim::from(0), |total, shape| total + &shape[axis]);
    let size = |index: usize| {
        let first = &shapes[0][index];
        let fixed = shapes.iter().find(|shape| shape[axis] != 0 && shape[index].known().is_some());
        match surely_filled.or(fixed) {
            _ if index == axis => total.clone(),
            Some(shape) => shape[index].clone(),
            None if shapes.iter().all(|shape| shape[index] == *first) => first.clone(),
            None => {
                let unless_empty = shapes.iter().map(|shape| shape[axis].min(1) * &shape[index]);
                unless_empty.fold(total.is_less(1) * first, |size, other| size.max(other))
            }
        }
    };
    (0..shapes[0].len()).map(size).collect()
}

pub(super) fn slice(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let (Some(starts), Some(ends)) = (node.dims_or_attr(1, "starts")?, node.dims_or_attr(2, "ends")?) else {
        bail!(Argument, "the starts and the ends are required");
    };
    let axes = node.ints_or_attr(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = node.dims_or_attr(4, "steps")?.unwrap_or_else(|| Dims::from_elem(1.into(), starts.len()));
    let fits = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3];
    ensure!(fits, Shape, "starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length");
    let mut result = x.clone();
    for (index, axis) in axes.resolve_all(x.ndim()?)?.into_iter().enumerate() {
        let (start, step) = (&starts[index], &steps[index]);
        // Going backward from before the first element, ONNX starts at that element where Python takes nothing.
        let start = if step.range().0 < 0 && start.range().0 < -1 { start.max(-x.dim(axis)?) } else { start.clone() };
        result = result.slice(axis, start, &ends[index], step)?;
    }
    Ok(result)
}

fn split(node: &Node) -> Result<Vec<Expr>> {
    let (x, axis, count) = (node.input(0)?, node.attr_or("axis", 0i64)?, node.output_count());
    let sizes = match node.optional(1) {
        // In opset 1 the sizes have the type of the data.
        Some(sizes) => Some(sizes.cast(DType::I64)?.to_dims()?),
        None => node.dims_or_attr(1, "split")?,
    };
    if let Some(sizes) = sizes.filter(|sizes| !sizes.is_empty()) {
        ensure!(sizes.len() == count, Argument, "the sizes {sizes:?} do not fit {count} outputs");
        return x.split(axis, sizes);
    }
    match node.optional_attr::<usize>("num_outputs")? {
        Some(parts) => {
            ensure!(parts == count, Argument, "num_outputs is {parts}, but the node has {count} outputs");
            x.chunk(axis, count)
        }
        None => {
            let size = x.dim(axis)?;
            let is_even = size.size().map_or(true, |size| size.is_multiple_of(count));
            ensure!(is_even, Shape, "an axis of size {size} does not split into {count} equal parts");
            // For a size that only a run knows, reshaping makes the same check.
            let (axis, each) = (x.axis(axis)?, size.div_floor(count));
            x.reshape_axes(axis..axis + 1, [&each * count])?.split(axis, vec![each; count])
        }
    }
}

pub(super) fn pad(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let Some(pads) = node.dims_or_attr(1, if node.opset() < 2 { "paddings" } else { "pads" })? else {
        bail!(Argument, "the pads are required");
    };
    let rank = x.ndim()?;
    let axes = match node.optional(3) {
        Some(_) => node.ints(3)?.resolve_all(rank)?,
        None => (0..rank).collect(),
    };
    ensure!(pads.len() == 2 * axes.len(), Shape, "the pads {pads:?} do not fit {} axes", axes.len());
    let mut padding = vec![(Dim::from(0), Dim::from(0)); rank];
    for (index, &axis) in axes.iter().enumerate() {
        padding[axis] = (pads[index].clone(), pads[axes.len() + index].clone());
    }
    let modes = [
        ("constant", None),
        ("edge", Some(PadMode::Edge)),
        ("reflect", Some(PadMode::Reflect)),
        ("wrap", Some(PadMode::Wrap)),
    ];
    match (node.choice("mode", &modes)?, node.optional(2), node.optional_attr::<f64>("value")?) {
        (Some(mode), ..) => x.pad_with(padding, mode),
        // Some exporters write an omitted value as an empty tensor.
        (None, Some(value), _) if value.dims()?.iter().all(|size| *size != 0) => x.pad(padding, value.reshape([0; 0])),
        (None, _, Some(value)) => x.pad(padding, value),
        (None, ..) => x.pad(padding, Expr::from(zero(x.element_type()?)?)),
    }
}

pub(super) fn trilu(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let diagonal = node.optional(1).map_or_else(|| Expr::from_dim(0, DType::I64), |k| k.reshape([0; 0]))?;
    let offset = x.indices_along(-1)? - x.indices_along(-2)?;
    let is_kept = if node.attr_or("upper", true)? { offset.ge(diagonal)? } else { offset.le(diagonal)? };
    is_kept.where_(x, Expr::from(zero(x.element_type()?)?))
}
