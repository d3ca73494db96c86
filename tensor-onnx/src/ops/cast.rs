//! Changes of element type.

use tensor_core::prelude::*;
use tensor_core::{Scalar, TensorType};

use super::{Entry, op};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("BitCast", 26, bit_cast),
    op("Cast", 1, |node| cast(node, node.attr("to")?)),
    op("CastLike", 15, |node| cast(node, node.input(1)?.element_type()?)),
];

/// Applies `function` in at least `f32`, or in `f64` to integers, and casts the result back.
pub(super) fn in_float(x: &Expr, function: impl FnOnce(&Expr) -> Result<Expr>) -> Result<Expr> {
    let dtype = x.element_type()?;
    function(&x.cast(if dtype.is_integer() { DType::F64 } else { dtype.accumulator() })?)?.cast(dtype)
}

/// Casts to a narrow float type, turning what is out of its range into its largest value.
pub(super) fn saturating_cast(x: &Expr, to: DType) -> Result<Expr> {
    let (low, high) = to.limits();
    x.cast(if x.element_type()? == DType::F64 { DType::F64 } else { DType::F32 })?.clamp(low, high)?.cast(to)
}

fn bit_cast(node: &Node) -> Result<Expr> {
    let (x, to) = (node.input(0)?, node.attr::<DType>("to")?);
    let from = x.element_type()?;
    ensure!(from.bits() == to.bits(), DType, "cannot reinterpret {from} as {to}: their widths differ");
    // Only 0 and 1 are valid in a bool's memory.
    if to == DType::Bool { x.bitcast(DType::U8)?.cast(to) } else { x.bitcast(to) }
}

fn cast(node: &Node, to: DType) -> Result<Expr> {
    let x = node.input(0)?;
    let TensorType { dtype: from, shape } = x.tensor_type()?;
    if from == to {
        return Ok(x.clone());
    }
    if to == DType::String {
        return node.host([x], TensorType::new(to, shape), |[x]| {
            let strings = x.to_scalars()?.into_iter().map(|value| print(value, x.dtype()));
            Tensor::from_strings(strings.collect(), x.shape())
        });
    }
    if from == DType::String {
        let wide = if to.is_integer() { to } else { DType::F64 };
        let numbers = node.host([x], TensorType::new(wide, shape), move |[x]| {
            let numbers = x.to_strings()?.iter().map(|text| parse(text)).collect::<Result<Vec<_>>>()?;
            Tensor::from_scalars(numbers, wide, x.shape())
        });
        return cast_numbers(node, &numbers?, to);
    }
    cast_numbers(node, x, to)
}

fn cast_numbers(node: &Node, x: &Expr, to: DType) -> Result<Expr> {
    let saturate = node.attr_or("saturate", true)?;
    match to {
        DType::F8E8M0 => to_power_of_two(node, x, saturate),
        // Until opset 24, the formats with no negative zero took infinity to NaN even when saturating.
        DType::F8E4M3FNUZ | DType::F8E5M2FNUZ if saturate && node.opset() < 24 && x.element_type()?.is_float() => {
            saturating_cast(&x.is_inf()?.where_(f64::NAN, x.cast(x.element_type()?.accumulator()))?, to)
        }
        _ if saturate && to.is_float() && to.bits() == 8 => saturating_cast(x, to),
        _ => x.cast(to),
    }
}

#[derive(Clone)]
enum Rounding {
    Up,
    Down,
    Nearest,
}

fn to_power_of_two(node: &Node, x: &Expr, saturate: bool) -> Result<Expr> {
    let (low, high) = DType::F8E8M0.limits();
    let magnitude = x.cast(DType::F64)?.abs()?;
    let inside = magnitude.clamp(low, high)?;
    let nearest = inside.cast(DType::F8E8M0)?.cast(DType::F64)?;
    let modes = [("up", Rounding::Up), ("down", Rounding::Down), ("nearest", Rounding::Nearest)];
    let rounded = match node.choice("round_mode", &modes)? {
        Rounding::Up => nearest.lt(&inside)?.where_(&nearest * 2, &nearest)?,
        Rounding::Down => nearest.gt(&inside)?.where_(&nearest / 2, &nearest)?,
        Rounding::Nearest => nearest,
    };
    if saturate { rounded } else { inside.eq(magnitude)?.where_(rounded, f64::NAN)? }.cast(DType::F8E8M0)
}

/// The shortest plain text that reads back as the same value.
pub(super) fn print(value: Scalar, dtype: DType) -> String {
    match value {
        Scalar::Bool(value) => u8::from(value).to_string(),
        Scalar::Float(f64::INFINITY) => "INF".into(),
        Scalar::Float(f64::NEG_INFINITY) => "-INF".into(),
        Scalar::Float(value) if dtype != DType::F64 => (value as f32).to_string(),
        other => other.to_string(),
    }
}

pub(super) fn parse(text: &str) -> Result<Scalar> {
    let digits = text.trim();
    // Floats are tried last, so that integers past 2^53 stay exact; "-0" is left to them for its sign.
    let integer = digits.parse().map(Scalar::Int).or_else(|_| digits.parse().map(Scalar::UInt));
    match integer.ok().filter(|value| value.to_bool()).or_else(|| digits.parse().map(Scalar::Float).ok()) {
        Some(value) => Ok(value),
        None => bail!(Argument, "cannot read {text:?} as a number"),
    }
}
