//! Scaled dot-product attention.

use super::{Composite, attention_grad, one, widen};
use crate::error::{bail, ensure};
use crate::grad::{Call, InputGradients};
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::op::{Attention, Op, Scoring};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Dims, Result, TensorType};

/// [`Op::AttentionWith`] or, with no scoring, [`Op::Attention`].
pub(crate) struct Attend<'a>(pub &'a Attention, pub Option<&'a Scoring>);

impl Attend<'_> {
    /// What is done to the scores, given the inputs after the values.
    fn scoring<T>(&self, optional: &[T]) -> Scoring {
        self.1.copied().unwrap_or(Scoring { has_mask: !optional.is_empty(), ..Scoring::default() })
    }
}

impl Composite for Attend<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let ([q, k, v], rest) = at_least("Attention", inputs, usize::MAX)?;
        let scoring = self.scoring(rest);
        let Some([mask, is_seen, sinks, lengths]) = scoring.optional(rest) else {
            bail!(Argument, "Attention cannot be applied to {} inputs", inputs.len());
        };
        let cap = scoring.soft_cap.unwrap_or(1.0);
        ensure!(cap > 0.0 && cap.is_finite(), Argument, "the soft cap {cap} is not a positive number");
        if let Some(is_seen) = is_seen {
            ensure!(is_seen.dtype == DType::Bool, DType, "which keys are seen must be bool, but is {is_seen}");
            output_shape(q, k, v, Some(is_seen))?;
        }
        let shape = output_shape(q, k, v, mask)?;
        if let Some(sinks) = sinks {
            ensure!(agree(&sinks.shape, &shape[1..2]), Shape, "the sinks {sinks} are not one for each head of {q}");
        }
        if let Some(lengths) = lengths {
            let fits = lengths.dtype == DType::I64 && agree(&lengths.shape, &shape[..1]);
            ensure!(fits, Shape, "the lengths {lengths} are not an i64 for each entry of {q}");
        }
        float("Attention", [k, v].into_iter().chain(self.1.is_none().then_some(q)))?;
        typed(float("Attention", [q].into_iter().chain(mask).chain(sinks))?, shape)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let (scoring, [q, k, v]) = (self.scoring(&inputs[3..]), [inputs[0], inputs[1], inputs[2]]);
        let is_plain = scoring.window.is_none() && !scoring.has_lengths && k.element_type()? == q.element_type()?;
        let write_out = if is_plain { attend } else { with_hidden_keys };
        one(write_out(self.0, &scoring, [q, k, v], &inputs[3..]))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        let inputs = (0..call.input_count()).map(|index| call.input(index)).collect::<Result<Vec<_>>>()?;
        let scoring = self.scoring(&inputs[3..]);
        let is_one_type = inputs[0].element_type()? == inputs[1].element_type()?;
        // Windows and lengths become a plain attention, and so come back here.
        if !attention_grad::covers(&scoring) || !is_one_type || call.is_wanted(3) {
            return call.through_decomposition();
        }
        let operands = [&inputs[..3], &[call.grad], &inputs[3..]].concat();
        let of_heads = T::apply_many(Op::AttentionGrad(*self.0, scoring), &operands)?;
        call.each(|index| {
            let (heads, own) = (&call.shape(0)[1], &call.shape(index)[1]);
            if heads == own {
                return Ok(of_heads[index].clone());
            }
            of_heads[index].reshape_axes(1..2, [own, &heads.div_floor(own)])?.sum(2, false)
        })
    }
}

fn output_shape(q: &TensorType, k: &TensorType, v: &TensorType, mask: Option<&TensorType>) -> Result<Dims> {
    let ([batch, heads, queries, depth], [k_batch, k_heads, keys, k_depth], [.., width]) =
        (q.shape.as_slice(), k.shape.as_slice(), v.shape.as_slice())
    else {
        bail!(Shape, "attention needs [batch, heads, length, depth], but got {q}, {k} and {v}");
    };
    let grouped =
        heads.known().zip(k_heads.known()).is_none_or(|(all, shared)| all.checked_rem(shared).unwrap_or(all) == 0);
    let fits = grouped && !batch.differs_from(k_batch) && !depth.differs_from(k_depth);
    ensure!(fits && agree_except(&k.shape, &v.shape, 3), Shape, "queries {q}, keys {k} and values {v} do not fit");
    let scores = [batch, heads, queries, keys].map(Dim::clone);
    if let Some(mask) = mask {
        let fits = mask.shape.len() == 4 && fills(&mask.shape, &scores);
        ensure!(fits, Shape, "the mask {mask} does not fit scores of shape {scores:?}");
    }
    Ok([batch, heads, queries, width].into_iter().cloned().collect())
}

