//! Picking elements by index or by condition.

use tensor_core::op::Op;
use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use super::{Entry, op};
use crate::data::zero;
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Compress", 9, compress),
    op("Gather", 1, gather),
    op("GatherElements", 11, gather_elements),
    op("GatherND", 11, gather_nd),
    op("NonZero", 9, |node| non_zero(node, node.input(0)?)),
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

/// The coordinates of the elements that are not zero, one column each.
fn non_zero(node: &Node, x: &Expr) -> Result<Expr> {
    let dtype = x.element_type()?;
    let mask = if dtype == DType::String { x.ne(Expr::from(zero(dtype)?))? } else { x.cast(DType::Bool)? };
    node.host([&mask], TensorType::new(DType::I64, [x.ndim()?.into(), Dim::unknown()]), |[mask]| {
        let (shape, bytes) = (mask.shape(), mask.contiguous()?.bitcast(DType::U8)?);
        let flags = bytes.as_slice::<u8>()?;
        // A byte holds the count of each run, which lets the compiler add whole vectors of them.
        let count =
            flags.chunks(128).map(|run| usize::from(run.iter().fold(0, |sum: u8, &flag| sum.wrapping_add(flag)))).sum();
        let mut coordinates = Tensor::zeros(&[shape.len(), count], DType::I64)?;
        if let (Some((&width, outer)), 1..) = (shape.split_last(), count) {
            let (others, last) =
                coordinates.raw_mut::<i64>()?.0[..shape.len() * count].split_at_mut(outer.len() * count);
            let mut found = 0;
            for (mut line, flags) in flags.chunks(width).enumerate() {
                let here = found..found + positions_in(flags, &mut last[found..]);
                for (row, size) in others.chunks_mut(count).zip(outer).rev().filter(|_| !here.is_empty()) {
                    row[here.clone()].fill((line % size) as i64);
                    line /= size;
                }
                found = here.end;
            }
        }
        Ok(coordinates)
    })
}

/// Writes the position of each flag that is 1, and gives their number. It may write over the place after the last.
fn positions_in(flags: &[u8], positions: &mut [i64]) -> usize {
    const RUN: usize = 16;
    let mut found = 0;
    for (run, first) in flags.chunks(RUN).zip((0..).step_by(RUN)).filter(|(run, _)| **run != [0; RUN]) {
        for (&flag, position) in run.iter().zip(first..) {
            // Every position is written, and only those of a 1 stay, so there is no branch to mispredict.
            if let Some(place) = positions.get_mut(found) {
                *place = position;
            }
            found += usize::from(flag);
        }
    }
    found
}

fn compress(node: &Node) -> Result<Expr> {
    let (x, axis) = match node.optional_attr::<i64>("axis")? {
        Some(axis) => (node.input(0)?.clone(), axis),
        None => (node.input(0)?.flatten(0, -1)?, 0),
    };
    let condition = node.input(1)?.slice(0, 0, x.dim(axis)?, 1)?;
    x.index_select(axis, &non_zero(node, &condition)?.squeeze(0)?)
}

fn reverse_sequence(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let (batch, time) = (x.axis(node.attr_or("batch_axis", 1)?)?, x.axis(node.attr_or("time_axis", 0)?)?);
    ensure!(batch != time, Argument, "the batch axis and the time axis are both {time}");
    let (lengths, steps) = (node.input(1)?.along(batch, x.ndim()?)?, x.indices_along(time)?);
    x.gather(time, &steps.lt(&lengths)?.where_(&lengths - 1 - &steps, &steps)?)
}
