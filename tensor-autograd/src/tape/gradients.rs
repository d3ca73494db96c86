//! What a backward pass gives.

use std::collections::BTreeMap;

use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use super::Var;

/// The gradient of each parameter that a value depends on.
#[derive(Clone, Debug, Default)]
pub struct Gradients(pub(super) BTreeMap<u64, Var>);

impl Gradients {
    /// The gradient of a parameter; `None` if it is zero because the parameter was not used.
    pub fn get(&self, parameter: &Var) -> Option<&Tensor> {
        self.var(parameter)?.tensor().ok()
    }

    /// As [`Gradients::get`], to compute on after [`Backward::differentiable`](crate::Backward::differentiable).
    pub fn var(&self, parameter: &Var) -> Option<&Var> {
        self.0.get(&parameter.node.as_ref()?.id)
    }

    /// Adds the gradients of another pass, as when a batch is run in parts.
    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        for (id, part) in other.0 {
            match self.0.get_mut(&id) {
                Some(total) if total.requires_grad() || part.requires_grad() => *total = total.add(part)?,
                Some(total) => total.tensor_mut()?.add_assign(part.tensor()?)?,
                None => drop(self.0.insert(id, part)),
            }
        }
        Ok(())
    }

    /// The Euclidean norm of all the gradients together.
    pub fn norm(&self) -> Result<f64> {
        let mut squares = Vec::new();
        for grad in self.0.values() {
            let grad = grad.tensor()?;
            squares.push(grad.cast(grad.dtype().accumulator())?.square()?.sum(.., false)?.to_scalars()?[0].to_f64());
        }
        // Sorted, the sum does not depend on the order in which the parameters were made.
        squares.sort_by(f64::total_cmp);
        Ok(squares.iter().sum::<f64>().sqrt())
    }

    /// Scales the gradients down, if need be, to a [`Gradients::norm`] of `limit`. Gives the norm that they had.
    pub fn clip_norm(&mut self, limit: f64) -> Result<f64> {
        /// PyTorch's guard against dividing by zero.
        const EPSILON: f64 = 1e-6;
        check_limit(limit)?;
        let norm = self.norm()?;
        if norm + EPSILON > limit {
            self.change(|grad| grad.mul_assign(limit / (norm + EPSILON)))?;
        }
        Ok(norm)
    }

    /// Clamps every element to the range from `-limit` to `limit`.
    pub fn clip_value(&mut self, limit: f64) -> Result<()> {
        check_limit(limit)?;
        self.change(|grad| grad.update([], |grad, []| grad.clamp(-limit, limit)))
    }

    fn change(&mut self, change: impl Fn(&mut Tensor) -> Result<()>) -> Result<()> {
        self.0.values_mut().try_for_each(|grad| {
            grad.node = None;
            change(grad.tensor_mut()?)
        })
    }
}

fn check_limit(limit: f64) -> Result<()> {
    if limit >= 0.0 { Ok(()) } else { Err(Error::Argument(format!("cannot clip gradients to {limit}"))) }
}
