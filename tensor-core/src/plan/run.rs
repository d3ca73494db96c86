//! The executor, which serves every backend. It suspends only to read a value back to the host.

use std::sync::PoisonError;
use std::time::Instant;

use smallvec::{SmallVec, smallvec};

use super::{Action, Plan, Source, Step, StepProfile};
use crate::backend::dispatch;
use crate::backend::memory::Memory;
use crate::dim::Probe;
use crate::error::{bail, ensure};
use crate::host::Cells;
use crate::op::Op;
use crate::ops::{Inputs, Outputs};
use crate::{Result, Tensor, Value, limits};

/// The state of one run.
pub(super) struct Workspace {
    slots: Vec<Option<Value>>,
    registers: Vec<i64>,
    memory: Memory,
}

fn value<'a>(slots: &'a [Option<Value>], source: &'a Source) -> &'a Value {
    match source {
        Source::Slot(slot) => slots[*slot].as_ref().expect("a slot is read only between its step and its last use"),
        Source::Constant(value) => value,
    }
}

fn tensors<'a>(slots: &'a [Option<Value>], sources: &'a [Source]) -> Result<Inputs<'a, Tensor>> {
    let mut tensors = Inputs::new();
    for source in sources {
        tensors.push(value(slots, source).as_tensor()?);
    }
    Ok(tensors)
}

impl Plan {
    pub(super) async fn execute(
        &self,
        inputs: Vec<Value>,
        profile: Option<&mut Vec<StepProfile>>,
    ) -> Result<Vec<Value>> {
        let workspaces = || self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        let mut workspace = workspaces().pop().unwrap_or_else(|| Workspace {
            slots: vec![None; self.slots],
            registers: self.registers.clone(),
            memory: Memory::new(self.compiler.device()),
        });
        limits::check()?;
        workspace.bind(self, inputs)?;
        workspace.run_steps(self, profile).await?;
        let outputs = self.outputs.iter().map(|(source, is_last)| workspace.take(source, *is_last)).collect();
        workspace.memory.settle();
        workspaces().push(workspace);
        Ok(outputs)
    }

    /// Whether the host computes on tensors of the step in the device's place.
    fn falls_back(&self, step: &Step) -> bool {
        match &step.op {
            Op::Custom(op) if !self.compiler.device().backend().uses_host_memory() => {
                (0..step.inputs.len()).any(|input| op.reads(input))
            }
            _ => matches!(step.action, Action::Fallback),
        }
    }
}

impl Workspace {
    fn bind(&mut self, plan: &Plan, inputs: Vec<Value>) -> Result<()> {
        let (expected, count) = (plan.inputs.len(), inputs.len());
        ensure!(count == expected, Argument, "expected {expected} inputs, but got {count}");
        for (slot, (input, mut value)) in plan.inputs.iter().zip(inputs).enumerate() {
            ensure!(input.ty.admits(&value), Shape, "input {slot} should be {}, but is {}", input.ty, value.ty());
            if let Value::Tensor(tensor) = &mut value {
                for &(axis, register, is_first) in &input.symbols {
                    let (size, earlier) = (tensor.shape()[axis] as i64, self.registers[register]);
                    ensure!(
                        is_first || size == earlier,
                        Shape,
                        "axis {axis} of input {slot} should be {earlier}, but is {size}"
                    );
                    self.registers[register] = size;
                }
                if input.is_used && *tensor.device() != self.memory.device {
                    *tensor = tensor.to(&self.memory.device)?;
                }
            }
            self.slots[slot] = input.is_used.then_some(value);
        }
        Ok(())
    }

    async fn run_steps(&mut self, plan: &Plan, mut profile: Option<&mut Vec<StepProfile>>) -> Result<()> {
        for step in &plan.steps {
            limits::check()?;
            let start = profile.is_some().then(|| {
                let types: Vec<_> = step.inputs.iter().map(|source| value(&self.slots, source).ty()).collect();
                (types, Instant::now())
            });
            let (mut inner, mut device_time) = (Vec::new(), None);
            let result = match step.action {
                Action::Measure(_) | Action::Fallback | Action::Sizing | Action::Control(..) => {
                    self.suspending(plan, step, profile.is_some().then_some(&mut inner)).await
                }
                _ if profile.is_some() => {
                    plan.compiler.device().backend().time(&mut || self.immediate(step)).map(|time| device_time = time)
                }
                _ => self.immediate(step),
            };
            result.map_err(|error| match &step.label {
                Some(label) => error.at(label.clone()),
                None => error,
            })?;
            if let (Some(profile), Some((inputs, start))) = (&mut profile, start) {
                profile.push(StepProfile {
                    time: start.elapsed(),
                    label: step.label.clone(),
                    op: if matches!(step.action, Action::Measure(_)) { "Measure".into() } else { step.op.name() },
                    inputs,
                    outputs: self.slots[step.outputs.clone()].iter().flatten().map(Value::ty).collect(),
                    device_time: inner
                        .iter()
                        .filter_map(|step| step.device_time)
                        .chain(device_time)
                        .reduce(|a, b| a + b),
                    on_host: plan.falls_back(step) || inner.iter().any(|step| step.on_host),
                });
            }
            for &slot in &step.frees {
                if let Some(Value::Tensor(tensor)) = self.slots[slot].take() {
                    self.memory.recycle(tensor);
                }
            }
        }
        Ok(())
    }

    /// The value itself if `is_last`, so that its memory may be written to, and else a clone.
    fn take(&mut self, source: &Source, is_last: bool) -> Value {
        let taken = match source {
            Source::Slot(slot) if is_last => self.slots[*slot].take(),
            _ => None,
        };
        taken.unwrap_or_else(|| value(&self.slots, source).clone())
    }

