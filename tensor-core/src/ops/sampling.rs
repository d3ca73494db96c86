//! Reading an image at arbitrary positions.

use super::resampling::Filter;
use crate::error::{bail, ensure};
use crate::op::Op;
use crate::prelude::*;
use crate::{Dim, Result};

/// Each point has a tap for every combination of its neighbours on each axis. This allows cubic interpolation over five.
const MAX_TAPS: usize = 1024;

/// What lies beyond the edges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outside {
    /// Zeros.
    Zeros,
    /// The nearest element.
    Edge,
    /// The mirror image about the centre of the outermost element.
    Reflected,
    /// The mirror image about its outer side.
    Symmetric,
}

/// The indices and the weights, `[n, taps, points]`, of the neighbours of `[n, 1, points]` positions on an axis of `len`.
fn taps<T: Ops>(positions: &T, len: &Dim, filter: Option<Filter>, outside: Outside) -> Result<[T; 2]> {
    let (wide, radius) = (positions.element_type()?, filter.map_or(0, |filter| filter.radius() as i64));
    let number = |size: Dim| T::from_dim(size, wide);
    let offsets = Tensor::vector(Vec::from_iter((1 - radius).min(0)..=radius)).cast(wide)?.reshape([1, -1, 1])?;
    let index = if filter.is_some() { positions.floor()? } else { positions.round()? }.add(T::lift(offsets))?;
    let weight = match filter {
        Some(filter) => filter.weights(&positions.sub(&index)?)?,
        None => index.scalar_like(1)?.broadcast_to(index.dims()?)?,
    };
    let mirrored = |period: Dim, shift: i64| {
        let phase = index.remainder(number(period.max(1)))?;
        phase.minimum(phase.rsub(number(period - shift)))
    };
    let inside = match outside {
        Outside::Zeros | Outside::Edge => index.clamp(0, number(len - 1))?,
        Outside::Reflected => mirrored((len - 1) * 2, 0)?,
        Outside::Symmetric => mirrored(len * 2, 1)?,
    };
    let weight = if outside == Outside::Zeros { inside.sub(&index)?.abs()?.gt(0)?.where_(0, weight)? } else { weight };
    Ok([inside.cast(DType::I64)?, weight])
}

/// `[n, c, points]`: the values of `[n, c, ..]` at `[n, 1, points]` positions along each spatial axis, each perhaps scaled.
pub fn sample<T: Ops>(
    x: &T,
    positions: &[T],
    filter: Option<Filter>,
    outside: Outside,
    scales: Option<T>,
) -> Result<T> {
    let count = filter.map_or(1, |filter| 2 * filter.radius()).saturating_pow(positions.len() as u32);
    ensure!(count <= MAX_TAPS, Unsupported, "cannot interpolate over all axes of {}", x.tensor_type()?);
    let (sizes, mut joined) = (x.dims()?, None::<[T; 2]>);
    for (positions, len) in positions.iter().zip(&sizes[2..]) {
        let [index, weight] = taps(positions, len, filter, outside)?;
        joined = Some(match joined {
            None => [index, scales.iter().try_fold(weight, |weight, scales| weight.mul(scales))?],
            Some([outer_index, outer_weight]) => {
                let line = outer_index.mul(T::from_dim(len, DType::I64))?;
                [
                    line.unsqueeze(2)?.add(index.unsqueeze(1))?.flatten(1, 2)?,
                    outer_weight.unsqueeze(2)?.mul(weight.unsqueeze(1))?.flatten(1, 2)?,
                ]
            }
        });
    }
    let Some([indices, weights]) = joined else { bail!(Shape, "{} has no spatial axis", x.tensor_type()?) };
    T::apply(Op::Sample, &[&x.flatten(2, -1)?, &indices, &weights])
}

/// How [`Vision::grid_sample`] reads between and beyond the pixels. The modes and options are PyTorch's. Beyond the
/// edges lie zeros, unless an option says otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    filter: Option<Filter>,
    outside: Outside,
    align_corners: bool,
}

impl Sampling {
    /// The nearest pixel.
    pub const NEAREST: Self = Self { filter: None, outside: Outside::Zeros, align_corners: false };
    /// Linear interpolation along each axis.
    pub const LINEAR: Self = Self { filter: Some(Filter::Linear), ..Self::NEAREST };
    /// Cubic interpolation along each axis.
    pub const CUBIC: Self = Self { filter: Some(Filter::Cubic { a: -0.75 }), ..Self::NEAREST };

    /// Continues the image with its outermost pixels.
    pub fn border(self) -> Self {
        Self { outside: Outside::Edge, ..self }
    }

    /// Continues the image with its mirror images about -1 and 1.
    pub fn reflection(self) -> Self {
        Self { outside: Outside::Symmetric, ..self }
    }

    /// Puts -1 and 1 at the centres of the outermost pixels, instead of at their outer edges.
    pub fn align_corners(self) -> Self {
        Self { align_corners: true, ..self }
    }
}

pub(super) fn grid_sample<T: Ops>(x: &T, grid: &T, how: Sampling) -> Result<T> {
    let (rank, dtype) = (x.ndim()?, x.element_type()?);
    let fits = rank > 2 && grid.ndim()? == rank && !grid.dim(-1)?.differs_from(&(rank - 2).into());
    ensure!(fits, Shape, "the grid {} does not fit {}", grid.tensor_type()?, x.tensor_type()?);
    let outside = if how.outside == Outside::Symmetric && how.align_corners { Outside::Reflected } else { how.outside };

    let wide = if dtype.is_float() { dtype.accumulator() } else { DType::F64 };
    let points = grid.cast(wide)?.flatten(1, -2)?.unsqueeze(1)?;
    // The grid lists the last axis first, and spans each from -1 to 1.
    let along = |axis: usize| {
        let (span, len) = (points.select(3, rank - 1 - axis)?.add(1)?, T::from_dim(x.dim(axis)?, wide)?);
        if how.align_corners { span.div(2)?.mul(len.sub(1)) } else { span.mul(len)?.sub(1)?.div(2) }
    };
    let positions: Vec<T> = (2..rank).map(along).collect::<Result<_>>()?;
    let y = sample(&x.cast(wide)?, &positions, how.filter, outside, None)?;
    y.reshape_axes(2..3, &grid.dims()?[1..rank - 1])?.cast(dtype)
}
