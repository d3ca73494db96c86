//! Arithmetic, maths functions, comparisons and logic, element by element.

use tensor_core::op::Binary;
use tensor_core::prelude::*;

use super::cast::in_float;
use super::{Entry, op};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Abs", 1, |node| node.input(0)?.abs()),
    op("Acos", 7, |node| node.input(0)?.acos()),
    op("Acosh", 9, |node| node.input(0)?.acosh()),
    op("Add", 1, |node| binary(node, Binary::Add)),
    op("And", 1, |node| binary(node, Binary::And)),
    op("Asin", 7, |node| node.input(0)?.asin()),
    op("Asinh", 9, |node| node.input(0)?.asinh()),
    op("Atan", 7, |node| node.input(0)?.atan()),
    op("Atanh", 9, |node| node.input(0)?.atanh()),
    op("BitShift", 11, bit_shift),
    op("BitwiseAnd", 18, |node| binary(node, Binary::And)),
    op("BitwiseNot", 18, |node| node.input(0)?.not()),
    op("BitwiseOr", 18, |node| binary(node, Binary::Or)),
    op("BitwiseXor", 18, |node| binary(node, Binary::Xor)),
    op("Ceil", 1, |node| node.input(0)?.ceil()),
    op("Clip", 1, clip_by_attributes).until(10),
    op("Clip", 11, clip),
    op("Cos", 7, |node| node.input(0)?.cos()),
    op("Cosh", 9, |node| node.input(0)?.cosh()),
    op("Div", 1, |node| binary(node, Binary::Div)),
    op("Equal", 1, |node| binary(node, Binary::Eq)),
    op("Erf", 9, |node| in_float(node.input(0)?, Expr::erf)),
    op("Exp", 1, |node| node.input(0)?.exp()),
    op("Expm1", 29, |node| node.input(0)?.expm1()),
    op("Floor", 1, |node| node.input(0)?.floor()),
    op("Greater", 1, |node| node.input(0)?.gt(second_operand(node))),
    op("GreaterOrEqual", 12, |node| node.input(0)?.ge(node.input(1)?)),
    op("IsInf", 10, is_inf),
    op("IsNaN", 9, |node| node.input(0)?.is_nan()),
    op("Less", 1, |node| binary(node, Binary::Lt)),
    op("LessOrEqual", 12, |node| binary(node, Binary::Le)),
    op("Log", 1, |node| node.input(0)?.log()),
    op("Log1p", 29, |node| node.input(0)?.log1p()),
    op("Max", 1, |node| variadic(node, Binary::Max)),
    op("Mean", 1, mean),
    op("Min", 1, |node| variadic(node, Binary::Min)),
    op("Mod", 10, |node| binary(node, if node.attr_or("fmod", false)? { Binary::Rem } else { Binary::Mod })),
    op("Mul", 1, |node| binary(node, Binary::Mul)),
    op("Neg", 1, |node| node.input(0)?.neg()),
    op("Not", 1, |node| node.input(0)?.not()),
    op("Or", 1, |node| binary(node, Binary::Or)),
    op("Pow", 1, pow),
    op("Reciprocal", 1, |node| node.input(0)?.recip()),
    op("Round", 11, |node| node.input(0)?.round()),
    op("Sign", 9, |node| node.input(0)?.sign()),
    op("Sin", 7, |node| node.input(0)?.sin()),
    op("Sinh", 9, |node| node.input(0)?.sinh()),
    op("Sqrt", 1, |node| node.input(0)?.sqrt()),
    op("Sub", 1, |node| binary(node, Binary::Sub)),
    op("Sum", 1, |node| variadic(node, Binary::Add)),
    op("Tan", 7, |node| node.input(0)?.tan()),
    op("Where", 9, |node| node.input(0)?.where_(node.input(1)?, node.input(2)?)),
    op("Xor", 1, |node| binary(node, Binary::Xor)),
];

/// Before opset 7, `axis` could line the second operand up with any run of the first one's axes.
fn second_operand(node: &Node) -> Result<Expr> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    if node.opset() < 7
        && node.attr_or("broadcast", false)?
        && let Some(axis) = node.optional_attr::<i64>("axis")?
    {
        let is_single = b.dims()?.iter().all(|size| *size == 1);
        return if is_single { Ok(b.clone()) } else { b.along(a.axis(axis)?, a.ndim()?) };
    }
    Ok(b.clone())
}

fn binary(node: &Node, op: Binary) -> Result<Expr> {
    node.input(0)?.binary(op, second_operand(node))
}

fn variadic(node: &Node, op: Binary) -> Result<Expr> {
    node.inputs_from(1)?.iter().try_fold(node.input(0)?.clone(), |result, next| result.binary(op, next))
}

fn mean(node: &Node) -> Result<Expr> {
    in_float(node.input(0)?, |first| {
        let dtype = first.element_type()?;
        let sum = node.inputs_from(1)?.iter().try_fold(first.clone(), |sum, next| sum.add(next.cast(dtype)))?;
        sum.div(node.input_count())
    })
}

fn bit_shift(node: &Node) -> Result<Expr> {
    node.attr::<String>("direction")?;
    binary(node, node.choice("direction", &[("LEFT", Binary::Shl), ("RIGHT", Binary::Shr)])?)
}

/// The exponent may have any type; the result has that of the base.
fn pow(node: &Node) -> Result<Expr> {
    let (base, exponent) = (node.input(0)?, second_operand(node)?);
    let (dtype, other) = (base.element_type()?, exponent.element_type()?);
    let common = match (dtype.is_float(), other.is_float()) {
        _ if dtype == other => dtype,
        (false, false) => DType::I64,
        (true, _) if other != DType::F64 => dtype.accumulator(),
        _ => DType::F64,
    };
    base.cast(common)?.binary(Binary::Pow, exponent.cast(common))?.cast(dtype)
}

fn is_inf(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    match (node.attr_or("detect_negative", true)?, node.attr_or("detect_positive", true)?) {
        (true, true) => x.is_inf(),
        (true, false) => x.is_inf()?.and(x.lt(0)),
        (false, true) => x.is_inf()?.and(x.gt(0)),
        (false, false) => x.is_inf()?.and(false),
    }
}

fn clip_by_attributes(node: &Node) -> Result<Expr> {
    let widest = if node.opset() < 6 { f32::INFINITY } else { f32::MAX };
    node.input(0)?.clamp(node.attr_or("min", -widest)?, node.attr_or("max", widest)?)
}

fn clip(node: &Node) -> Result<Expr> {
    let mut x = node.input(0)?.clone();
    for (index, is_lower) in [(1, true), (2, false)] {
        let Some(bound) = node.optional(index) else { continue };
        let bound = bound.reshape([0; 0])?;
        // As a number, a bound makes the one instruction that backends fold into the product before it.
        let is_number = bound.is_constant() && bound.element_type()? == x.element_type()?;
        let number = is_number.then(|| bound.value()?.to_scalars()).transpose()?.map(|values| values[0]);
        x = match (number, is_lower) {
            (Some(low), true) => x.clamp_min(low),
            (Some(high), false) => x.clamp_max(high),
            (None, true) => x.clamp_min(bound),
            (None, false) => x.clamp_max(bound),
        }?;
    }
    Ok(x)
}
