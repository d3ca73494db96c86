//! Products, and the building blocks of neural networks.

use super::{Axis, Elementwise, Ops, Views};
use crate::Result;
use crate::op::{Attention, Conv, Norm, Op, Pool};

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
    /// is seen, and any other is added to the scores.
    fn attention(&self, keys: &Self, values: &Self, mask: Option<&Self>, attention: Attention) -> Result<Self> {
        let Some(mask) = mask else { return Self::apply(Op::Attention(attention), &[self, keys, values]) };
        let mask = match mask.element_type()? {
            crate::DType::Bool => mask.where_(self.scalar_like(0), f64::NEG_INFINITY)?,
            _ => mask.clone(),
        };
        let mask = mask.along(4usize.saturating_sub(mask.ndim()?), 4)?;
        Self::apply(Op::Attention(attention), &[self, keys, values, &mask])
    }
}

impl<T: Ops> Layers for T {}
