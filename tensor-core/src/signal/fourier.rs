//! The Fourier transform of frames, as one function with a gradient. A last axis of 1 holds real numbers, and one of 2
//! complex ones.

use std::f64::consts::TAU;

use super::frames;
use crate::error::{bail, ensure};
use crate::op::hosted::{HostFunction, call};
use crate::op::shapes::exactly;
use crate::prelude::*;
use crate::{Dim, Result, TensorType, Type};

/// The longest series that a device transforms itself, with a matrix of 8 MB. Speech models' frames are shorter.
const MAX_MATRIX: usize = 512;

/// Transforms of frames, each a stretch of a series times a window. An inverse one divides by the window's length.
#[derive(Clone, Copy)]
pub struct Transform {
    /// Whether it goes from spectra to series.
    pub is_inverse: bool,
    /// The distance between frames. With none there is one frame, which is padded with zeros if the series is short.
    pub step: Option<usize>,
    /// Whether only the lower half of each spectrum is kept.
    pub is_onesided: bool,
}

impl Transform {
    /// `[.., frames, bins, 2]`, for series of `[.., samples, 1 or 2]` and frames of `len`.
    fn shape(self, series: &[Dim], len: &Dim) -> Result<Vec<Dim>> {
        let [batch @ .., samples, parts] = series else { bail!(Shape, "the shape {series:?} holds no series") };
        let has_parts = parts.known().is_none_or(|parts| parts == 1 || parts == 2);
        ensure!(has_parts, Shape, "the last axis of {series:?} must be 1 or 2");
        let frames = self.step.map_or(1.into(), |step| (samples - len).div_floor(step) + 1);
        ensure!(frames.range().1 >= 0, Shape, "a frame of {len} does not fit a signal of {samples}");
        ensure!(*len != 0, Shape, "a transform needs at least one sample");
        let bins = if self.is_onesided { len.div_floor(2) + 1 } else { len.clone() };
        Ok([batch, &[frames, bins, 2.into()]].concat())
    }

    /// The spectra of the frames of `series`, which are as long as `window`, in `f32` or `f64`.
    pub fn apply<T: Ops>(self, series: &T, window: &T) -> Result<T> {
        let (dtype, shape) = (series.element_type()?.accumulator(), self.shape(&series.dims()?, &window.dim(0)?)?);
        ensure!(dtype.is_float(), DType, "a Fourier transform needs floats, but got {}", series.tensor_type()?);
        call(self, &[&series.cast(dtype)?, &window.cast(dtype)?])?.reshape_axes(0..shape.len(), shape)
    }

    /// What the sums of a frame of `len` are divided by.
    pub(super) fn divisor(self, len: usize) -> f64 {
        if self.is_inverse { len as f64 } else { 1.0 }
    }

    /// `[.., frames, len, 1 or 2]`, before the window.
    fn frames(self, series: &Expr, len: &Dim) -> Result<Expr> {
        match self.step {
            Some(step) => series.unfold(-2, len, step, 1)?.t(),
            None => with_len(series, len)?.unsqueeze(-3),
        }
    }
}

impl HostFunction for Transform {
    fn name(&self) -> &str {
        if self.step.is_some() { "STFT" } else { "DFT" }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [series, window] = exactly(self.name(), inputs)?;
        let ty = Type::from(TensorType::new(series.dtype, self.shape(&series.shape, &window.shape[0])?));
        Ok(vec![ty.loosened().as_tensor()?.clone()])
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [series, window] = exactly(self.name(), inputs)?;
        let shape = self.shape(&series.dims()?, &window.dim(0)?)?;
        let shape: Vec<usize> = shape.iter().map(Dim::size).collect::<Result<_>>()?;
        Ok(vec![frames::spectra(*self, series, window, &shape)?])
    }

