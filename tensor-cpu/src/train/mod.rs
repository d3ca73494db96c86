//! The kernels that only gradients need, in `f32`. This file connects them to the backend.

mod dense;
mod filters;
mod norm;
mod pool;
mod sums;

use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::{Axes, Op, Program, Reduction, Stage};
use tensor_core::{DType, Error, Result, Tensor};

use crate::backend::{handles_epilogue, views};
use crate::layout::innermost;
use crate::map::Code;
use crate::runtime::Machine;

/// The program and the axes of a map that is summed.
fn summed(op: &Op) -> Option<(&Program, &Axes)> {
    let Op::Fused(stages) = op else { return None };
    match &stages[..] {
        [Stage { op: Op::Map(program), .. }, Stage { op: Op::Reduce { op: Reduction::Sum, axes }, .. }] => {
            Some((program, axes))
        }
        _ => None,
    }
}

fn dtypes(operands: &[Operand]) -> SmallVec<[DType; 8]> {
    operands.iter().map(|operand| operand.dtype).collect()
}

pub(crate) fn supports(op: &Op, operands: &[Operand]) -> bool {
    match (op, summed(op)) {
        (Op::ConvWeightsGrad { .. } | Op::PoolGrad(_), _) => operands[0].dtype == DType::F32,
        (Op::NormGrad(norm), _) => {
            let is_plain = |scale: &Operand| scale.rank() == 1 && scale.size(0).is_some_and(|size| size > 1);
            operands[0].dtype == DType::F32 && norm.axes == 1 && operands.get(2).is_none_or(is_plain)
        }
        (_, Some((program, _))) => {
            handles_epilogue(program, operands) && matches!(program.result(&dtypes(operands)), Ok(DType::F32))
        }
        _ => false,
    }
}

/// The kernel for an op that this module [`supports`].
pub(crate) fn kernel(machine: &Machine, op: &Op, operands: &[Operand]) -> Arc<dyn Kernel> {
    let compile = |program: &Program| {
        Code::new(program.instrs(), |index| operands[index].dtype, operands.len(), DType::F32, None)
    };
    Arc::new(GradientKernel { machine: machine.clone(), code: summed(op).map(|(program, _)| compile(program)) })
}

struct GradientKernel {
    machine: Machine,
    code: Option<Code>,
}

impl Kernel for GradientKernel {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let (machine, views) = (&self.machine, views(inputs, outputs)?);
        let (inputs, out) = (&views[..inputs.len()], views[inputs.len()]);
        // SAFETY: core has checked the operands against the op, and laid the output out as `order` asks.
        unsafe {
            match (op, summed(op).zip(self.code.as_ref())) {
                (Op::ConvWeightsGrad { conv, .. }, _) => filters::gradient(machine, conv, inputs[0], inputs[1], out),
                (Op::PoolGrad(pool), _) => pool::gradient(machine, pool, inputs[0], inputs[1], out),
                (Op::NormGrad(norm), _) => norm::gradient(machine, norm, inputs, out),
                (_, Some(((_, axes), code))) => sums::sum_of_map(machine, code, axes, inputs, out),
                _ => return Err(Error::Unsupported(format!("this CPU kernel does not run {}", op.name()))),
            }
        }
        Ok(())
    }

    fn order(&self, op: &Op, _: &[&Tensor], shape: &[usize]) -> Option<Axes> {
        match op {
            Op::ConvWeightsGrad { .. } => Some((2..shape.len()).chain([1, 0]).collect()),
            Op::PoolGrad(_) => Some(innermost(1, shape.len())),
            _ => None,
        }
    }
}
