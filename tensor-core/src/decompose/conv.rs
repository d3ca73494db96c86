//! Convolution and pooling, through padding and sliding windows.

use crate::op::{Conv, Pool, PoolKind, Reduction, Sweep};
use crate::prelude::*;
use crate::{Dim, Result};

/// `[n, c, ..]`, already padded, as `[n, c, windows.., sizes..]`.
fn windows<'a, T: Ops>(x: T, axes: impl Iterator<Item = (&'a Sweep, Dim)>) -> Result<T> {
    (2usize..).zip(axes).try_fold(x, |x, (axis, (sweep, size))| x.unfold(axis, size, sweep.stride, sweep.dilation))
}

/// What lies under each window of `size`, as `[n, groups, channels and window, positions]`.
pub(super) fn patches<T: Ops>(conv: &Conv, x: &T, size: &[Dim]) -> Result<T> {
    let (spatial, groups) = (conv.axes.len(), Dim::from(conv.groups));
    let padded = x.pad(conv.axes.iter().map(|sweep| (&sweep.pad_before, &sweep.pad_after)), 0)?;
    let patches = windows(padded, conv.axes.iter().zip(size.iter().cloned()))?;
    let (depth, positions) =
        (x.dim(1)?.div_floor(&groups) * Dim::product(size), Dim::product(&patches.dims()?[2..2 + spatial]));
    patches
        .permute((0..2).chain(2 + spatial..2 + 2 * spatial).chain(2..2 + spatial).collect::<Vec<_>>())?
        .reshape_axes(1..2 + 2 * spatial, [groups, depth, positions])
}

/// Also serves integers.
pub(super) fn conv<T: Ops>(conv: &Conv, x: &T, w: &T) -> Result<T> {
    let (groups, x_shape, w_shape) = (Dim::from(conv.groups), x.dims()?, w.dims()?);
    let counts = (2..).zip(&conv.axes).map(|(axis, sweep)| sweep.count(&x_shape[axis], &w_shape[axis]));
    let filters = w.flatten(1, -1)?.reshape_axes(0..1, [&groups, &w_shape[0].div_floor(&groups)])?;
    filters
        .matmul(&patches(conv, x, &w_shape[2..])?)?
        .reshape_axes(1..4, [w_shape[0].clone()].into_iter().chain(counts))
}

/// A convolution, by the flipped weights, of the input with zeros between its elements.
pub(super) fn conv_transpose<T: Ops>(conv: &Conv, x: &T, w: &T) -> Result<T> {
    let (groups, w_shape) = (Dim::from(conv.groups), w.dims()?);
    let (mut spread, mut padding) = (x.clone(), Vec::new());
    for (axis, sweep) in (2usize..).zip(&conv.axes) {
        let trailing = std::iter::repeat_n((0, 0), x.ndim()? - axis - 1);
        spread = spread.unsqueeze(axis + 1)?.pad([(0, sweep.stride - 1)].into_iter().chain(trailing), 0)?;
        spread = spread.flatten(axis, axis + 1)?;
        let span = sweep.span(&w_shape[axis]);
        padding.push((&span - 1 - &sweep.pad_before, span - sweep.stride - &sweep.pad_after));
    }
    let filters = w
        .flip(2..w_shape.len())?
        .reshape_axes(0..1, [&groups, &w_shape[0].div_floor(&groups)])?
        .transpose(1, 2)?
        .flatten(0, 1)?;
    let axes = conv.axes.iter().map(|sweep| Sweep { dilation: sweep.dilation, ..Sweep::new(1, 0) }).collect();
    spread.pad(padding, 0)?.conv(&filters, None, &Conv { axes, groups: conv.groups })
}

/// The windows of `x`, padded with what `op` ignores. If `is_padded`, only the overhang is added.
pub(super) fn padded_windows<T: Ops>(pool: &Pool, x: &T, op: Reduction, is_padded: bool) -> Result<T> {
    let padding = pool.axes.iter().map(|axis| match is_padded {
        true => (0.into(), axis.overhang.clone()),
        false => (axis.sweep.pad_before.clone(), &axis.sweep.pad_after + &axis.overhang),
    });
    windows(
        x.pad(padding, op.identity(x.element_type()?))?,
        pool.axes.iter().map(|axis| (&axis.sweep, axis.size.into())),
    )
}

fn reduce_windows<T: Ops>(pool: &Pool, x: &T, op: Reduction, is_padded: bool) -> Result<T> {
    padded_windows(pool, x, op, is_padded)?.reduce(op, x.ndim()?..2 * x.ndim()? - 2, false)
}

/// How many elements count in each window over `x`.
pub(super) fn window_sizes<T: Ops>(pool: &Pool, x: &T, count_padding: bool) -> Result<T> {
    let shape = x.dims()?;
    let counted = pool.axes.iter().zip(&shape[2..]).map(|(axis, len)| match count_padding {
        true => len + &axis.sweep.pad_before + &axis.sweep.pad_after,
        false => len.clone(),
    });
    let ones = x.scalar_like(1)?.broadcast_to([1.into(), 1.into()].into_iter().chain(counted))?;
    reduce_windows(pool, &ones, Reduction::Sum, count_padding)
}

pub(super) fn pool<T: Ops>(pool: &Pool, x: &T) -> Result<T> {
    let PoolKind::Mean { count_padding } = pool.kind else { return reduce_windows(pool, x, Reduction::Max, false) };
    let wide = x.cast(x.element_type()?.accumulator())?;
    reduce_windows(pool, &wide, Reduction::Sum, false)?
        .binary(crate::op::Binary::Div, window_sizes(pool, &wide, count_padding))?
        .cast(x.element_type()?)
}
