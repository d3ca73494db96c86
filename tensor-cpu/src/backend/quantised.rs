//! Products with quantised weights, and any epilogue. Constant weights are packed once.

use std::ops::Range;
use std::sync::Arc;

use tensor_core::backend::{Operand, Parts};
use tensor_core::op::{Axes, Op};
use tensor_core::{DType, Result, Tensor};

use super::Cpu;
use super::launch::Routine;
use super::product::order;
use crate::layout::View;
use crate::map::Lining;
use crate::quant::{Ending, Packing, packed_inputs};
use crate::runtime::Machine;

pub(super) struct Quantised {
    /// How many of the inputs are the product's. The rest are the epilogue's.
    operands: usize,
    /// The inputs that are packed.
    weights: Range<usize>,
    packing: Option<Arc<Packing>>,
    ending: Ending,
}

impl Quantised {
    /// For a product that gives `sums` of this type.
    pub fn new(cpu: &Cpu, parts: &Parts<Operand>, sums: DType) -> Result<Self> {
        let (program, others) = parts.epilogue.unzip();
        let ending = Ending::new(program, sums, others.unwrap_or_default().iter().map(|operand| operand.dtype))?;
        let weights = packed_inputs(parts.core, parts.operands.len());
        let constants: Option<Vec<_>> = parts.operands[weights.clone()].iter().map(|w| w.constant).collect();
        let pack = |values: &[Tensor]| {
            let views = values.iter().map(View::input).collect::<Result<Vec<_>>>()?;
            // SAFETY: core has checked the weights against the op, and the views are of whole tensors.
            unsafe { Packing::new(&cpu.machine, parts.core, &views, true) }
        };
        let packing = constants.map(|constants| cpu.prepared(&constants, parts.core, pack));
        Ok(Self { operands: parts.operands.len(), weights, packing: packing.transpose()?, ending })
    }
}

impl Routine for Quantised {
    type Setup = Lining;

    fn writes(&self, op: &Op, output: View) -> bool {
        !self.ending.needs_plain_rows() || output.row_pitch(&order(op.core(), output.rank())).is_some()
    }

    fn set_up(&self, op: &Op, views: &[View]) -> Result<Lining> {
        let (others, out) = (&views[self.operands..views.len() - 1], views[views.len() - 1]);
        Ok(self.ending.line_up(others, out, &order(op.core(), out.rank())))
    }

    unsafe fn launch(&self, machine: &Machine, op: &Op, lining: &Lining, views: &[View]) -> Result<()> {
        let (others, out) = (&views[self.operands..views.len() - 1], views[views.len() - 1]);
        // SAFETY: the views fit the op and the lining, and the weights are read only if they were not packed.
        unsafe {
            let packing = match &self.packing {
                Some(packing) => packing,
                None => &Packing::new(machine, op.core(), &views[self.weights.clone()], false)?,
            };
            let output = self.ending.with(lining, machine, others, out);
            packing.multiply(machine, op.core(), &views[..self.operands], out.shape, &output)
        }
    }

    fn order(&self, op: &Op, rank: usize) -> Option<Axes> {
        Some(order(op.core(), rank))
    }

    fn absorbs(&self, input: usize) -> bool {
        self.packing.is_some() && self.weights.contains(&input)
    }
}
