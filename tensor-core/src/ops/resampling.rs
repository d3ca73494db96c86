//! Changing the size of axes by interpolation, one axis at a time.

use super::{Elementwise, Indexing, Ops, Reductions, Views};
use crate::error::{bail, ensure};
use crate::op::Op;
use crate::{DType, Dim, Dims, Result};

/// A curve that weighs samples by their distance.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Filter {
    /// A triangle: straight lines between neighbours.
    Linear,
    /// Keys' cubic convolution over four neighbours.
    Cubic {
        /// The slope at distance 1: -0.75 in PyTorch and OpenCV, -0.5 in Pillow.
        a: f64,
    },
}

impl Filter {
    /// The distance from which the weight is zero.
    pub fn radius(self) -> usize {
        match self {
            Self::Linear => 1,
            Self::Cubic { .. } => 2,
        }
    }

    /// The weight of a sample at each signed distance.
    pub fn weights<T: Ops>(self, distances: &T) -> Result<T> {
        let x = distances.abs()?;
        match self {
            Self::Linear => x.rsub(1)?.relu(),
            Self::Cubic { a } => {
                let near = x.mul(a + 2.0)?.sub(a + 3.0)?.mul(x.square())?.add(1)?;
                let far = x.sub(5)?.mul(&x)?.add(8)?.mul(&x)?.sub(4)?.mul(a)?;
                x.le(1)?.where_(near, x.lt(2)?.where_(far, 0))
            }
        }
    }
}

/// For each place along a resampled axis, the elements that it is a weighted sum of.
#[derive(Clone, Debug)]
pub struct Taps<T> {
    /// `[places, taps]` integers. Those outside the axis stand for its nearest end.
    pub indices: T,
    /// `[places, taps]` floats.
    pub weights: T,
}

impl<T: Ops> Taps<T> {
    /// Interpolation at a vector of positions, where element `i` lies at position `i`.
    pub fn new(positions: &T, filter: Filter) -> Result<Self> {
        let (indices, distances) = neighbours(positions, filter.radius().into())?;
        Ok(Self { indices, weights: filter.weights(&distances)? })
    }

    /// As [`Taps::new`], with the filter made `factor` times as wide, which keeps a shrunk axis from aliasing.
    /// `factor` is a single float from 1 to `bound`.
    pub fn widened(positions: &T, filter: Filter, factor: &T, bound: Dim) -> Result<Self> {
        let (indices, distances) = neighbours(positions, bound * filter.radius())?;
        Self { indices, weights: filter.weights(&distances.div(factor)?)? }.normalised()
    }

    /// Drops the taps outside an axis of `len`, and shares their weight among the others.
    pub fn within(self, len: impl Into<Dim>) -> Result<Self> {
        let is_inside = self.indices.ge(0)?.and(self.indices.lt(T::from_dim(len, self.indices.element_type()?)))?;
        Self { weights: is_inside.where_(self.weights, 0)?, ..self }.normalised()
    }

    /// `out[.., i, ..]` is the sum over `k` of `weights[i, k] * x[.., indices[i, k], ..]`.
    pub fn apply(&self, x: &T, axis: usize) -> Result<T> {
        T::apply(Op::Resample { axis }, &[x, &self.indices.cast(DType::I64)?, &self.weights.cast(result_type(x)?)?])
    }

    fn normalised(self) -> Result<Self> {
        let total = self.weights.sum(1, true)?;
        Ok(Self { weights: self.weights.div(total.eq(0)?.where_(1, &total))?, ..self })
    }
}

/// The type that [`Op::Resample`] makes of `x`.
fn result_type(x: &impl Ops) -> Result<DType> {
    x.element_type().map(|dtype| if dtype == DType::U8 { DType::F32 } else { dtype })
}

/// The `reach` indices on each side of each position, and their distances from it.
fn neighbours<T: Ops>(positions: &T, reach: Dim) -> Result<(T, T)> {
    let positions = positions.unsqueeze(1)?;
    let offsets = T::iota(&reach * 2)?.beside(&positions)?.sub(T::from_dim(reach - 1, DType::I64))?;
    let below = positions.floor()?;
    let distances = offsets.cast(positions.element_type()?)?.sub(positions.sub(&below))?;
    Ok((below.cast(DType::I64)?.add(offsets)?, distances))
}