    fn take_input(&mut self, step: &Step, index: usize) -> Value {
        let is_read_again =
            |slot| step.inputs[index + 1..].iter().any(|other| matches!(other, Source::Slot(s) if s == slot));
        let is_last =
            matches!(&step.inputs[index], Source::Slot(slot) if step.frees.contains(slot) && !is_read_again(slot));
        self.take(&step.inputs[index], is_last)
    }

    /// The step's op with this run's values for its symbolic parameters, if it has any.
    fn instantiate(&mut self, step: &Step) -> Option<Op> {
        if step.parameters.is_empty() {
            return None;
        }
        step.formulas.iter().for_each(|formula| formula.run(&mut self.registers));
        let mut values = step.parameters.iter().map(|&register| self.registers[register]);
        let mut op = step.op.clone();
        op.visit_dims(&mut |dim| {
            if dim.known().is_none() {
                *dim = values.next().unwrap_or_default().into();
            }
        });
        Some(op)
    }

    fn immediate(&mut self, step: &Step) -> Result<()> {
        let instance = self.instantiate(step);
        let op = instance.as_ref().unwrap_or(&step.op);
        self.memory.lasting = step.lasting;
        let output = match &step.action {
            Action::View => dispatch::view(op, value(&self.slots, &step.inputs[0]).as_tensor()?, &mut self.memory)?,
            Action::Kernel(kernel) if matches!(op, Op::Scatter { .. }) => {
                let data = self.take_input(step, 0).into_tensor()?;
                let rest = tensors(&self.slots, &step.inputs[1..])?;
                dispatch::scatter(op, &**kernel, data, [rest[0], rest[1]], &mut self.memory)?
            }
            Action::Kernel(kernel) if step.outputs.len() == 1 => {
                dispatch::launch_single(op, &**kernel, &tensors(&self.slots, &step.inputs)?, &mut self.memory)?
            }
            Action::Kernel(kernel) => {
                let outputs = dispatch::launch(op, &**kernel, &tensors(&self.slots, &step.inputs)?, &mut self.memory)?;
                return self.store(step, outputs.into_iter().map(Value::from));
            }
            Action::Concat { reserve } => {
                let first = self.take_input(step, 0).into_tensor()?;
                dispatch::concat(op, first, &tensors(&self.slots, &step.inputs[1..])?, *reserve, &mut self.memory)?
            }
            Action::Generate => dispatch::generate(op)?.to(&self.memory.device)?,
            Action::Fail(error) => return Err(error.clone()),
            Action::Measure(_) | Action::Fallback | Action::Sizing | Action::Control(..) => {
                unreachable!("these may suspend")
            }
        };
        self.slots[step.outputs.start] = Some(output.into());
        Ok(())
    }

    async fn suspending(&mut self, plan: &Plan, step: &Step, profile: Option<&mut Vec<StepProfile>>) -> Result<()> {
        let instance = self.instantiate(step);
        let op = instance.as_ref().unwrap_or(&step.op);
        if plan.falls_back(step) {
            plan.compiler.device().backend().fell_back(op);
        }
        match &step.action {
            Action::Measure(probes) => {
                let mut tensor = value(&self.slots, &step.inputs[0]).as_tensor()?.clone();
                if probes.iter().any(|(probe, _)| matches!(probe, Probe::Element(_))) {
                    tensor = tensor.to_host().await?.contiguous()?;
                }
                for &(probe, register) in probes {
                    self.registers[register] = match probe {
                        Probe::Size(axis) => tensor.shape()[axis] as i64,
                        Probe::Element(at) => Cells::of(&tensor)?.scalar(tensor.layout().offset() + at).to_i64(),
                    };
                }
                Ok(())
            }
            Action::Control(control, types) => {
                let inputs = (0..step.inputs.len()).map(|index| self.take_input(step, index)).collect();
                let outputs = control.run(inputs, &plan.compiler, profile).await?;
                let (expected, count) = (types.len(), outputs.len());
                ensure!(count == expected, Argument, "{} should give {expected} outputs, but gave {count}", op.name());
                if let Some((ty, output)) = types.iter().zip(&outputs).find(|(ty, output)| !ty.admits(output)) {
                    bail!(Shape, "{} should give {ty}, but gave {}", op.name(), output.ty());
                }
                outputs.iter().try_for_each(limits::check_value)?;
                self.store(step, outputs)
            }
            _ => {
                let mut inputs: SmallVec<[Tensor; 4]> = smallvec![];
                for source in &step.inputs {
                    let tensor = value(&self.slots, source).as_tensor()?.to_host().await?;
                    inputs.push(tensor.to(&plan.compiler.constants.folding)?);
                }
                let outputs: Outputs<Tensor> = dispatch::eager(op, &inputs.iter().collect::<Inputs<_>>())?;
                self.store(step, outputs.into_iter().map(Value::from))
            }
        }
    }

    /// Puts a step's outputs in their slots. Every tensor in a slot is on the plan's device.
    fn store(&mut self, step: &Step, outputs: impl IntoIterator<Item = Value>) -> Result<()> {
        for (slot, mut output) in step.outputs.clone().zip(outputs) {
            if let Value::Tensor(tensor) = &mut output
                && *tensor.device() != self.memory.device
            {
                *tensor = tensor.to(&self.memory.device)?;
            }
            self.slots[slot] = Some(output);
        }
        Ok(())
    }
}
