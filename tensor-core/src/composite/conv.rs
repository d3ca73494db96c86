//! Convolution, its transpose and the gradient of its weights.
//!
//! The three are the derivatives of one form, which is linear in an image, in weights and in the convolved image. Given
//! any two, each gives the third, so their gradients are one another.

use smallvec::smallvec;

use super::{Composite, one};
use crate::error::ensure;
use crate::grad::{Call, InputGradients, Value};
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::op::{Conv, Op, Reduction, Sweep};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Dims, Result, TensorType};

/// [`Op::Conv`].
pub(crate) struct Forward<'a>(pub &'a Conv);

/// [`Op::ConvTranspose`].
pub(crate) struct Transposed<'a>(pub &'a Conv);

/// [`Op::ConvWeightsGrad`], with the weights' spatial sizes.
pub(crate) struct WeightsGrad<'a>(pub &'a Conv, pub &'a [Dim]);

impl Composite for Forward<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x, w] = exactly("Conv", inputs)?;
        typed(float("Conv", inputs)?, output_shape(self.0, &x.shape, &w.shape, false)?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(convolve(self.0, inputs[0], inputs[1]))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        call.each(|side| match side {
            0 => image_gradient(self.0, call.shape(0), call.input(1)?, call.grad),
            _ => weights_gradient(self.0, call.shape(1), call.input(0)?, call.grad),
        })
    }

    fn gradient_reads(&self, value: Value, wanted: &[bool]) -> bool {
        value.is_other_factor(wanted)
    }
}

impl Composite for Transposed<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x, w] = exactly("ConvTranspose", inputs)?;
        typed(float("ConvTranspose", inputs)?, output_shape(self.0, &x.shape, &w.shape, true)?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(convolve_transposed(self.0, inputs[0], inputs[1]))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        // A transpose may have negative padding, which a convolution may not: that part had no input.
        let cuts = self.0.axes.iter().map(|sweep| (sweep.pad_before.min(0), sweep.pad_after.min(0)));
        let (grad, mut conv) = (call.grad.pad(cuts, 0)?, self.0.clone());
        for sweep in &mut conv.axes {
            (sweep.pad_before, sweep.pad_after) = (sweep.pad_before.max(0), sweep.pad_after.max(0));
        }
        call.each(|side| match side {
            0 => grad.conv(call.input(1)?, None, &conv),
            _ => weights_gradient(&conv, call.shape(1), &grad, call.input(0)?),
        })
    }

    fn gradient_reads(&self, value: Value, wanted: &[bool]) -> bool {
        value.is_other_factor(wanted)
    }
}

impl Composite for WeightsGrad<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let (Self(conv, size), [x, grad]) = (self, exactly("ConvWeightsGrad", inputs)?);
        ensure!(x.shape.len() > 2 && grad.shape.len() > 2, Shape, "{x} and {grad} are not those of a convolution");
        let channels = [grad.shape[1].clone(), x.shape[1].div_floor(conv.groups)];
        let weights: Dims = channels.iter().chain(*size).cloned().collect();
        check_gradient(grad, &output_shape(conv, &x.shape, &weights, false)?)?;
        typed(float("ConvWeightsGrad", inputs)?, weights)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let (Self(conv, size), x, grad) = (self, inputs[0], inputs[1]);
        let (groups, outputs) = (Dim::from(conv.groups), grad.dim(1)?);
        let grad = grad.flatten(2, -1)?.reshape_axes(1..2, [&groups, &outputs.div_floor(&groups)])?;
        let products = grad.matmul(&patches(conv, x, size)?.t()?)?.reduce(Reduction::Sum, 0, false)?;
        one(products.reshape_axes(0..3, [&outputs, &x.dim(1)?.div_floor(&groups)].into_iter().chain(*size)))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        call.each(|side| match side {
            0 => image_gradient(self.0, call.shape(0), call.grad, call.input(1)?),
            _ => call.input(0)?.conv(call.grad, None, self.0),
        })
    }

    fn gradient_reads(&self, value: Value, wanted: &[bool]) -> bool {
        value.is_other_factor(wanted)
    }
}

