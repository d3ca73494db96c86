//! Composites built on reductions. Narrow floats are worked on as `f32`.

use crate::Result;
use crate::op::{Attention, Norm};
use crate::prelude::*;

fn widen<T: Ops>(x: &T) -> Result<T> {
    x.cast(x.element_type()?.accumulator())
}

pub(super) fn softmax<T: Ops>(x: &T, axis: usize, log: bool) -> Result<T> {
    let wide = widen(x)?;
    let shifted = wide.sub(wide.max(axis, true))?;
    let powers = shifted.exp()?;
    if !log {
        return powers.div(powers.sum(axis, true))?.cast(x.element_type()?);
    }
    // The 1 that the peak adds is kept out of the sum, where it would swallow a small rest.
    let is_peak = shifted.eq(0)?;
    let ties = is_peak.cast(wide.element_type()?)?.sum(axis, true)?.sub(1)?;
    let rest = is_peak.where_(powers.sub(1), &powers)?.sum(axis, true)?.add(ties)?;
    shifted.sub(rest.log1p())?.cast(x.element_type()?)
}

pub(super) fn norm<T: Ops>(norm: &Norm, x: &T, affine: &[&T]) -> Result<T> {
    let axes = x.ndim()? - norm.axes..x.ndim()?;
    let mut y = widen(x)?;
    if norm.centre {
        y = y.sub(y.mean(axes.clone(), true))?;
    }
    y = y.div(y.square()?.mean(axes, true)?.add(norm.epsilon)?.sqrt())?;
    if let Some(scale) = affine.first() {
        y = y.mul(widen(*scale))?;
    }
    if let Some(bias) = affine.get(1) {
        y = y.add(widen(*bias))?;
    }
    y.cast(x.element_type()?)
}

pub(super) fn attention<T: Ops>(attention: &Attention, [q, k, v]: [&T; 3], mask: Option<&T>) -> Result<T> {
    let (heads, shared) = (q.dim(1)?, k.dim(1)?);
    // [b, hq, s, ..] by [b, hk, .., ..], each key head serving a run of query heads.
    let grouped = |a: &T, b: &T| {
        if heads == shared {
            return a.matmul(b);
        }
        let a = a.reshape_axes(1..2, [&shared, &heads.div_floor(&shared)])?;
        a.matmul(&b.unsqueeze(2)?)?.reshape_axes(1..3, [&heads])
    };
    let mut scores = grouped(&widen(q)?, &widen(k)?.t()?)?.mul(attention.scale)?;
    if let Some(mask) = mask {
        scores = scores.add(widen(mask))?;
    }
    if attention.causal {
        let lead = T::from_dim(k.dim(2)? - q.dim(2)?, DType::I64)?;
        let is_seen = scores.indices_along(3)?.le(scores.indices_along(2)?.add(lead))?;
        scores = is_seen.where_(&scores, f64::NEG_INFINITY)?;
    }
    let mut weights = scores.softmax(3)?;
    if attention.zero_masked_rows {
        weights = weights.is_nan()?.where_(0, &weights)?;
    }
    grouped(&weights, &widen(v)?)?.cast(q.element_type()?)
}

pub(super) fn arg_reduce<T: Ops>(x: &T, axis: usize, max: bool, last: bool) -> Result<T> {
    let mut is_extreme = x.eq(if max { x.max(axis, true) } else { x.min(axis, true) })?;
    if x.element_type()?.is_float() {
        is_extreme = is_extreme.or(x.is_nan())?;
    }
    let indices = x.indices_along(axis)?;
    if last {
        is_extreme.where_(indices, -1)?.max(axis, true)
    } else {
        is_extreme.where_(indices, T::from_dim(x.dim(axis)?, DType::I64))?.min(axis, true)
    }
}
