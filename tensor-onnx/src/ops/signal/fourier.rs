//! Fourier transforms. A last axis of 1 holds real numbers, and one of 2 complex ones.

use tensor_core::Dim;
use tensor_core::internal::{Transform, mirrored, rectangle};
use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("DFT", 17, dft), op("STFT", 17, stft)];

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
    let whole = |series: &Expr| transform.apply(series, &rectangle(&len)?)?.squeeze(-3);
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
    transform.apply(&signal, &window)?.cast(signal.element_type()?)
}
