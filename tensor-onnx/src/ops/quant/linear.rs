//! Converting between floats and codes with a scale and a zero point.

use tensor_core::op::Op;
use tensor_core::prelude::*;

use crate::error::{bail, ensure};
use crate::ops::cast::saturating_cast;
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[
    op("DequantizeLinear", 10, dequantize_linear),
    multi("DynamicQuantizeLinear", 11, |node| Ok(quantize_dynamically(node.input(0)?)?.into())),
    op("QuantizeLinear", 10, quantize_linear),
];

/// ONNX Runtime's quantiser uses these for 16- and 4-bit codes in opsets that lack them.
pub(in crate::ops) const CONTRIB: &[Entry] =
    &[op("DequantizeLinear", 1, dequantize_linear), op("QuantizeLinear", 1, quantize_linear)];

/// The zero point at input `index`, or else 0 of type `dtype`.
pub(super) fn zero_point(node: &Node, index: usize, dtype: DType) -> Result<Expr> {
    node.optional(index).cloned().map_or_else(|| Tensor::zeros(&[], dtype).map(Expr::from), Ok)
}

/// Gives a parameter with one element rank 0, and passes any other to `shape`.
pub(super) fn single_or(parameter: &Expr, shape: impl FnOnce(&Expr) -> Result<Expr>) -> Result<Expr> {
    if parameter.dims()?.iter().all(|size| *size == 1) { parameter.reshape([0; 0]) } else { shape(parameter) }
}

/// Repeats each entry of `table` along `axis` for every element of `x` in its block.
pub(super) fn spread_blocks(table: &Expr, x: &Expr, axis: usize, block: usize) -> Result<Expr> {
    let len = x.dim(axis)?;
    let fits = table.ndim()? == x.ndim()? && !table.dim(axis)?.differs_from(&len.div_ceil(block));
    ensure!(
        fits,
        Shape,
        "{} does not have one entry for each block of {block} on axis {axis} of {}",
        table.ty(),
        x.ty()
    );
    table.index_select(axis, &Expr::iota(len)?.div_trunc(block)?)
}

/// A scale or zero point, whether per tensor, per axis or per block, shaped to broadcast against `x`.
fn fitted(node: &Node, parameter: &Expr, x: &Expr) -> Result<Expr> {
    single_or(parameter, |parameter| {
        let axis = x.axis(node.attr_or("axis", 1)?)?;
        match (node.attr_or("block_size", 0)?, parameter.dims()?.as_slice()) {
            (0, [len]) if len.known().is_none() || !len.differs_from(&x.dim(axis)?) => parameter.along(axis, x.ndim()?),
            (0, _) => bail!(Shape, "the scale or zero point {} does not fit axis {axis} of {}", parameter.ty(), x.ty()),
            (block, _) => spread_blocks(parameter, x, axis, block),
        }
    })
}

/// An attribute that names an element type, or is 0 for none.
fn type_attr(node: &Node, name: &str) -> Result<Option<DType>> {
    if node.attr_or(name, 0)? == 0 { Ok(None) } else { node.optional_attr(name) }
}

fn quantize_linear(node: &Node) -> Result<Expr> {
    let (x, scale, stated) = (node.input(0)?, node.input(1)?, type_attr(node, "output_dtype")?);
    let zero = fitted(node, &zero_point(node, 2, stated.unwrap_or(DType::U8))?, x)?;
    let dtype = zero.element_type()?;
    ensure!(stated.is_none_or(|stated| stated == dtype), DType, "output_dtype is not the zero point's type, {dtype}");
    let own = Some(scale.element_type()?).filter(|own| own.is_float() && own.bits() >= 16);
    let precision = type_attr(node, "precision")?.or(own).unwrap_or(DType::F32);
    let (scale, x) = (fitted(node, scale, x)?.cast(precision)?, x.cast(precision)?);
    if dtype.is_integer() {
        return Expr::apply(Op::Quantize, &[&x, &scale, &zero]);
    }
    let steps = x / scale;
    // Adding a zero that is not there would lose the sign of -0.
    let steps = if node.optional(2).is_some() && dtype.bits() < 8 { steps + zero.cast(precision) } else { steps };
    if node.attr_or("saturate", true)? { saturating_cast(&steps, dtype) } else { steps.cast(dtype) }
}

fn dequantize_linear(node: &Node) -> Result<Expr> {
    let (codes, scale) = (node.input(0)?, node.input(1)?);
    let zero = fitted(node, &zero_point(node, 2, codes.element_type()?)?, codes)?;
    let dtype = type_attr(node, "output_dtype")?.unwrap_or(scale.element_type()?);
    let wide = if dtype == scale.element_type()? { dtype } else { dtype.accumulator() };
    dequantize(codes, &fitted(node, scale, codes)?.cast(wide)?, &zero)?.cast(dtype)
}

/// `(codes - zero) * scale`, for integer or narrow float codes.
pub(in crate::ops) fn dequantize(codes: &Expr, scale: &Expr, zero: &Expr) -> Result<Expr> {
    if codes.element_type()?.is_integer() {
        return Expr::apply(Op::Dequantize, &[codes, scale, zero]);
    }
    let dtype = scale.element_type()?;
    let wide = dtype.accumulator();
    codes.cast(wide)?.sub(zero.cast(wide))?.mul(scale.cast(wide))?.cast(dtype)
}

/// The `u8` codes, scale and zero point that cover the range of `x` and 0.
pub(super) fn quantize_dynamically(x: &Expr) -> Result<[Expr; 3]> {
    let (low, high) = (x.min(.., false)?.minimum(0)?, x.max(.., false)?.maximum(0)?);
    let scale = high.eq(&low)?.where_(1, (&high - &low) / 255)?;
    let zero = (-low / &scale).round()?.cast(DType::U8)?;
    Ok([Expr::apply(Op::Quantize, &[x, &scale, &zero])?, scale, zero])
}
