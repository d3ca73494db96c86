//! Fourier transforms. A last axis of 1 holds real numbers, and one of 2 complex ones.

use std::f64::consts::TAU;

use tensor_core::internal::Transform;
use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType, Type};

use crate::error::ensure;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("DFT", 17, dft), op("STFT", 17, stft)];

/// The longest series that a device transforms itself, with a matrix of 8 MB. Speech models' frames are shorter.
const MAX_MATRIX: usize = 512;

/// `[.., len, 2]`: the series along the last axis but one, cut or padded with zeros.
fn complex(x: &Expr, len: &Dim) -> Result<Expr> {
    let kept = x.narrow(-2, 0, x.dim(-2)?.min(len))?;
    kept.pad([(0, len - kept.dim(-2)?), (0, -x.dim(-1)? + 2)], 0)
}

/// The spectra, in `f32` or `f64`.
fn spectra(transform: Transform, node: &Node, series: &Expr, window: &Expr) -> Result<Expr> {
    let (dtype, shape) = (series.element_type()?.accumulator(), transform.shape(&series.dims()?, &window.dim(0)?)?);
    ensure!(dtype.is_float(), DType, "expected floats, but got {}", series.ty());
    let compute = move |[series, window]: [Tensor; 2]| transform.compute(&series, &window);
    let ty = Type::from(TensorType::new(dtype, &shape)).loosened();
    let inputs = [&series.cast(dtype)?, &window.cast(dtype)?];
    let spectra = node.host_or(inputs, ty, compute, move |[series, window]| on_device(transform, series, window))?;
    spectra.reshape_axes(0..shape.len(), shape)
}

/// The same for a device with memory of its own, if the frames are short and of a known length.
fn on_device(transform: Transform, series: &Expr, window: &Expr) -> Result<Option<Expr>> {
    let Ok(len @ 1..=MAX_MATRIX) = window.dim(0)?.size() else { return Ok(None) };
    let frames = match transform.step {
        Some(step) => series.unfold(-2, len, step, 1)?.t()?,
        None => series.unsqueeze(-3)?,
    };
    let frames = complex(&frames, &len.into())?.mul(window.unsqueeze(1))?;
    let bins = if transform.is_onesided { len / 2 + 1 } else { len };
    by_matrix(&frames, len, transform.is_inverse)?.narrow(-2, 0, bins)?.div(transform.divisor(len)).map(Some)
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
    let transform = Transform { is_inverse, step: None, is_onesided: is_onesided && !is_inverse };
    let whole = |series: &Expr| spectra(transform, node, series, &rectangle(&len)?)?.squeeze(-3);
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
    let transform = Transform { is_inverse: false, step, is_onesided };
    spectra(transform, node, &signal, &window)?.cast(signal.element_type()?)
}
