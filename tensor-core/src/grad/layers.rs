//! Gradients of products, convolutions and normalisations.

use super::{Call, unbroadcast};
use crate::op::{Conv, Norm, Op, Sweep};
use crate::prelude::*;
use crate::{Dim, Result};

pub(super) fn matmul<T: Ops>(call: &Call<T>, side: usize) -> Result<T> {
    let (grad, other) = (call.grad, call.input(1 - side)?);
    if side == 0 {
        return unbroadcast(&grad.matmul(&other.t()?)?, call.shape(0));
    }
    // One matrix for a whole batch gets one product over all the rows, rather than a sum of many.
    if call.shape(1).len() == 2 {
        return other.flatten(0, -2)?.t()?.matmul(&grad.flatten(0, -2)?);
    }
    unbroadcast(&other.t()?.matmul(grad)?, call.shape(1))
}

/// The three convolution ops are the three derivatives of one form, which is linear in an image, in weights and in
/// the convolved image. Given any two, this gives the third.
pub(super) fn convolution<T: Ops>(call: &Call<T>, conv: &Conv, side: usize) -> Result<T> {
    let (grad, other, shape) = (call.grad, call.input(1 - side)?, call.shape(side));
    let weights = |image: &T, convolved: &T| {
        T::apply(Op::ConvWeightsGrad { conv: conv.clone(), size: shape[2..].into() }, &[image, convolved])
    };
    match (&call.rule.op, side) {
        (Op::Conv(_), 0) => image(conv, shape, other, grad),
        (Op::Conv(_), _) => weights(other, grad),
        (Op::ConvWeightsGrad { .. }, 0) => image(conv, shape, grad, other),
        (Op::ConvWeightsGrad { .. }, _) => other.conv(grad, None, conv),
        _ => {
            // A transpose may have negative padding, which a convolution may not: that part had no input.
            let cuts = conv.axes.iter().map(|sweep| (sweep.pad_before.min(0), sweep.pad_after.min(0)));
            let (grad, mut conv) = (grad.pad(cuts, 0)?, conv.clone());
            for sweep in &mut conv.axes {
                (sweep.pad_before, sweep.pad_after) = (sweep.pad_before.max(0), sweep.pad_after.max(0));
            }
            match side {
                0 => grad.conv(other, None, &conv),
                _ => T::apply(Op::ConvWeightsGrad { conv, size: shape[2..].into() }, &[&grad, other]),
            }
        }
    }
}

/// The gradient of an image of `shape`.
fn image<T: Ops>(conv: &Conv, shape: &[Dim], weights: &T, convolved: &T) -> Result<T> {
    let (size, counts) = (weights.dims()?, convolved.dims()?);
    let mut transposed = conv.clone();
    for (axis, sweep) in (2..).zip(&mut transposed.axes) {
        sweep.pad_after =
            (&counts[axis] - 1) * sweep.stride + sweep.span(&size[axis]) - &sweep.pad_before - &shape[axis];
    }
    // Without a stride this is a plain convolution, for which backends have their fastest methods.
    let turned = (2..).zip(&transposed.axes).map(|(axis, sweep)| {
        let reach = sweep.span(&size[axis]) - 1;
        let (pad_before, pad_after) = (&reach - &sweep.pad_before, reach - &sweep.pad_after);
        let is_plain = sweep.stride == 1 && pad_before.range().0 >= 0 && pad_after.range().0 >= 0;
        is_plain.then_some(Sweep { pad_before, pad_after, ..*sweep })
    });
    match turned.collect::<Option<_>>().filter(|_| conv.groups == 1) {
        Some(axes) => convolved.conv(&weights.flip(2..size.len())?.transpose(0, 1)?, None, &Conv { axes, groups: 1 }),
        None => convolved.conv_transpose(weights, None, &transposed),
    }
}

pub(super) fn softmax<T: Ops>(output: &T, grad: &T, axis: usize, log: bool) -> Result<T> {
    if log {
        return T::fuse([output, grad, &grad.sum(axis, true)?], |[y, grad, total]| grad - total * y.exp());
    }
    let total = T::fuse_sum([output, grad], axis, |[y, grad]| y * grad)?;
    T::fuse([output, grad, &total], |[y, grad, total]| y * (grad - total))
}

pub(super) fn norm<T: Ops>(call: &Call<T>, norm: &Norm, index: usize) -> Result<T> {
    let (x, grad) = (call.input(0)?, call.grad);
    match index {
        0 if call.rule.inputs.len() == 1 => T::apply(Op::NormGrad(*norm), &[x, grad]),
        0 => T::apply(Op::NormGrad(*norm), &[x, grad, call.input(1)?]),
        1 => {
            let leading = 0..x.ndim()? - call.shape(1).len();
            let sums = T::fuse_sum([&T::apply(Op::Norm(*norm), &[x])?, grad], leading, |[x, grad]| x * grad)?;
            unbroadcast(&sums, call.shape(1))
        }
        _ => unbroadcast(grad, call.shape(2)),
    }
}