/// How [`Resampling::resize`] interpolates. The modes and options are those of PyTorch's `interpolate`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize {
    filter: Option<Filter>,
    align_corners: bool,
    antialias: bool,
}

impl Resize {
    /// Element `i` is a copy of element `floor(i * old / new)`. The options do not apply.
    pub const NEAREST: Self = Self { filter: None, align_corners: false, antialias: false };
    /// Linear, bilinear or trilinear interpolation.
    pub const LINEAR: Self = Self { filter: Some(Filter::Linear), ..Self::NEAREST };
    /// Cubic or bicubic interpolation.
    pub const CUBIC: Self = Self { filter: Some(Filter::Cubic { a: -0.75 }), ..Self::NEAREST };

    /// Lines up the centres of the first and last elements, instead of their outer edges.
    pub fn align_corners(self) -> Self {
        Self { align_corners: true, ..self }
    }

    /// Averages over all the elements that a smaller result covers, with Pillow's filters.
    pub fn antialias(self) -> Self {
        let filter =
            self.filter.map(|filter| if filter == Filter::Linear { filter } else { Filter::Cubic { a: -0.5 } });
        Self { filter, antialias: true, ..self }
    }

    fn taps<T: Ops>(self, filter: Filter, x: &T, old: Dim, new: Dim) -> Result<Taps<T>> {
        let dtype = result_type(x)?;
        let (from, to) = match self.align_corners {
            true => ((&old - 1) * new.is_less(2).select(0, 1), (&new - 1).max(1)),
            false => (old.clone(), new.max(1)),
        };
        let step = T::from_dim(&from, dtype)?.div(T::from_dim(&to, dtype))?;
        let places = T::iota(new)?.beside(x)?.cast(dtype)?;
        if self.antialias {
            // PyTorch keeps the half-pixel shift here even when corners are aligned.
            let positions = places.add(0.5)?.mul(&step)?.sub(0.5)?;
            return Taps::widened(&positions, filter, &step.maximum(1)?, from.div_ceil(to).max(1))?.within(old);
        }
        let shift = if self.align_corners { 0.0 } else { 0.5 };
        Taps::new(&places.add(shift)?.mul(step)?.sub(shift)?, filter)
    }
}

/// Interpolation.
pub trait Resampling: Ops {
    /// Gives the last axes the sizes listed. Integers are interpolated as floats, then rounded and saturated.
    ///
    /// ```
    /// use tensor_core::{ops::Resize, prelude::*};
    ///
    /// let y = Tensor::vector([0.0f32, 4.0]).resize([5], Resize::LINEAR.align_corners())?;
    /// assert_eq!(y.to_vec::<f32>()?, [0.0, 1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    fn resize(&self, sizes: impl IntoIterator<Item: Into<Dim>>, how: Resize) -> Result<Self> {
        let (sizes, shape): (Dims, _) = (sizes.into_iter().map(Into::into).collect(), self.dims()?);
        let Some(first) = shape.len().checked_sub(sizes.len()) else {
            bail!(Shape, "the sizes {sizes:?} are too many for {shape:?}");
        };
        let dtype = self.element_type()?;
        let mut y = match how.filter {
            None => self.clone(),
            // A picture is read as it is, since a copy in floats would cost more than the resizing.
            Some(_) if dtype == DType::U8 => self.clone(),
            Some(_) if dtype.is_float() => self.cast(dtype.accumulator())?,
            Some(_) => self.cast(if dtype.bits() > 16 { DType::F64 } else { DType::F32 })?,
        };
        for (axis, new) in (first..).zip(sizes).filter(|(axis, new)| shape[*axis] != *new) {
            let old = shape[axis].clone();
            ensure!(old != 0, Shape, "cannot resize the empty axis {axis} of {shape:?} to {new}");
            y = match how.filter {
                Some(filter) => how.taps(filter, &y, old, new)?.apply(&y, axis)?,
                None => {
                    let scaled = Self::iota(&new)?.beside(&y)?.mul(Self::from_dim(old, DType::I64))?;
                    y.index_select(axis, &scaled.div_trunc(Self::from_dim(new.max(1), DType::I64))?)?
                }
            };
        }
        if y.element_type()?.is_float() && !dtype.is_float() { y.round()? } else { y }.cast(dtype)
    }
}

impl<T: Ops> Resampling for T {}
