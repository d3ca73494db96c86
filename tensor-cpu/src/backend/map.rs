//! Maps, alone or summed.

use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::{Axes, Op, Program};
use tensor_core::{DType, Error, Result, Tensor};

use super::launch::{Routine, kernel, views};
use crate::layout::View;
use crate::map::{self, Code, Walk};
use crate::reduce::sum_of_map;
use crate::runtime::{Machine, catch_refusal};

/// A compiled map.
pub(super) struct Map(Code);

impl Map {
    pub fn new(machine: &Machine, program: &Program, inputs: impl Iterator<Item = DType>) -> Result<Self> {
        let dtypes: SmallVec<[DType; 16]> = inputs.collect();
        let code = Code::new(program.instrs(), |index| dtypes[index], dtypes.len(), program.result(&dtypes)?, None);
        Ok(Self(code.tabulated(machine.isa)))
    }
}

impl Routine for Map {
    type Setup = Walk;

    fn set_up(&self, _: &Op, views: &[View]) -> Result<Walk> {
        Ok(Walk::new(views))
    }

    unsafe fn launch(&self, machine: &Machine, _: &Op, walk: &Walk, views: &[View]) -> Result<()> {
        // SAFETY: the code was compiled for the types of these views, and the walk made for their layouts.
        unsafe { walk.run(machine, &self.0, views) };
        Ok(())
    }
}

/// The kernel of every short map. It compiles the program only if a call needs that, or when a plan binds it.
pub(super) struct ShortMap(pub Machine);

impl ShortMap {
    /// Whether a program is no longer than the usual eager call: two loads, a cast and a function.
    #[inline]
    pub fn suits(program: &Program) -> bool {
        program.instrs().len() <= 4
    }
}

fn program_of(op: &Op) -> Result<&Program> {
    if let Op::Map(program) = op { Ok(program) } else { Err(Error::Unsupported(format!("{} is not a map", op.name()))) }
}

impl Kernel for ShortMap {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let instrs = program_of(op)?.instrs();
        // SAFETY: core has checked the program against these operands, whose types the code is compiled for.
        catch_refusal(|| unsafe {
            if !map::single::try_run(&self.0, instrs, inputs, &mut outputs[0])? {
                let code = Code::new(instrs, |index| inputs[index].dtype(), inputs.len(), outputs[0].dtype(), None);
                map::run(&self.0, &code, &views(inputs, outputs)?);
            }
            Ok(())
        })
    }

    fn bind(self: Arc<Self>, op: &Op, inputs: &[&Tensor], outputs: &[Tensor]) -> Result<Option<Arc<dyn Kernel>>> {
        kernel(&self.0, Map::new(&self.0, program_of(op)?, inputs.iter().map(|input| input.dtype()))?)
            .bind(op, inputs, outputs)
    }
}

/// A compiled map that gives `f32`, and the axes that it is summed over.
pub(super) struct SumOfMap(Code, Axes);

impl SumOfMap {
    pub fn new(program: &Program, axes: &Axes, operands: &[Operand]) -> Self {
        Self(Code::new(program.instrs(), |index| operands[index].dtype, operands.len(), DType::F32, None), axes.clone())
    }
}

impl Routine for SumOfMap {
    type Setup = ();

    fn writes(&self, _: &Op, _: View) -> bool {
        false
    }

    fn set_up(&self, _: &Op, _: &[View]) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, machine: &Machine, _: &Op, (): &(), views: &[View]) -> Result<()> {
        let last = views.len() - 1;
        // SAFETY: the code was compiled for these inputs, and the output is their dense sum.
        unsafe { sum_of_map(machine, &self.0, &self.1, &views[..last], views[last]) };
        Ok(())
    }
}
