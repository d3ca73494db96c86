//! Transforming frames on the host. Each is done alone and in `f64`, so nothing but the result grows with the signal.

use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::num_traits::AsPrimitive;
use rustfft::{Fft, FftDirection, FftPlanner};

use super::fourier::Transform;
use crate::backend::parallel;
use crate::{DType, Element, Error, Result, Tensor, limits};

/// A task has about this many samples: enough that its buffers cost next to nothing.
const TASK_SAMPLES: usize = 1 << 15;

enum Plan {
    /// For the lower half of the spectrum of real samples, which takes half the work.
    Real(Arc<dyn RealToComplex<f64>>),
    Complex(Arc<dyn Fft<f64>>),
}

/// What one task works in.
struct Buffers {
    samples: Vec<f64>,
    spectrum: Vec<Complex<f64>>,
    scratch: Vec<Complex<f64>>,
}

impl Plan {
    fn buffers(&self) -> Buffers {
        let (samples, bins, scratch) = match self {
            Self::Real(fft) => (fft.len(), fft.complex_len(), fft.get_scratch_len()),
            Self::Complex(fft) => (0, fft.len(), fft.get_inplace_scratch_len()),
        };
        Buffers {
            samples: vec![0.0; samples],
            spectrum: vec![Complex::ZERO; bins],
            scratch: vec![Complex::ZERO; scratch],
        }
    }

    /// Leaves in `buffers` the spectrum of the start of `series`, whose numbers have so many `parts`, times `window`.
    fn transform<T: Copy + Into<f64>>(
        &self,
        series: &[T],
        parts: usize,
        window: &[f64],
        buffers: &mut Buffers,
    ) -> Result<()> {
        let Buffers { samples, spectrum, scratch } = buffers;
        let filled = window.len().min(series.len() / parts);
        match self {
            Self::Real(fft) => {
                for ((place, &sample), weight) in samples.iter_mut().zip(series).zip(window) {
                    *place = sample.into() * weight;
                }
                samples[filled..].fill(0.0);
                fft.process_with_scratch(samples, spectrum, scratch).map_err(|cause| Error::Shape(cause.to_string()))
            }
            Self::Complex(fft) => {
                for ((place, sample), &weight) in spectrum.iter_mut().zip(series.chunks_exact(parts)).zip(window) {
                    let imaginary = sample.get(1).map_or(0.0, |&part| part.into());
                    *place = Complex::new(sample[0].into(), imaginary).scale(weight);
                }
                spectrum[filled..].fill(Complex::ZERO);
                fft.process_with_scratch(spectrum, scratch);
                Ok(())
            }
        }
    }
}

/// The spectra, of `shape`, of a series and a window of one type, `f32` or `f64`.
pub(super) fn spectra(transform: Transform, series: &Tensor, window: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let fill = if series.dtype() == DType::F64 { fill::<f64> } else { fill::<f32> };
    let mut spectra = Tensor::filled_by(series.dtype(), shape, |_| ())?;
    if !spectra.is_empty() {
        fill(transform, &series.contiguous()?, window, &mut spectra)?;
    }
    Ok(spectra)
}

fn fill<T>(transform: Transform, series: &Tensor, window: &Tensor, spectra: &mut Tensor) -> Result<()>
where
    T: Element + bytemuck::Pod + Into<f64>,
    f64: AsPrimitive<T>,
{
    let ([frames, bins, _], [samples, parts]) = (last_sizes(spectra), last_sizes(series));
    let (device, len, count) = (series.device(), window.len(), spectra.len() / (2 * bins));
    let threads = parallel::threads_for(device, count.saturating_mul(len)).min(count);
    // Beside the result there are the window and the tables, and for each thread a frame and its scratch.
    limits::check_room((len as u64).saturating_mul((2 * (threads + 1) * size_of::<Complex<f64>>()) as u64))?;
    let plan = match transform {
        Transform { is_inverse: false, is_onesided: true, .. } if parts == 1 => {
            Plan::Real(RealFftPlanner::new().plan_fft_forward(len))
        }
        Transform { is_inverse: true, .. } => Plan::Complex(FftPlanner::new().plan_fft(len, FftDirection::Inverse)),
        _ => Plan::Complex(FftPlanner::new().plan_fft(len, FftDirection::Forward)),
    };
    let window = Vec::from_iter(window.to_vec::<T>()?.into_iter().map(Into::into));
    let (series, factor) = (series.as_slice::<T>()?, transform.divisor(len).recip());

    let per_task = TASK_SAMPLES.div_ceil(len);
    let tasks = spectra.as_mut_slice::<T>()?.chunks_mut(per_task * bins * 2).zip((0..).step_by(per_task));
    parallel::for_each(device, threads, tasks, |(results, first)| {
        let mut buffers = plan.buffers();
        for (result, index) in results.chunks_mut(bins * 2).zip(first..) {
            let row = &series[index / frames * samples * parts..][..samples * parts];
            let start = index % frames * transform.step.unwrap_or(0);
            plan.transform(&row[start * parts..], parts, &window, &mut buffers)?;
            for (place, bin) in result.as_chunks_mut().0.iter_mut().zip(&buffers.spectrum) {
                *place = [(bin.re * factor).as_(), (bin.im * factor).as_()];
            }
        }
        Ok(())
    })
    .map(drop)
}

fn last_sizes<const N: usize>(x: &Tensor) -> [usize; N] {
    std::array::from_fn(|axis| x.shape()[x.rank() - N + axis])
}
