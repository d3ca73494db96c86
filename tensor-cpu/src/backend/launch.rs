//! The step from core's safe [`Kernel`] to the unsafe code behind it.
//!
//! Core alone gets this backend's kernels, since no other crate can name the backend's type. So all that
//! [`Kernel::run`] promises holds: the operands have been checked against the op, they lie within their buffers, and
//! the outputs are laid out as the kernel asked. That makes their [`View`]s valid.

use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::{Axes, Op};
use tensor_core::{Layout, Result, Tensor};

use crate::layout::View;
use crate::runtime::{Machine, catch_refusal};

pub(super) type Views<'a> = SmallVec<[View<'a>; 8]>;

/// Views of the inputs, and then of the outputs.
#[inline]
pub(super) fn views<'a>(inputs: &[&'a Tensor], outputs: &'a mut [Tensor]) -> Result<Views<'a>> {
    let mut views = Views::new();
    for input in inputs {
        views.push(View::input(input)?);
    }
    for output in outputs {
        views.push(View::output(output)?);
    }
    Ok(views)
}

/// Code for an op with one output, in two stages. Each takes views of the inputs, and last of the output.
pub(super) trait Routine: Send + Sync + 'static {
    /// What is worked out from shapes and strides alone. A plan keeps it from one run to the next.
    type Setup: Send + Sync;

    /// The views may have no elements behind them.
    fn set_up(&self, op: &Op, views: &[View]) -> Result<Self::Setup>;

    /// # Safety
    /// The views must be valid, fit the op and the types that the routine was made for, and be shaped and strided as
    /// those that gave `setup`. An input that the routine [absorbs](Routine::absorbs) need only have its shape. The
    /// output must have elements, and be dense in [`Routine::order`] unless the routine [writes](Routine::writes) it.
    unsafe fn launch(&self, machine: &Machine, op: &Op, setup: &Self::Setup, views: &[View]) -> Result<()>;

    /// Whether it will write an output with these strides. It has to take any that it accepts.
    fn writes(&self, _op: &Op, _output: View) -> bool {
        true
    }

    /// See [`Kernel::order`].
    fn order(&self, _op: &Op, _rank: usize) -> Option<Axes> {
        None
    }

    /// See [`Kernel::reads_along`].
    fn reads_along(&self, _op: &Op, _operands: &[Operand], _input: usize) -> Option<usize> {
        None
    }

    /// See [`Kernel::absorbs`].
    fn absorbs(&self, _input: usize) -> bool {
        false
    }
}

pub(super) fn kernel(machine: &Machine, routine: impl Routine) -> Arc<dyn Kernel> {
    Arc::new(Unbound { machine: machine.clone(), routine })
}

/// A routine that sets itself up on each call.
struct Unbound<R> {
    machine: Machine,
    routine: R,
}

impl<R: Routine> Kernel for Unbound<R> {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let views = views(inputs, outputs)?;
        let setup = self.routine.set_up(op, &views)?;
        // SAFETY: the views are of core's operands, and have just given the set-up.
        catch_refusal(|| unsafe { self.routine.launch(&self.machine, op, &setup, &views) })
    }

    fn order(&self, op: &Op, _: &[&Tensor], shape: &[usize]) -> Option<Axes> {
        self.routine.order(op, shape.len())
    }

    fn writes(&self, op: &Op, inputs: &[&Tensor], output: &Layout) -> bool {
        self.routine.writes(op, View::outline(inputs[0].dtype(), output))
    }

    fn reads_along(&self, op: &Op, operands: &[Operand], input: usize) -> Option<usize> {
        self.routine.reads_along(op, operands, input)
    }

    fn bind(self: Arc<Self>, op: &Op, inputs: &[&Tensor], outputs: &[Tensor]) -> Result<Option<Arc<dyn Kernel>>> {
        let tensors = inputs.iter().copied().chain(outputs);
        let outlines: Views = tensors.map(|tensor| View::outline(tensor.dtype(), tensor.layout())).collect();
        Ok(Some(Arc::new(Bound { setup: self.routine.set_up(op, &outlines)?, kernel: self })))
    }

    fn absorbs(&self, input: usize) -> bool {
        self.routine.absorbs(input)
    }
}

/// A routine with its set-up for one set of shapes and strides.
struct Bound<R: Routine> {
    kernel: Arc<Unbound<R>>,
    setup: R::Setup,
}

impl<R: Routine> Kernel for Bound<R> {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let (Unbound { machine, routine }, views) = (&*self.kernel, views(inputs, outputs)?);
        // SAFETY: the views are of core's operands, and core runs a bound kernel only on the layouts it was bound to.
        catch_refusal(|| unsafe { routine.launch(machine, op, &self.setup, &views) })
    }
}
