//! The shapes of windows and of filters, in `f64`, for tensors and for graphs.

use std::f64::consts::TAU;

use crate::prelude::*;
use crate::{Dim, Result};

/// The amplitudes of a Hann window's harmonics.
pub const HANN: &[f64] = &[0.5, -0.5];
/// Those of a Hamming window.
pub const HAMMING: &[f64] = &[0.54, -0.46];
/// Those of a Blackman window.
pub const BLACKMAN: &[f64] = &[0.42, -0.5, 0.08];

/// The first `len` samples of the sum of harmonics with these amplitudes.
pub fn cosine_sum<T: Ops>(len: Dim, period: Dim, amplitudes: &[f64]) -> Result<T> {
    let angles = T::iota(len)?.cast(DType::F64)?.mul(TAU)?.div(T::from_dim(period, DType::F64)?)?;
    let add = |sum: T, (order, &amplitude): (usize, &f64)| sum.add(angles.mul(order)?.cos()?.mul(amplitude)?);
    amplitudes.iter().enumerate().try_fold(angles.scalar_like(0)?, add)
}

/// `[places, edges - 2]`: the heights of triangles, each over three successive edges. Either side may have no width.
pub fn triangles<T: Ops>(places: &T, edges: &T) -> Result<T> {
    let (count, place) = (edges.dim(0)? - 2, places.unsqueeze(1)?);
    let (start, peak, end) = (edges.narrow(0, 0, &count)?, edges.narrow(0, 1, &count)?, edges.narrow(0, 2, &count)?);
    let foot = place.lt(&peak)?.where_(start, end)?;
    let slope = peak.eq(&foot)?.where_(0, place.sub(&foot)?.div(peak.sub(&foot)?)?)?.relu()?;
    place.eq(peak)?.where_(1, slope)
}