/// The same op on one type and with no window or lengths, for which more backends have a kernel.
fn with_hidden_keys<T: Ops>(attention: &Attention, scoring: &Scoring, [q, k, v]: [&T; 3], rest: &[&T]) -> Result<T> {
    let [mask, is_seen, sinks, lengths] = scoring.optional(rest).unwrap_or_default().map(|input| input.copied());
    let (all, keys) = (T::from_dim(k.dim(2)?, DType::I64)?, k.indices_along(2)?.t()?);
    let lengths = lengths.map_or_else(|| Ok(all.clone()), |lengths| lengths.minimum(&all)?.relu()?.along(0, 4))?;
    let positions = q.indices_along(2)?.add(&lengths)?.sub(T::from_dim(q.dim(2)?, DType::I64)?)?;
    let mut seen = if attention.causal { keys.le(&positions)? } else { keys.lt(&lengths)? };
    if let Some(window) = scoring.window {
        seen = seen.and(positions.sub(&keys)?.lt(i64::try_from(window).unwrap_or(i64::MAX))?)?;
    }
    let seen = is_seen.map_or_else(|| Ok(seen.clone()), |is_seen| seen.and(is_seen))?;
    let (k, v) = (k.cast(q.element_type()?)?, v.cast(q.element_type()?)?);
    let op = Op::AttentionWith(*attention, Scoring { has_is_seen: true, has_lengths: false, window: None, ..*scoring });
    T::apply(op, &[q, &k, &v].into_iter().chain(mask).chain([&seen]).chain(sinks).collect::<Vec<_>>())
}

fn attend<T: Ops>(attention: &Attention, scoring: &Scoring, [q, k, v]: [&T; 3], rest: &[&T]) -> Result<T> {
    let weights = weights(attention, scoring, [q, k], rest, k.dim(2)? - q.dim(2)?)?;
    grouped(&weights, &widen(v)?)?.cast(q.element_type()?)
}

/// `[b, hq, s, ..]` by `[b, hk, .., ..]`, each key head serving a run of query heads.
pub(super) fn grouped<T: Ops>(a: &T, b: &T) -> Result<T> {
    let (heads, shared) = (a.dim(1)?, b.dim(1)?);
    if heads == shared {
        return a.matmul(b);
    }
    let a = a.reshape_axes(1..2, [&shared, &heads.div_floor(&shared)])?;
    a.matmul(&b.unsqueeze(2)?)?.reshape_axes(1..3, [&heads])
}

/// The weight of each key for each query. If the attention is causal, the first query sees the keys up to `lead`.
pub(super) fn weights<T: Ops>(
    attention: &Attention,
    scoring: &Scoring,
    [q, k]: [&T; 2],
    rest: &[&T],
    lead: Dim,
) -> Result<T> {
    let [mask, is_seen, sinks, _] = scoring.optional(rest).unwrap_or_default();
    let mut scores = grouped(&widen(q)?, &widen(k)?.t()?)?.mul(attention.scale)?;
    if let Some(cap) = scoring.soft_cap {
        scores = scores.div(cap)?.tanh()?.mul(cap)?;
    }
    if let Some(mask) = mask {
        scores = scores.add(widen(*mask))?;
    }
    if let Some(is_seen) = is_seen {
        scores = is_seen.where_(&scores, f64::NEG_INFINITY)?;
    }
    if attention.causal {
        let lead = T::from_dim(lead, DType::I64)?;
        let is_seen = scores.indices_along(3)?.le(scores.indices_along(2)?.add(lead))?;
        scores = is_seen.where_(&scores, f64::NEG_INFINITY)?;
    }
    let mut weights = match sinks {
        Some(sinks) => {
            let column = widen(*sinks)?.along(1, 4)?.broadcast_to(scores.dims()?[..3].iter().chain([&1.into()]))?;
            T::concat(&[&scores, &column], 3)?.softmax(3)?.narrow(3, 0, k.dim(2)?)?
        }
        None => scores.softmax(3)?,
    };
    if attention.zero_masked_rows {
        weights = weights.is_nan()?.where_(0, &weights)?;
    }
    Ok(weights)
}
