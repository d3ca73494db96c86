//! Matrix products and convolutions of 8-bit codes, summed exactly in `i32`.

use tensor_core::op::Op;
use tensor_core::prelude::*;

use super::linear::{quantize_dynamically, single_or, zero_point};
use crate::ops::conv::geometry;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[
    op("ConvInteger", 10, |node| convolve(node, [0, 2], [1, 3])),
    op("MatMulInteger", 10, |node| multiply(&operand(node, [0, 2])?, &operand(node, [1, 3])?)),
    op("QLinearConv", 10, quantised_conv),
    op("QLinearMatMul", 10, quantised_matmul),
];

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    op("DynamicQuantizeMatMul", 1, dynamic_matmul),
    op("MatMulIntegerToFloat", 1, matmul_to_float),
    op("QGemm", 1, quantised_gemm),
    op("QLinearConv", 1, quantised_conv),
];

/// The codes and the zero point at these inputs.
fn operand(node: &Node, [codes, zero]: [usize; 2]) -> Result<[Expr; 2]> {
    let codes = node.input(codes)?;
    Ok([codes.clone(), zero_point(node, zero, codes.element_type()?)?])
}

/// A parameter of the left operand, where a vector has one entry for each row.
fn per_row(parameter: &Expr) -> Result<Expr> {
    single_or(parameter, |rows| if rows.ndim()? == 1 { rows.unsqueeze(1) } else { Ok(rows.clone()) })
}

fn per_column(parameter: &Expr) -> Result<Expr> {
    single_or(parameter, |columns| Ok(columns.clone()))
}

fn multiply([a, a_zero]: &[Expr; 2], [b, b_zero]: &[Expr; 2]) -> Result<Expr> {
    match (a.ndim()?, b.ndim()?) {
        (1.., 1) => multiply(&[a.clone(), a_zero.clone()], &[b.unsqueeze(1)?, b_zero.clone()])?.squeeze(-1),
        (1, 2..) => multiply(&[a.unsqueeze(0)?, a_zero.clone()], &[b.clone(), b_zero.clone()])?.squeeze(-2),
        _ => Expr::apply(Op::IntMatMul, &[a, b, &per_row(a_zero)?, &per_column(b_zero)?]),
    }
}

fn channel_axis(node: &Node) -> Result<i64> {
    Ok(if node.attr_or("channels_last", false)? { -1 } else { 1 })
}

/// The sums, with their channels first.
fn convolve(node: &Node, x: [usize; 2], weights: [usize; 2]) -> Result<Expr> {
    let ([x, x_zero], [weights, w_zero]) = (operand(node, x)?, operand(node, weights)?);
    let x = x.move_axis(channel_axis(node)?, 1)?;
    let inputs = [&x, &weights, &x_zero.reshape([0; 0])?, &w_zero.reshape([-1])?];
    Expr::apply(Op::IntConv(geometry(node, &x, &weights)?), &inputs)
}

fn scaled(sums: &Expr, scale: &Expr) -> Result<Expr> {
    let wide = scale.element_type()?.accumulator();
    sums.cast(wide)?.mul(scale.cast(wide))
}

/// The codes for `sums * scale`, with the output's scale at input `at` and its zero point after it.
fn requantize(node: &Node, sums: &Expr, scale: Expr, at: usize) -> Result<Expr> {
    let steps = scaled(sums, &scale.div(per_row(node.input(at)?))?)?;
    let zero = per_row(&zero_point(node, at + 1, node.input(0)?.element_type()?)?)?;
    Expr::apply(Op::Quantize, &[&steps, &steps.scalar_like(1)?, &zero])
}

fn plus_optional(y: Expr, bias: Option<&Expr>) -> Result<Expr> {
    bias.map_or_else(|| Ok(y.clone()), |bias| y.add(bias))
}

fn quantised_matmul(node: &Node) -> Result<Expr> {
    let sums = multiply(&operand(node, [0, 2])?, &operand(node, [3, 5])?)?;
    requantize(node, &sums, per_row(node.input(1)?)?.mul(per_column(node.input(4)?))?, 6)
}

fn quantised_conv(node: &Node) -> Result<Expr> {
    let sums = convolve(node, [0, 2], [3, 5])?;
    let rank = sums.ndim()?;
    let per_channel = |parameter: &Expr| single_or(parameter, |channels| channels.along(0, rank - 1));
    let sums = plus_optional(sums, node.optional(8).map(per_channel).transpose()?.as_ref())?;
    requantize(node, &sums, node.input(1)?.reshape([0; 0])?.mul(per_channel(node.input(4)?))?, 6)?
        .move_axis(1, channel_axis(node)?)
}

fn quantised_gemm(node: &Node) -> Result<Expr> {
    let oriented = |inputs, flag| {
        let [codes, zero] = operand(node, inputs)?;
        Ok([if node.attr_or(flag, false)? { codes.t()? } else { codes }, zero])
    };
    let sums = plus_optional(multiply(&oriented([0, 2], "transA")?, &oriented([3, 5], "transB")?)?, node.optional(6))?;
    let scale = (per_row(node.input(1)?)? * node.attr_or("alpha", 1.0)?).mul(per_column(node.input(4)?))?;
    if node.optional(7).is_some() { requantize(node, &sums, scale, 7) } else { scaled(&sums, &scale) }
}

/// The codes, the scale and the zero point of one operand.
pub(in crate::ops) type Quantised = [Expr; 3];

pub(in crate::ops) fn quantised(node: &Node, [codes, scale, zero]: [usize; 3]) -> Result<Quantised> {
    let [codes, zero] = operand(node, [codes, zero])?;
    Ok([codes, node.input(scale)?.clone(), zero])
}

/// The product as floats.
pub(in crate::ops) fn multiply_to_float(
    [a, a_scale, a_zero]: Quantised,
    [b, b_scale, b_zero]: Quantised,
) -> Result<Expr> {
    let scale = per_column(&a_scale)?.mul(per_column(&b_scale))?;
    scaled(&multiply(&[a, a_zero], &[b, b_zero])?, &scale)?.cast(scale.element_type()?)
}

/// The product of floats, which are quantised as a whole, with quantised weights.
pub(in crate::ops) fn multiply_dynamically(a: &Expr, weights: Quantised) -> Result<Expr> {
    multiply_to_float(quantize_dynamically(a)?, weights)
}

fn matmul_to_float(node: &Node) -> Result<Expr> {
    plus_optional(multiply_to_float(quantised(node, [0, 2, 4])?, quantised(node, [1, 3, 5])?)?, node.optional(6))
}

fn dynamic_matmul(node: &Node) -> Result<Expr> {
    plus_optional(multiply_dynamically(node.input(0)?, quantised(node, [1, 2, 3])?)?, node.optional(4))
}
