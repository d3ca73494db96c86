//! Fourier transforms. A last axis of 1 holds real numbers, and one of 2 complex ones.

use std::f64::consts::TAU;

use num_traits::AsPrimitive;
use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};
use tensor_core::internal::DimExt;
use tensor_core::prelude::*;
use tensor_core::{Dim, Element, TensorType, Type, limits};

use crate::error::{bail, ensure};
use crate::ops::{Entry, op};
use crate::{Error, Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("DFT", 17, dft), op("STFT", 17, stft)];

/// The longest series that a device transforms itself, with a matrix of 8 MB. Speech models' frames are shorter.
const MAX_MATRIX: usize = 512;

/// `[.., len, 2]`: the series along the last axis but one, cut or padded with zeros.
fn complex(x: &Expr, len: &Dim) -> Result<Expr> {
    let kept = x.narrow(-2, 0, x.dim(-2)?.min(len))?;
    kept.pad([(0, len - kept.dim(-2)?), (0, -x.dim(-1)? + 2)], 0)
}

/// Transforms of frames, each a stretch of a series times a window. An inverse one divides by the window's length.
#[derive(Clone, Copy)]
struct Transform {
    direction: FftDirection,
    /// The distance between frames. With none there is one frame, which is padded with zeros if the series is short.
    step: Option<usize>,
    /// Whether only the lower half of each spectrum is kept.
    is_onesided: bool,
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

    /// The spectra, in `f32` or `f64`.
    fn apply(self, node: &Node, series: &Expr, window: &Expr) -> Result<Expr> {
        let (dtype, shape) = (series.element_type()?.accumulator(), self.shape(&series.dims()?, &window.dim(0)?)?);
        ensure!(dtype.is_float(), DType, "expected floats, but got {}", series.ty());
        let compute = move |[series, window]: [Tensor; 2]| match dtype {
            DType::F64 => self.on_host::<f64>(&series, &window),
            _ => self.on_host::<f32>(&series, &window),
        };
        let ty = Type::from(TensorType::new(dtype, &shape)).loosened();
        let inputs = [&series.cast(dtype)?, &window.cast(dtype)?];
        let spectra = node.host_or(inputs, ty, compute, move |[series, window]| self.on_device(series, window))?;
        spectra.reshape_axes(0..shape.len(), shape)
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
        let fft = FftPlanner::<f64>::new().plan_fft(len, self.direction);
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

    /// The same for a device with memory of its own, if the frames are short and of a known length.
    fn on_device(self, series: &Expr, window: &Expr) -> Result<Option<Expr>> {
        let Ok(len @ 1..=MAX_MATRIX) = window.dim(0)?.size() else { return Ok(None) };
        let frames = match self.step {
            Some(step) => series.unfold(-2, len, step, 1)?.t()?,
            None => series.unsqueeze(-3)?,
        };
        let frames = complex(&frames, &len.into())?.mul(window.unsqueeze(1))?;
        let bins = if self.is_onesided { len / 2 + 1 } else { len };
        by_matrix(&frames, len, self.direction)?.narrow(-2, 0, bins)?.div(self.divisor(len)).map(Some)
    }

    fn divisor(self, len: usize) -> f64 {
        if self.direction == FftDirection::Inverse { len as f64 } else { 1.0 }
    }
}

/// The unscaled transform of `[.., len, 2]`, as one real product.
fn by_matrix(x: &Expr, len: usize, direction: FftDirection) -> Result<Expr> {
    let rank = x.ndim()?;
    let step = if direction == FftDirection::Forward { -TAU } else { TAU } / len as f64;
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
fn rectangle(len: &Dim) -> Result<Expr> {
    Expr::from(Tensor::scalar(1f32)).broadcast_to([len])
}

/// The whole spectrum of a real series of `len`, whose upper half is the conjugate of the lower in reverse.
fn mirrored(lower: &Expr, len: &Dim) -> Result<Expr> {
    let lower = complex(lower, &(len.div_floor(2) + 1))?;
    let conjugate = Expr::from(Tensor::vector([1.0, -1.0])).cast(lower.element_type()?)?;
    let upper = lower.narrow(-2, 1, (len - 1).div_floor(2))?.flip(-2)? * conjugate;
    Expr::concat(&[lower, upper], -2)
}

fn dft(node: &Node) -> Result<Expr> {
    let axis = match node.optional(2) {
        Some(_) => node.int(2)?,
        None => node.attr_or("axis", if node.opset() < 20 { 1 } else { -2 })?,
    };
    let (x, axis) = (node.input(0)?, node.input(0)?.axis(axis)?);
    ensure!(axis + 1 < x.ndim()?, Argument, "the last axis holds the parts of a number, so it cannot be transformed");
    let (series, is_onesided) = (x.move_axis(axis, -2)?, node.attr_or("onesided", false)?);
    let is_inverse = node.attr_or("inverse", false)?;
    let len = match node.optional(1) {
        Some(_) => node.dim(1)?,
        None if is_inverse && is_onesided => (x.dim(axis)? - 1) * 2,
        None => x.dim(axis)?,
    };
    let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let transform = Transform { direction, step: None, is_onesided: is_onesided && !is_inverse };
    let whole = |series: &Expr| transform.apply(node, series, &rectangle(&len)?)?.squeeze(-3);
    let y =
        if is_inverse && is_onesided { whole(&mirrored(&series, &len)?)?.narrow(-1, 0, 1)? } else { whole(&series)? };
    y.move_axis(-2, axis)?.cast(x.element_type()?)
}

fn stft(node: &Node) -> Result<Expr> {
    // PyTorch exports a real signal without its last axis.
    let signal = if node.input(0)?.ndim()? == 2 { node.input(0)?.unsqueeze(2)? } else { node.input(0)?.clone() };
    ensure!(signal.ndim()? == 3, Shape, "expected [batch, length, 1 or 2], but got {}", signal.ty());
    let len = match (node.optional(3), node.optional(2)) {
        (Some(_), _) => node.int(3)?.into(),
        (None, Some(window)) => window.dim(0)?,
        (None, None) => signal.dim(1)?,
    };
    let step = node.int(1)?;
    ensure!(step > 0, Argument, "frame_step must be positive, but is {step}");
    let window = node.optional(2).map_or_else(|| rectangle(&len), |window| window.broadcast_to([&len]))?;
    let (step, is_onesided) = (Some(Dim::from(step).size()?), node.attr_or("onesided", true)?);
    let transform = Transform { direction: FftDirection::Forward, step, is_onesided };
    transform.apply(node, &signal, &window)?.cast(signal.element_type()?)
}
