//! Normalisation fused with a residual sum or with embedding look-ups.

use tensor_core::prelude::*;

use crate::ops::quant::linear::dequantize;
use crate::ops::{Entry, multi};
use crate::{Node, Result};

/// ONNX Runtime's optimiser writes this one into the default domain.
pub(in crate::ops) const OPERATORS: &[Entry] = &[multi("SimplifiedLayerNormalization", 1, simplified)];

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    multi("EmbedLayerNormalization", 1, embed),
    multi("QEmbedLayerNormalization", 1, embed),
    multi("SimplifiedLayerNormalization", 1, simplified),
    multi("SkipLayerNormalization", 1, |node| skip(node, true)),
    multi("SkipSimplifiedLayerNormalization", 1, |node| skip(node, false)),
];

/// The default epsilon of the skip and embedding forms, which is BERT's.
const BERT_EPSILON: f64 = 1e-12;

/// The mean, which is 0 unless `centre`, and the inverse deviation from it.
fn statistics(x: &Expr, axes: std::ops::Range<usize>, centre: bool, epsilon: f64) -> Result<[Expr; 2]> {
    let wide = x.cast(x.element_type()?.accumulator())?;
    let mean = wide.mean(axes.clone(), true)?;
    let mean = if centre { mean } else { mean.full_like(0)? };
    let inverse = ((wide - &mean).square()?.mean(axes, true)? + epsilon).rsqrt()?;
    Ok([mean.cast(DType::F32)?, inverse.cast(DType::F32)?])
}

fn simplified(node: &Node) -> Result<Vec<Expr>> {
    let (scale, epsilon) = (node.input(1)?, node.attr_or("epsilon", 1e-5f32.into())?);
    let x = node.input(0)?;
    let axes = x.axis(node.attr_or("axis", -1)?)?..x.ndim()?;
    let y = x.rms_norm(axes.len(), Some(&scale.cast(x.element_type()?)?), epsilon)?.cast(scale.element_type()?)?;
    let [_, inverse] = statistics(x, axes, false, epsilon)?;
    Ok(vec![y, inverse])
}

fn skip(node: &Node, centre: bool) -> Result<Vec<Expr>> {
    let (x, scale, epsilon) = (node.input(0)?, node.input(2)?, node.attr_or("epsilon", BERT_EPSILON)?);
    let sum = match node.optional(if centre { 4 } else { 3 }) {
        Some(bias) => x.add(bias)?.add(node.input(1)?)?,
        None => x.add(node.input(1)?)?,
    };
    let y = match centre {
        true => sum.layer_norm(1, Some(scale), node.optional(3), epsilon)?,
        false => sum.rms_norm(1, Some(scale), epsilon)?,
    };
    let [mean, inverse] = statistics(&sum, sum.axis(-1)?..sum.ndim()?, centre, epsilon)?;
    Ok(vec![y, mean, inverse, sum])
}

fn embed(node: &Node) -> Result<Vec<Expr>> {
    let ids = node.input(0)?;
    // The quantised form has the scales of its five tables from input 8 on, and then their zero points.
    let is_quantised = node.op_type().starts_with('Q');
    let floats = |table: usize, values: Expr| match is_quantised {
        true => {
            dequantize(&values, &node.input(table + 6)?.reshape([0; 0])?, &node.input(table + 11)?.reshape([0; 0])?)
        }
        false => Ok(values),
    };
    let rows = |table: usize, ids: &Expr| floats(table, node.input(table)?.index_select(0, ids)?);
    let positions = node.optional(8).filter(|_| !is_quantised).cloned().map_or_else(|| Expr::iota(ids.dim(1)?), Ok)?;
    let mut sum = rows(2, ids)?.add(rows(3, &positions))?;
    if let Some(segments) = node.optional(1) {
        sum = sum.add(rows(4, segments))?;
    }
    let [scale, bias] =
        [5, 6].map(|table| node.optional(table).map(|values| floats(table, values.clone())).transpose());
    let y = sum.layer_norm(1, scale?.as_ref(), bias?.as_ref(), node.attr_or("epsilon", BERT_EPSILON)?)?;
    let mask = node.optional(7).cloned().map_or_else(|| ids.full_like(0), Ok)?;
    Ok(vec![y, mask.eq(1)?.sum(1, false)?.cast(DType::I32)?, sum])
}
