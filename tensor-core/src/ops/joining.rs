//! Larger tensors made from smaller ones: joining, repeating and padding.

use std::borrow::Borrow;

use super::{Arg, Argument, Axis, Ops, Views};
use crate::error::{bail, ensure};
use crate::op::{Op, Pad};
use crate::{Dim, Dims, Result};

/// How [`Joining::pad_with`] continues a tensor past its ends. The examples extend `1 2 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PadMode {
    /// `1 1 | 1 2 3 | 3 3`
    Edge,
    /// `3 2 | 1 2 3 | 2 1`
    Reflect,
    /// `2 1 | 1 2 3 | 3 2`
    Symmetric,
    /// `2 3 | 1 2 3 | 1 2`
    Wrap,
}

/// Cuts off what negative padding removes from the last axes of `x`, and pads them by `mode` or with `fill`.
fn padded<T: Ops>(x: &T, padding: Vec<[Dim; 2]>, mode: Option<PadMode>, fill: Option<&T>) -> Result<T> {
    let Some(first) = x.ndim()?.checked_sub(padding.len()) else {
        bail!(Shape, "cannot pad {} axes of {:?}", padding.len(), x.dims()?);
    };
    let (mut x, mut amounts) = (x.clone(), vec![[0.into(), 0.into()]; first]);
    for (axis, [before, after]) in (first..).zip(padding) {
        if before.range().0 >= 0 && after.range().0 >= 0 {
            amounts.push([before, after]);
            continue;
        }
        // A cut that goes past the other end of the tensor eats into the padding there.
        let size = x.dim(axis)?;
        let total = &size + &before + &after;
        ensure!(total.range().1 >= 0, Shape, "cannot pad an axis of size {size} by {before} and {after}");
        let start = (-&before).clamp(0, &size);
        let len = ((&size + after.min(0)) - &start).max(0);
        let before = before.clamp(0, &total);
        amounts.push([before.clone(), total - before - &len]);
        x = x.narrow(axis, start, len)?;
    }
    if amounts.iter().flatten().all(|amount| *amount == 0) {
        return Ok(x);
    }
    T::apply(Op::Pad(Pad { amounts, mode }), &[&x].into_iter().chain(fill).collect::<Vec<_>>())
}

fn pairs(padding: impl IntoIterator<Item = (impl Into<Dim>, impl Into<Dim>)>) -> Vec<[Dim; 2]> {
    padding.into_iter().map(|(before, after)| [before.into(), after.into()]).collect()
}

/// Concatenation, repetition and padding.
pub trait Joining: Ops {
    /// Joins tensors along an axis that they have.
    fn concat(parts: &[impl Borrow<Self>], axis: impl Axis) -> Result<Self> {
        let parts: Vec<&Self> = parts.iter().map(Borrow::borrow).collect();
        let Some(first) = parts.first() else { bail!(Argument, "there are no tensors to join") };
        let axis = first.axis(axis)?;
        if parts.len() == 1 { Ok(Self::clone(first)) } else { Self::apply(Op::Concat { axis }, &parts) }
    }

    /// Joins tensors of one shape along a new axis.
    fn stack(parts: &[impl Borrow<Self>], axis: impl Axis) -> Result<Self> {
        Self::concat(&parts.iter().map(|part| part.borrow().unsqueeze(axis)).collect::<Result<Vec<_>>>()?, axis)
    }

    /// For each of some vectors, a view that repeats it to fill the grid that they span. Vector `i` runs along axis `i`,
    /// as with NumPy's `indexing="ij"`.
    fn meshgrid(vectors: &[impl Borrow<Self>]) -> Result<Vec<Self>> {
        let mut shape = Dims::new();
        for vector in vectors {
            let own = vector.borrow().dims()?;
            ensure!(own.len() == 1, Shape, "meshgrid needs vectors, but got {own:?}");
            shape.extend(own);
        }
        let spread = |(axis, vector): (usize, &Self)| vector.along(axis, shape.len())?.broadcast_to(&shape);
        vectors.iter().map(Borrow::borrow).enumerate().map(spread).collect()
    }

    /// Tiles the tensor, so many times along each axis. Extra counts add leading axes.
    fn repeat(&self, counts: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let counts: Dims = counts.into_iter().map(Into::into).collect();
        let Some(extra) = counts.len().checked_sub(self.ndim()?) else {
            bail!(Shape, "the counts {counts:?} are too few for {:?}", self.dims()?);
        };
        let sizes = self.along(extra, counts.len())?.dims()?;
        let pairs = || counts.iter().zip(&sizes);
        self.reshape_axes(0..self.ndim()?, sizes.iter().flat_map(|size| [1.into(), size.clone()]))?
            .broadcast_to(pairs().flat_map(|(count, size)| [count, size]))?
            .reshape_axes(0..2 * counts.len(), pairs().map(|(count, size)| count * size))
    }

    /// Repeats each element `count` times along an axis.
    fn repeat_interleave(&self, axis: impl Axis, count: impl Into<Dim>) -> Result<Self> {
        let (axis, mut shape) = (self.axis(axis)?, self.dims()?);
        shape.insert(axis + 1, count.into());
        self.unsqueeze(axis + 1)?.broadcast_to(shape)?.flatten(axis, axis + 1)
    }

    /// Moves elements `shift` places towards the end of an axis, bringing those that fall off round to the front.
    fn roll(&self, axis: impl Axis, shift: impl Into<Dim>) -> Result<Self> {
        let (size, shift) = (self.dim(axis)?, shift.into());
        let moved = (&shift - shift.div_floor(&size) * &size).clamp(0, &size);
        Self::concat(&[self.narrow(axis, &size - &moved, &moved)?, self.narrow(axis, 0, size - moved)?], axis)
    }

    /// Adds `(before, after)` copies of `value` to each of the last axes. Negative amounts cut.
    fn pad(
        &self,
        padding: impl IntoIterator<Item = (impl Into<Dim>, impl Into<Dim>)>,
        value: impl Arg<Self>,
    ) -> Result<Self> {
        let value = match value.argument()? {
            Argument::Scalar(number) => self.scalar_like(number)?,
            Argument::Borrowed(tensor) => tensor.clone(),
            Argument::Owned(tensor) => tensor,
        };
        padded(self, pairs(padding), None, Some(&value))
    }

    /// Adds `(before, after)` elements, taken from the tensor itself, to each of the last axes.
    fn pad_with(
        &self,
        padding: impl IntoIterator<Item = (impl Into<Dim>, impl Into<Dim>)>,
        mode: PadMode,
    ) -> Result<Self> {
        padded(self, pairs(padding), Some(mode), None)
    }
}

impl<T: Ops> Joining for T {}
