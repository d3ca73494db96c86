//! Preparing features: scaling, filling in, selecting and encoding.

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::attributes::{any_of, floats_or, one_of, strings};
use crate::error::{bail, ensure};
use crate::ops::lookup::positions_in;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const ML: &[Entry] = &[
    op("ArrayFeatureExtractor", 1, extract),
    op("Binarizer", 1, binarise),
    op("CategoryMapper", 1, |node| both_ways(node, one_of(node, &["cats_strings"])?, one_of(node, &["cats_int64s"])?)),
    op("FeatureVectorizer", 1, join),
    op("Imputer", 1, impute),
    op("LabelEncoder", 1, number_classes).until(1),
    op("LabelEncoder", 2, encode_labels),
    op("Normalizer", 1, normalise),
    op("OneHotEncoder", 1, one_hot),
    op("Scaler", 1, scale),
];

fn extract(node: &Node) -> Result<Expr> {
    let picked = node.input(0)?.index_select(-1, &node.input(1)?.flatten(0, -1)?)?;
    if picked.ndim()? == 1 { picked.unsqueeze(0) } else { Ok(picked) }
}

fn binarise(node: &Node) -> Result<Expr> {
    let (x, threshold) = (node.input(0)?, node.attr_or("threshold", 0.0)?);
    let dtype = x.element_type()?;
    x.cast(if dtype.is_float() { dtype } else { DType::F64 })?.gt(threshold)?.cast(dtype)
}

fn join(node: &Node) -> Result<Expr> {
    let (inputs, widths) = (node.inputs_from(0)?, node.attr::<Vec<usize>>("inputdimensions")?);
    ensure!(inputs.len() == widths.len(), Argument, "{} inputs do not fit inputdimensions {widths:?}", inputs.len());
    let part = |(x, width): (&Expr, usize)| {
        let rows = if x.ndim()? < 2 { x.reshape([1, -1])? } else { x.flatten(1, -1)? };
        rows.cast(DType::F32)?.pad([(0, Dim::from(width) - rows.dim(1)?)], 0)
    };
    Expr::concat(&inputs.iter().zip(widths).map(part).collect::<Result<Vec<_>>>()?, 1)
}

fn impute(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let values = Expr::from(one_of(node, &["imputed_value_floats", "imputed_value_int64s"])?);
    let is_missing = match node.attr_or("replaced_value_float", 0.0f64)? {
        _ if !x.element_type()?.is_float() => x.cast(DType::I64)?.eq(node.attr_or("replaced_value_int64", 0i64)?)?,
        missing if missing.is_nan() => x.is_nan()?,
        missing => x.eq(missing)?,
    };
    is_missing.where_(values.cast(x.element_type()?), x)
}

fn normalise(node: &Node) -> Result<Expr> {
    let x = node.input(0)?.cast(DType::F32)?;
    let norms = [("MAX", x.max(-1, true)?), ("L1", x.norm(1.0, -1, true)?), ("L2", x.norm(2.0, -1, true)?)];
    let norm = node.choice("norm", &norms)?;
    x.div(norm.eq(0)?.where_(1, &norm))
}

fn scale(node: &Node) -> Result<Expr> {
    let wide = if node.input(0)?.element_type()? == DType::F64 { DType::F64 } else { DType::F32 };
    let centred = node.input(0)?.cast(wide)?.sub(floats_or(node, "offset", 0.0)?.cast(wide))?;
    centred.mul(floats_or(node, "scale", 1.0)?.cast(wide))?.cast(DType::F32)
}

fn one_hot(node: &Node) -> Result<Expr> {
    let categories = one_of(node, &["cats_strings", "cats_int64s"])?;
    let (x, count) = (node.input(0)?, categories.len());
    let mut positions = positions_in(node, x, &categories)?;
    if !node.attr_or("zeros", true)? {
        positions = node.host([x, &positions], positions.tensor_type()?, move |[x, positions]| {
            match positions.to_vec::<i64>()?.iter().position(|&position| position == count as i64) {
                Some(at) => bail!(Argument, "{} is not one of the categories", x.flatten(0, -1)?.select(0, at)?),
                None => Ok(positions),
            }
        })?;
    }
    positions.cast(DType::I64)?.unsqueeze(-1)?.eq(Expr::iota(count))?.cast(DType::F32)
}

/// Replaces each key by its value, and all else by the node's default for the values' type.
fn translate(node: &Node, keys: Tensor, values: Tensor) -> Result<Expr> {
    ensure!(keys.len() == values.len(), Argument, "there are {} keys, but {} values", keys.len(), values.len());
    let (name, standard) = match values.dtype() {
        DType::String => ("default_string", strings(vec!["_Unused".into()])?),
        dtype if dtype.is_float() => ("default_float", Tensor::vector([-0.0f32])),
        _ => ("default_int64", Tensor::vector([-1i64])),
    };
    let default = any_of(node, &["default_tensor", name])?.unwrap_or(standard).cast(values.dtype())?;
    Expr::from(Tensor::concat(&[values, default], 0)?).index_select(0, &positions_in(node, node.input(0)?, &keys)?)
}

/// Translates strings to numbers, or numbers to strings.
fn both_ways(node: &Node, texts: Tensor, numbers: Tensor) -> Result<Expr> {
    match node.input(0)?.element_type()? {
        DType::String => translate(node, texts, numbers),
        _ => translate(node, numbers, texts),
    }
}

fn number_classes(node: &Node) -> Result<Expr> {
    let classes = one_of(node, &["classes_strings"])?;
    let numbers = Tensor::iota(classes.len())?;
    both_ways(node, classes, numbers)
}

fn encode_labels(node: &Node) -> Result<Expr> {
    let keys = one_of(node, &["keys_tensor", "keys_strings", "keys_int64s", "keys_floats"])?;
    translate(node, keys, one_of(node, &["values_tensor", "values_strings", "values_int64s", "values_floats"])?)
}
