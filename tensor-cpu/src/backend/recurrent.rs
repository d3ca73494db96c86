//! Recurrent layers. Constant weights are packed once.

use std::sync::Arc;

use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::{Op, Recurrent};
use tensor_core::{Result, Tensor};

use super::Cpu;
use super::launch::views;
use crate::layout::View;
use crate::recurrent::Recurrence;
use crate::runtime::{Machine, catch_refusal};

/// The place of the weights among the op's inputs.
const WEIGHTS: usize = 1;

pub(super) struct Layer {
    machine: Machine,
    layer: Arc<Recurrent>,
    weights: Option<Arc<Recurrence>>,
}

impl Layer {
    pub fn new(cpu: &Cpu, layer: &Arc<Recurrent>, operands: &[Operand]) -> Result<Self> {
        let machine = &cpu.machine;
        // SAFETY: core has checked the weights against the op, and the view is of the whole tensor.
        let pack = |w: &[Tensor]| unsafe { Recurrence::new(machine, layer.cell, View::input(&w[0])?, true) };
        let weights = operands[WEIGHTS].constant.map(|weights| cpu.prepared(&[weights], layer.cell, pack));
        Ok(Self { machine: machine.clone(), layer: layer.clone(), weights: weights.transpose()? })
    }
}

impl Kernel for Layer {
    fn run(&self, _: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let (Self { machine, layer, .. }, views) = (self, views(inputs, outputs)?);
        let (inputs, outputs) = views.split_at(inputs.len());
        // SAFETY: these are core's operands for the layer. Some output has elements, so the states do. The weights are
        // read only if they were not packed.
        catch_refusal(|| unsafe {
            let weights = match &self.weights {
                Some(weights) => weights,
                None => &Recurrence::new(machine, layer.cell, inputs[WEIGHTS], false)?,
            };
            weights.run(machine, layer.cell, &layer.inputs(inputs)?, outputs);
            Ok(())
        })
    }

    fn absorbs(&self, input: usize) -> bool {
        input == WEIGHTS && self.weights.is_some()
    }
}
