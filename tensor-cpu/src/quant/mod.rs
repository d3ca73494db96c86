//! Products with quantised operands. This file connects them to the backend.

mod block;
mod int8;
mod lanes;
mod requantise;
mod tiles;

use std::sync::Arc;

use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::{Axes, Op};
use tensor_core::{DType, Error, Result, Tensor};

use self::int8::conv::Filter;
use self::lanes::Unit;
use self::tiles::Ending;
use crate::backend::{handles_epilogue, order, views};
use crate::layout::View;
use crate::runtime::Machine;

/// The product that an op starts with, and how many of the `count` inputs are that product's.
fn head(op: &Op, count: usize) -> (&Op, usize) {
    if let Op::Fused(stages) = op { (&stages[0].op, stages[0].operands) } else { (op, count) }
}

/// Whether `op` is a quantised product, alone or with an epilogue, that [`QuantisedKernel`] runs.
pub(crate) fn supports(op: &Op, operands: &[Operand]) -> bool {
    let is_product = match head(op, 0).0 {
        Op::IntMatMul | Op::IntConv(_) => true,
        Op::BlockMatMul(format) => block::handles(format) && operands[0].dtype == DType::F32,
        _ => false,
    };
    is_product
        && match op {
            Op::Fused(stages) => {
                matches!(&stages[1..], [tail] if matches!(&tail.op, Op::Map(program) if handles_epilogue(program, operands)))
            }
            _ => true,
        }
}

enum Weights {
    Matrices(int8::Packed),
    Filter(Filter),
    Blocks(block::Packed),
}

pub(crate) struct QuantisedKernel {
    machine: Machine,
    unit: Unit,
    ending: Ending,
    /// The inputs from 1 up to this one, not included, are the weights.
    weights_end: usize,
    weights: Option<Arc<Weights>>,
}

impl QuantisedKernel {
    pub fn new(machine: &Machine, op: &Op, operands: &[Operand]) -> Result<Self> {
        let (product, count) = head(op, operands.len());
        let (dtype, weights_end) = if let Op::BlockMatMul(_) = product { (DType::F32, count) } else { (DType::I32, 2) };
        let ending = Ending::new(op, dtype, operands[count..].iter().map(|operand| operand.dtype))?;
        let mut kernel =
            Self { machine: machine.clone(), unit: Unit::of(machine.isa), ending, weights_end, weights: None };
        if let Some(constants) =
            operands[1..weights_end].iter().map(|operand| operand.constant).collect::<Option<Vec<_>>>()
        {
            let tables: Vec<_> = constants[1..].iter().map(|table| table.identity()).collect();
            kernel.weights = Some(constants[0].packed((kernel.unit, product, tables), |first| {
                let tables = constants[1..].iter().map(|table| table.load()).collect::<Result<Vec<_>>>()?;
                let views = [first].into_iter().chain(&tables).map(View::input).collect::<Result<Vec<_>>>()?;
                // SAFETY: core has checked the weights against the op.
                Ok(unsafe { kernel.prepare(product, &views) })
            })?);
        }
        Ok(kernel)
    }

    unsafe fn prepare(&self, product: &Op, weights: &[View]) -> Weights {
        // SAFETY: the caller's weights are valid for the product.
        unsafe {
            match product {
                Op::IntConv(conv) => Weights::Filter(Filter::new(&self.machine, self.unit, conv, weights[0])),
                Op::BlockMatMul(format) => {
                    Weights::Blocks(block::Packed::new(&self.machine, format, weights[0], &weights[1..]))
                }
                _ => Weights::Matrices(int8::matmul::pack(&self.machine, self.unit, weights[0])),
            }
        }
    }
}

impl Kernel for QuantisedKernel {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let (machine, unit, (product, count)) = (&self.machine, self.unit, head(op, inputs.len()));
        let views = views(inputs, outputs)?;
        let out = views[inputs.len()];
        // SAFETY: core has checked the operands against the op, and weights are read only if they were not prepared.
        unsafe {
            let output =
                &self.ending.bind(machine.isa, unit, &views[count..inputs.len()], out, &order(product, out.rank()));
            let weights = match &self.weights {
                Some(weights) => weights,
                None => &self.prepare(product, &views[1..self.weights_end]),
            };
            match (product, weights, &views[..count]) {
                (Op::IntMatMul, Weights::Matrices(packed), &[a, b, a_zero, b_zero]) => {
                    int8::matmul::multiply(machine, unit, [a, b, a_zero, b_zero], packed, out.shape, output);
                }
                (Op::IntConv(conv), Weights::Filter(filter), &[x, w, x_zero, w_zero]) => {
                    filter.convolve((machine, unit), conv, [x, w, x_zero, w_zero], out.shape, output);
                }
                (Op::BlockMatMul(format), Weights::Blocks(packed), &[a, codes, ..]) => {
                    block::multiply(machine, unit, format, a, packed, codes.shape[0], output);
                }
                _ => return Err(Error::Unsupported(format!("this CPU kernel does not run {}", op.name()))),
            }
        }
        Ok(())
    }

    fn order(&self, op: &Op, _: &[&Tensor], shape: &[usize]) -> Option<Axes> {
        Some(order(head(op, 0).0, shape.len()))
    }

    fn absorbs(&self, input: usize) -> bool {
        self.weights.is_some() && (1..self.weights_end).contains(&input)
    }
}
