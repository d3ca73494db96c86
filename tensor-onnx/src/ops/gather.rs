//! Picking elements by index or by condition.

use tensor_core::Dim;
use tensor_core::op::Op;
use tensor_core::prelude::*;

use super::{Entry, op};
use crate::data::zero;
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Compress", 9, compress),
    op("Gather", 1, gather),
    op("GatherElements", 11, gather_elements),
    op("GatherND", 11, gather_nd),
    op("NonZero", 9, |node| non_zero(node.input(0)?)),
    op("ReverseSequence", 10, reverse_sequence),
];

/// Indices into an axis of `size`, made non-negative. One that is out of range fails the run.
pub(super) fn checked_indices(indices: &Expr, size: &Dim) -> Result<Expr> {
    Expr::iota(size)?.index_select(0, indices)
}

/// The row-major positions within `sizes` of the index tuples that lie along the last axis of `indices`.
pub(super) fn positions(indices: &Expr, sizes: &[Dim]) -> Result<Expr> {
    match sizes {
        [] => Expr::from_dim(0, DType::I64)?.broadcast_to(&indices.dims()?[..indices.axis(-1)?]),
        [_] => indices.squeeze(-1),
        [first, rest @ ..] => {
            let component = |axis: usize, size| checked_indices(&indices.select(-1, axis)?, size);
            (1..).zip(rest).try_fold(component(0, first)?, |position, (axis, size)| {
                position.mul(Expr::from_dim(size, DType::I64))?.add(component(axis, size))
            })
        }
    }
}

fn gather(node: &Node) -> Result<Expr> {
    let (x, indices, axis) = (node.input(0)?, node.input(1)?, node.attr_or("axis", 0i64)?);
    match indices.op() {
        // One index that the host knows picks a view.
        Op::Values { shape, values, .. } if shape.is_empty() => x.select(axis, &values[0]),
        _ => x.index_select(axis, indices),
    }
}

fn gather_elements(node: &Node) -> Result<Expr> {
    let (mut x, indices) = (node.input(0)?.clone(), node.input(1)?);
    let axis = x.axis(node.attr_or("axis", 0i64)?)?;
    ensure!(indices.ndim()? == x.ndim()?, Shape, "the indices {} differ in rank from {}", indices.ty(), x.ty());
    // Along the other axes, the indices may cover only the start of the data.
    for other in (0..x.ndim()?).filter(|&other| other != axis) {
        x = x.narrow(other, 0, indices.dim(other)?)?;
    }
    x.gather(axis, indices)
}

pub(super) fn gather_nd(node: &Node) -> Result<Expr> {
    let (x, indices, batch) = (node.input(0)?, node.input(1)?, node.attr_or("batch_dims", 0usize)?);
    let (shape, index_shape, depth) = (x.dims()?, indices.dims()?, indices.dim(-1)?.size()?);
    let (Some(indexed), Some(picks)) =
        (shape.get(batch..batch.saturating_add(depth)), index_shape.get(batch..index_shape.len() - 1))
    else {
        bail!(Shape, "indices {index_shape:?} with {batch} batch axes do not fit data {shape:?}");
    };
    let table = x.reshape_axes(batch..batch + depth, [Dim::product(indexed)])?;
    let rows = positions(indices, indexed)?.reshape_axes(batch..batch + picks.len(), [Dim::product(picks)])?;
    table.gather(batch, &rows.along(0, table.ndim()?)?)?.reshape_axes(batch..batch + 1, picks)
}

/// The coordinates of the elements that are neither zero nor an empty string, one column each.
fn non_zero(x: &Expr) -> Result<Expr> {
    if x.element_type()? == DType::String { x.ne(Expr::from(zero(DType::String)?))?.nonzero() } else { x.nonzero() }
}

fn compress(node: &Node) -> Result<Expr> {
    let (x, axis) = match node.optional_attr::<i64>("axis")? {
        Some(axis) => (node.input(0)?.clone(), axis),
        None => (node.input(0)?.flatten(0, -1)?, 0),
    };
    let condition = node.input(1)?.slice(0, 0, x.dim(axis)?, 1)?;
    x.index_select(axis, &non_zero(&condition)?.squeeze(0)?)
}

fn reverse_sequence(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let (batch, time) = (x.axis(node.attr_or("batch_axis", 1)?)?, x.axis(node.attr_or("time_axis", 0)?)?);
    ensure!(batch != time, Argument, "the batch axis and the time axis are both {time}");
    let (lengths, steps) = (node.input(1)?.along(batch, x.ndim()?)?, x.indices_along(time)?);
    x.gather(time, &steps.lt(&lengths)?.where_(&lengths - 1 - &steps, &steps)?)
}
