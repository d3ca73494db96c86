//! Pooling and its gradient, through padding and sliding windows.

use super::conv::unfolded;
use super::{Composite, one, widen};
use crate::error::ensure;
use crate::grad::{Call, InputGradients};
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::op::{Op, Pool, PoolKind, Reduction};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Dims, Result, TensorType};

/// [`Op::PoolGrad`].
pub(crate) struct PoolGrad<'a>(pub &'a Pool);

impl Composite for Pool {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x] = exactly("Pool", inputs)?;
        if self.kind != PoolKind::Max || !x.dtype.is_integer() {
            float("Pool", inputs)?;
        }
        typed(x.dtype, output_shape(self, &x.shape)?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let PoolKind::Mean { count_padding } = self.kind else {
            return one(reduce_windows(self, inputs[0], Reduction::Max, false));
        };
        let wide = widen(inputs[0])?;
        let sums = reduce_windows(self, &wide, Reduction::Sum, false)?;
        one(sums.div(window_sizes(self, &wide, count_padding))?.cast(inputs[0].element_type()?))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        call.each(|_| T::apply(Op::PoolGrad(self.clone()), &[call.input(0)?, call.grad]))
    }
}

impl Composite for PoolGrad<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x, grad] = exactly("PoolGrad", inputs)?;
        check_gradient(grad, &output_shape(self.0, &x.shape)?)?;
        typed(float("PoolGrad", inputs)?, x.shape.clone())
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let (pool, x, grad) = (self.0, inputs[0], inputs[1]);
        let (rank, shape) = (x.ndim()?, x.dims()?);
        let windows = padded_windows(pool, x, Reduction::Max, false)?;
        let mut spread = match pool.kind {
            PoolKind::Max => {
                let flat = windows.flatten(rank, -1)?;
                let is_first_largest = flat.argmax(-1, true)?.eq(flat.indices_along(-1))?;
                is_first_largest.where_(grad.unsqueeze(-1), 0)?.reshape_axes(0..rank + 1, windows.dims()?)?
            }
            PoolKind::Mean { count_padding } => {
                grad.div(window_sizes(pool, x, count_padding))?.along(0, 2 * rank - 2)?.broadcast_to(windows.dims()?)?
            }
        };
        for (axis, own) in pool.axes.iter().enumerate().rev().map(|(index, own)| (index + 2, own)) {
            let padded = &shape[axis] + &own.sweep.pad_before + &own.sweep.pad_after + &own.overhang;
            spread = spread.fold(axis, padded, own.sweep.stride, own.sweep.dilation)?;
            spread = spread.narrow(axis, &own.sweep.pad_before, &shape[axis])?;
        }
        one(Ok(spread))
    }
}

fn output_shape(pool: &Pool, x: &[Dim]) -> Result<Dims> {
    let rank = pool.axes.len() + 2;
    ensure!(x.len() == rank && rank > 2, Shape, "{}-D pooling needs rank {rank}, but got {x:?}", rank - 2);
    let mut shape = Dims::from(&x[..2]);
    for (axis, len) in pool.axes.iter().zip(&x[2..]) {
        let (low, high) = axis.overhang.range();
        ensure!(high >= 0 && low <= MAX_GEOMETRY, Argument, "the overhang {} is out of range", axis.overhang);
        shape.push(windows(&axis.sweep, &(len + &axis.overhang), &axis.size.into())?);
    }
    Ok(shape)
}

/// The windows of `x`, padded with what `op` ignores. If `is_padded`, only the overhang is added.
fn padded_windows<T: Ops>(pool: &Pool, x: &T, op: Reduction, is_padded: bool) -> Result<T> {
    let padding = pool.axes.iter().map(|axis| match is_padded {
        true => (0.into(), axis.overhang.clone()),
        false => (axis.sweep.pad_before.clone(), &axis.sweep.pad_after + &axis.overhang),
    });
    unfolded(
        x.pad(padding, op.identity(x.element_type()?))?,
        pool.axes.iter().map(|axis| (&axis.sweep, axis.size.into())),
    )
}

fn reduce_windows<T: Ops>(pool: &Pool, x: &T, op: Reduction, is_padded: bool) -> Result<T> {
    padded_windows(pool, x, op, is_padded)?.reduce(op, x.ndim()?..2 * x.ndim()? - 2, false)
}

/// How many elements count in each window over `x`.
fn window_sizes<T: Ops>(pool: &Pool, x: &T, count_padding: bool) -> Result<T> {
    let shape = x.dims()?;
    let counted = pool.axes.iter().zip(&shape[2..]).map(|(axis, len)| match count_padding {
        true => len + &axis.sweep.pad_before + &axis.sweep.pad_after,
        false => len.clone(),
    });
    let ones = x.scalar_like(1)?.broadcast_to([1.into(), 1.into()].into_iter().chain(counted))?;
    reduce_windows(pool, &ones, Reduction::Sum, count_padding)
}
