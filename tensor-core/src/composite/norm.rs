//! Layer and RMS normalisation, and its gradient.

use super::{Composite, one, widen};
use crate::error::ensure;
use crate::grad::{Call, InputGradients, unbroadcast};
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::op::{Norm, Op};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Result, TensorType};

/// [`Op::NormGrad`].
pub(crate) struct NormGrad<'a>(pub &'a Norm);

impl Composite for Norm {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let ([x], affine) = at_least("Norm", inputs, 2)?;
        ensure!(self.axes <= x.shape.len(), Shape, "cannot normalise the last {} axes of {x}", self.axes);
        for factor in affine {
            ensure!(fills(&factor.shape, &x.shape), Shape, "the scale or bias {factor} does not fit {x}");
        }
        typed(float("Norm", inputs)?, x.shape.clone())
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(normalise(self, inputs[0], &inputs[1..]))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        call.each(|index| gradient(call, self, index))
    }
}

impl Composite for NormGrad<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let ([x, grad], scale) = at_least("NormGrad", inputs, 1)?;
        check_gradient(grad, &x.shape)?;
        float("NormGrad", inputs)?;
        self.0.infer(&[std::slice::from_ref(x), scale].concat())
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(input_gradient(self.0, inputs[0], inputs[1], inputs.get(2).copied()))
    }
}

fn normalise<T: Ops>(norm: &Norm, x: &T, affine: &[&T]) -> Result<T> {
    let axes = x.ndim()? - norm.axes..x.ndim()?;
    let mut y = widen(x)?;
    if norm.centre {
        y = y.sub(y.mean(axes.clone(), true))?;
    }
    y = y.div(y.square()?.mean(axes, true)?.add(norm.epsilon)?.sqrt())?;
    if let Some(scale) = affine.first() {
        y = y.mul(widen(*scale))?;
    }
    if let Some(bias) = affine.get(1) {
        y = y.add(widen(*bias))?;
    }
    y.cast(x.element_type()?)
}

fn gradient<T: Ops>(call: &Call<T>, norm: &Norm, index: usize) -> Result<T> {
    let (x, grad) = (call.input(0)?, call.grad);
    match index {
        0 if call.input_count() == 1 => T::apply(Op::NormGrad(*norm), &[x, grad]),
        0 => T::apply(Op::NormGrad(*norm), &[x, grad, call.input(1)?]),
        1 => {
            let leading = 0..x.ndim()? - call.shape(1).len();
            let sums = T::fuse_sum([&T::apply(Op::Norm(*norm), &[x])?, grad], leading, |[x, grad]| x * grad)?;
            unbroadcast(&sums, call.shape(1))
        }
        _ => unbroadcast(grad, call.shape(2)),
    }
}

fn input_gradient<T: Ops>(norm: &Norm, x: &T, grad: &T, scale: Option<&T>) -> Result<T> {
    let (dtype, axes) = (x.element_type()?, x.ndim()? - norm.axes..x.ndim()?);
    let centred = |x: T| if norm.centre { x.sub(x.mean(axes.clone(), true)) } else { Ok(x) };
    let x = centred(x.cast(dtype.accumulator())?)?;
    let inverse = x.square()?.mean(axes.clone(), true)?.add(norm.epsilon)?.rsqrt()?;
    let normalised = x.mul(&inverse)?;
    let grad = scale.map_or_else(|| Ok(grad.clone()), |scale| grad.mul(scale))?.cast(dtype.accumulator())?;
    let along = grad.mul(&normalised)?.mean(axes.clone(), true)?;
    centred(grad)?.sub(normalised.mul(along))?.mul(inverse)?.cast(dtype)
}
