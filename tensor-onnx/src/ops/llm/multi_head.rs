//! ONNX Runtime's `Attention` and `MultiHeadAttention`, with their quantised and their decoding forms.

use tensor_core::Dim;
use tensor_core::internal::DimExt;
use tensor_core::prelude::*;

use super::heads::{Attend, appended, head_count, merge_heads, split_heads};
use super::rotary::Rotation;
use crate::error::{bail, ensure};
use crate::ops::quant::products::{multiply_to_float, quantised};
use crate::ops::{Entry, multi};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[
    multi("Attention", 1, float_attention),
    multi("DecoderMaskedMultiHeadAttention", 1, |node| multi_head_attention(node, &DECODING)),
    multi("MultiHeadAttention", 1, |node| multi_head_attention(node, &MULTI_HEAD)),
    multi("QAttention", 1, quantised_attention),
];

/// Where an operator has its optional inputs.
struct Positions {
    projection_bias: usize,
    mask: usize,
    score_bias: usize,
    /// The past keys, which the past values follow unless they share a tensor.
    past: usize,
    /// How much of the past is in use, if it is a buffer with room to spare.
    past_length: usize,
    /// For each beam and each past position, the beam whose cache has it.
    beams: usize,
}

const ABSENT: usize = usize::MAX;
const PROJECTING: Positions =
    Positions { projection_bias: 2, mask: 3, past: 4, score_bias: 5, past_length: 6, beams: ABSENT };
const QUANTISED: Positions = Positions { mask: 5, past: 8, score_bias: ABSENT, past_length: ABSENT, ..PROJECTING };
const MULTI_HEAD: Positions =
    Positions { projection_bias: 3, mask: 4, score_bias: 5, past: 6, past_length: 8, beams: 9 };
const DECODING: Positions =
    Positions { mask: 3, score_bias: 4, past: 5, past_length: 7, beams: 9, projection_bias: 10 };

impl Positions {
    /// The number of earlier tokens.
    fn history(&self, node: &Node) -> Result<Dim> {
        match (node.optional(self.past), node.optional(self.past_length)) {
            (None, _) => Ok(0.into()),
            (Some(_), Some(_)) => node.dim(self.past_length),
            (Some(past), None) => past.dim(-2),
        }
    }

    /// The cache after this step, and the keys or values in it that the queries see.
    fn cached(&self, node: &Node, past: Option<&Expr>, new: Expr) -> Result<[Expr; 2]> {
        let Some(buffer) = past.filter(|_| node.optional(self.past_length).is_some()) else {
            return appended(past, new).map(|present| [present.clone(), present]);
        };
        let history = self.history(node)?;
        let start = Expr::from_dim(&history, DType::I64)?;
        let present = buffer.scatter(2, &new.indices_along(2)?.add(start)?, &new)?;
        let Some(beams) = node.optional(self.beams) else {
            return Ok([present.clone(), present.narrow(2, 0, history + new.dim(2)?)?]);
        };
        let firsts = beams.indices_along(0)? * Expr::from_dim(beams.dim(1)?, DType::I64)?;
        let sources = beams.narrow(2, 0, &history)?.cast(DType::I64)?.add(firsts)?.flatten(0, 1)?;
        let earlier = buffer.narrow(2, 0, history)?.gather(0, &sources.unsqueeze(1)?.unsqueeze(3)?)?;
        Ok([present, Expr::concat(&[earlier, new], 2)?])
    }
}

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

/// The attention that the node's attributes, padding mask and bias describe.
fn masking(node: &Node, at: &Positions, queries: &Expr, keys: &Expr) -> Result<Attend> {
    let (mut attend, past) = (Attend::new(node, queries)?, at.history(node)?);
    if let Some(mask) = node.optional(at.mask) {
        let filter = node.attr_or("mask_filter_value", -10000.0)?;
        attend.add_bias(unpadded(mask, queries, keys)?.where_(queries.scalar_like(0), filter)?)?;
    }
    if let Some(bias) = node.optional(at.score_bias) {
        attend.add_bias(bias.clone())?;
    }
    if node.attr_or("unidirectional", false)? {
        // A lone query sees every key.
        let spare = keys.dim(2)? - queries.dim(2)? - &past;
        attend.causal_from(&(past + queries.dim(2)?.is_equal(1) * spare), queries, keys)?;
    }
    Ok(attend)
}

fn float_attention(node: &Node) -> Result<Vec<Expr>> {
    projecting_attention(node, &PROJECTING, node.input(0)?.matmul(node.input(1)?)?)
}

