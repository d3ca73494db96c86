//! Continuing a tensor past its ends.

use smallvec::SmallVec;

use super::{Composite, one};
use crate::error::ensure;
use crate::grad::{Call, InputGradients, Value, zeros};
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::ops::PadMode;
use crate::prelude::*;
use crate::{Dim, Dims, Result, TensorType};

/// The parameters of [`Op::Pad`](crate::op::Op::Pad).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pad {
    /// For each axis, how many elements go before and after it. Neither may be negative.
    pub amounts: Vec<[Dim; 2]>,
    /// Where those come from. With `None`, the op takes their value as its second input.
    pub mode: Option<PadMode>,
}

impl Pad {
    /// The axes that may grow, each with its amounts.
    fn growing(&self) -> impl Iterator<Item = (usize, &[Dim; 2])> {
        self.amounts.iter().enumerate().filter(|(_, [before, after])| *before != 0 || *after != 0)
    }
}

impl Composite for Pad {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let ([x], fill) = at_least("Pad", inputs, 1)?;
        ensure!(fill.is_empty() == self.mode.is_some(), Argument, "Pad takes either a mode or a value");
        ensure!(self.amounts.len() == x.shape.len(), Shape, "cannot pad {} axes of {:?}", self.amounts.len(), x.shape);
        let mut shape = Dims::new();
        for (size, [before, after]) in x.shape.iter().zip(&self.amounts) {
            // Each amount is bounded on its own, so that their sum cannot wrap.
            let is_valid = |amount: &Dim| amount.range().1 >= 0 && amount.range().0 <= i64::MAX / 4;
            ensure!(
                is_valid(before) && is_valid(after),
                Shape,
                "cannot pad an axis of size {size} by {before} and {after}"
            );
            let has_source = self.mode.is_none() || *size != 0 || (before + after).range().0 <= 0;
            ensure!(has_source, Shape, "an empty axis of {x} has no elements to be padded with");
            shape.push(size + before + after);
        }
        ensure!(fill.iter().all(|fill| fills(&fill.shape, &shape)), Shape, "cannot pad {x} with {}", fill[0]);
        typed(same_dtype("Pad", inputs)?, shape)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(self.growing().try_fold(inputs[0].clone(), |x, (axis, amounts)| match self.mode {
            Some(mode) => x.index_select(axis, &sources(mode, x.dim(axis)?, amounts, &x)?),
            None => bordered(x, axis, amounts, inputs[1]),
        }))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        if call.is_wanted(1) {
            return call.through_decomposition();
        }
        let cut = |grad: T, (axis, amounts): (usize, &[Dim; 2])| {
            let size = &call.shape(0)[axis];
            let Some(mode) = self.mode else { return grad.narrow(axis, &amounts[0], size) };
            let mut shape = grad.dims()?;
            shape[axis] = size.clone();
            zeros(&grad, &shape)?.index_add(axis, &sources(mode, size.clone(), amounts, &grad)?, &grad)
        };
        call.each(|_| self.growing().try_fold(call.grad.clone(), cut))
    }

    fn gradient_reads(&self, value: Value, wanted: &[bool]) -> bool {
        matches!(value, Value::Input(_)) && wanted.get(1) == Some(&true)
    }
}

/// `x` between two borders of `fill`.
fn bordered<T: Ops>(x: T, axis: usize, [before, after]: &[Dim; 2], fill: &T) -> Result<T> {
    let border = |len: &Dim| {
        let mut shape = x.dims()?;
        shape[axis] = len.clone();
        fill.broadcast_to(shape)
    };
    let [before, after] = [before, after].map(|len| (*len != 0).then(|| border(len)));
    let parts = [before, Some(Ok(x.clone())), after].into_iter().flatten().collect::<Result<SmallVec<[T; 3]>>>()?;
    T::concat(&parts, axis)
}

/// For each place of a padded axis of `size`, the index of the element that it repeats. They lie beside `like`.
fn sources<T: Ops>(mode: PadMode, size: Dim, [before, after]: &[Dim; 2], like: &T) -> Result<T> {
    let number = |dim: Dim| T::from_dim(dim, DType::I64);
    let index = T::iota(&size + before + after)?.beside(like)?.sub(number(before.clone()))?;
    // A mirrored axis repeats with a period of its way there and back.
    let mirrored = |period: Dim, turn: Dim| {
        let phase = index.remainder(number(period.max(1)))?;
        phase.minimum(phase.rsub(number(turn)))
    };
    match mode {
        PadMode::Edge => index.clamp(0, number(size - 1)),
        PadMode::Wrap => index.remainder(number(size.max(1))),
        PadMode::Reflect => mirrored((&size - 1) * 2, (size - 1) * 2),
        PadMode::Symmetric => mirrored(&size * 2, size * 2 - 1),
    }
}
