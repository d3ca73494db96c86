//! Composites: ops that keep their meaning, so that a backend can offer a kernel, and that core can also spell out in
//! simpler ops, so that none has to.
//!
//! A composite is one file, with its shape rule, its decomposition and, if it has one of its own, its gradient. To add
//! one, write that file and a variant of [`Op`]; the compiler then names each `match` that has to know of it.

pub(crate) mod arg_reduce;
pub(crate) mod attention;
pub(crate) mod attention_grad;
pub(crate) mod block_matmul;
pub(crate) mod conv;
pub(crate) mod fused;
pub(crate) mod integer;
pub(crate) mod norm;
pub(crate) mod pad;
pub(crate) mod pool;
pub(crate) mod quantise;
pub(crate) mod recurrent;
pub(crate) mod resample;
pub(crate) mod sample;
pub(crate) mod softmax;
pub(crate) mod sparse;
pub(crate) mod top_k;

use smallvec::smallvec;

use crate::backend::{Backend, has_kernel};
use crate::grad::{Call, InputGradients, Value};
use crate::op::Op;
use crate::op::infer::Types;
use crate::ops::{Elementwise, Ops, Outputs};
use crate::{DType, Result, TensorType};

/// All that core knows of a composite.
pub(crate) trait Composite {
    /// Checks the inputs, and gives the types of the outputs. Kernels trust what it lets through.
    fn infer(&self, inputs: &[TensorType]) -> Result<Types>;

    /// The outputs by way of simpler ops, of inputs that have been checked. No chain of these may lead back here.
    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>>;

    /// The gradients of the inputs, given that of the first output. By default, those of the decomposition.
    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        call.through_decomposition()
    }

    /// Whether [`Composite::gradient`] reads this value, when the `wanted` inputs get a gradient.
    fn gradient_reads(&self, value: Value, _wanted: &[bool]) -> bool {
        matches!(value, Value::Input(_))
    }
}

/// A `match` on an [`Op`] whose first arm serves every composite, and binds it as a [`Composite`]. The arms that follow
/// must name all the other ops.
macro_rules! match_op {
    ($op:expr, $composite:ident => $body:expr, $($others:tt)*) => {{
        use $crate::composite::*;
        use $crate::op::Op;
        match $op {
            &Op::ArgReduce { axis, max, last } => { let $composite = &arg_reduce::ArgReduce { axis, max, last }; $body }
            Op::Attention(own) => { let $composite = &attention::Attend(own, None); $body }
            Op::AttentionGrad(own, scoring) => { let $composite = &attention_grad::AttentionGrad(own, scoring); $body }
            Op::AttentionWith(own, scoring) => { let $composite = &attention::Attend(own, Some(scoring)); $body }
            Op::BlockMatMul($composite) => $body,
            Op::Chain(layers) => { let $composite = &fused::Chain(layers); $body }
            Op::Conv(own) => { let $composite = &conv::Forward(own); $body }
            Op::ConvTranspose(own) => { let $composite = &conv::Transposed(own); $body }
            Op::ConvWeightsGrad { conv: own, size } => { let $composite = &conv::WeightsGrad(own, size); $body }
            Op::Dequantize => { let $composite = &quantise::Dequantize; $body }
            Op::Fused(own) => { let $composite = &**own; $body }
            Op::IntConv(own) => { let $composite = &integer::IntConv(own); $body }
            Op::IntMatMul => { let $composite = &integer::IntMatMul; $body }
            Op::Norm($composite) => $body,
            Op::NormGrad(own) => { let $composite = &norm::NormGrad(own); $body }
            Op::Pad($composite) => $body,
            Op::Pool($composite) => $body,
            Op::PoolGrad(own) => { let $composite = &pool::PoolGrad(own); $body }
            Op::Quantize => { let $composite = &quantise::Quantize; $body }
            Op::Recurrent(own) => { let $composite = &**own; $body }
            &Op::Resample { axis } => { let $composite = &resample::Resample { axis }; $body }
            Op::Sample => { let $composite = &sample::Sample; $body }
            &Op::Softmax { axis, log } => { let $composite = &softmax::Softmax { axis, log }; $body }
            Op::Sparse($composite) => $body,
            &Op::TableMatMul { block } => { let $composite = &block_matmul::Table { block }; $body }
            Op::TopK($composite) => $body,
            $($others)*
        }
    }};
}
pub(crate) use match_op;

/// The ops that only core runs, as a pattern. No backend is asked for a kernel for them.
macro_rules! core_op {
    () => {
        Op::Input
            | Op::Constant(_)
            | Op::Values { .. }
            | Op::Iota(_)
            | Op::Identity
            | Op::Invalid(_)
            | Op::View(_)
            | Op::Concat { .. }
            | Op::If(_)
            | Op::Loop(_)
            | Op::Custom(_)
            | Op::Deferred(_)
    };
}
pub(crate) use core_op;

/// The ops that the host has kernels for, as a pattern: the five primitives, running sums and sorting.
macro_rules! host_op {
    () => {
        Op::Map(_)
            | Op::Reduce { .. }
            | Op::MatMul
            | Op::Gather { .. }
            | Op::Scatter { .. }
            | Op::CumSum { .. }
            | Op::ArgSort { .. }
    };
}
pub(crate) use host_op;

/// The outputs of an op that has one.
fn one<T>(output: Result<T>) -> Result<Outputs<T>> {
    Ok(smallvec![output?])
}

/// `x` in a type that is wide enough to sum in.
fn widen<T: Ops>(x: &T) -> Result<T> {
    x.cast(x.element_type()?.accumulator())
}

/// Applies `op`, already checked against `inputs`, by way of simpler ops. `None` if it is not a composite.
pub(crate) fn decompose<T: Ops>(op: &Op, inputs: &[&T]) -> Result<Option<Outputs<T>>> {
    match_op!(op, composite => composite.decompose(inputs).map(Some), core_op!() | host_op!() => Ok(None))
}

/// Applies `op` in `f32`, if its floats are of one narrower type and `backend` has a kernel for them only as `f32`.
pub(crate) fn in_f32<T: Ops>(op: &Op, inputs: &[&T], backend: &dyn Backend) -> Result<Option<Outputs<T>>> {
    let mut types = inputs.iter().map(|input| input.tensor_type()).collect::<Result<Vec<_>>>()?;
    let narrow = types.iter().map(|ty| ty.dtype).find(|dtype| *dtype != dtype.accumulator());
    let computes =
        !matches!(op, Op::Map(_) | Op::Gather { .. } | Op::Scatter { .. } | Op::Fused(_) | Op::Chain(_) | Op::Quantize);
    // The result would not have the type of a narrow cache. Its decomposition widens that.
    let is_mixed = matches!((op, &types[..]), (Op::AttentionWith(..), [q, k, ..]) if q.dtype != k.dtype);
    let Some(narrow) = narrow.filter(|_| computes && !is_mixed) else { return Ok(None) };
    types.iter_mut().for_each(|ty| ty.dtype = ty.dtype.accumulator());
    if !has_kernel(backend, op, &types)? {
        return Ok(None);
    }
    let wide = inputs.iter().zip(&types).map(|(input, ty)| input.cast(ty.dtype)).collect::<Result<Vec<_>>>()?;
    let restore = |output: T| if output.element_type()? == DType::F32 { output.cast(narrow) } else { Ok(output) };
    T::apply_many(op.clone(), &wide.iter().collect::<Vec<_>>())?
        .into_iter()
        .map(restore)
        .collect::<Result<_>>()
        .map(Some)
}
