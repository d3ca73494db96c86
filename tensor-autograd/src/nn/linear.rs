//! Dense layers and lookup tables.

use tensor_core::Result;
use tensor_core::internal::with_classes;
use tensor_core::op::Op;

use super::{biased, default_bound, uniform};
use crate::prelude::*;
use crate::{module, with_generator};

/// `x * weight^T + bias` over the last axis.
#[derive(Debug)]
#[non_exhaustive]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Var,
    /// `[outputs]`.
    pub bias: Option<Var>,
}
module!(Linear { weight, bias });

impl Linear {
    /// A layer with a bias.
    pub fn new(inputs: usize, outputs: usize) -> Result<Self> {
        let bound = default_bound(inputs);
        Ok(Self { weight: uniform(&[outputs, inputs], bound, &[1, 0])?, bias: Some(uniform(&[outputs], bound, &[0])?) })
    }

    /// A layer with these parameters, which it may share with another.
    pub fn from_parameters(weight: Var, bias: Option<Var>) -> Self {
        Self { weight, bias }
    }

    /// The layer without its bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl Layer for Linear {
    fn forward(&self, x: &Var) -> Result<Var> {
        linear(x, &self.weight, self.bias.as_ref())
    }
}

pub(super) fn linear(x: &Var, weight: &Var, bias: Option<&Var>) -> Result<Var> {
    if x.ndim()? == 1 {
        return linear(&x.unsqueeze(0)?, weight, bias)?.squeeze(0);
    }
    biased(Op::MatMul, x, &weight.t()?, bias)
}

/// Replaces each token, an integer from 0 up to the number of rows, by that row of a table.
#[derive(Debug)]
#[non_exhaustive]
pub struct Embedding {
    /// `[count, size]`.
    pub weight: Var,
}
module!(Embedding { weight });

impl Embedding {
    /// A table of standard normal values.
    pub fn new(count: usize, size: usize) -> Result<Self> {
        let values = with_generator(|generator| generator.normal(&[count, size], 0.0, 1.0, DType::F32))?;
        Ok(Self { weight: Var::parameter(values) })
    }

    /// A layer with this table, such as a pretrained one.
    pub fn from_weight(weight: Var) -> Self {
        Self { weight }
    }
}

impl Layer for Embedding {
    fn forward(&self, indices: &Var) -> Result<Var> {
        with_classes(indices, self.weight.dim(0)?, "token", |rows| self.weight.index_select(0, rows))
    }
}

/// An [`Embedding`] with a sparse gradient, for large tables: a training step touches only the rows that were read.
///
/// ```
/// use tensor_autograd::{nn::SparseEmbedding, optim::{Adam, Optimizer}, prelude::*};
///
/// let mut words = SparseEmbedding::new(1000, 8)?;
/// let gradients = words.forward(&Tensor::vector([7i64, 3, 7]).into())?.sum(.., false)?.backward()?;
/// assert_eq!(gradients.rows(&words.weight).unwrap().0, [3, 7]);
/// Optimizer::new(Adam::new(0.01)).step(&mut words, &gradients)?;
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct SparseEmbedding {
    /// `[count, size]`.
    pub weight: Var,
}
module!(SparseEmbedding { weight });

impl SparseEmbedding {
    /// A table of standard normal values.
    pub fn new(count: usize, size: usize) -> Result<Self> {
        Embedding::new(count, size).map(|Embedding { weight }| Self { weight })
    }

    /// A layer with this table, such as a pretrained one.
    pub fn from_weight(weight: Var) -> Self {
        Self { weight }
    }
}

impl Layer for SparseEmbedding {
    fn forward(&self, indices: &Var) -> Result<Var> {
        with_classes(indices, self.weight.dim(0)?, "token", |rows| self.weight.sparse_lookup(rows))
    }
}
