//! Tensors made from attributes, shapes and a few scalars.

use tensor_core::internal::ExprExt;
use tensor_core::prelude::*;
use tensor_core::{Constant, Dim};

use super::{Entry, op};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Constant", 1, constant),
    op("ConstantOfShape", 9, constant_of_shape),
    op("EyeLike", 9, eye_like),
    op("OneHot", 9, one_hot),
    op("Range", 11, range),
    op("Shape", 1, shape),
    op("Size", 1, |node| Expr::from_dim(Dim::product(&node.input(0)?.dims()?), DType::I64)),
];

fn constant(node: &Node) -> Result<Expr> {
    if let Some(constant) = node.optional_attr::<Constant>("value")?.or(node.optional_attr("sparse_value")?) {
        return Ok(constant.into());
    }
    Ok(Expr::from(if let Some(value) = node.optional_attr::<f32>("value_float")? {
        Tensor::scalar(value)
    } else if let Some(value) = node.optional_attr::<i64>("value_int")? {
        Tensor::scalar(value)
    } else if let Some(value) = node.optional_attr("value_string")? {
        Tensor::from_strings(vec![value], &[])?
    } else if let Some(values) = node.optional_attr::<Vec<f32>>("value_floats")? {
        Tensor::vector(values)
    } else if let Some(values) = node.optional_attr::<Vec<i64>>("value_ints")? {
        Tensor::vector(values)
    } else if let Some(values) = node.optional_attr::<Vec<String>>("value_strings")? {
        let shape = [values.len()];
        Tensor::from_strings(values, &shape)?
    } else {
        bail!(Argument, "one of the value attributes is required");
    }))
}

fn constant_of_shape(node: &Node) -> Result<Expr> {
    let value = node.optional_attr::<Constant>("value")?.unwrap_or_else(|| Tensor::scalar(0f32).into());
    Expr::from(value).reshape([0; 0])?.broadcast_to(node.dims(0)?)
}

fn eye_like(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    ensure!(x.ndim()? == 2, Shape, "the input must be a matrix, but has shape {:?}", x.dims()?);
    let diagonal = x.indices_along(1)? - x.indices_along(0)?;
    diagonal.eq(node.attr_or("k", 0i64)?)?.cast(node.attr_or("dtype", x.element_type()?)?)
}

fn one_hot(node: &Node) -> Result<Expr> {
    let (indices, values) = (node.input(0)?.cast(DType::I64)?, node.input(2)?.flatten(0, -1)?);
    let depth = node.input(1)?.cast(DType::I64)?.reshape([0; 0])?;
    let indices = if node.opset() < 11 { indices } else { indices.lt(0)?.where_(&indices + &depth, &indices)? };
    let is_hot =
        indices.unsqueeze(-1)?.eq(Expr::iota(&depth.to_dims()?[0]))?.move_axis(-1, node.attr_or("axis", -1)?)?;
    is_hot.where_(values.select(0, 1), values.select(0, 0))
}

pub(super) fn range(node: &Node) -> Result<Expr> {
    let dtype = node.input(0)?.element_type()?;
    let wide = if dtype.is_float() { dtype.accumulator() } else { DType::I64 };
    let operand = |index| node.input(index)?.reshape([0; 0])?.cast(wide);
    let (start, limit) = (operand(0)?, operand(1)?);
    // Only ONNX Runtime's spelling may leave the step out.
    let delta = if node.optional(2).is_some() { operand(2)? } else { start.scalar_like(1)? };
    ensure!(
        !delta.is_constant() || delta.cast(DType::F64)?.value()?.item::<f64>()? != 0.0,
        Argument,
        "delta cannot be 0"
    );
    if dtype.is_float() {
        let count = ((limit - &start) / &delta).ceil()?.cast(DType::I64)?.to_dims()?[0].max(0);
        return (Expr::iota(count)?.cast(wide)? * delta + start).cast(dtype);
    }
    let (first, step) = (node.dim(0)?, delta.to_dims()?.swap_remove(0));
    let indices = Expr::iota((node.dim(1)? - &first).div_ceil(&step).max(0))?;
    if first == 0 && step == 1 { indices } else { indices * delta + start }.cast(dtype)
}

fn shape(node: &Node) -> Result<Expr> {
    let (start, end) = (node.attr_or("start", 0i64)?, node.attr_or("end", i64::MAX)?);
    node.input(0)?.shape_tensor()?.slice(0, start, end, 1)
}
