//! Multi-head attention.

use tensor_core::op::Attention;
use tensor_core::{Dim, Error, Result};

use super::linear::linear;
use super::{Dropout, Linear, uniform};
use crate::prelude::*;
use crate::{module, recomputed};

/// The queries whose scores are held at once in a long sequence with dropout. Products of so many rows run at full speed.
const QUERY_BLOCK: usize = 256;

/// PyTorch's `MultiheadAttention` with `batch_first`: inputs are `[batch, length, size]`.
#[derive(Debug)]
pub struct MultiheadAttention {
    /// The projections of queries, keys and values, one above the other: `[3 * size, size]`.
    pub in_proj_weight: Var,
    /// `[3 * size]`.
    pub in_proj_bias: Var,
    /// The projection of the result.
    pub out_proj: Linear,
    /// Applied to the attention weights; none at first.
    pub dropout: Dropout,
    /// Whether each query sees only the keys up to its own position; false at first.
    pub causal: bool,
    heads: usize,
}
module!(MultiheadAttention { in_proj_weight, in_proj_bias, out_proj, dropout });

impl MultiheadAttention {
    /// Attention with `size` features, shared out between `heads`.
    pub fn new(size: usize, heads: usize) -> Result<Self> {
        if heads == 0 || size == 0 || !size.is_multiple_of(heads) {
            return Err(Error::Argument(format!("{size} features do not divide into {heads} heads")));
        }
        let zeros = |len| Tensor::zeros(&[len], DType::F32).map(Var::parameter);
        let out_proj = Linear { bias: Some(zeros(size)?), ..Linear::new(size, size)? };
        let xavier = (6.0 / (4.0 * size as f64)).sqrt();
        let in_proj_weight = uniform(&[3 * size, size], xavier, &[1, 0])?;
        Ok(Self {
            in_proj_weight,
            in_proj_bias: zeros(3 * size)?,
            out_proj,
            dropout: Dropout::new(0.0)?,
            causal: false,
            heads,
        })
    }

    /// Lets `queries` attend to `keys` and `values`. The mask broadcasts to `[batch, heads, queries, keys]`. As in
    /// PyTorch's module, a bool mask is true where a key is hidden, and any other is added to the scores. A query that
    /// sees no key attends to zeros.
    pub fn attend(&self, queries: &Var, keys: &Var, values: &Var, mask: Option<&Var>) -> Result<Var> {
        let (weights, biases) = (self.in_proj_weight.chunk(0, 3)?, self.in_proj_bias.chunk(0, 3)?);
        let project = |(index, x): (usize, &Var)| linear(x, &weights[index], Some(&biases[index]));
        self.combine(&[queries, keys, values].into_iter().enumerate().map(project).collect::<Result<Vec<_>>>()?, mask)
    }

    /// Lets `x` attend to itself, with one product for all three projections. The mask is as for [`Self::attend`].
    pub fn attend_to_self(&self, x: &Var, mask: Option<&Var>) -> Result<Var> {
        self.combine(&linear(x, &self.in_proj_weight, Some(&self.in_proj_bias))?.chunk(-1, 3)?, mask)
    }

    fn combine(&self, projected: &[Var], mask: Option<&Var>) -> Result<Var> {
        let split = |x: &Var| x.reshape_axes(2..3, [self.heads.into(), Dim::from(-1)])?.transpose(1, 2);
        let (q, k, v) = (split(&projected[0])?, split(&projected[1])?, split(&projected[2])?);
        let scale = (q.dim(3)?.get()? as f64).sqrt().recip();
        let mask = match mask {
            Some(mask) if mask.element_type()? == DType::Bool => {
                Some(mask.where_(f64::NEG_INFINITY, q.scalar_like(0))?)
            }
            other => other.cloned(),
        };
        let attended = if self.dropout.is_active() {
            self.with_dropout(&q.mul(scale)?, &k, &v, mask.as_ref())?
        } else {
            q.attention(&k, &v, mask.as_ref(), Attention::new(scale).causal(self.causal))?
        };
        self.out_proj.forward(&attended.transpose(1, 2)?.flatten(2, 3)?)
    }

    /// Attention whose weights are dropped, which no kernel does. A long sequence goes a block of queries at a time, and
    /// keeps none of their scores.
    fn with_dropout(&self, q: &Var, k: &Var, v: &Var, mask: Option<&Var>) -> Result<Var> {
        let (queries, keys) = (q.dim(2)?.size()?, k.dim(2)?.get()?);
        let block = |start: usize, count: usize| {
            let mut scores = q.narrow(2, start, count)?.matmul(&k.t()?)?;
            if let Some(mask) = mask {
                let has_rows = mask.ndim()? > 1 && mask.dim(-2)? == queries as i64;
                scores = scores.add(if has_rows { mask.narrow(-2, start, count)? } else { mask.clone() })?;
            }
            if self.causal {
                let last_seen = scores.indices_along(2)?.add(keys - (queries - start) as i64)?;
                scores = Var::fuse([&scores, &scores.indices_along(3)?, &last_seen], |[score, key, last_seen]| {
                    key.le(last_seen)?.where_(score, f64::NEG_INFINITY)
                })?;
            }
            // A query that sees no key is kept from the softmax, which would give NaN in both passes.
            let is_blind = scores.detach().max(3, true)?.eq(f64::NEG_INFINITY)?;
            let weights = is_blind.where_(0, &scores)?.softmax(3)?;
            is_blind.where_(0, self.dropout.forward(&weights)?.matmul(v))
        };
        if queries <= 2 * QUERY_BLOCK {
            return block(0, queries);
        }
        let starts = (0..queries).step_by(QUERY_BLOCK);
        let blocks = starts.map(|start| recomputed(|| block(start, QUERY_BLOCK.min(queries - start))));
        Var::concat(&blocks.collect::<Result<Vec<_>>>()?, 2)
    }
}

impl Layer for MultiheadAttention {
    fn forward(&self, x: &Var) -> Result<Var> {
        self.attend_to_self(x, None)
    }
}