    /// A device multiplies by a matrix, if the frames are short and of a known length.
    fn compose(&self, inputs: &[Expr]) -> Result<Option<Expr>> {
        let [series, window] = exactly(self.name(), inputs)?;
        let Ok(len @ 1..=MAX_MATRIX) = window.dim(0)?.size() else { return Ok(None) };
        let frames = complex(&self.frames(series, &len.into())?)?.mul(window.unsqueeze(1))?;
        let bins = if self.is_onesided { len / 2 + 1 } else { len };
        by_matrix(&frames, len, self.is_inverse)?.narrow(-2, 0, bins)?.div(self.divisor(len)).map(Some)
    }

    /// The transform is linear, and its transpose is the one in the other direction, but for the factor of the length.
    fn gradients(&self, inputs: &[Expr], _: &Expr, grad: &Expr) -> Result<Vec<Expr>> {
        let [series, window] = exactly(self.name(), inputs)?;
        let (len, samples) = (window.dim(0)?, series.dim(-2)?);
        let grad = grad.reshape_axes(0..grad.ndim()?, self.shape(&series.dims()?, &len)?)?;
        let back = Self { is_inverse: !self.is_inverse, step: None, is_onesided: false };
        let turned = back.apply(&grad, &rectangle(&len)?)?.squeeze(-3)?.narrow(-1, 0, series.dim(-1)?)?;
        let factor = Expr::from_dim(&len, grad.element_type()?)?;
        let of_tapered = if self.is_inverse { turned.div(factor)? } else { turned.mul(factor)? };

        let of_frames = of_tapered.mul(window.unsqueeze(1))?;
        let of_series = match self.step {
            Some(step) => of_frames.t()?.fold(-2, samples, step, 1)?,
            None => with_len(&of_frames.squeeze(-3)?, &samples)?,
        };
        // The sum over the frames is left to the caller, as for any operand that was broadcast.
        Ok(vec![of_series, of_tapered.mul(self.frames(series, &len))?.sum(-1, false)?])
    }
}

/// The series along the last axis but one, cut or padded with zeros to `len`.
fn with_len<T: Ops>(x: &T, len: &Dim) -> Result<T> {
    let kept = x.narrow(-2, 0, x.dim(-2)?.min(len))?;
    kept.pad([(0, len - kept.dim(-2)?), (0, 0.into())], 0)
}

/// Real numbers with imaginary parts of 0, and complex ones as they are.
fn complex<T: Ops>(x: &T) -> Result<T> {
    x.pad([(0, -x.dim(-1)? + 2)], 0)
}

/// The unscaled transform of `[.., len, 2]`, as one real product.
fn by_matrix(x: &Expr, len: usize, is_inverse: bool) -> Result<Expr> {
    let rank = x.ndim()?;
    let step = if is_inverse { TAU } else { -TAU } / len as f64;
    let entries = (0..2 * len).flat_map(|row| {
        (0..len).flat_map(move |bin| {
            let (sine, cosine) = ((row / 2 * bin % len) as f64 * step).sin_cos();
            if row % 2 == 0 { [cosine, sine] } else { [-sine, cosine] }
        })
    });
    let matrix = Expr::from(Tensor::from_vec(entries.collect(), &[2 * len, 2 * len])?);
    let series = x.reshape_axes(rank - 2..rank, [1, 2 * len])?;
    series.matmul(&matrix.cast(x.element_type()?)?)?.reshape_axes(rank - 2..rank, [len, 2])
}

/// The window that changes nothing.
pub fn rectangle<T: Ops>(len: &Dim) -> Result<T> {
    T::lift(Tensor::scalar(1f32)).broadcast_to([len])
}

/// The whole spectrum of a real series of `len`, whose upper half is the conjugate of the lower in reverse.
pub fn mirrored<T: Ops>(lower: &T, len: &Dim) -> Result<T> {
    let lower = complex(&with_len(lower, &(len.div_floor(2) + 1))?)?;
    let conjugate = T::lift(Tensor::vector([1.0, -1.0])).cast(lower.element_type()?)?;
    let upper = lower.narrow(-2, 1, (len - 1).div_floor(2))?.flip(-2)?.mul(conjugate)?;
    T::concat(&[lower, upper], -2)
}
