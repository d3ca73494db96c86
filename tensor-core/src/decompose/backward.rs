//! The composites that gradients are made of.

use super::conv::{padded_windows, patches, window_sizes};
use crate::op::{Conv, Norm, Pool, PoolKind, Reduction};
use crate::prelude::*;
use crate::{Dim, Result};

pub(super) fn conv_weights<T: Ops>(conv: &Conv, size: &[Dim], x: &T, grad: &T) -> Result<T> {
    let (groups, outputs) = (Dim::from(conv.groups), grad.dim(1)?);
    let grad = grad.flatten(2, -1)?.reshape_axes(1..2, [&groups, &outputs.div_floor(&groups)])?;
    let products = grad.matmul(&patches(conv, x, size)?.t()?)?.reduce(Reduction::Sum, 0, false)?;
    products.reshape_axes(0..3, [&outputs, &x.dim(1)?.div_floor(&groups)].into_iter().chain(size))
}

pub(super) fn pool<T: Ops>(pool: &Pool, x: &T, grad: &T) -> Result<T> {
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
    Ok(spread)
}

pub(super) fn norm<T: Ops>(norm: &Norm, x: &T, grad: &T, scale: Option<&T>) -> Result<T> {
    let (dtype, axes) = (x.element_type()?, x.ndim()? - norm.axes..x.ndim()?);
    let centred = |x: T| if norm.centre { x.sub(x.mean(axes.clone(), true)) } else { Ok(x) };
    let x = centred(x.cast(dtype.accumulator())?)?;
    let inverse = x.square()?.mean(axes.clone(), true)?.add(norm.epsilon)?.rsqrt()?;
    let normalised = x.mul(&inverse)?;
    let grad = scale.map_or_else(|| Ok(grad.clone()), |scale| grad.mul(scale))?.cast(dtype.accumulator())?;
    let along = grad.mul(&normalised)?.mean(axes.clone(), true)?;
    centred(grad)?.sub(normalised.mul(along))?.mul(inverse)?.cast(dtype)
}
