//! Matrix products and convolutions with prepared weights, an epilogue, or both.

use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::{ConstantOperand, Kernel, Operand};
use tensor_core::op::{Axes, Conv, Op, Program};
use tensor_core::{DType, Error, Result, Tensor};

use super::{prologue, views};
use crate::conv::{Filter, Usage};
use crate::gemm::{Packed, Sink};
use crate::layout::{Floats, View, innermost};
use crate::map::Epilogue;
use crate::ops::{matmul, window};
use crate::runtime::Machine;

pub(super) struct ProductKernel {
    machine: Machine,
    weights: Option<Weights>,
    epilogue: Option<Epilogue>,
    /// The slope of a leaky ReLU that comes first.
    prologue: Option<f32>,
}

/// A constant second input, in the form that its kernel reads.
pub(super) enum Weights {
    Matrices(Arc<Packed>),
    Filter(Arc<Filter>),
}

/// The product in an op.
fn head(op: &Op) -> &Op {
    if let Op::Fused(stages) = op { &stages[usize::from(prologue::has_prologue(stages))].op } else { op }
}

/// The axes of a product's output, outermost first.
pub(crate) fn order(head: &Op, rank: usize) -> Axes {
    innermost(if matches!(head, Op::Conv(_) | Op::ConvTranspose(_) | Op::IntConv(_)) { 1 } else { rank - 1 }, rank)
}

impl ProductKernel {
    pub fn new(machine: &Machine, op: &Op, operands: &[Operand]) -> Result<Self> {
        let stages = if let Op::Fused(stages) = op { &stages[..] } else { &[] };
        let epilogue = match stages.last().map(|stage| &stage.op) {
            Some(Op::Map(program)) => Some(epilogue(program, operands[0].dtype, &operands[2..])?),
            _ => None,
        };
        let weights = prepare(machine, head(op), &operands[0], &operands[1])?;
        let mut prologue = None;
        if let Some(Op::Map(program)) = stages.first().map(|stage| &stage.op) {
            let fits = matches!(&weights, Some(Weights::Filter(filter)) if matches!(**filter, Filter::Winograd(_)));
            let slope = prologue::slope(program).filter(|_| fits && operands[0].rank() == 3);
            prologue =
                Some(slope.ok_or_else(|| Error::Unsupported("this map cannot precede this convolution".into()))?);
        }
        Ok(Self { machine: machine.clone(), weights, epilogue, prologue })
    }
}

/// Compiles a map whose inputs are a product of floats, and then `operands`.
pub(super) fn epilogue(program: &Program, product: DType, operands: &[Operand]) -> Result<Epilogue> {
    let mut dtypes: SmallVec<[DType; 16]> = [product].into_iter().chain(operands.iter().map(|x| x.dtype)).collect();
    let output = program.result(&dtypes)?;
    dtypes[0] = DType::F32;
    Ok(Epilogue::new(program.instrs(), &dtypes, output))
}

/// Prepares constant weights. With no `usage`, they are for an ordinary convolution of any size.
pub(super) fn prepare_filter(
    machine: &Machine,
    conv: &Conv,
    weights: ConstantOperand,
    usage: Option<Usage>,
) -> Result<Arc<Filter>> {
    let usage = usage.unwrap_or(Usage { transposed: false, keep: true, images: None, size: None });
    let sweeps: Vec<_> = conv.axes.iter().map(|sweep| (sweep.stride, sweep.dilation)).collect();
    // SAFETY: core has checked the weights against the op.
    let prepare = |w: &Tensor| Ok(unsafe { window::prepare(machine, conv, View::input(w)?, usage) });
    weights.packed((machine.isa.name(), usage, conv.groups, sweeps), prepare)
}

fn prepare(machine: &Machine, op: &Op, x: &Operand, w: &Operand) -> Result<Option<Weights>> {
    let Some(constant) = w.constant else { return Ok(None) };
    let size = |from_end: usize| w.size(w.rank() - from_end).unwrap_or(0);
    Ok(Some(match op {
        Op::Conv(conv) | Op::ConvTranspose(conv) => {
            let usage = usage(conv, matches!(op, Op::ConvTranspose(_)), x, w);
            Weights::Filter(prepare_filter(machine, conv, constant, Some(usage))?)
        }
        _ if matmul::is_thin(size(2), size(1)) => return Ok(None),
        _ => {
            // SAFETY: the view is of a whole tensor.
            let pack = |b: &Tensor| Ok(unsafe { matmul::pack(machine, View::input(b)?, true) });
            Weights::Matrices(constant.packed(machine.isa.name(), pack)?)
        }
    }))
}

