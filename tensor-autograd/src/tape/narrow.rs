//! Products with frozen weights of 16-bit floats, which are widened only while they are in use.

use tensor_core::Result;
use tensor_core::prelude::*;

use super::node::Method;
use super::{Var, recompute};

pub(super) fn product(x: &Tensor, weights: &Tensor) -> Result<Tensor> {
    x.matmul(&weights.cast(x.dtype())?)
}

impl Var {
    /// `self` times a matrix of a narrower type. An ordinary product would keep the wide copy for the backward pass.
    pub(crate) fn matmul_narrow(&self, weights: &Tensor) -> Result<Self> {
        let output = Self::from(product(self.tensor()?, weights)?);
        if !output.is_recorded_from(&[self]) {
            return Ok(output);
        }
        Ok(output.recorded(&[self], recompute::record(Method::Narrow(weights.clone()), &[self], 1)))
    }
}
