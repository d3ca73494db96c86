//! Finding elements of any type among others.

use std::collections::HashMap;

use tensor_core::prelude::*;
use tensor_core::{Dim, Scalar, TensorType};

use super::{Entry, multi};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[multi("Unique", 11, |node| unique(node, node.attr_or("sorted", true)?))];

/// An element in a form that can be hashed and ordered. The two zeros are equal, as are all NaNs, which come last.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Number(i128),
    Text(String),
}

fn keys(x: &Tensor) -> Result<Vec<Key>> {
    if x.dtype() == DType::String {
        return Ok(x.to_strings()?.into_iter().map(Key::Text).collect());
    }
    let number = |value| match value {
        Scalar::Float(value) if value.is_nan() => i128::MAX,
        // The bits of a positive float grow with it.
        Scalar::Float(value) => i128::from(value.abs().to_bits()) * value.signum() as i128,
        Scalar::UInt(value) => value.into(),
        other => other.to_i64().into(),
    };
    Ok(x.to_scalars()?.into_iter().map(number).map(Key::Number).collect())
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
        Some(axis) => (node.input(0)?.clone(), node.input(0)?.axis(axis)?),
        None => (node.input(0)?.flatten(0, -1)?, 0),
    };
    let types = [Dim::unknown(), x.dim(axis)?, Dim::unknown()].map(|len| TensorType::new(DType::I64, [len]).into());
    let mut outputs = node.host_values(&[x.move_axis(axis, 0)?], types.into(), move |inputs| {
        let x = inputs[0].as_tensor()?;
        let (keys, mut inverse) = (keys(x)?, Tensor::zeros(&x.shape()[..1], DType::I64)?);
        let width = keys.len() / inverse.len().max(1);
        let mut occurrences: HashMap<&[Key], Vec<usize>> = HashMap::new();
        (0..inverse.len()).for_each(|at| occurrences.entry(&keys[at * width..][..width]).or_default().push(at));
        let mut groups: Vec<Vec<usize>> = occurrences.into_values().collect();
        if is_sorted {
            groups.sort_unstable_by_key(|group| &keys[group[0] * width..][..width]);
        } else {
            groups.sort_unstable_by_key(|group| group[0]);
        }
        let (targets, _) = inverse.raw_mut::<i64>()?;
        groups.iter().zip(0..).for_each(|(group, number)| group.iter().for_each(|&at| targets[at] = number));
        let list =
            |item: fn(&Vec<usize>) -> usize| Tensor::from_scalars(groups.iter().map(item), DType::I64, &[groups.len()]);
        Ok(vec![list(|group| group[0])?.into(), inverse.into(), list(Vec::len)?.into()])
    })?;
    outputs.insert(0, x.index_select(axis, &outputs[0])?);
    Ok(outputs)
}
