//! Softmax and its logarithm.

use super::{Composite, one, widen};
use crate::grad::{Call, InputGradients, Value};
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Result, TensorType};

/// [`Op::Softmax`](crate::op::Op::Softmax).
pub(crate) struct Softmax {
    pub axis: usize,
    pub log: bool,
}

impl Composite for Softmax {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x] = exactly("Softmax", inputs)?;
        check_axis(x, self.axis)?;
        typed(float("Softmax", inputs)?, x.shape.clone())
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(softmax(inputs[0], self.axis, self.log))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        call.each(|_| gradient(call.output(0)?, call.grad, self.axis, self.log))
    }

    fn gradient_reads(&self, value: Value, _: &[bool]) -> bool {
        value == Value::Output(0)
    }
}

fn softmax<T: Ops>(x: &T, axis: usize, log: bool) -> Result<T> {
    let wide = widen(x)?;
    let shifted = wide.sub(wide.max(axis, true))?;
    let powers = shifted.exp()?;
    if !log {
        return powers.div(powers.sum(axis, true))?.cast(x.element_type()?);
    }
    // The 1 that the peak adds is kept out of the sum, where it would swallow a small rest.
    let is_peak = shifted.eq(0)?;
    let ties = is_peak.cast(wide.element_type()?)?.sum(axis, true)?.sub(1)?;
    let rest = is_peak.where_(powers.sub(1), &powers)?.sum(axis, true)?.add(ties)?;
    shifted.sub(rest.log1p())?.cast(x.element_type()?)
}

fn gradient<T: Ops>(output: &T, grad: &T, axis: usize, log: bool) -> Result<T> {
    if log {
        return T::fuse([output, grad, &grad.sum(axis, true)?], |[y, grad, total]| grad - total * y.exp());
    }
    let total = T::fuse_sum([output, grad], axis, |[y, grad]| y * grad)?;
    T::fuse([output, grad, &total], |[y, grad, total]| y * (grad - total))
}
