//! Gradients of the ops that move, pick, combine and multiply elements.

use super::{Call, InputGradients, unbroadcast, zeros};
use crate::error::bail;
use crate::op::{Axes, Reduction, View};
use crate::prelude::*;
use crate::{Dim, Dims, Result};

/// The gradient of a view's input, which has `shape`.
pub(super) fn view<T: Ops>(view: &View, shape: &[Dim], grad: &T) -> Result<T> {
    match view {
        View::Reshape(new) => grad.reshape_axes(0..new.len(), shape),
        View::Permute(axes) => {
            let mut back: Axes = (0..axes.len()).collect();
            axes.iter().enumerate().for_each(|(place, &axis)| back[axis] = place);
            grad.permute(back)
        }
        View::Broadcast(_) => unbroadcast(grad, shape),
        View::Slice { axis, start, len, step } if *step == 1 => {
            let trailing = std::iter::repeat_n((Dim::from(0), Dim::from(0)), shape.len() - axis - 1);
            grad.pad([(start.clone(), &shape[*axis] - start - len)].into_iter().chain(trailing), 0)
        }
        View::Slice { axis, start, len, step } => {
            let indices = T::iota(len)?.mul(T::from_dim(step, DType::I64))?.add(T::from_dim(start, DType::I64))?;
            zeros(grad, shape)?.index_add(*axis, &indices, grad)
        }
        View::Window { axis, step, dilation, .. } => grad.fold(*axis, &shape[*axis], *step, *dilation),
        View::Bitcast(_) => bail!(Unsupported, "Bitcast has no gradient rule"),
    }
}

pub(super) fn concat<T: Ops>(call: &Call<T>, axis: usize) -> Result<InputGradients<T>> {
    let parts = call.grad.split(axis, call.rule.inputs.iter().map(|ty| &ty.shape[axis]))?;
    call.each(|index| Ok(parts[index].clone()))
}

pub(super) fn gather<T: Ops>(call: &Call<T>, axis: usize) -> Result<T> {
    let mut spread: Dims = call.grad.dims()?;
    spread[axis] = call.shape(0)[axis].clone();
    unbroadcast(&zeros(call.grad, &spread)?.scatter_add(axis, call.input(1)?, call.grad)?, call.shape(0))
}

pub(super) fn scatter<T: Ops>(call: &Call<T>, axis: usize, combine: Option<Reduction>) -> Result<InputGradients<T>> {
    let (grad, indices) = (call.grad, call.input(1)?.broadcast_to(call.shape(2))?);
    let at_updates = |x: &T| x.gather(axis, &indices);
    let (of_data, of_updates) = match combine {
        Some(Reduction::Sum) => (grad.clone(), at_updates(grad)?),
        // Of the updates to one place, only the last is seen.
        None => {
            let turns = indices.indices_along(axis)?.broadcast_to(call.shape(2))?;
            let winners = turns.scalar_like(-1)?.broadcast_to(call.shape(0))?.scatter(axis, &indices, &turns)?;
            (winners.lt(0)?.where_(grad, 0)?, at_updates(&winners)?.eq(&turns)?.where_(at_updates(grad), 0)?)
        }
        Some(Reduction::Min | Reduction::Max) => {
            let (output, dtype) = (call.output(0)?, grad.element_type()?);
            let (kept, won) =
                (call.input(0)?.eq(output)?.cast(dtype)?, call.input(2)?.eq(at_updates(output))?.cast(dtype)?);
            let share = grad.div(kept.scatter_add(axis, &indices, &won)?)?;
            (share.mul(kept)?, at_updates(&share)?.mul(won)?)
        }
        Some(Reduction::Product) => {
            let (data, updates) = (Factors::of(call.input(0)?)?, Factors::of(call.input(2)?)?);
            let all = Factors {
                nonzero: data.nonzero.scatter_with(axis, &indices, &updates.nonzero, combine)?,
                zeros: data.zeros.scatter_add(axis, &indices, &updates.zeros)?,
            };
            let theirs = Factors { nonzero: at_updates(&all.nonzero)?, zeros: at_updates(&all.zeros)? };
            (grad.mul(all.without(&data))?, at_updates(grad)?.mul(theirs.without(&updates))?)
        }
    };
    call.each(|index| Ok(if index == 0 { of_data.clone() } else { of_updates.clone() }))
}

pub(super) fn reduce<T: Ops>(call: &Call<T>, op: Reduction, axes: &Axes) -> Result<T> {
    match op {
        Reduction::Sum => call.grad.broadcast_to(call.shape(0)),
        // Equal extremes share the gradient, as in PyTorch's `amax`.
        Reduction::Min | Reduction::Max => {
            let is_extreme = call.input(0)?.eq(call.output(0)?)?.cast(call.grad.element_type()?)?;
            call.grad.div(is_extreme.sum(axes, true))?.mul(is_extreme)
        }
        Reduction::Product => {
            let own = Factors::of(call.input(0)?)?;
            call.grad.mul(
                Factors { nonzero: own.nonzero.prod(axes, true)?, zeros: own.zeros.sum(axes, true)? }.without(&own),
            )
        }
    }
}

/// A product with its zeros counted apart, so that one factor can be divided out again.
struct Factors<T> {
    nonzero: T,
    zeros: T,
}

impl<T: Ops> Factors<T> {
    fn of(x: &T) -> Result<Self> {
        Ok(Self { nonzero: x.eq(0)?.where_(1, x)?, zeros: x.eq(0)?.cast(DType::I64)? })
    }

    fn without(&self, factor: &Self) -> Result<T> {
        self.zeros.eq(&factor.zeros)?.where_(self.nonzero.div(&factor.nonzero), 0)
    }
}

pub(super) fn matmul<T: Ops>(call: &Call<T>, side: usize) -> Result<T> {
    let (grad, other) = (call.grad, call.input(1 - side)?);
    if side == 0 {
        return unbroadcast(&grad.matmul(&other.t()?)?, call.shape(0));
    }
    // One matrix for a whole batch gets one product over all the rows, rather than a sum of many.
    if call.shape(1).len() == 2 {
        return other.flatten(0, -2)?.t()?.matmul(&grad.flatten(0, -2)?);
    }
    unbroadcast(&other.t()?.matmul(grad)?, call.shape(1))
}
