//! Fourier transforms on the host. A last axis of 1 holds real numbers, and one of 2 complex ones.

use rustfft::num_complex::Complex;
use rustfft::num_traits::AsPrimitive;
use rustfft::{FftDirection, FftPlanner};

use crate::error::{bail, ensure};
use crate::prelude::*;
use crate::{Dim, Element, Error, Result, limits};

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
    pub fn shape(self, series: &[Dim], len: &Dim) -> Result<Vec<Dim>> {
        let [batch @ .., samples, parts] = series else { bail!(Shape, "the shape {series:?} holds no series") };
        let has_parts = parts.known().is_none_or(|parts| parts == 1 || parts == 2);
        ensure!(has_parts, Shape, "the last axis of {series:?} must be 1 or 2");
        let frames = self.step.map_or(1.into(), |step| (samples - len).div_floor(step) + 1);
        ensure!(frames.range().1 >= 0, Shape, "a frame of {len} does not fit a signal of {samples}");
        ensure!(*len != 0, Shape, "a transform needs at least one sample");
        let bins = if self.is_onesided { len.div_floor(2) + 1 } else { len.clone() };
        Ok([batch, &[frames, bins, 2.into()]].concat())
    }

    /// The spectra of a series and a window of one type, `f32` or `f64`, in host memory.
    pub fn compute(self, series: &Tensor, window: &Tensor) -> Result<Tensor> {
        if series.dtype() == DType::F64 {
            self.on_host::<f64>(series, window)
        } else {
            self.on_host::<f32>(series, window)
        }
    }

    /// One frame at a time in `f64`, so that nothing but the result grows with the signal.
    fn on_host<T: Element + Into<f64>>(self, series: &Tensor, window: &Tensor) -> Result<Tensor>
    where
        f64: AsPrimitive<T>,
    {
        let shape = self.shape(&series.dims()?, &window.dim(0)?)?;
        let shape: Vec<usize> = shape.iter().map(Dim::size).collect::<Result<_>>()?;
        let (frames, bins) = (shape[shape.len() - 3], shape[shape.len() - 2]);
        let (samples, parts, len) = (series.dim(-2)?.size()?, series.dim(-1)?.size()?, window.len());
        let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        if count == 0 {
            return Tensor::zeros(&shape, T::DTYPE);
        }
        // Beside the result, the transform holds a frame, its scratch and its tables.
        let working_bytes = (len as u64).saturating_mul(3 * size_of::<Complex<f64>>() as u64);
        limits::check_room((count as u64).saturating_mul(size_of::<T>() as u64).saturating_add(working_bytes))?;
        let mut spectra = Vec::<T>::new();
        spectra.try_reserve_exact(count).map_err(|_| Error::Limit(format!("no memory for spectra of {shape:?}")))?;

        let (series, window) = (series.contiguous()?, window.contiguous()?);
        let (series, window) = (series.as_slice::<T>()?, window.as_slice::<T>()?);
        let direction = if self.is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let fft = FftPlanner::<f64>::new().plan_fft(len, direction);
        let mut frame = vec![Complex::ZERO; len];
        let mut scratch = vec![Complex::ZERO; fft.get_inplace_scratch_len()];
        let divisor = self.divisor(len);
        for index in 0..count / (bins * 2) {
            limits::check()?;
            let row = &series[index / frames * samples * parts..][..samples * parts];
            let start = index % frames * self.step.unwrap_or(0);
            frame.fill(Complex::ZERO);
            for ((place, sample), &weight) in frame.iter_mut().zip(row[start * parts..].chunks(parts)).zip(window) {
                let imaginary = sample.get(1).map_or(0.0, |&part| part.into());
                *place = Complex::new(sample[0].into(), imaginary).scale(weight.into());
            }
            fft.process_with_scratch(&mut frame, &mut scratch);
            spectra.extend(frame[..bins].iter().flat_map(|bin| [bin.re, bin.im].map(|part| (part / divisor).as_())));
        }
        Tensor::from_vec(spectra, &shape)
    }

    /// What the sums of a frame of `len` are divided by.
    pub fn divisor(self, len: usize) -> f64 {
        if self.is_inverse { len as f64 } else { 1.0 }
    }
}
