//! The Fourier transforms that users call.

use super::fourier::{Transform, mirrored, rectangle};
use crate::error::{bail, ensure};
use crate::ops::Axis;
use crate::prelude::*;
use crate::{Dim, Result};

const FORWARD: Transform = Transform { is_inverse: false, step: None, is_onesided: false };
const INVERSE: Transform = Transform { is_inverse: true, ..FORWARD };
const REAL: Transform = Transform { is_onesided: true, ..FORWARD };

/// Where the windows' squares add up to less than this, a sample has been lost. It is PyTorch's bound.
const MIN_COVER: f64 = 1e-11;

/// `x` with an axis of its complex numbers moved next to their parts, and where that axis was.
fn series<T: Ops>(x: &T, axis: impl Axis) -> Result<(T, usize)> {
    let shape = x.dims()?;
    if shape.len() < 2 || shape[shape.len() - 1].known().is_some_and(|parts| parts != 1 && parts != 2) {
        bail!(
            Shape,
            "complex numbers need a last axis of 2 for their parts, but got {shape:?}: for real ones use `rfft`, or add a \
             last axis of 1"
        );
    }
    let axis = axis.resolve(shape.len() - 1)?;
    Ok((x.move_axis(axis, -2)?, axis))
}

fn along<T: Ops>(transform: Transform, x: &T, axis: impl Axis, len: Option<usize>) -> Result<T> {
    let (series, axis) = series(x, axis)?;
    let len = len.map_or(series.dim(-2)?, Dim::from);
    transform.apply(&series, &rectangle(&len)?)?.squeeze(-3)?.move_axis(-2, axis)?.cast(x.element_type()?)
}

fn check_frames<T: Ops>(window: &T, hop: usize) -> Result<()> {
    ensure!(window.ndim()? == 1, Shape, "the window must be a vector, but is {:?}", window.dims()?);
    ensure!(hop > 0, Argument, "the hop must be positive");
    Ok(())
}

/// Fourier transforms of floats, with the feature `signal`.
///
/// A complex number is a last axis of 2, which holds its real and imaginary parts, so all other methods and their
/// gradients apply. A last axis of 1 may stand for numbers with no imaginary part. `axis` does not count that axis: -1
/// is the one before it. With `len`, the series is cut or padded with zeros to that length. An inverse divides by it.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let spectrum = Tensor::vector([0.0f32, 1.0, 0.0, -1.0]).rfft(-1, None)?;
/// assert_eq!(spectrum.norm(2.0, -1, false)?.to_vec::<f32>()?, [0.0, 2.0, 0.0]);
/// assert_eq!(spectrum.irfft(-1, None)?.to_vec::<f32>()?, [0.0, 1.0, 0.0, -1.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub trait Fourier: Ops {
    /// The spectrum of complex numbers.
    fn fft(&self, axis: impl Axis, len: Option<usize>) -> Result<Self> {
        along(FORWARD, self, axis, len)
    }

    /// The complex numbers that have this spectrum.
    fn ifft(&self, axis: impl Axis, len: Option<usize>) -> Result<Self> {
        along(INVERSE, self, axis, len)
    }

    /// The first `len / 2 + 1` elements of the spectrum of real numbers, which have no axis of parts.
    fn rfft(&self, axis: impl Axis, len: Option<usize>) -> Result<Self> {
        along(REAL, &self.unsqueeze(-1)?, self.axis(axis)?, len)
    }

    /// The `len` real numbers whose [`Fourier::rfft`] this is. Without `len` their count is even.
    fn irfft(&self, axis: impl Axis, len: Option<usize>) -> Result<Self> {
        let (lower, axis) = series(self, axis)?;
        let len = len.map_or((lower.dim(-2)? - 1) * 2, Dim::from);
        ensure!(len.range().1 > 0, Shape, "a spectrum of {:?} cannot give {len} samples", self.dims()?);
        mirrored(&lower, &len)?.ifft(-1, None)?.select(-1, 0)?.move_axis(-1, axis)
    }

    /// The spectra of frames of real samples, which lie along the last axis. A frame starts every `hop` samples, and is
    /// multiplied by the window. The result is `[.., frames, window.len() / 2 + 1, 2]`.
    ///
    /// Nothing is padded. For frames that are centred, as PyTorch's are, first pad half a window on each side.
    fn stft(&self, window: &Self, hop: usize) -> Result<Self> {
        check_frames(window, hop)?;
        Transform { step: Some(hop), ..REAL }.apply(&self.unsqueeze(-1)?, window)?.cast(self.element_type()?)
    }

    /// The samples whose [`Fourier::stft`] is nearest to this, `(frames - 1) * hop + window.len()` of them. One that no
    /// window sees, such as the first with a Hann window, is 0. Cut off any padding afterwards.
    fn istft(&self, window: &Self, hop: usize) -> Result<Self> {
        check_frames(window, hop)?;
        let (ty, len) = (self.tensor_type()?, window.dim(0)?);
        let bins = len.div_floor(2) + 1;
        let frames = match &ty.shape[..] {
            [.., frames, own, _] if !own.differs_from(&bins) && *frames != 0 => frames,
            _ => bail!(Shape, "a window of {len} needs spectra of [.., frames, {bins}, 2], but got {ty}"),
        };
        let (wide, samples) = (ty.dtype.accumulator(), (frames - 1) * hop + &len);
        let window = window.cast(wide)?;
        let tapered = self.cast(wide)?.irfft(-1, Some(len.size()?))?.mul(&window)?;
        let cover = window.square()?.broadcast_to([frames, &len])?.fold(0, &samples, hop, 1)?;
        let is_lost = cover.lt(MIN_COVER)?;
        is_lost.where_(0, tapered.fold(-1, samples, hop, 1)?.div(is_lost.where_(1, cover)))?.cast(ty.dtype)
    }
}

impl<T: Ops> Fourier for T {}