fn quantised_attention(node: &Node) -> Result<Vec<Expr>> {
    projecting_attention(node, &QUANTISED, multiply_to_float(quantised(node, [0, 3, 6])?, quantised(node, [1, 4, 7])?)?)
}

/// `projected` has the queries, keys and values side by side, without their bias.
fn projecting_attention(node: &Node, at: &Positions, projected: Expr) -> Result<Vec<Expr>> {
    let is_shared = node.attr_or("past_present_share_buffer", false)? && node.optional(at.past).is_some();
    ensure!(
        !is_shared || node.optional(at.past_length).is_some(),
        Argument,
        "a shared buffer needs past_sequence_length"
    );
    let (heads, bias) = (head_count(node, "num_heads")?, node.optional(at.projection_bias));
    let projected = bias.map_or_else(|| Ok(projected.clone()), |bias| projected.add(bias))?;
    let sizes = match node.attr_or("qkv_hidden_sizes", Vec::<usize>::new())?[..] {
        [] => [(); 3].map(|()| projected.dim(-1).map(|all| all.div_floor(3))).into_iter().collect::<Result<_>>()?,
        [queries, keys, values] => vec![Dim::from(queries), keys.into(), values.into()],
        ref sizes => bail!(Argument, "qkv_hidden_sizes must have 3 entries, but is {sizes:?}"),
    };
    let parts = projected.split(-1, sizes)?;
    let (mut queries, mut keys) = (split_heads(&parts[0], heads)?, split_heads(&parts[1], heads)?);
    if node.attr_or("do_rotary", false)? {
        let positions =
            Expr::iota(queries.dim(2)?)?.add(Expr::from_dim(at.history(node)?, DType::I64))?.unsqueeze(0)?;
        let features = match node.attr_or("rotary_embedding_dim", 0)? {
            0 => queries.dim(3)?.size()?,
            features => features,
        };
        let rotation = Rotation::computed(&positions, features, queries.element_type()?)?;
        (queries, keys) = (rotation.apply(&queries)?, rotation.apply(&keys)?);
    }
    let cache = |index: usize, new: Expr| {
        at.cached(node, node.optional(at.past).map(|past| past.select(0, index)).transpose()?.as_ref(), new)
    };
    let ([key_cache, keys], [value_cache, values]) = (cache(0, keys)?, cache(1, split_heads(&parts[2], heads)?)?);
    let y = merge_heads(&masking(node, at, &queries, &keys)?.output(&queries, &keys, &values)?)?;
    Ok(if node.has_output(1) { vec![y, Expr::stack(&[key_cache, value_cache], 0)?] } else { vec![y] })
}

/// The queries, keys and values in heads, with the projections' bias added.
fn unpacked(node: &Node, at: &Positions) -> Result<[Expr; 3]> {
    let heads = head_count(node, "num_heads")?;
    let part = |packed: &Expr, index: usize| packed.select(3, index)?.flatten(2, 3);
    let first = node.input(0)?;
    let mut parts = match (node.optional(1), node.optional(2)) {
        (Some(keys), Some(values)) => [first.clone(), keys.clone(), values.clone()],
        (Some(packed), None) => [first.clone(), part(packed, 0)?, part(packed, 1)?],
        (None, _) if first.ndim()? == 3 => {
            let third = |index: usize| first.reshape_axes(2..3, [3, -1])?.select(2, index);
            [third(0)?, third(1)?, third(2)?]
        }
        (None, _) => [part(first, 0)?, part(first, 1)?, part(first, 2)?],
    };
    let mut start = Dim::from(0);
    // Keys and values that come in heads are an earlier step's, and have had their bias.
    for x in &mut parts {
        if x.ndim()? == 3 {
            if let Some(bias) = node.optional(at.projection_bias) {
                *x = x.add(bias.narrow(0, &start, x.dim(2)?))?;
            }
            start = start + x.dim(2)?;
            *x = split_heads(x, heads)?;
        }
    }
    Ok(parts)
}

fn multi_head_attention(node: &Node, at: &Positions) -> Result<Vec<Expr>> {
    let [queries, keys, values] = unpacked(node, at)?;
    let [key_cache, keys] = at.cached(node, node.optional(at.past), keys)?;
    let [value_cache, values] = at.cached(node, node.optional(at.past + 1), values)?;
    let attend = masking(node, at, &queries, &keys)?;
    let y = merge_heads(&attend.output(&queries, &keys, &values)?)?;
    let scores = node.has_output(3).then(|| Ok(attend.stages(&attend.scores(&queries, &keys)?)?.masked));
    [y, key_cache, value_cache].into_iter().map(Ok).chain(scores).collect()
}
