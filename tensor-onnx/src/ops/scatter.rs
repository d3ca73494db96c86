//! Placing elements by index.

use tensor_core::Dim;
use tensor_core::op::Reduction;
use tensor_core::prelude::*;

use super::gather::{checked_indices, positions};
use super::{Entry, op};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] =
    &[op("Scatter", 9, scatter_elements), op("ScatterElements", 11, scatter_elements), op("ScatterND", 11, scatter_nd)];

#[derive(Clone)]
enum Combine {
    With(Option<Reduction>),
    Mean,
}

/// Scatters along `axis`, combining as the node's `reduction` says.
fn scatter(node: &Node, x: &Expr, axis: usize, indices: &Expr, updates: &Expr) -> Result<Expr> {
    let dtype = x.element_type()?;
    // On bool, adding is "or" and multiplying is "and".
    let (add, mul) =
        if dtype == DType::Bool { (Reduction::Max, Reduction::Min) } else { (Reduction::Sum, Reduction::Product) };
    let choices = [
        ("none", Combine::With(None)),
        ("add", Combine::With(Some(add))),
        ("mul", Combine::With(Some(mul))),
        ("max", Combine::With(Some(Reduction::Max))),
        ("min", Combine::With(Some(Reduction::Min))),
        ("mean", Combine::Mean),
    ];
    if let Combine::With(reduction) = node.choice("reduction", &choices)? {
        return x.scatter_with(axis, indices, updates, reduction);
    }
    let wide = if dtype.is_float() {
        DType::F64
    } else if dtype.is_unsigned() {
        DType::U64
    } else {
        DType::I64
    };
    let (x, updates) = (x.cast(wide)?, updates.cast(wide)?);
    let sum = x.scatter_add(axis, indices, &updates)?;
    let count = x.full_like(1)?.scatter_add(axis, indices, &updates.full_like(1)?)?;
    let rounded_down = if dtype.is_float() { sum } else { sum.sub(sum.remainder(&count))? };
    rounded_down.binary(tensor_core::op::Binary::Div, count)?.cast(dtype)
}

fn scatter_elements(node: &Node) -> Result<Expr> {
    let (x, indices, updates) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let (axis, shape, index_shape) = (x.axis(node.attr_or("axis", 0i64)?)?, x.dims()?, indices.dims()?);
    ensure!(shape.len() == index_shape.len(), Shape, "the indices {index_shape:?} differ in rank from {shape:?}");
    if (0..shape.len()).all(|other| other == axis || shape[other] == index_shape[other]) {
        return scatter(node, x, axis, indices, updates);
    }
    // The updates may cover only the start of the other axes, so each needs its position in the whole.
    let mut position = Expr::from_dim(0, DType::I64)?;
    for (other, size) in shape.iter().enumerate() {
        let index = if other == axis { indices.clone() } else { indices.indices_along(other)? };
        position = position * Expr::from_dim(size, DType::I64) + checked_indices(&index, size);
    }
    let (position, updates) = (position.flatten(0, -1)?, updates.broadcast_to(index_shape)?.flatten(0, -1)?);
    scatter(node, &x.flatten(0, -1)?, 0, &position, &updates)?.reshape_axes(0..1, shape)
}

fn scatter_nd(node: &Node) -> Result<Expr> {
    let (x, indices, updates) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let (shape, depth, picks) = (x.dims()?, indices.dim(-1)?.size()?, indices.axis(-1)?);
    let Some(indexed) =
        shape.get(..depth).filter(|_| updates.ndim().is_ok_and(|rank| rank + depth == picks + shape.len()))
    else {
        bail!(Shape, "the indices {} and updates {} do not fit data {shape:?}", indices.ty(), updates.tensor_type()?);
    };
    let table = x.reshape_axes(0..depth, [Dim::product(indexed)])?;
    let count = [Dim::product(&indices.dims()?[..picks])];
    let rows = positions(indices, indexed)?.reshape_axes(0..picks, &count)?.along(0, table.ndim()?)?;
    scatter(node, &table, 0, &rows, &updates.reshape_axes(0..picks, count)?)?.reshape_axes(0..1, indexed)
}