/// How constant weights `w` will be used.
pub(super) fn usage(conv: &Conv, transposed: bool, x: &Operand, w: &Operand) -> Usage {
    Usage { transposed, keep: true, images: x.size(0), size: output_size(conv, x, w) }
}

/// The last two sizes of a convolution's output, if they are the same on every run.
fn output_size(conv: &Conv, x: &Operand, w: &Operand) -> Option<[usize; 2]> {
    let mut size = [1, 1];
    for (index, sweep) in conv.axes.iter().enumerate() {
        size = [size[1], sweep.count(x.size(index + 2)?, w.size(index + 2)?).size().ok()?];
    }
    Some(size)
}

impl Kernel for ProductKernel {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let (machine, head, weights) = (&self.machine, head(op), self.weights.as_ref());
        let views = views(inputs, outputs)?;
        let (inputs, out) = (&views[..inputs.len()], views[inputs.len()]);
        // SAFETY: core has checked the operands against the op, and laid the output out as `order` asks.
        unsafe {
            let produce = |sink: &Sink| produce(machine, head, weights, self.prologue, inputs, out.shape, sink);
            match &self.epilogue {
                Some(epilogue) => {
                    epilogue.bind(machine.isa, &inputs[2..], out, &order(head, out.rank())).with_sink(produce)
                }
                None if self.prologue.is_some() => produce(&Sink::plain(out.floats(), out.shape[1])),
                None => run_plain(machine, head, weights, inputs, out),
            }
        }
        Ok(())
    }

    fn order(&self, op: &Op, _: &[&Tensor], shape: &[usize]) -> Option<Axes> {
        Some(order(head(op), shape.len()))
    }

    fn absorbs(&self, input: usize) -> bool {
        input == 1 && self.weights.is_some()
    }
}

/// Runs a product that has no epilogue.
///
/// # Safety
/// The views must be checked operands of `op`, with the output laid out as [`order`] says.
pub(super) unsafe fn run_plain(machine: &Machine, op: &Op, weights: Option<&Weights>, inputs: &[View], out: View) {
    let (result, cols) = (Floats::output(out), out.shape[if matches!(op, Op::MatMul) { out.rank() - 1 } else { 1 }]);
    // SAFETY: the caller's contract.
    unsafe {
        produce(machine, op, weights, None, inputs, out.shape, &Sink::plain(result.view().floats(), cols));
        result.write_back(machine);
    }
}

unsafe fn produce(
    machine: &Machine,
    op: &Op,
    weights: Option<&Weights>,
    prologue: Option<f32>,
    inputs: &[View],
    shape: &[usize],
    sink: &Sink,
) {
    let (x, w) = (inputs[0], inputs[1]);
    // SAFETY: the caller's contract; `w` is read only if it was not prepared.
    unsafe {
        match (op, weights) {
            (Op::Conv(conv) | Op::ConvTranspose(conv), Some(Weights::Filter(filter))) => {
                window::with_windows(machine, conv, filter, x, w.shape, shape, |windows| match &**filter {
                    Filter::Winograd(filter) => filter.convolve(machine, windows, prologue, sink),
                    filter => filter.convolve(machine, windows, sink),
                });
            }
            (Op::Conv(conv) | Op::ConvTranspose(conv), _) => {
                let size = shape[2..].iter().fold([1, 1], |size, &next| [size[1], next]);
                let usage = Usage {
                    transposed: !matches!(op, Op::Conv(_)),
                    keep: false,
                    images: Some(shape[0]),
                    size: Some(size),
                };
                let filter = window::prepare(machine, conv, w, usage);
                window::with_windows(machine, conv, &filter, x, w.shape, shape, |x| filter.convolve(machine, x, sink));
            }
            (_, Some(Weights::Matrices(packed))) => matmul::multiply(machine, x, w, Some(packed), shape, sink),
            _ => matmul::multiply(machine, x, w, None, shape, sink),
        }
    }
}
