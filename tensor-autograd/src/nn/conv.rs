//! Convolution and pooling over any number of spatial axes.

use tensor_core::op::{Conv, Op, Pool};
use tensor_core::{Error, Result};

use super::{biased, default_bound, uniform};
use crate::module;
use crate::prelude::*;

/// PyTorch's `Conv1d`, `Conv2d`, `Conv3d` and their transposes.
///
/// ```
/// use tensor_autograd::{nn::Convolution, prelude::*};
/// use tensor_core::op::Conv;
///
/// let layer = Convolution::new(3, 8, 3, Conv::new(2).stride(2).padding(1))?;
/// let y = layer.forward(&Tensor::zeros(&[1, 3, 16, 16], DType::F32)?.into())?;
/// assert_eq!(y.tensor()?.shape(), [1, 8, 8, 8]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Convolution {
    /// `[outputs, inputs / groups, size..]`, or for a transpose `[inputs, outputs / groups, size..]`.
    pub weight: Var,
    /// `[outputs]`.
    pub bias: Option<Var>,
    op: Op,
}
module!(Convolution { weight, bias });

impl Convolution {
    /// A layer with a bias, whose window has `size` on each of the axes of `conv`.
    pub fn new(inputs: usize, outputs: usize, size: usize, conv: Conv) -> Result<Self> {
        Self::with_window(inputs, outputs, &vec![size; conv.axes.len()], conv, false)
    }

    /// As [`Convolution::new`], for the transpose.
    pub fn transposed(inputs: usize, outputs: usize, size: usize, conv: Conv) -> Result<Self> {
        Self::with_window(inputs, outputs, &vec![size; conv.axes.len()], conv, true)
    }

    /// A layer, or its transpose, whose window has its own size on each axis.
    pub fn with_window(inputs: usize, outputs: usize, window: &[usize], conv: Conv, transposed: bool) -> Result<Self> {
        let groups = conv.groups;
        if groups == 0 || !inputs.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
            return Err(Error::Argument(format!("{inputs} and {outputs} channels do not divide into {groups} groups")));
        }
        let channels = if transposed { [inputs, outputs / groups] } else { [outputs, inputs / groups] };
        let shape = [&channels, window].concat();
        let bound = default_bound(shape[1..].iter().fold(1, |count, &size| size.saturating_mul(count)));
        let weight = uniform(&shape, bound, &(2..shape.len()).chain([1, 0]).collect::<Vec<_>>())?;
        let op = if transposed { Op::ConvTranspose(conv) } else { Op::Conv(conv) };
        Ok(Self { weight, bias: Some(uniform(&[outputs], bound, &[0])?), op })
    }

    /// The layer without its bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl Layer for Convolution {
    fn forward(&self, x: &Var) -> Result<Var> {
        let bias = self.bias.as_ref().map(|bias| bias.along(0, self.weight.ndim()? - 1)).transpose()?;
        biased(self.op.clone(), x, &self.weight, bias.as_ref())
    }
}

/// Pooling of `[n, c, ..]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Pooling {
    /// The maximum or mean of each window.
    Windows(Pool),
    /// The mean of each channel, as `[n, c]`.
    GlobalMean,
}
module!(Pooling {});

impl Layer for Pooling {
    fn forward(&self, x: &Var) -> Result<Var> {
        match self {
            Self::Windows(pool) => x.pool(pool),
            Self::GlobalMean => x.mean(2..x.ndim()?, false),
        }
    }
}
