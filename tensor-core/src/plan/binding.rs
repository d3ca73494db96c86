//! What a step keeps from one run to the next, for as long as its sizes and strides stay the same.

use std::sync::Arc;

use super::run::Frame;
use super::{Plan, Step};
use crate::backend::Kernel;
use crate::backend::dispatch::Outline;
use crate::op::Op;
use crate::ops::Outputs;
use crate::tensor::layout::{Shape, Strides};
use crate::{Layout, Tensor};

/// The outcome of checking a step, and the very operands that it holds for.
#[derive(Default)]
pub(super) struct Binding {
    /// The step's symbolic parameters, and then each input's type, rank, sizes and strides. Kernels are safe because this
    /// is compared in full: equal signatures pass or fail a shape rule alike.
    signature: Vec<i64>,
    /// The op with those parameters, if it has any.
    instance: Option<Box<Op>>,
    pub state: State,
}

#[derive(Default)]
pub(super) enum State {
    #[default]
    Unbound,
    Kernel(Box<Launch>),
    /// A view's layout when its input's offset is 0, unless it has to copy.
    View(Option<Box<Layout>>),
    /// The shape of a concatenation or a scatter.
    Shaped(Box<Shape>),
    /// The value of a step that has no inputs.
    Generated(Box<Tensor>),
    /// The plans that the step has run, each with its state.
    Nested(Vec<(Arc<Plan>, Frame)>),
}

/// A kernel's outputs, and the kernel as it was bound to them.
pub(super) struct Launch {
    pub outlines: Outputs<Outline>,
    pub bound: Option<(Target, Arc<dyn Kernel>)>,
}

/// Where a kernel writes.
#[derive(PartialEq)]
pub(super) enum Target {
    /// As its outlines say.
    Outlined,
    /// Over one of its inputs, which has these strides.
    Input(Strides),
    /// Within another tensor, at these strides.
    Region(Strides),
}

impl Binding {
    /// Unbinds the step if it has other parameters or operands than last time. Gives its op, and what it has kept.
    #[inline]
    pub fn refresh<'a>(&'a mut self, step: &'a Step, registers: &[i64], inputs: &[&Tensor]) -> (&'a Op, &'a mut State) {
        let (mut expected, mut is_same) = (self.signature.iter(), !matches!(self.state, State::Unbound));
        describe(step, registers, inputs, |word| is_same &= expected.next() == Some(&word));
        if !is_same {
            self.signature.clear();
            describe(step, registers, inputs, |word| self.signature.push(word));
            (self.instance, self.state) = (step.instantiate(registers).map(Box::new), State::Unbound);
        }
        (self.instance.as_deref().unwrap_or(&step.op), &mut self.state)
    }
}

/// Calls `visit` with each word of a step's signature.
#[inline(always)]
fn describe(step: &Step, registers: &[i64], inputs: &[&Tensor], mut visit: impl FnMut(i64)) {
    step.parameters.iter().for_each(|&register| visit(registers[register]));
    for input in inputs {
        visit(input.dtype() as i64);
        visit(input.rank() as i64);
        for (&size, &stride) in input.shape().iter().zip(input.layout().strides()) {
            visit(size as i64);
            visit(stride as i64);
        }
    }
}

impl Step {
    /// The op with this run's values for its symbolic parameters, if it has any.
    pub(super) fn instantiate(&self, registers: &[i64]) -> Option<Op> {
        if self.parameters.is_empty() {
            return None;
        }
        let mut values = self.parameters.iter().map(|&register| registers[register]);
        let mut op = self.op.clone();
        op.visit_dims(&mut |dim| {
            if dim.known().is_none() {
                *dim = values.next().unwrap_or_default().into();
            }
        });
        Some(op)
    }
}
