//! The [`Backend`]: which ops have a kernel here, and how each is called.

mod chain;
mod product;
mod prologue;

use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::{Backend, Kernel, Operand};
use tensor_core::op::{Axes, Instr, Op, Program};
use tensor_core::{DType, Error, Graph, Result, Tensor};

use self::chain::ChainKernel;
use self::product::ProductKernel;
pub(crate) use self::product::order;
use crate::layout::{View, innermost};
use crate::map::{self, Code};
use crate::ops::{self, is_float};
use crate::quant::{self, QuantisedKernel};
use crate::runtime::Machine;
use crate::{sparse, train};

/// A program this short is compiled each time it runs, so that an eager call allocates nothing.
const SHORT_PROGRAM: usize = 4;

pub(crate) struct Cpu {
    machine: Machine,
    /// The kernel of every op that needs no preparation.
    plain: Arc<dyn Kernel>,
}

impl Cpu {
    pub fn new(machine: Machine) -> Self {
        Self { plain: Arc::new(Plain(machine.clone())), machine }
    }
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn supports(&self, op: &Op, operands: &[Operand]) -> bool {
        let first = operands.first().map_or(DType::F32, |operand| operand.dtype);
        match op {
            _ if quant::supports(op, operands) || train::supports(op, operands) => true,
            Op::Map(program) => handles_map(program, operands),
            Op::Reduce { op, .. } => ops::reduce::handles(*op, first),
            Op::Gather { .. } | Op::Scatter { .. } => Code::handles(first),
            Op::MatMul => is_float(first) || ops::wide_matmul::handles(first),
            Op::Conv(_) | Op::ConvTranspose(_) | Op::ArgReduce { .. } => is_float(first),
            Op::Sparse(op) => sparse::handles(op, first),
            Op::CumSum { .. } => ops::scan::sums(first),
            Op::Pool(_) => is_float(first) || matches!(first, DType::U8 | DType::I8),
            Op::Softmax { .. } | Op::Norm(_) | Op::Attention(_) => is_float(first),
            Op::Fused(stages) => match &stages[..] {
                stages if chain::is_chain(stages) || prologue::has_prologue(stages) => true,
                [head, tail] if matches!(head.op, Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_)) => {
                    is_float(first) && matches!(&tail.op, Op::Map(program) if handles_epilogue(program, operands))
                }
                _ => false,
            },
            _ => false,
        }
    }

    fn kernel(&self, op: &Op, operands: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        if matches!(op, Op::Map(program) if program.instrs().len() <= SHORT_PROGRAM && handles_map(program, operands)) {
            return Ok(Some(self.plain.clone()));
        }
        if !self.supports(op, operands) {
            return Ok(None);
        }
        Ok(Some(match op {
            _ if quant::supports(op, operands) => Arc::new(QuantisedKernel::new(&self.machine, op, operands)?),
            _ if train::supports(op, operands) => train::kernel(&self.machine, op, operands),
            Op::Map(program) => {
                let dtypes: SmallVec<[DType; 16]> = operands.iter().map(|operand| operand.dtype).collect();
                let code =
                    Code::new(program.instrs(), |index| dtypes[index], dtypes.len(), program.result(&dtypes)?, None);
                Arc::new(CompiledMap { machine: self.machine.clone(), code })
            }
            Op::Fused(stages) if chain::is_chain(stages) => {
                Arc::new(ChainKernel::new(&self.machine, stages, operands)?)
            }
            Op::Sparse(_) => Arc::new(sparse::SparseKernel(self.machine.clone())),
            Op::MatMul if !is_float(operands[0].dtype) => self.plain.clone(),
            Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_) if operands[1].constant.is_none() => self.plain.clone(),
            Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_) | Op::Fused(_) => {
                Arc::new(ProductKernel::new(&self.machine, op, operands)?)
            }
            _ => self.plain.clone(),
        }))
    }

    fn map_few(&self, instr: Instr, operands: [&[f32]; 2], out: &mut [f32]) -> bool {
        map::single::try_floats(self.machine.isa, instr, operands, out)
    }

    fn threads(&self) -> usize {
        self.machine.threads()
    }

    fn parallel_for(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        self.machine.parallel_for(count, usize::MAX, task);
    }

    fn rewrite(&self, graph: Graph) -> Result<Graph> {
        prologue::rewrite(&chain::rewrite(&graph)?, self.machine.isa)
    }
}

