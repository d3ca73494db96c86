//! ONNX's own attention operators.

use std::sync::Arc;

use tensor_core::Dim;
use tensor_core::prelude::*;

use super::heads::{Attend, appended, grouped_matmul, head_count, lags, merge_heads, split_heads};
use crate::error::{bail, ensure};
use crate::ir::GraphDef;
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[multi("Attention", 23, attention)];

pub(in crate::ops) const PREVIEW: &[Entry] = &[op("FlexAttention", 1, flex_attention)];

fn attention(node: &Node) -> Result<Vec<Expr>> {
    let is_merged = node.input(0)?.ndim()? == 3;
    let heads = |index: usize, count: &str| match is_merged {
        true => split_heads(node.input(index)?, head_count(node, count)?),
        false => node.input(index).cloned(),
    };
    ensure!(node.optional(4).is_some() == node.optional(5).is_some(), Argument, "past keys and values come together");
    let queries = heads(0, "q_num_heads")?;
    let keys = appended(node.optional(4), heads(1, "kv_num_heads")?)?;
    let values = appended(node.optional(5), heads(2, "kv_num_heads")?)?;
    ensure!(
        keys.element_type()? == queries.element_type()?,
        DType,
        "{} and {} differ in type",
        queries.ty(),
        keys.ty()
    );
    let attend = masking(node, &queries, &keys)?;

    let dtype = queries.element_type()?;
    let precision = node.attr_or("softmax_precision", dtype)?;
    let (y, stage) = if !node.has_output(3) && precision.bits() <= dtype.accumulator().bits() {
        (attend.output(&queries, &keys, &values)?, None)
    } else {
        let stages = attend.stages(&attend.scores(&queries, &keys)?)?;
        let weights = attend.softmax(&stages.masked.cast(precision)?)?.cast(dtype)?;
        let y = grouped_matmul(&weights, &values.cast(dtype)?)?;
        let stage = match node.attr_or("qk_matmul_output_mode", 0)? {
            0 => stages.scores,
            1 => stages.capped,
            2 => stages.masked,
            3 => weights,
            mode => bail!(Argument, "qk_matmul_output_mode must be from 0 to 3, but is {mode}"),
        };
        (y, Some(stage))
    };
    Ok([if is_merged { merge_heads(&y)? } else { y }, keys, values].into_iter().chain(stage).collect())
}

/// Gathers the mask, the lengths without padding, causality and the window.
fn masking(node: &Node, queries: &Expr, keys: &Expr) -> Result<Attend> {
    let mut attend = Attend::new(node, queries)?;
    if let Some(mask) = node.optional(3) {
        let bias = match mask.element_type()? {
            DType::Bool => mask.where_(queries.scalar_like(0), f64::NEG_INFINITY)?,
            _ => mask.cast(queries.element_type()?)?,
        };
        // From opset 24, a mask that is too short hides the keys after it.
        let missing = if node.opset() < 24 || bias.ndim()? == 0 { 0.into() } else { keys.dim(2)? - bias.dim(-1)? };
        attend.add_bias(if missing == 0 { bias } else { bias.pad([(0, missing.max(0))], f64::NEG_INFINITY)? })?;
    }
    let past = node.optional(4).map_or(Ok(Dim::from(0)), |past| past.dim(2))?;
    let first = match node.optional(6) {
        Some(lengths) => {
            ensure!(node.optional(4).is_none(), Argument, "nonpad_kv_seqlen cannot be used with past keys");
            attend.keep(&Expr::iota(keys.dim(2)?)?.lt(lengths.along(0, 4))?, queries)?;
            lengths.sub(Expr::from_dim(queries.dim(2)?, DType::I64))?
        }
        None => Expr::from_dim(&past, DType::I64)?,
    };
    let lags = lags(&first, queries, keys)?;
    match (node.attr_or("is_causal", false)?, node.optional(6)) {
        (true, None) => attend.causal_from(&past, queries, keys)?,
        (true, Some(_)) => attend.keep(&lags.ge(0)?, queries)?,
        (false, _) => {}
    }
    for (name, distances) in [("left_window_size", lags.clone()), ("right_window_size", -lags)] {
        match node.attr_or(name, -1i64)? {
            -1 => {}
            size @ 0.. => attend.keep(&distances.le(size)?, queries)?,
            size => bail!(Argument, "{name} must be -1 or more, but is {size}"),
        }
    }
    attend.kernel.zero_masked_rows = attend.bias.is_some();
    Ok(attend)
}

fn flex_attention(node: &Node) -> Result<Expr> {
    let (queries, keys, values) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let (attend, dtype) = (Attend::new(node, queries)?, queries.element_type()?);
    let (score_mod, prob_mod) = (node.optional_attr("score_mod")?, node.optional_attr("prob_mod")?);
    let precision = node.attr_or("softmax_precision", dtype.accumulator())?;
    if score_mod.is_none() && prob_mod.is_none() && precision == dtype {
        return attend.output(queries, keys, values);
    }
    let modified = |graph: Option<Arc<GraphDef>>, x: Expr| {
        let Some(graph) = graph else { return Ok(x) };
        let mut outputs = node.call(&graph, &[x], node.captured())?;
        ensure!(outputs.len() == 1, Argument, "a modifier must have one output, but has {}", outputs.len());
        Ok(outputs.swap_remove(0))
    };
    let scores = modified(score_mod, attend.scores(queries, keys)?.cast(precision)?)?;
    grouped_matmul(&modified(prob_mod, scores.softmax(3)?)?, &values.cast(precision)?)?.cast(dtype)
}
