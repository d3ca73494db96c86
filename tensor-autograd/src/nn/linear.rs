//! Dense layers and lookup tables.

use tensor_core::Result;
use tensor_core::op::Op;

use super::{biased, default_bound, uniform};
use crate::prelude::*;
use crate::{module, with_generator};

/// `x * weight^T + bias` over the last axis.
#[derive(Debug)]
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

/// Replaces each integer by a row of a table.
#[derive(Debug)]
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
}

impl Layer for Embedding {
    fn forward(&self, indices: &Var) -> Result<Var> {
        self.weight.index_select(0, indices)
    }
}
