//! Functions in plain Rust that every kind of tensor can call: at once, in a graph, or on a tape.

use std::sync::Arc;

use super::{CustomOp, Op, Shared};
use crate::ops::{Ops, Outputs, only};
use crate::{Expr, Result, Tensor, TensorType, Value};

/// A pure function of tensors in host memory. Unlike a [`CustomOp`] it has a shape rule, so it serves any [`Ops`].
pub trait HostFunction: Send + Sync + 'static {
    /// A short name, for profiles and errors.
    fn name(&self) -> &str;

    /// Checks the inputs, and gives the types of the outputs. A size that depends on data is [`Dim::unknown`](crate::Dim).
    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>>;

    /// The outputs, of inputs that [`HostFunction::infer`] has accepted.
    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

    /// See [`CustomOp::decompose`].
    fn compose(&self, _inputs: &[Expr]) -> Result<Option<Expr>> {
        Ok(None)
    }

    /// The gradients of the first inputs, given the only output and its gradient. To want that of a later one is an error.
    fn gradients(&self, _inputs: &[Expr], _output: &Expr, _grad: &Expr) -> Result<Vec<Expr>> {
        Ok(Vec::new())
    }
}

struct Hosted(Box<dyn HostFunction>);

impl CustomOp for Hosted {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let inputs: Vec<Tensor> = inputs.into_iter().map(Value::into_tensor).collect::<Result<_>>()?;
        self.0.infer(&Vec::from_iter(inputs.iter().map(TensorType::from)))?;
        Ok(self.0.compute(&inputs)?.into_iter().map(Value::from).collect())
    }

    fn as_function(&self) -> Option<&dyn HostFunction> {
        Some(&*self.0)
    }

    fn decompose(&self, inputs: &[Expr]) -> Result<Option<Vec<Expr>>> {
        Ok(self.0.compose(inputs)?.map(|output| vec![output]))
    }
}

fn op_of(function: Box<dyn HostFunction>) -> Op {
    Op::Custom(Shared::new(Arc::new(Hosted(function))))
}

/// The outputs of `function`.
pub fn call_many<T: Ops>(function: impl HostFunction, inputs: &[&T]) -> Result<Outputs<T>> {
    T::apply_many(op_of(Box::new(function)), inputs)
}

/// The only output of `function`.
pub fn call<T: Ops>(function: impl HostFunction, inputs: &[&T]) -> Result<T> {
    let op = op_of(Box::new(function));
    only(&op, T::apply_many(op.clone(), inputs)?)
}
