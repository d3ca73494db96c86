//! ONNX Runtime's `Attention` and `MultiHeadAttention`.

use tensor_core::Dim;
use tensor_core::internal::DimExt;
use tensor_core::prelude::*;

use super::heads::{Attend, appended, head_count, merge_heads, split_heads};
use crate::error::{bail, ensure};
use crate::ops::{Entry, multi};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[multi("Attention", 1, projecting_attention), multi("MultiHeadAttention", 1, multi_head_attention)];

/// Which keys a padding mask shows, with rank 4.
fn unpadded(mask: &Expr, queries: &Expr, keys: &Expr) -> Result<Expr> {
    let (batch, length, total) = (queries.dim(0)?, queries.dim(2)?, keys.dim(2)?);
    match mask.ndim()? {
        // The end of each batch entry and, if there are twice as many numbers, the start of each.
        1 => {
            let (mask, positions) = (mask.cast(DType::I64)?, Expr::iota(total)?);
            let has_starts = mask.dim(0)?.is_equal(&batch * 2);
            let starts = mask.narrow(0, &has_starts * &batch, &batch)? * Expr::from_dim(has_starts, DType::I64);
            positions.lt(mask.narrow(0, 0, batch)?.along(0, 4))?.and(positions.ge(starts.along(0, 4)))
        }
        2 => mask.unsqueeze(1)?.unsqueeze(1)?.gt(0),
        3 => mask.unsqueeze(1)?.gt(0),
        4 => mask.narrow(2, &total - &length, length)?.narrow(3, 0, total)?.gt(0),
        _ => bail!(Shape, "{} is not a padding mask", mask.ty()),
    }
}

/// The attention that the node's attributes, padding mask and bias describe. `past` keys come before the queries.
fn masking(node: &Node, [mask, bias]: [usize; 2], past: Dim, queries: &Expr, keys: &Expr) -> Result<Attend> {
    let mut attend = Attend::new(node, queries)?;
    if let Some(mask) = node.optional(mask) {
        let filter = node.attr_or("mask_filter_value", -10000.0)?;
        attend.add_bias(unpadded(mask, queries, keys)?.where_(queries.scalar_like(0), filter)?)?;
    }
    if let Some(bias) = node.optional(bias) {
        attend.add_bias(bias.clone())?;
    }
    if node.attr_or("unidirectional", false)? {
        // A lone query sees every key.
        let spare = keys.dim(2)? - queries.dim(2)? - &past;
        attend.causal_from(&(past + queries.dim(2)?.is_equal(1) * spare), queries, keys)?;
    }
    Ok(attend)
}

fn projecting_attention(node: &Node) -> Result<Vec<Expr>> {
    ensure!(!node.attr_or("do_rotary", false)?, Unsupported, "do_rotary is not supported");
    let shares_buffer = node.attr_or("past_present_share_buffer", false)?;
    ensure!(!shares_buffer, Unsupported, "past_present_share_buffer is not supported");
    let (heads, projected) = (head_count(node, "num_heads")?, node.input(0)?.matmul(node.input(1)?)?);
    let projected = node.optional(2).map_or_else(|| Ok(projected.clone()), |bias| projected.add(bias))?;
    let sizes = match node.attr_or("qkv_hidden_sizes", Vec::<usize>::new())?[..] {
        [] => [(); 3].map(|()| projected.dim(-1).map(|all| all.div_floor(3))).into_iter().collect::<Result<_>>()?,
        [queries, keys, values] => vec![Dim::from(queries), keys.into(), values.into()],
        ref sizes => bail!(Argument, "qkv_hidden_sizes must have 3 entries, but is {sizes:?}"),
    };
    let parts = projected.split(-1, sizes)?;
    let cache = |index: usize| {
        let past = node.optional(4).map(|past| past.select(0, index)).transpose()?;
        appended(past.as_ref(), split_heads(&parts[1 + index], heads)?)
    };
    let (queries, keys, values) = (split_heads(&parts[0], heads)?, cache(0)?, cache(1)?);
    let attend = masking(node, [3, 5], keys.dim(2)? - queries.dim(2)?, &queries, &keys)?;
    let y = merge_heads(&attend.output(&queries, &keys, &values)?)?;
    Ok(if node.has_output(1) { vec![y, Expr::stack(&[keys, values], 0)?] } else { vec![y] })
}

/// The queries, keys and values in heads, with the projections' bias added.
fn unpacked(node: &Node) -> Result<[Expr; 3]> {
    let heads = head_count(node, "num_heads")?;
    let part = |packed: &Expr, index: usize| packed.select(3, index)?.flatten(2, 3);
    let first = node.input(0)?;
    let mut parts = match (node.optional(1), node.optional(2)) {
        (Some(keys), Some(values)) => [first.clone(), keys.clone(), values.clone()],
        (Some(packed), None) => [first.clone(), part(packed, 0)?, part(packed, 1)?],
        (None, _) => [part(first, 0)?, part(first, 1)?, part(first, 2)?],
    };
    let mut start = Dim::from(0);
    // Keys and values that come in heads are an earlier step's, and have had their bias.
    for x in &mut parts {
        if x.ndim()? == 3 {
            if let Some(bias) = node.optional(3) {
                *x = x.add(bias.narrow(0, &start, x.dim(2)?))?;
            }
            start = start + x.dim(2)?;
            *x = split_heads(x, heads)?;
        }
    }
    Ok(parts)
}

fn multi_head_attention(node: &Node) -> Result<Vec<Expr>> {
    let shares_buffer = node.optional(8).is_some() || node.optional(9).is_some();
    ensure!(!shares_buffer, Unsupported, "past_sequence_length and cache_indirection are not supported");
    let [queries, keys, values] = unpacked(node)?;
    let (keys, values) = (appended(node.optional(6), keys)?, appended(node.optional(7), values)?);
    let past = node.optional(6).map_or(Ok(Dim::from(0)), |past| past.dim(2))?;
    let attend = masking(node, [4, 5], past, &queries, &keys)?;
    let y = merge_heads(&attend.output(&queries, &keys, &values)?)?;
    let scores = node.has_output(3).then(|| Ok(attend.stages(&attend.scores(&queries, &keys)?)?.masked));
    [y, keys, values].into_iter().map(Ok).chain(scores).collect()
}
