//! ONNX Runtime's operators that dequantise their inputs, apply a float operator and quantise its result.

use tensor_core::op::{Op, PoolKind};
use tensor_core::prelude::*;

use super::linear::{dequantize, zero_point};
use crate::ops::{Entry, op, pool};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    op("QLinearAdd", 1, |node| encoded(node, decoded(node, 0)?.add(decoded(node, 3))?, 6)),
    op("QLinearAveragePool", 1, |node| pooled(node, average_pool)),
    op("QLinearConcat", 1, concat),
    op("QLinearGlobalAveragePool", 1, |node| pooled(node, |_, x| x.mean(2..x.ndim()?, true))),
    op("QLinearLeakyRelu", 1, |node| encoded(node, decoded(node, 0)?.leaky_relu(node.attr_or("alpha", 0.01f32)?)?, 3)),
    op("QLinearMul", 1, |node| encoded(node, decoded(node, 0)?.mul(decoded(node, 3))?, 6)),
    op("QLinearReduceMean", 1, reduce_mean),
    op("QLinearSigmoid", 1, |node| encoded(node, decoded(node, 0)?.sigmoid()?, 3)),
    op("QLinearSoftmax", 1, softmax),
    op("QLinearWhere", 1, choose),
];

/// The scale at input `at`, and the zero point after it.
fn parameters(node: &Node, at: usize, dtype: DType) -> Result<(Expr, Expr)> {
    Ok((node.input(at)?.reshape([0; 0])?, zero_point(node, at + 1, dtype)?.reshape([0; 0])?))
}

/// The floats for the codes at input `at`, whose parameters follow them.
fn decoded(node: &Node, at: usize) -> Result<Expr> {
    let (scale, zero) = parameters(node, at + 1, node.input(at)?.element_type()?)?;
    dequantize(node.input(at)?, &scale, &zero)
}

/// The codes for `y`, with the parameters from input `at`.
fn encoded(node: &Node, y: Expr, at: usize) -> Result<Expr> {
    let (scale, zero) = parameters(node, at, node.input(0)?.element_type()?)?;
    Expr::apply(Op::Quantize, &[&y, &scale, &zero])
}

fn pooled(node: &Node, pool: fn(&Node, &Expr) -> Result<Expr>) -> Result<Expr> {
    let channels = if node.attr_or("channels_last", false)? { -1 } else { 1 };
    encoded(node, pool(node, &decoded(node, 0)?.move_axis(channels, 1)?)?.move_axis(1, channels)?, 3)
}

fn average_pool(node: &Node, x: &Expr) -> Result<Expr> {
    x.pool(&pool::geometry(node, x, PoolKind::Mean { count_padding: node.attr_or("count_include_pad", false)? })?)
}

fn concat(node: &Node) -> Result<Expr> {
    let part = |at| encoded(node, decoded(node, at)?, 0);
    let parts: Vec<Expr> = (2..node.input_count()).step_by(3).map(part).collect::<Result<_>>()?;
    Expr::concat(&parts, node.attr::<i64>("axis")?)
}

fn softmax(node: &Node) -> Result<Expr> {
    let x = decoded(node, 0)?;
    let axis = x.axis(node.attr_or("axis", -1)?)?;
    let classes = if node.attr::<i64>("opset")? < 13 { x.flatten(axis, -1)? } else { x.clone() };
    encoded(node, classes.softmax(axis)?.reshape(x.dims()?)?, 3)
}

fn reduce_mean(node: &Node) -> Result<Expr> {
    encoded(node, decoded(node, 0)?.mean(&node.attr::<Vec<i64>>("axes")?, node.attr("keepdims")?)?, 3)
}

fn choose(node: &Node) -> Result<Expr> {
    let (scale, zero) = parameters(node, 7, node.input(1)?.element_type()?)?;
    Expr::apply(Op::Quantize, &[&node.input(0)?.where_(decoded(node, 1), decoded(node, 4))?, &scale, &zero])
}
