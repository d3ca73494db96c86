//! Reductions, and finding the extremes of an axis.

use tensor_core::Dim;
use tensor_core::op::{Op, Reduction};
use tensor_core::prelude::*;

use super::cast::in_float;
use super::{Entry, multi, op};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("ArgMax", 1, |node| arg_reduce(node, true)),
    op("ArgMin", 1, |node| arg_reduce(node, false)),
    op("ReduceL1", 1, |node| reduce(node, |x, axes, keep| x.abs()?.reduce(Reduction::Sum, axes, keep))),
    op("ReduceL2", 1, |node| reduce(node, |x, axes, keep| in_float(x, |x| x.norm(2.0, axes, keep)))),
    op("ReduceLogSum", 1, |node| reduce(node, |x, axes, keep| in_float(x, |x| x.sum(axes, keep)?.log()))),
    op("ReduceLogSumExp", 1, |node| reduce(node, |x, axes, keep| in_float(x, |x| x.logsumexp(axes, keep)))),
    op("ReduceMax", 1, |node| reduce(node, |x, axes, keep| x.max(axes, keep))),
    op("ReduceMean", 1, |node| reduce(node, mean)),
    op("ReduceMin", 1, |node| reduce(node, |x, axes, keep| x.min(axes, keep))),
    op("ReduceProd", 1, |node| reduce(node, |x, axes, keep| x.reduce(Reduction::Product, axes, keep))),
    op("ReduceSum", 1, |node| reduce(node, |x, axes, keep| x.reduce(Reduction::Sum, axes, keep))),
    op("ReduceSumSquare", 1, |node| reduce(node, sum_of_squares)),
    multi("TopK", 1, top_k),
];

fn reduce(node: &Node, function: fn(&Expr, &[usize], bool) -> Result<Expr>) -> Result<Expr> {
    let x = node.input(0)?;
    let is_empty =
        node.optional(1).map(Expr::dims).transpose()?.is_some_and(|shape| shape.iter().any(|size| *size == 0));
    let given = if is_empty { None } else { node.ints_or_attr(1, "axes")? };
    let mut axes: Vec<usize> = given.into_iter().flatten().map(|axis| x.axis(axis)).collect::<Result<_>>()?;
    if axes.is_empty() && !node.attr_or("noop_with_empty_axes", false)? {
        axes.extend(0..x.ndim()?);
    }
    axes.sort_unstable();
    axes.dedup();
    function(x, &axes, node.attr_or("keepdims", true)?)
}

/// The mean of integers is rounded towards zero.
fn mean(x: &Expr, axes: &[usize], keep: bool) -> Result<Expr> {
    let (dtype, shape) = (x.element_type()?, x.dims()?);
    if !dtype.is_integer() {
        return x.mean(axes, keep);
    }
    let count = Expr::from_dim(Dim::product(axes.iter().map(|&axis| &shape[axis])), dtype.total());
    x.sum(axes, keep)?.div_trunc(count)?.cast(dtype)
}

fn sum_of_squares(x: &Expr, axes: &[usize], keep: bool) -> Result<Expr> {
    let dtype = x.element_type()?;
    x.cast(dtype.accumulator())?.square()?.reduce(Reduction::Sum, axes, keep)?.cast(dtype)
}

fn arg_reduce(node: &Node, max: bool) -> Result<Expr> {
    let x = node.input(0)?;
    let (axis, last) = (x.axis(node.attr_or("axis", 0)?)?, node.attr_or("select_last_index", false)?);
    let indices = Expr::apply(Op::ArgReduce { axis, max, last }, &[x])?;
    if node.attr_or("keepdims", true)? { Ok(indices) } else { indices.squeeze(axis) }
}

fn top_k(node: &Node) -> Result<Vec<Expr>> {
    let k = if node.opset() < 10 { node.attr::<usize>("k")?.into() } else { node.dim(1)? };
    let (values, indices) = node.input(0)?.topk(k, node.attr_or("axis", -1)?, node.attr_or("largest", true)?)?;
    Ok(vec![values, indices])
}
