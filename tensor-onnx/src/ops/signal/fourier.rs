//! Fourier transforms. A last axis of 1 holds real numbers, and one of 2 complex ones.

use std::f64::consts::TAU;

use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};
use tensor_core::Dim;
use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("DFT", 17, dft), op("STFT", 17, stft)];

/// The longest series that a device transforms itself, with a matrix of 8 MB. Speech models' frames are shorter.
const MAX_MATRIX: usize = 512;

/// `[.., len, 2]` in `f64`: the series along the last axis but one, cut or padded with zeros.
fn complex(x: &Expr, len: &Dim) -> Result<Expr> {
    let parts = x.dim(-1)?;
    ensure!(
        parts.known().is_none_or(|parts| parts == 1 || parts == 2),
        Shape,
        "the last axis of {} must be 1 or 2",
        x.ty()
    );
    let kept = x.narrow(-2, 0, x.dim(-2)?.min(len))?.cast(DType::F64)?;
    kept.pad([(0, len - kept.dim(-2)?), (0, -parts + 2)], 0)
}

/// The unscaled transform of what [`complex`] gives.
fn transform(node: &Node, x: &Expr, direction: FftDirection) -> Result<Expr> {
    let compute = move |[x]: [Tensor; 1]| {
        let mut values: Vec<_> = x.to_vec::<f64>()?.chunks(2).map(|parts| Complex::new(parts[0], parts[1])).collect();
        if !values.is_empty() {
            FftPlanner::new().plan_fft(x.shape()[x.rank() - 2], direction).process(&mut values);
        }
        Tensor::from_vec(values.into_iter().flat_map(|value| [value.re, value.im]).collect(), x.shape())
    };
    let y = node.host_or([x], x.tensor_type()?, compute, move |[x]| by_matrix(x, direction))?;
    y.reshape_axes(x.ndim()? - 1..x.ndim()?, [2])
}

/// The transform as one real product, for short series of a known length.
fn by_matrix(x: &Expr, direction: FftDirection) -> Result<Option<Expr>> {
    let (Ok(len @ 1..=MAX_MATRIX), rank) = (x.dim(-2)?.size(), x.ndim()?) else { return Ok(None) };
    let step = if direction == FftDirection::Forward { -TAU } else { TAU } / len as f64;
    let entries = (0..2 * len).flat_map(|row| {
        (0..len).flat_map(move |bin| {
            let (sine, cosine) = ((row / 2 * bin % len) as f64 * step).sin_cos();
            if row % 2 == 0 { [cosine, sine] } else { [-sine, cosine] }
        })
    });
    let matrix = Expr::from(Tensor::from_vec(entries.collect(), &[2 * len, 2 * len])?);
    let series = x.reshape_axes(rank - 2..rank, [1, 2 * len])?;
    series.matmul(&matrix)?.reshape_axes(rank - 2..rank, [len, 2]).map(Some)
}

fn forward(node: &Node, x: &Expr, len: &Dim, is_onesided: bool) -> Result<Expr> {
    let y = transform(node, &complex(x, len)?, FftDirection::Forward)?;
    if is_onesided { y.narrow(-2, 0, len.div_floor(2) + 1) } else { Ok(y) }
}

/// The whole spectrum of a real series of `len`, whose upper half is the conjugate of the lower in reverse.
fn mirrored(lower: &Expr, len: &Dim) -> Result<Expr> {
    let lower = complex(lower, &(len.div_floor(2) + 1))?;
    let upper = lower.narrow(-2, 1, (len - 1).div_floor(2))?.flip(-2)? * Expr::from(Tensor::vector([1.0, -1.0]));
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
    let inverse =
        |spectrum: Expr| transform(node, &spectrum, FftDirection::Inverse)?.div(Expr::from_dim(&len, DType::F64));
    let y = match (is_inverse, is_onesided) {
        (false, _) => forward(node, &series, &len, is_onesided)?,
        (true, false) => inverse(complex(&series, &len)?)?,
        (true, true) => inverse(mirrored(&series, &len)?)?.narrow(-1, 0, 1)?,
    };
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
    let frames = signal.unfold(1, &len, Dim::from(node.int(1)?).size()?, 1)?.t()?;
    let frames = node.optional(2).map_or_else(|| Ok(frames.clone()), |window| frames.mul(window.unsqueeze(1)))?;
    forward(node, &frames, &len, node.attr_or("onesided", true)?)?.cast(signal.element_type()?)
}