fn handles_map(program: &Program, operands: &[Operand]) -> bool {
    let handled = |instr: &Instr| !matches!(*instr, Instr::Previous(dtype) if !Code::handles(dtype));
    operands.iter().all(|operand| Code::handles(operand.dtype)) && program.instrs().iter().all(handled)
}

/// Whether a program can follow a product, whose partial sums take the place of what the output held.
pub(crate) fn handles_epilogue(program: &Program, operands: &[Operand]) -> bool {
    handles_map(program, operands) && !program.instrs().iter().any(|instr| matches!(instr, Instr::Previous(_)))
}

/// Views of the inputs, and last of the one output.
#[inline]
pub(crate) fn views<'a>(inputs: &[&'a Tensor], outputs: &'a mut [Tensor]) -> Result<SmallVec<[View<'a>; 8]>> {
    let mut views = SmallVec::new();
    for input in inputs {
        views.push(View::input(input)?);
    }
    views.push(View::output(&mut outputs[0])?);
    Ok(views)
}

struct CompiledMap {
    machine: Machine,
    code: Code,
}

impl Kernel for CompiledMap {
    fn run(&self, _: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        // SAFETY: core has checked the operands, whose types the code was compiled for.
        unsafe { map::run(&self.machine, &self.code, &views(inputs, outputs)?) };
        Ok(())
    }
}

struct Plain(Machine);

impl Kernel for Plain {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        // SAFETY: core has checked the operands against the op.
        let is_done = unsafe {
            match op {
                Op::Map(program) => map::single::try_run(&self.0, program.instrs(), inputs, &mut outputs[0])?,
                Op::Reduce { op, axes } => ops::reduce::try_matrix(&self.0, *op, axes, inputs[0], &mut outputs[0])?,
                Op::MatMul => ops::matmul::try_small(&self.0, inputs[0], inputs[1], &mut outputs[0])?,
                _ => false,
            }
        };
        if is_done {
            return Ok(());
        }
        let (machine, views) = (&self.0, views(inputs, outputs)?);
        let (inputs, out) = (&views[..inputs.len()], views[inputs.len()]);
        // SAFETY: core has checked the operands against the op, and laid the output out as `order` asks.
        unsafe {
            match op {
                Op::Map(program) => {
                    let code = Code::new(program.instrs(), |index| inputs[index].dtype, inputs.len(), out.dtype, None);
                    map::run(machine, &code, &views);
                }
                Op::Reduce { op, axes } => ops::reduce::reduce(machine, *op, axes, inputs[0], out),
                Op::Gather { axis } => ops::index::gather(machine, *axis, inputs[0], inputs[1], out)?,
                Op::Scatter { axis, combine } => ops::index::scatter(*axis, *combine, inputs[1], inputs[2], out)?,
                Op::MatMul if !is_float(out.dtype) => ops::wide_matmul::multiply(machine, inputs[0], inputs[1], out),
                Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_) => product::run_plain(machine, op, None, inputs, out),
                Op::ArgReduce { axis, max, last } => ops::scan::arg_reduce(machine, *axis, *max, *last, inputs[0], out),
                Op::CumSum { axis } => ops::scan::cumulative_sum(machine, *axis, inputs[0], out),
                Op::Pool(pool) => ops::window::pool(machine, pool, inputs[0], out),
                Op::Softmax { axis, log } => ops::normalise::softmax(machine, *axis, *log, inputs[0], out),
                Op::Norm(norm) => ops::normalise::norm(machine, norm, inputs[0], &inputs[1..], out),
                Op::Attention(attention) => ops::attention::attend(machine, attention, inputs, out),
                _ => return Err(Error::Unsupported(format!("this CPU kernel does not run {}", op.name()))),
            }
        }
        Ok(())
    }

    fn order(&self, op: &Op, inputs: &[&Tensor], shape: &[usize]) -> Option<Axes> {
        match op {
            Op::Reduce { .. } if inputs[0].layout().is_contiguous() => None,
            Op::Reduce { .. } => View::input(inputs[0]).ok().map(|x| x.order()),
            Op::Conv(_) | Op::ConvTranspose(_) | Op::Pool(_) => Some(innermost(1, shape.len())),
            Op::Softmax { axis, .. } => Some(innermost(*axis, shape.len())),
            // The heads of a position lie together, as the projection that follows wants them.
            Op::Attention(_) => Some(Axes::from_slice(&[0, 2, 1, 3])),
            _ => None,
        }
    }
}
