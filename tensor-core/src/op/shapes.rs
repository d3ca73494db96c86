//! The checks and the shape arithmetic that the ops' rules are made of. A `name` is that of the op, for errors.

use super::Sweep;
use crate::error::{bail, ensure};
use crate::{DType, Dim, Dims, Result, TensorType};

/// The most that a stride, dilation, padding or pooling window may be, so that index arithmetic cannot overflow.
pub(crate) const MAX_GEOMETRY: i64 = i32::MAX as i64;

/// The shape that two shapes broadcast to.
pub(crate) fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from(long);
    for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match size.broadcast(other) {
            Some(both) => *size = both,
            None => bail!(Shape, "cannot broadcast {a:?} with {b:?}: sizes {size} and {other} differ"),
        }
    }
    Ok(shape)
}

pub(crate) fn broadcast_all(inputs: &[TensorType]) -> Result<Dims> {
    inputs.iter().try_fold(Dims::new(), |shape, input| broadcast(&shape, &input.shape))
}

/// Whether `shape` may broadcast to exactly `target`.
pub(crate) fn fills(shape: &[Dim], target: &[Dim]) -> bool {
    let fits = |(size, wanted): (&Dim, &Dim)| !(size.differs_from(&1.into()) && size.differs_from(wanted));
    shape.len() <= target.len() && shape.iter().rev().zip(target.iter().rev()).all(fits)
}

pub(crate) fn agree(a: &[Dim], b: &[Dim]) -> bool {
    agree_except(a, b, usize::MAX)
}

pub(crate) fn agree_except(a: &[Dim], b: &[Dim], axis: usize) -> bool {
    a.len() == b.len() && a.iter().zip(b).enumerate().all(|(index, (a, b))| index == axis || !a.differs_from(b))
}

/// The more useful of two sizes that must be equal.
pub(crate) fn better(a: &Dim, b: &Dim) -> Dim {
    if b.known().is_some() { b.clone() } else { a.clone() }
}

pub(crate) fn sizes(shape: &[Dim]) -> Result<Dims> {
    ensure!(shape.iter().all(|size| size.range().1 >= 0), Shape, "the shape {shape:?} has a negative size");
    Ok(shape.into())
}

pub(crate) fn resized(mut x: TensorType, axis: usize, size: impl Into<Dim>) -> Result<TensorType> {
    check_axis(&x, axis)?;
    x.shape[axis] = size.into();
    Ok(x)
}

pub(crate) fn check_axis(x: &TensorType, axis: usize) -> Result<()> {
    ensure!(axis < x.shape.len(), Shape, "axis {axis} is out of range for {x}");
    Ok(())
}

pub(crate) fn check_gradient(grad: &TensorType, output: &[Dim]) -> Result<()> {
    ensure!(agree(&grad.shape, output), Shape, "the gradient {grad} does not fit an output of shape {output:?}");
    Ok(())
}

pub(crate) fn check_ordered(name: &str, x: &TensorType, axis: usize) -> Result<()> {
    ensure!(x.dtype.is_real() || x.dtype == DType::String, DType, "{name} is not defined for {}", x.dtype);
    check_axis(x, axis)
}

pub(crate) fn check_indices(data: &TensorType, indices: &TensorType, axis: usize) -> Result<()> {
    let dtype = indices.dtype;
    ensure!(matches!(dtype, DType::I64 | DType::I32), DType, "indices must be i64 or i32, but are {dtype}");
    ensure!(data.shape.len() == indices.shape.len(), Shape, "the indices {indices} differ in rank from {data}");
    check_axis(data, axis)
}

pub(crate) fn same_dtype<'a>(name: &str, inputs: impl IntoIterator<Item = &'a TensorType>) -> Result<DType> {
    let mut dtypes = inputs.into_iter().map(|input| input.dtype);
    let first = dtypes.next().unwrap_or(DType::F32);
    match dtypes.find(|&dtype| dtype != first) {
        Some(other) => bail!(DType, "{name} needs operands of one type, but got {first} and {other}"),
        None => Ok(first),
    }
}

pub(crate) fn float<'a>(name: &str, inputs: impl IntoIterator<Item = &'a TensorType>) -> Result<DType> {
    let dtype = same_dtype(name, inputs)?;
    ensure!(dtype.is_float(), DType, "{name} needs floats, but got {dtype}");
    Ok(dtype)
}

pub(crate) fn matmul(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    let ([a_batch @ .., m, a_inner], [b_batch @ .., b_inner, n]) = (a, b) else {
        bail!(Shape, "cannot multiply {a:?} by {b:?}: both need at least two axes");
    };
    let fits = !a_inner.differs_from(b_inner);
    ensure!(fits, Shape, "cannot multiply {a:?} by {b:?}: inner sizes {a_inner} and {b_inner} differ");
    let Ok(mut shape) = broadcast(a_batch, b_batch) else {
        bail!(Shape, "cannot multiply {a:?} by {b:?}: the leading axes do not broadcast");
    };
    shape.extend([m.clone(), n.clone()]);
    Ok(shape)
}

pub(crate) fn check_sweep(sweep: &Sweep, size: &Dim, least_padding: i64) -> Result<()> {
    let within = |dim: &Dim, low: i64| dim.range().1 >= low && dim.range().0 <= MAX_GEOMETRY;
    let Sweep { stride, dilation, pad_before, pad_after } = sweep;
    let fits = [&stride.into(), &dilation.into(), size].iter().all(|dim| within(dim, 1));
    ensure!(fits, Argument, "size {size}, stride {stride} and dilation {dilation} must be from 1 to {MAX_GEOMETRY}");
    let fits = within(pad_before, least_padding) && within(pad_after, least_padding);
    ensure!(fits, Argument, "padding {pad_before} and {pad_after} must be from {least_padding} to {MAX_GEOMETRY}");
    Ok(())
}

pub(crate) fn windows(sweep: &Sweep, len: &Dim, size: &Dim) -> Result<Dim> {
    check_sweep(sweep, size, 0)?;
    let count = sweep.count(len, size);
    ensure!(count.range().1 >= 0, Shape, "a window that spans {} does not fit an axis of {len}", sweep.span(size));
    Ok(count)
}

/// The inputs of an op that takes exactly `N`.
pub(crate) fn exactly<'a, T, const N: usize>(name: &str, inputs: &'a [T]) -> Result<&'a [T; N]> {
    match inputs.try_into() {
        Ok(inputs) => Ok(inputs),
        Err(_) => bail!(Argument, "{name} cannot be applied to {} inputs", inputs.len()),
    }
}

/// The first `N` inputs of an op that takes up to `optional` more, and those.
pub(crate) fn at_least<'a, T, const N: usize>(
    name: &str,
    inputs: &'a [T],
    optional: usize,
) -> Result<(&'a [T; N], &'a [T])> {
    match inputs.split_first_chunk() {
        Some((needed, rest)) if rest.len() <= optional => Ok((needed, rest)),
        _ => bail!(Argument, "{name} cannot be applied to {} inputs", inputs.len()),
    }
}
