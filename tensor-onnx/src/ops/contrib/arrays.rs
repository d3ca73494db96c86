//! Array operators, most of which ONNX Runtime had before ONNX did.

use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::{Entry, constant, gather, lookup, multi, op, slice};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    op("CDist", 1, distances),
    op("ExpandDims", 1, |node| node.input(0)?.unsqueeze(node.int(1)?)),
    op("GatherND", 1, gather::gather_nd),
    op("MatMulInteger16", 1, |node| node.input(0)?.cast(DType::I32)?.matmul(&node.input(1)?.cast(DType::I32)?)),
    op("Pad", 1, slice::pad),
    op("Range", 1, constant::range),
    op("Trilu", 1, slice::trilu),
    op("UnfoldTensor", 1, unfold),
    multi("Unique", 1, unique),
];

fn unfold(node: &Node) -> Result<Expr> {
    node.input(0)?.unfold(node.attr_or("dim", -1i64)?, node.attr::<usize>("size")?, node.attr_or("step", 1)?, 1)
}

fn unique(node: &Node) -> Result<Vec<Expr>> {
    let mut outputs = lookup::unique(node, false)?;
    outputs.remove(1);
    Ok(outputs)
}

/// Between each row of one matrix and each of another, as `|a|^2 + |b|^2 - 2ab`.
fn distances(node: &Node) -> Result<Expr> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    ensure!((a.ndim()?, b.ndim()?) == (2, 2), Shape, "expected two matrices, but got {} and {}", a.ty(), b.ty());
    let lengths = a.square()?.sum(1, true)?.add(b.square()?.sum(1, false))?;
    // Rounding can leave the square of a short distance below 0.
    let squares = (a.matmul(&b.t()?)? * -2 + lengths).relu()?;
    if node.choice("metric", &[("sqeuclidean", false), ("euclidean", true)])? { squares.sqrt() } else { Ok(squares) }
}
