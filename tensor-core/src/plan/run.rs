//! The executor, which serves every backend. It suspends only to read a value back to the host.

use std::sync::PoisonError;

use smallvec::SmallVec;

use super::binding::Binding;
use super::profile::Stopwatch;
use super::{Action, Plan, Slot, Source, Step, StepProfile};
use crate::backend::dispatch;
use crate::backend::memory::Memory;
use crate::dim::Probe;
use crate::error::{bail, ensure};
use crate::host::Cells;
use crate::limits::InForce;
use crate::op::Op;
use crate::ops::Inputs;
use crate::{Device, Result, Tensor, Value, limits};

/// All that one run works in, and leaves to the next.
pub(super) struct Workspace {
    frame: Frame,
    memory: Memory,
    /// The limits that the frame's bindings were checked against.
    limits: InForce,
}

/// The state of one plan within a run. A branch or a loop's body has a frame of its own, and shares the run's memory.
pub(super) struct Frame {
    pub slots: Vec<Option<Value>>,
    pub registers: Vec<i64>,
    /// The results of the concatenations that are being filled.
    pub wholes: Vec<Option<Tensor>>,
    /// One for each step.
    pub bindings: Vec<Binding>,
}

/// What a plan is given to run with.
pub(super) struct Context<'a> {
    pub memory: &'a mut Memory,
    /// Whether the plan's outputs outlive the whole run.
    pub outputs_last: bool,
    pub profile: Option<&'a mut Vec<StepProfile>>,
}

#[inline]
pub(super) fn value<'a>(slots: &'a [Option<Value>], source: &'a Source) -> &'a Value {
    match source {
        Source::Slot(slot) => slots[*slot].as_ref().expect("a slot is read only between its step and its last use"),
        Source::Constant(value) => value,
    }
}

#[inline]
pub(super) fn tensors<'a>(
    slots: &'a [Option<Value>],
    sources: impl IntoIterator<Item = &'a Source>,
) -> Result<Inputs<'a, Tensor>> {
    let mut tensors = Inputs::new();
    for source in sources {
        tensors.push(value(slots, source).as_tensor()?);
    }
    Ok(tensors)
}

/// The value itself if `is_last`, so that its memory may be written to, and else a clone.
#[inline]
fn take(slots: &mut [Option<Value>], source: &Source, is_last: bool) -> Value {
    let taken = source.slot().filter(|_| is_last).and_then(|slot| slots[slot].take());
    taken.unwrap_or_else(|| value(slots, source).clone())
}

/// An input of a step, which must not be read from its slot afterwards.
#[inline]
pub(super) fn take_input(slots: &mut [Option<Value>], step: &Step, index: usize) -> Value {
    let is_read_again = |slot: Slot| step.inputs[index + 1..].iter().any(|other| other.slot() == Some(slot));
    let is_last = step.inputs[index].slot().is_some_and(|slot| step.frees.contains(&slot) && !is_read_again(slot));
    take(slots, &step.inputs[index], is_last)
}

/// Moves a tensor to `device`. Every tensor in a slot is on its plan's device.
#[inline]
fn move_to(value: &mut Value, device: &Device) -> Result<()> {
    if let Value::Tensor(tensor) = value
        && tensor.device() != device
    {
        *tensor = tensor.to(device)?;
    }
    Ok(())
}

impl Plan {
    pub(super) async fn execute(
        &self,
        inputs: Vec<Value>,
        profile: Option<&mut Vec<StepProfile>>,
    ) -> Result<Vec<Value>> {
        let workspaces = || self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        let (limits, earlier) = (InForce::now(), workspaces().pop());
        let mut workspace = match earlier {
            Some(workspace) if workspace.limits == limits => workspace,
            Some(workspace) => Workspace { frame: Frame::new(self), limits, ..workspace },
            None => Workspace { frame: Frame::new(self), memory: Memory::new(self.compiler.device()), limits },
        };
        let context = &mut Context { memory: &mut workspace.memory, outputs_last: true, profile };
        let outputs = crate::trace::in_span!(workspace.frame.call(self, inputs, context), INFO, "run").await?;
        workspace.memory.settle();
        workspaces().push(workspace);
        Ok(outputs)
    }

    /// Whether the host computes on tensors of the step in the device's place.
    pub(super) fn falls_back(&self, step: &Step) -> bool {
        match &step.op {
            Op::Custom(op) if !self.compiler.device().uses_host_memory() => {
                (0..step.inputs.len()).any(|input| op.reads(input))
            }
            _ => matches!(step.action, Action::Fallback),
        }
    }
}

impl Frame {
    pub fn new(plan: &Plan) -> Self {
        Self {
            slots: vec![None; plan.slots],
            registers: plan.registers.clone(),
            wholes: vec![None; plan.wholes],
            bindings: plan.steps.iter().map(|_| Binding::default()).collect(),
        }
    }

    /// Runs `plan`, whose frame this is, once.
    pub async fn call(&mut self, plan: &Plan, inputs: Vec<Value>, context: &mut Context<'_>) -> Result<Vec<Value>> {
        let (expected, count) = (plan.inputs.len(), inputs.len());
        ensure!(count == expected, Argument, "expected {expected} inputs, but got {count}");
        inputs.into_iter().enumerate().try_for_each(|(slot, value)| self.receive(plan, slot, value))?;
        self.walk(plan, context).await?;
        Ok(self.outputs(plan).collect())
    }

