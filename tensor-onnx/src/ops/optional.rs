//! Optional values. A tensor or a sequence also counts as an optional that holds it.

use tensor_core::prelude::*;
use tensor_core::{TensorType, Type, Value};

use super::{Entry, op};
use crate::error::{bail, ensure};
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[
    op("Optional", 15, optional),
    op("OptionalGetElement", 15, get_element),
    op("OptionalHasElement", 15, has_element),
];

fn may_be_empty(value: &Expr) -> bool {
    matches!(value.ty(), Type::Optional(_) | Type::Unknown)
}

/// Optionals do not nest, so that a loop cannot make a value too deep to free.
fn check_contents(ty: &Type) -> Result<()> {
    ensure!(!matches!(ty, Type::Optional(_)), DType, "an optional cannot hold another");
    Ok(())
}

fn optional(node: &Node) -> Result<Expr> {
    let inner = node.optional(0).cloned();
    inner.iter().try_for_each(|inner| check_contents(inner.ty()))?;
    let ty = Type::Optional(Box::new(inner.as_ref().map_or(Type::Unknown, |inner| inner.ty().loosened())));
    node.rearrange(inner.as_slice(), ty, |mut values| {
        values.iter().try_for_each(|inner| check_contents(&inner.ty()))?;
        Ok(Value::Optional(values.pop().map(Box::new)))
    })
}

fn get_element(node: &Node) -> Result<Expr> {
    let optional = node.input(0)?;
    let ty = match optional.ty() {
        Type::Optional(inner) => inner.loosened(),
        Type::Unknown => Type::Unknown,
        _ => return Ok(optional.clone()),
    };
    node.rearrange(std::slice::from_ref(optional), ty, |mut values| match values.swap_remove(0) {
        Value::Optional(Some(inner)) => Ok(*inner),
        Value::Optional(None) => bail!(Argument, "the optional is empty"),
        other => Ok(other),
    })
}

fn has_element(node: &Node) -> Result<Expr> {
    let Some(optional) = node.optional(0).filter(|value| may_be_empty(value)) else {
        return Ok(Tensor::scalar(node.optional(0).is_some()).into());
    };
    node.rearrange(std::slice::from_ref(optional), TensorType::new(DType::Bool, [0; 0]).into(), |values| {
        Ok(Tensor::scalar(!matches!(values[0], Value::Optional(None))).into())
    })
}
