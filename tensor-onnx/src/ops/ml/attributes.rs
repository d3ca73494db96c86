//! Attributes that come in several types, each under a name of its own.

use tensor_core::prelude::*;

use crate::error::{bail, ensure};
use crate::{Node, Result};

/// An attribute as a vector, of the type that the end of its name gives: `_strings`, `_floats` and so on.
fn vector(node: &Node, name: &str) -> Result<Option<Tensor>> {
    Ok(match name.rsplit('_').next().unwrap_or(name) {
        "tensor" => node.optional_attr::<Tensor>(name)?.map(|tensor| tensor.flatten(0, -1)).transpose()?,
        "strings" => node.optional_attr(name)?.map(strings).transpose()?,
        "string" => node.optional_attr(name)?.map(|text| strings(vec![text])).transpose()?,
        "ints" | "int64s" => node.optional_attr::<Vec<i64>>(name)?.map(Tensor::vector),
        "int64" => node.optional_attr::<i64>(name)?.map(|value| Tensor::vector([value])),
        "float" => node.optional_attr::<f32>(name)?.map(|value| Tensor::vector([value])),
        _ => node.optional_attr::<Vec<f32>>(name)?.map(Tensor::vector),
    })
}

pub(super) fn strings(texts: Vec<String>) -> Result<Tensor> {
    let len = texts.len();
    Tensor::from_strings(texts, &[len])
}

/// The first of these attributes that is not empty.
pub(super) fn any_of(node: &Node, names: &[&str]) -> Result<Option<Tensor>> {
    let found = names.iter().map(|name| Ok(vector(node, name)?.filter(|values| !values.is_empty())));
    found.filter_map(Result::transpose).next().transpose()
}

/// As [`any_of`], where one is required.
pub(super) fn one_of(node: &Node, names: &[&str]) -> Result<Tensor> {
    match any_of(node, names)? {
        Some(values) => Ok(values),
        None => bail!(Argument, "one of the attributes {names:?} is required"),
    }
}

/// A list of floats as a constant, or `default`.
pub(super) fn floats_or(node: &Node, name: &str, default: f32) -> Result<Expr> {
    Ok(any_of(node, &[name])?.unwrap_or_else(|| Tensor::vector([default])).into())
}

/// The node's input as `[rows, features]` of `dtype`. A vector is one row.
pub(super) fn rows(node: &Node, dtype: DType) -> Result<Expr> {
    let x = node.input(0)?;
    let rank = x.ndim()?;
    ensure!(rank <= 2, Shape, "expected [rows, features], but got {}", x.ty());
    x.along(2 - rank, 2)?.cast(dtype)
}