    /// Checks an input, reads its sizes and puts it in its slot. Inputs must come in order.
    #[inline]
    pub fn receive(&mut self, plan: &Plan, slot: Slot, mut value: Value) -> Result<()> {
        let input = &plan.inputs[slot];
        ensure!(input.ty.admits(&value), Shape, "input {slot} should be {}, but is {}", input.ty, value.ty());
        if let Value::Tensor(tensor) = &value {
            for &(axis, register, is_first) in &input.symbols {
                let (size, earlier) = (tensor.shape()[axis] as i64, self.registers[register]);
                ensure!(
                    is_first || size == earlier,
                    Shape,
                    "axis {axis} of input {slot} should be {earlier}, but is {size}"
                );
                self.registers[register] = size;
            }
        }
        if input.is_used {
            move_to(&mut value, plan.compiler.device())?;
            self.slots[slot] = Some(value);
        }
        Ok(())
    }

    /// Takes the outputs of a finished walk.
    #[inline]
    pub fn outputs(&mut self, plan: &Plan) -> impl Iterator<Item = Value> {
        plan.outputs.iter().map(|(source, is_last)| take(&mut self.slots, source, *is_last))
    }

    /// Runs the steps, once all inputs have been received.
    pub async fn walk(&mut self, plan: &Plan, context: &mut Context<'_>) -> Result<()> {
        limits::check()?;
        for (index, step) in plan.steps.iter().enumerate() {
            limits::check()?;
            step.formulas.iter().for_each(|formula| formula.run(&mut self.registers));
            context.memory.lasting = step.lasting && context.outputs_last;
            let mut stopwatch = context.profile.is_some().then(|| Stopwatch::start(self, step, context.memory));
            let result = match (&step.action, &mut stopwatch) {
                (Action::Measure(_) | Action::Fallback | Action::Sizing | Action::Control(..), stopwatch) => {
                    let (outputs_last, profile) =
                        (context.memory.lasting, stopwatch.as_mut().map(|watch| &mut watch.inner));
                    self.suspending(plan, index, &mut Context { memory: context.memory, outputs_last, profile }).await
                }
                (_, Some(stopwatch)) => {
                    let timed =
                        plan.compiler.device().backend().time(&mut || self.immediate(index, step, context.memory));
                    timed.map(|time| stopwatch.device_time = time)
                }
                (_, None) => self.immediate(index, step, context.memory),
            };
            result.map_err(|error| match &step.label {
                Some(label) => error.at(label.clone()),
                None => error,
            })?;
            if let (Some(profile), Some(stopwatch)) = (&mut context.profile, stopwatch) {
                profile.extend(stopwatch.stop(self, plan, step, context.memory));
            }
            for &slot in &step.frees {
                if let Some(Value::Tensor(tensor)) = self.slots[slot].take() {
                    context.memory.recycle(tensor);
                }
            }
        }
        self.wholes.fill(None);
        Ok(())
    }

    /// Runs a step that may wait for the device.
    async fn suspending(&mut self, plan: &Plan, index: usize, context: &mut Context<'_>) -> Result<()> {
        let step = &plan.steps[index];
        let instance = step.instantiate(&self.registers);
        let op = instance.as_ref().unwrap_or(&step.op);
        if plan.falls_back(step) {
            plan.compiler.device().backend().fell_back(op);
            // A device in host memory is given the op once more, as an eager call, which then reports it.
            if !plan.compiler.device().uses_host_memory() {
                crate::trace::fell_back!(op, plan.compiler.device());
            }
        }
        let outputs = match &step.action {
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
                return Ok(());
            }
            Action::Control(control, types) => {
                let inputs = (0..step.inputs.len()).map(|input| take_input(&mut self.slots, step, input)).collect();
                let outputs = control.run(inputs, &plan.compiler, &mut self.bindings[index].state, context).await?;
                let (expected, count) = (types.len(), outputs.len());
                ensure!(count == expected, Argument, "{} should give {expected} outputs, but gave {count}", op.name());
                if let Some((ty, output)) = types.iter().zip(&outputs).find(|(ty, output)| !ty.admits(output)) {
                    bail!(Shape, "{} should give {ty}, but gave {}", op.name(), output.ty());
                }
                outputs.iter().try_for_each(limits::check_value)?;
                outputs
            }
            _ => {
                let mut inputs = SmallVec::<[Tensor; 4]>::new();
                for source in &step.inputs {
                    let tensor = value(&self.slots, source).as_tensor()?.to_host().await?;
                    inputs.push(tensor.to(&plan.compiler.constants.folding)?);
                }
                dispatch::eager(op, &inputs.iter().collect::<Inputs<_>>())?.into_iter().map(Value::from).collect()
            }
        };
        for (slot, mut output) in step.outputs.clone().zip(outputs) {
            move_to(&mut output, plan.compiler.device())?;
            self.slots[slot] = Some(output);
        }
        Ok(())
    }
}
