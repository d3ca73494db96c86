//! What the attention operators share: splitting into heads, masks, and attention with its optional extras.

use tensor_core::Dim;
use tensor_core::op::{Attention, Op, Scoring};
use tensor_core::prelude::*;

use crate::error::ensure;
use crate::{Node, Result};

/// An attribute that counts heads.
pub(super) fn head_count(node: &Node, name: &str) -> Result<usize> {
    let count: i32 = node.attr(name)?;
    ensure!(count > 0, Argument, "{name} must be positive, but is {count}");
    Ok(count as usize)
}

/// `[batch, length, heads * depth]` as `[batch, heads, length, depth]`.
pub(super) fn split_heads(x: &Expr, heads: usize) -> Result<Expr> {
    ensure!(x.ndim()? == 3, Shape, "expected [batch, length, features], but got {}", x.ty());
    x.reshape_axes(2..3, [Dim::from(heads), Dim::from(-1)])?.transpose(1, 2)
}

/// The inverse of [`split_heads`].
pub(super) fn merge_heads(x: &Expr) -> Result<Expr> {
    x.transpose(1, 2)?.flatten(2, 3)
}

/// `new` behind the cache, if there is one. Given a graph's input as it is, core grows it in place.
pub(super) fn appended(past: Option<&Expr>, new: Expr) -> Result<Expr> {
    past.map_or_else(|| Ok(new.clone()), |past| Expr::concat(&[past, &new], 2))
}

/// How far each key lies before each query, as `[batch or 1, 1, queries, keys]`. `first` is the position of the
/// first query: one `i64`, or one for each batch entry.
pub(super) fn lags(first: &Expr, queries: &Expr, keys: &Expr) -> Result<Expr> {
    let positions = first.reshape([-1])?.along(0, 4)?.add(queries.indices_along(2))?;
    positions.sub(Expr::iota(keys.dim(2)?))
}

/// How queries attend to keys.
#[derive(Clone)]
pub(super) struct Attend {
    pub kernel: Attention,
    /// Added to the scores.
    pub bias: Option<Expr>,
    /// If positive, scores are squashed by `tanh` to stay within it.
    pub softcap: f64,
    /// For each head, the score of one more key that has no value.
    pub sinks: Option<Expr>,
    /// As in [`Scoring`]. Only [`Attend::output`] knows of these two.
    pub window: Option<usize>,
    pub lengths: Option<Expr>,
}

/// The `[batch, heads, queries, keys]` matrices on the way to the output.
pub(super) struct Stages {
    pub scores: Expr,
    pub capped: Expr,
    pub masked: Expr,
    pub weights: Expr,
}

impl Attend {
    /// Plain attention with the node's `scale` and `softcap`. A scale of 0 stands for the default.
    pub fn new(node: &Node, queries: &Expr) -> Result<Self> {
        ensure!(queries.ndim()? == 4, Shape, "expected [batch, heads, length, depth], but got {}", queries.ty());
        let scale = match node.attr_or("scale", 0.0)? {
            0.0 => (queries.dim(3)?.size()? as f64).sqrt().recip(),
            scale => scale,
        };
        let kernel = Attention { scale, causal: false, zero_masked_rows: false };
        Ok(Self {
            kernel,
            bias: None,
            softcap: node.attr_or("softcap", 0.0)?,
            sinks: None,
            window: None,
            lengths: None,
        })
    }

    pub fn add_bias(&mut self, bias: Expr) -> Result<()> {
        self.bias = Some(self.bias.take().map_or_else(|| Ok(bias.clone()), |earlier| earlier.add(&bias))?);
        Ok(())
    }

    /// Hides the keys for which `is_seen` is false.
    pub fn keep(&mut self, is_seen: &Expr, queries: &Expr) -> Result<()> {
        self.add_bias(is_seen.where_(queries.scalar_like(0), f64::NEG_INFINITY)?)
    }

