//! Converting between tensors and maps.

use std::collections::{BTreeMap, HashMap};

use tensor_core::prelude::*;
use tensor_core::{Dim, MapKey, TensorType, Type, Value};

use super::attributes::{rows, strings};
use crate::data::zero;
use crate::error::{bail, ensure};
use crate::ops::cast::{parse, print};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const ML: &[Entry] =
    &[op("CastMap", 1, cast_map), op("DictVectorizer", 1, vectorise), op("ZipMap", 1, zip)];

/// The keys in one of two attributes.
fn keys(node: &Node, texts: &str, numbers: &str) -> Result<Vec<MapKey>> {
    let (texts, numbers) = (node.attr_or(texts, Vec::new())?, node.attr_or(numbers, Vec::new())?);
    Ok(texts.into_iter().map(MapKey::String).chain(numbers.into_iter().map(MapKey::Int)).collect())
}

fn entries(value: &Value) -> Result<&[(MapKey, Value)]> {
    match value {
        Value::Map(entries) => Ok(entries),
        other => bail!(DType, "expected a map, but got {}", other.ty()),
    }
}

/// `[1, len]`: each value at its position, and `blank` elsewhere.
fn spread(blank: Tensor, len: usize, placed: impl IntoIterator<Item = Result<(i64, Tensor)>>) -> Result<Vec<Value>> {
    let (positions, values): (Vec<i64>, Vec<Tensor>) = placed.into_iter().collect::<Result<_>>()?;
    let mut row = blank.broadcast_to([len])?;
    if !values.is_empty() {
        row = row.scatter(0, &Tensor::vector(positions), &Tensor::stack(&values, 0)?.flatten(0, -1)?)?;
    }
    Ok(vec![row.unsqueeze(0)?.into()])
}

fn zip(node: &Node) -> Result<Expr> {
    let keys = keys(node, "classlabels_strings", "classlabels_int64s")?;
    let maps = node.host_values(&[rows(node, DType::F32)?], vec![Type::Sequence(Type::Map.into())], move |inputs| {
        let x = inputs[0].as_tensor()?;
        ensure!(
            x.shape()[1] == keys.len() && !keys.is_empty(),
            Shape,
            "{} labels do not fit {:?}",
            keys.len(),
            x.shape()
        );
        // Each row has its own copy of the keys, and a tensor for each value.
        let text = |key: &MapKey| if let MapKey::String(text) = key { text.len() } else { 0 };
        let row_bytes: usize = keys.iter().map(|key| 2 * size_of::<(MapKey, Value)>() + text(key)).sum();
        tensor_core::limits::check_room((row_bytes as u64).saturating_mul(x.shape()[0] as u64))?;
        let map = |row: &[f32]| {
            Value::Map(keys.iter().cloned().zip(row.iter().map(|&value| Tensor::scalar(value).into())).collect())
        };
        Ok(vec![Value::Sequence(x.to_vec()?.chunks(keys.len()).map(map).collect())])
    });
    Ok(maps?.swap_remove(0))
}

fn vectorise(node: &Node) -> Result<Expr> {
    let vocabulary = keys(node, "string_vocabulary", "int64_vocabulary")?;
    let (len, positions): (_, HashMap<MapKey, i64>) = (vocabulary.len(), vocabulary.into_iter().zip(0..).collect());
    // A map's type does not say what its values are.
    let row = node.host_values(std::slice::from_ref(node.input(0)?), vec![Type::Unknown], move |inputs| {
        let entries = entries(&inputs[0])?;
        let dtype = entries.first().map_or(Ok(DType::F32), |(_, value)| value.as_tensor().map(Tensor::dtype))?;
        let known = entries.iter().filter_map(|(key, value)| Some((*positions.get(key)?, value)));
        spread(zero(dtype)?, len, known.map(|(position, value)| Ok((position, value.as_tensor()?.clone()))))
    });
    Ok(row?.swap_remove(0))
}

fn convert(value: &Tensor, to: DType) -> Result<Tensor> {
    match (value.dtype(), to) {
        (DType::String, DType::String) => Ok(value.clone()),
        (DType::String, _) => {
            let numbers: Vec<_> = value.to_strings()?.iter().map(|text| parse(text)).collect::<Result<_>>()?;
            Tensor::from_scalars(numbers, to, value.shape())
        }
        (from, DType::String) => strings(value.to_scalars()?.into_iter().map(|number| print(number, from)).collect()),
        _ => value.cast(to),
    }
}

fn cast_map(node: &Node) -> Result<Expr> {
    let to =
        node.choice("cast_to", &[("TO_FLOAT", DType::F32), ("TO_INT64", DType::I64), ("TO_STRING", DType::String)])?;
    let sparse_len = node.choice("map_form", &[("DENSE", None), ("SPARSE", Some(node.attr_or("max_map", 1usize)?))])?;
    let ty = TensorType::new(to, [1.into(), sparse_len.map_or_else(Dim::unknown, Into::into)]);
    let row = node.host_values(std::slice::from_ref(node.input(0)?), vec![ty.into()], move |inputs| {
        let sorted: BTreeMap<&MapKey, &Value> = entries(&inputs[0])?.iter().map(|(key, value)| (key, value)).collect();
        let place = |(rank, (key, value)): (i64, (&&MapKey, &&Value))| {
            let position = match key {
                _ if sparse_len.is_none() => rank,
                MapKey::Int(key @ 0..) => *key,
                _ => bail!(Argument, "the key {key:?} is not a position"),
            };
            Ok((position, convert(value.as_tensor()?, to)?))
        };
        spread(convert(&Tensor::scalar(0i64), to)?, sparse_len.unwrap_or(sorted.len()), (0..).zip(&sorted).map(place))
    });
    Ok(row?.swap_remove(0))
}
