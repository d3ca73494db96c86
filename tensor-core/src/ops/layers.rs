//! Products, and the building blocks of neural networks.

use super::{Axis, Elementwise, Joining, Ops, Reductions, Views};
use crate::error::ensure;
use crate::op::infer::infer;
use crate::op::{Attention, Conv, Norm, Op, Pool, PoolKind};
use crate::{DType, Dim, Result};

fn with_channel_bias<T: Ops>(y: T, bias: Option<&T>) -> Result<T> {
    match bias {
        Some(bias) => y.add(bias.along(0, y.ndim()? - 1)),
        None => Ok(y),
    }
}

fn normalise<T: Ops>(x: &T, norm: Norm, scale: Option<&T>, bias: Option<&T>) -> Result<T> {
    match (scale, bias) {
        (None, Some(bias)) => T::apply(Op::Norm(norm), &[x])?.add(bias),
        _ => T::apply(Op::Norm(norm), &[Some(x), scale, bias].into_iter().flatten().collect::<Vec<_>>()),
    }
}

/// Attention in which `mask`, of rank 4 and added to the scores, may hide every key from a query.
///
/// Such a query is shown all the keys and its result is then replaced by zeros, so no NaN arises in either pass.
fn masked_attention<T: Ops>([queries, keys, values]: [&T; 3], mask: &T, attention: Attention) -> Result<T> {
    let is_blind = if attention.causal {
        let first_shown = mask.eq(f64::NEG_INFINITY)?.where_(i64::MAX, mask.indices_along(3))?.min(3, true)?;
        let lead = T::from_dim(keys.dim(2)? - queries.dim(2)?, DType::I64)?;
        first_shown.gt(queries.indices_along(2)?.add(lead))?
    } else {
        mask.max(3, true)?.eq(f64::NEG_INFINITY)?
    };
    let attended = T::apply(Op::Attention(attention), &[queries, keys, values, &is_blind.where_(0, mask)?])?;
    is_blind.where_(0, attended)
}

/// Matrix products, convolution, pooling, normalisation and attention.
pub trait Layers: Ops {
    /// NumPy's `matmul`: leading axes broadcast, and a vector is taken as a row on the left and a column on the right.
    fn matmul(&self, other: &Self) -> Result<Self> {
        match (self.ndim()?, other.ndim()?) {
            (1.., 1) => self.matmul(&other.unsqueeze(1)?)?.squeeze(-1),
            (1, 2..) => self.unsqueeze(0)?.matmul(other)?.squeeze(-2),
            _ => Self::apply(Op::MatMul, &[self, other]),
        }
    }

    /// Convolves `[n, c, ..]` with weights `[o, c / groups, ..]`, over any number of spatial axes.
    ///
    /// ```
    /// use tensor_core::{op::Conv, prelude::*};
    ///
    /// let (x, w) = (Tensor::ones(&[1, 3, 8, 8], DType::F32)?, Tensor::ones(&[4, 3, 3, 3], DType::F32)?);
    /// let y = x.conv(&w, None, &Conv::new(2).stride(2).padding(1))?;
    /// assert_eq!(y.shape(), [1, 4, 4, 4]);
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    fn conv(&self, weights: &Self, bias: Option<&Self>, conv: &Conv) -> Result<Self> {
        with_channel_bias(Self::apply(Op::Conv(conv.clone()), &[self, weights])?, bias)
    }

    /// The transpose of [`Layers::conv`], with weights `[c, o / groups, ..]`. For PyTorch's `output_padding`,
    /// lower `pad_after` by as much.
    fn conv_transpose(&self, weights: &Self, bias: Option<&Self>, conv: &Conv) -> Result<Self> {
        with_channel_bias(Self::apply(Op::ConvTranspose(conv.clone()), &[self, weights])?, bias)
    }

    /// The maximum or the mean of each window of `[n, c, ..]`.
    fn pool(&self, pool: &Pool) -> Result<Self> {
        let dtype = self.element_type()?;
        ensure!(pool.kind == PoolKind::Max || dtype.is_float(), DType, "a mean needs floats, but got {dtype}");
        Self::apply(Op::Pool(pool.clone()), &[self])
    }

    /// Exponentials that sum to one along an axis.
    fn softmax(&self, axis: impl Axis) -> Result<Self> {
        Self::apply(Op::Softmax { axis: self.axis(axis)?, log: false }, &[self])
    }

    /// The logarithm of [`Layers::softmax`], without underflow.
    fn log_softmax(&self, axis: impl Axis) -> Result<Self> {
        Self::apply(Op::Softmax { axis: self.axis(axis)?, log: true }, &[self])
    }

    /// Gives the last `axes` axes mean 0 and variance 1, then scales and shifts.
    fn layer_norm(&self, axes: usize, scale: Option<&Self>, bias: Option<&Self>, epsilon: f64) -> Result<Self> {
        normalise(self, Norm { centre: true, axes, epsilon }, scale, bias)
    }

    /// Gives the last `axes` axes a mean square of 1, then scales.
    fn rms_norm(&self, axes: usize, scale: Option<&Self>, epsilon: f64) -> Result<Self> {
        normalise(self, Norm { centre: false, axes, epsilon }, scale, None)
    }

    /// Scaled dot-product attention with these queries; see [`Op::Attention`]. A bool mask is true where a key
    /// is seen, and any other is added to the scores. As in PyTorch, a query that sees no key gives zeros.
    fn attention(&self, keys: &Self, values: &Self, mask: Option<&Self>, attention: Attention) -> Result<Self> {
        let additive = |mask: &Self| {
            let mask = match mask.element_type()? {
                DType::Bool => mask.where_(self.scalar_like(0), f64::NEG_INFINITY)?,
                _ => mask.clone(),
            };
            mask.along(4usize.saturating_sub(mask.ndim()?), 4)
        };
        let mask = mask.map(additive).transpose()?;
        // The checks of the op come first, so that they name the caller's shapes.
        let operands = [self, keys, values].into_iter().chain(&mask).map(Ops::tensor_type);
        infer(&Op::Attention(attention), &operands.collect::<Result<Vec<_>>>()?)?;

        // With more queries than keys, the first ones of causal attention come before every key.
        let count = self.dim(2)?;
        let early = if attention.causal { (&count - keys.dim(2)?).max(0) } else { Dim::from(0) };
        let later = |x: &Self| x.narrow(2, &early, &count - &early);
        let queries = later(self)?;
        let attended = match mask {
            None => Self::apply(Op::Attention(attention), &[&queries, keys, values])?,
            Some(mask) if early == 0 || mask.dim(2)? == 1 => {
                masked_attention([&queries, keys, values], &mask, attention)?
            }
            Some(mask) => masked_attention([&queries, keys, values], &later(&mask)?, attention)?,
        };
        attended.pad([(early, 0), (0.into(), 0)], 0)
    }
}

impl<T: Ops> Layers for T {}
