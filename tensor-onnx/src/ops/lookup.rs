//! Finding elements of any type among others.

use std::collections::HashMap;

use tensor_core::TensorType;
use tensor_core::internal::ordinals;
use tensor_core::prelude::*;

use super::{Entry, multi};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[multi("Unique", 11, |node| unique(node, node.attr_or("sorted", true)?))];

/// An element in a form that can be hashed. The two zeros are equal, as are all NaNs.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Number(u64),
    Text(String),
}

fn keys(x: &Tensor) -> Result<Vec<Key>> {
    if x.dtype() == DType::String {
        return Ok(x.to_strings()?.into_iter().map(Key::Text).collect());
    }
    Ok(ordinals(x)?.into_iter().map(Key::Number).collect())
}

/// For each element of `x`, its last position in `table`, or the table's length if it is not there.
#[cfg_attr(not(any(feature = "ml", feature = "text")), expect(dead_code))]
pub(super) fn positions_in(node: &Node, x: &Expr, table: &Tensor) -> Result<Expr> {
    let (own, theirs) = (x.element_type()?, table.dtype());
    ensure!((own == DType::String) == (theirs == DType::String), DType, "cannot look up {own} among {theirs}");
    let (positions, missing): (HashMap<Key, i64>, _) =
        (keys(table)?.into_iter().zip(0..).collect(), table.len() as i64);
    node.host([&x.cast(theirs)?], TensorType::new(DType::I64, x.dims()?), move |[x]| {
        Tensor::from_vec(keys(&x)?.iter().map(|key| *positions.get(key).unwrap_or(&missing)).collect(), x.shape())
    })
}

/// The distinct items, where each first occurs, which of them each item is, and how often each occurs.
pub(super) fn unique(node: &Node, is_sorted: bool) -> Result<Vec<Expr>> {
    let (x, axis) = match node.optional_attr::<i64>("axis")? {
        Some(axis) => (node.input(0)?.clone(), axis),
        None => (node.input(0)?.flatten(0, -1)?, 0),
    };
    let found = x.unique_along(axis)?;
    if is_sorted {
        return Ok(vec![found.values, found.indices, found.inverse, found.counts]);
    }
    let (indices, order) = found.indices.sort(0, false)?;
    let inverse = order.argsort(0, false)?.index_select(0, &found.inverse)?;
    Ok(vec![x.index_select(axis, &indices)?, indices, inverse, found.counts.index_select(0, &order)?])
}