    /// Hides from query `i` the keys after position `first + i`.
    pub fn causal_from(&mut self, first: &Dim, queries: &Expr, keys: &Expr) -> Result<()> {
        if first + queries.dim(2)? == keys.dim(2)? {
            self.kernel.causal = true;
            return Ok(());
        }
        self.keep(&lags(&Expr::from_dim(first, DType::I64)?, queries, keys)?.ge(0)?, queries)
    }

    /// The output, as one op.
    pub fn output(&self, queries: &Expr, keys: &Expr, values: &Expr) -> Result<Expr> {
        let dtype = queries.element_type()?;
        let ranked = |bias: &Expr| bias.along(4usize.saturating_sub(bias.ndim()?), 4)?.cast(dtype);
        let (values, bias) = (values.cast(keys.element_type()?)?, self.bias.as_ref().map(ranked).transpose()?);
        let for_each_head = |sinks: &Expr| sinks.cast(dtype)?.broadcast_to([queries.dim(1)?]);
        let sinks = self.sinks.as_ref().map(for_each_head).transpose()?;
        let plain = Scoring { has_mask: bias.is_some(), ..Scoring::default() };
        let scoring = Scoring {
            soft_cap: Some(self.softcap).filter(|&cap| cap > 0.0),
            has_sinks: sinks.is_some(),
            has_lengths: self.lengths.is_some(),
            window: self.window,
            ..plain
        };
        let is_plain = scoring == plain && keys.element_type()? == dtype;
        let op = if is_plain { Op::Attention(self.kernel) } else { Op::AttentionWith(self.kernel, scoring) };
        let inputs = [queries, keys, &values].into_iter().chain(&bias).chain(&sinks).chain(&self.lengths);
        Expr::apply(op, &inputs.collect::<Vec<_>>())
    }

    /// The scaled products of queries and keys. As in ONNX's definition, each side takes the root of the scale,
    /// which keeps narrow floats from overflowing.
    pub fn scores(&self, queries: &Expr, keys: &Expr) -> Result<Expr> {
        let root = self.kernel.scale.abs().sqrt();
        grouped_matmul(&(queries * root.copysign(self.kernel.scale)), &(keys * root).t()?)
    }

    /// The steps from scores to weights, in the type of the scores.
    pub fn stages(&self, scores: &Expr) -> Result<Stages> {
        let (dtype, keys) = (scores.element_type()?, scores.dim(3)?);
        let capped = if self.softcap > 0.0 { (scores / self.softcap).tanh()? * self.softcap } else { scores.clone() };
        let mut masked = self.bias.as_ref().map_or_else(|| Ok(capped.clone()), |bias| capped.add(bias.cast(dtype)))?;
        if self.kernel.causal {
            let first = Expr::from_dim(&keys - scores.dim(2)?, DType::I64)?;
            masked = lags(&first, scores, &scores.t()?)?.ge(0)?.where_(&masked, f64::NEG_INFINITY)?;
        }
        let weights = match &self.sinks {
            Some(sinks) => {
                let column =
                    sinks.cast(dtype)?.along(1, 4)?.broadcast_to(scores.dims()?[..3].iter().chain([&1.into()]))?;
                Expr::concat(&[&masked, &column], 3)?.softmax(3)?.narrow(3, 0, keys)?
            }
            None => self.softmax(&masked)?,
        };
        Ok(Stages { scores: scores.clone(), capped, masked, weights })
    }

    pub fn softmax(&self, masked: &Expr) -> Result<Expr> {
        match self.kernel.zero_masked_rows {
            true => masked.max(3, true)?.eq(f64::NEG_INFINITY)?.where_(0, masked.softmax(3)),
            false => masked.softmax(3),
        }
    }
}

/// A product over heads, in which each head of `shared` serves a run of the heads of `own`.
pub(super) fn grouped_matmul(own: &Expr, shared: &Expr) -> Result<Expr> {
    ensure!(shared.ndim()? == 4, Shape, "expected [batch, heads, length, depth], but got {}", shared.ty());
    let (heads, groups) = (own.dim(1)?, shared.dim(1)?);
    let runs = own.reshape_axes(1..2, [&groups, &heads.div_floor(&groups)])?;
    runs.matmul(&shared.unsqueeze(2)?)?.reshape_axes(1..3, [heads])
}
