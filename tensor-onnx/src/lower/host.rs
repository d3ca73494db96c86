//! Operators computed by a Rust closure.

use tensor_core::op::CustomOp;
use tensor_core::{Expr, Tensor, Type, Value};

use super::Node;
use crate::Result;
use crate::error::bail;

type Compute = dyn Fn(Vec<Value>) -> Result<Vec<Value>> + Send + Sync;

type Compose = dyn Fn(&[Expr]) -> Result<Option<Expr>> + Send + Sync;

struct HostOp {
    name: String,
    compute: Box<Compute>,
    compose: Option<Box<Compose>>,
    reads_elements: bool,
}

impl CustomOp for HostOp {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        (self.compute)(inputs)
    }

    fn reads(&self, _input: usize) -> bool {
        self.reads_elements
    }

    fn decompose(&self, inputs: &[Expr]) -> Result<Option<Vec<Expr>>> {
        self.compose.as_ref().map_or(Ok(None), |compose| Ok(compose(inputs)?.map(|output| vec![output])))
    }
}

impl Node<'_> {
    /// One tensor that `compute` makes from `inputs` on the host; equal inputs must give equal results.
    ///
    /// A size in `ty` may be one of the inputs', or [`Dim::unknown`](tensor_core::Dim::unknown) if it depends on data.
    pub fn host<const N: usize>(
        &self,
        inputs: [&Expr; N],
        ty: impl Into<Type>,
        compute: impl Fn([Tensor; N]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Expr> {
        self.host_or(inputs, ty, compute, |_| Ok(None))
    }

    /// As [`Node::host`]. A device with memory of its own computes what `compose` makes of the inputs instead, if that
    /// is anything.
    pub(crate) fn host_or<const N: usize>(
        &self,
        inputs: [&Expr; N],
        ty: impl Into<Type>,
        compute: impl Fn([Tensor; N]) -> Result<Tensor> + Send + Sync + 'static,
        compose: impl Fn(&[Expr; N]) -> Result<Option<Expr>> + Send + Sync + 'static,
    ) -> Result<Expr> {
        let compute = Box::new(move |values: Vec<Value>| {
            let tensors: Vec<Tensor> = values.into_iter().map(Value::into_tensor).collect::<Result<_>>()?;
            let Ok(tensors) = tensors.try_into() else { bail!(Argument, "expected {N} inputs") };
            Ok(vec![compute(tensors)?.into()])
        });
        let compose = Box::new(move |inputs: &[Expr]| inputs.try_into().map_or(Ok(None), &compose));
        let op = HostOp { name: self.op_type().into(), compute, compose: Some(compose), reads_elements: true };
        Ok(Expr::custom(op, &inputs.map(Expr::clone), vec![ty.into()])?.swap_remove(0))
    }

    /// As [`Node::host`], for any number and kind of inputs and outputs.
    pub fn host_values(
        &self,
        inputs: &[Expr],
        types: Vec<Type>,
        compute: impl Fn(Vec<Value>) -> Result<Vec<Value>> + Send + Sync + 'static,
    ) -> Result<Vec<Expr>> {
        let op =
            HostOp { name: self.op_type().into(), compute: Box::new(compute), compose: None, reads_elements: true };
        Expr::custom(op, inputs, types)
    }

    /// One value that `arrange` makes by moving tensors in or out of containers. They stay on their device.
    pub(crate) fn rearrange(
        &self,
        inputs: &[Expr],
        ty: Type,
        arrange: impl Fn(Vec<Value>) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Expr> {
        let compute = Box::new(move |values| Ok(vec![arrange(values)?]));
        let op = HostOp { name: self.op_type().into(), compute, compose: None, reads_elements: false };
        Ok(Expr::custom(op, inputs, vec![ty])?.swap_remove(0))
    }
}
