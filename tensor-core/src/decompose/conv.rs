//! Convolution and pooling, through padding and sliding windows.

use crate::op::{Conv, Pool, PoolKind, Reduction, Sweep};
use crate::prelude::*;
use crate::{Dim, Result};

/// `[n, c, ..]`, already padded, as `[n, c, windows.., sizes..]`.
fn windows<'a, T: Ops>(x: T, axes: impl Iterator<Item = (&'a Sweep, Dim)>) -> Result<T> {
    (2usize..).zip(axes).try_fold(x, |x, (axis, (sweep, size))| x.unfold(axis, size, sweep.stride, sweep.dilation))
}

/// Also serves integers.
pub(super) fn conv<T: Ops>(conv: &Conv, x: &T, w: &T) -> Result<T> {
    let (spatial, groups, w_shape) = (conv.axes.len(), Dim::from(conv.groups), w.dims()?);
    let padded = x.pad(conv.axes.iter().map(|sweep| (&sweep.pad_before, &sweep.pad_after)), 0)?;
    let patches = windows(padded, conv.axes.iter().zip(w_shape[2..].iter().cloned()))?;
    let counts = patches.dims()?[2..2 + spatial].to_vec();
    let depth = Dim::product(&w_shape[1..]);
    // [n, groups, channels and window, positions]
    let columns = patches
        .permute((0..2).chain(2 + spatial..2 + 2 * spatial).chain(2..2 + spatial).collect::<Vec<_>>())?
        .reshape_axes(1..2 + 2 * spatial, [&groups, &depth, &Dim::product(&counts)])?;
    let filters = w.reshape_axes(0..2 + spatial, [&groups, &w_shape[0].div_floor(&groups), &depth])?;
    filters.matmul(&columns)?.reshape_axes(1..4, [&w_shape[0]].into_iter().chain(&counts))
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

pub(super) fn pool<T: Ops>(pool: &Pool, x: &T) -> Result<T> {
    let (dtype, rank) = (x.element_type()?, x.ndim()?);
    let reduce = |x: &T, op: Reduction, is_padded: bool| {
        let padding = pool.axes.iter().map(|axis| match is_padded {
            true => (0.into(), axis.overhang.clone()),
            false => (axis.sweep.pad_before.clone(), &axis.sweep.pad_after + &axis.overhang),
        });
        let padded = x.pad(padding, op.identity(dtype))?;
        windows(padded, pool.axes.iter().map(|axis| (&axis.sweep, axis.size.into())))?.reduce(
            op,
            rank..2 * rank - 2,
            false,
        )
    };
    let PoolKind::Mean { count_padding } = pool.kind else { return reduce(x, Reduction::Max, false) };
    let wide = x.cast(dtype.accumulator())?;
    let counted = pool
        .axes
        .iter()
        .zip(&x.dims()?[2..])
        .map(|(axis, len)| match count_padding {
            true => len + &axis.sweep.pad_before + &axis.sweep.pad_after,
            false => len.clone(),
        })
        .collect::<Vec<Dim>>();
    let ones = wide.scalar_like(1)?.broadcast_to([1.into(), 1.into()].into_iter().chain(counted))?;
    reduce(&wide, Reduction::Sum, false)?.div(reduce(&ones, Reduction::Sum, count_padding))?.cast(dtype)
}