pub(super) fn output_shape(conv: &Conv, x: &[Dim], w: &[Dim], transposed: bool) -> Result<Dims> {
    let (rank, groups) = (conv.axes.len() + 2, conv.groups);
    let fits = x.len() == rank && w.len() == rank && rank > 2;
    ensure!(fits, Shape, "a {}-D convolution needs rank {rank}, but got input {x:?} and weights {w:?}", rank - 2);
    let (channels, outputs) = if transposed { (w[0].clone(), &w[1] * groups) } else { (&w[1] * groups, w[0].clone()) };
    let fits = groups > 0 && !x[1].differs_from(&channels) && w[0].size().unwrap_or(0).is_multiple_of(groups);
    ensure!(fits, Shape, "the channels of input {x:?} do not fit weights {w:?} in {groups} groups");
    let mut shape: Dims = smallvec![x[0].clone(), outputs];
    for ((sweep, len), size) in conv.axes.iter().zip(&x[2..]).zip(&w[2..]) {
        shape.push(if transposed {
            check_sweep(sweep, size, -MAX_GEOMETRY)?;
            (len - 1) * sweep.stride + sweep.span(size) - &sweep.pad_before - &sweep.pad_after
        } else {
            windows(sweep, len, size)?
        });
    }
    sizes(&shape)
}

/// `[n, c, ..]`, already padded, as `[n, c, windows.., sizes..]`.
pub(super) fn unfolded<'a, T: Ops>(x: T, axes: impl Iterator<Item = (&'a Sweep, Dim)>) -> Result<T> {
    (2usize..).zip(axes).try_fold(x, |x, (axis, (sweep, size))| x.unfold(axis, size, sweep.stride, sweep.dilation))
}

/// What lies under each window of `size`, as `[n, groups, channels and window, positions]`.
fn patches<T: Ops>(conv: &Conv, x: &T, size: &[Dim]) -> Result<T> {
    let (spatial, groups) = (conv.axes.len(), Dim::from(conv.groups));
    let padded = x.pad(conv.axes.iter().map(|sweep| (&sweep.pad_before, &sweep.pad_after)), 0)?;
    let patches = unfolded(padded, conv.axes.iter().zip(size.iter().cloned()))?;
    let (depth, positions) =
        (x.dim(1)?.div_floor(&groups) * Dim::product(size), Dim::product(&patches.dims()?[2..2 + spatial]));
    patches
        .permute((0..2).chain(2 + spatial..2 + 2 * spatial).chain(2..2 + spatial).collect::<Vec<_>>())?
        .reshape_axes(1..2 + 2 * spatial, [groups, depth, positions])
}

/// Also serves integers.
pub(super) fn convolve<T: Ops>(conv: &Conv, x: &T, w: &T) -> Result<T> {
    let (groups, x_shape, w_shape) = (Dim::from(conv.groups), x.dims()?, w.dims()?);
    let counts = (2..).zip(&conv.axes).map(|(axis, sweep)| sweep.count(&x_shape[axis], &w_shape[axis]));
    let filters = w.flatten(1, -1)?.reshape_axes(0..1, [&groups, &w_shape[0].div_floor(&groups)])?;
    filters
        .matmul(&patches(conv, x, &w_shape[2..])?)?
        .reshape_axes(1..4, [w_shape[0].clone()].into_iter().chain(counts))
}

/// A convolution, by the flipped weights, of the input with zeros between its elements.
fn convolve_transposed<T: Ops>(conv: &Conv, x: &T, w: &T) -> Result<T> {
    let (groups, w_shape) = (Dim::from(conv.groups), w.dims()?);
    let (mut spread, mut padding) = (x.clone(), Vec::new());
    for (axis, sweep) in (2usize..).zip(&conv.axes) {
        let trailing = std::iter::repeat_n((0, 0), x.ndim()? - axis - 1);
        spread = spread.unsqueeze(axis + 1)?.pad([(0, sweep.stride - 1)].into_iter().chain(trailing), 0)?;
        spread = spread.flatten(axis, axis + 1)?;
        let span = sweep.span(&w_shape[axis]);
        padding.push((&span - 1 - &sweep.pad_before, span - sweep.stride - &sweep.pad_after));
    }
    let filters = w
        .flip(2..w_shape.len())?
        .reshape_axes(0..1, [&groups, &w_shape[0].div_floor(&groups)])?
        .transpose(1, 2)?
        .flatten(0, 1)?;
    let axes = conv.axes.iter().map(|sweep| Sweep { dilation: sweep.dilation, ..Sweep::new(1, 0) }).collect();
    spread.pad(padding, 0)?.conv(&filters, None, &Conv { axes, groups: conv.groups })
}

/// The gradient of weights of `shape`.
fn weights_gradient<T: Ops>(conv: &Conv, shape: &[Dim], image: &T, convolved: &T) -> Result<T> {
    T::apply(Op::ConvWeightsGrad { conv: conv.clone(), size: shape[2..].into() }, &[image, convolved])
}

/// The gradient of an image of `shape`.
fn image_gradient<T: Ops>(conv: &Conv, shape: &[Dim], weights: &T, convolved: &T) -> Result<T> {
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
