//! Each composite op in terms of simpler ones, for backends that have no kernel for it.

mod backward;
mod conv;
mod quantised;
mod sparse;
mod statistics;

use smallvec::smallvec;

use crate::backend::{Backend, Operand};
use crate::op::{Op, Stage};
use crate::ops::{Elementwise, Ops, Outputs};
use crate::{DType, Result};

/// Applies `op`, already checked against `inputs`, by way of simpler ops. `None` if it has no decomposition.
pub(crate) fn decompose<T: Ops>(op: &Op, inputs: &[&T]) -> Result<Option<Outputs<T>>> {
    let output = match (op, inputs) {
        (Op::Conv(conv), [x, w]) => conv::conv(conv, *x, w),
        (Op::ConvTranspose(conv), [x, w]) => conv::conv_transpose(conv, *x, w),
        (Op::Pool(pool), [x]) => conv::pool(pool, *x),
        (Op::Softmax { axis, log }, [x]) => statistics::softmax(*x, *axis, *log),
        (Op::Norm(norm), [x, affine @ ..]) => statistics::norm(norm, *x, affine),
        (Op::Attention(attention), [q, k, v, mask @ ..]) => {
            statistics::attention(attention, [*q, k, v], mask.first().copied())
        }
        (Op::ArgReduce { axis, max, last }, [x]) => statistics::arg_reduce(*x, *axis, *max, *last),
        (Op::Quantize, [x, scale, zero]) => quantised::quantize(*x, scale, zero),
        (Op::Dequantize, [q, scale, zero]) => quantised::dequantize(*q, scale, zero),
        (Op::IntMatMul, &[a, b, a_zero, b_zero]) => quantised::int_matmul([a, b, a_zero, b_zero]),
        (Op::IntConv(conv), &[x, w, x_zero, w_zero]) => quantised::int_conv(conv, [x, w, x_zero, w_zero]),
        (Op::BlockMatMul(format), [a, codes, scales, zeros @ ..]) => {
            quantised::block_matmul(format, [*a, codes, scales], zeros.first().copied())
        }
        (Op::ConvWeightsGrad { conv, size }, [x, grad]) => backward::conv_weights(conv, size, *x, grad),
        (Op::PoolGrad(pool), [x, grad]) => backward::pool(pool, *x, grad),
        (Op::NormGrad(norm), [x, grad, scale @ ..]) => backward::norm(norm, *x, grad, scale.first().copied()),
        (Op::Sparse(op), [a, b]) => sparse::sparse(op, *a, b),
        (Op::Fused(stages), _) => fused(stages, inputs),
        _ => return Ok(None),
    };
    Ok(Some(smallvec![output?]))
}

/// Applies `op` in `f32`, if its floats are of one narrower type and `backend` has a kernel for them only as `f32`.
pub(crate) fn in_f32<T: Ops>(op: &Op, inputs: &[&T], backend: &dyn Backend) -> Result<Option<Outputs<T>>> {
    let mut types = inputs.iter().map(|input| input.tensor_type()).collect::<Result<Vec<_>>>()?;
    let narrow = types.iter().map(|ty| ty.dtype).find(|dtype| *dtype != dtype.accumulator());
    let computes = !matches!(op, Op::Map(_) | Op::Gather { .. } | Op::Scatter { .. } | Op::Fused(_) | Op::Quantize);
    let Some(narrow) = narrow.filter(|_| computes) else { return Ok(None) };
    types.iter_mut().for_each(|ty| ty.dtype = ty.dtype.accumulator());
    if !backend.supports(op, &types.iter().map(Operand::from).collect::<Vec<_>>()) {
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

fn fused<T: Ops>(stages: &[Stage], inputs: &[&T]) -> Result<T> {
    let (first, mut rest) = inputs.split_at(stages[0].operands);
    stages[1..].iter().try_fold(T::apply(stages[0].op.clone(), first)?, |before, stage| {
        let own;
        (own, rest) = rest.split_at(stage.operands);
        T::apply(stage.op.clone(), &[&[&before], own].concat())
    })
}
