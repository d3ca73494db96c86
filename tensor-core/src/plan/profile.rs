//! Timing the steps of a run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::run::{Frame, value};
use super::{Action, Plan, Step};
use crate::backend::memory::Memory;
use crate::{Type, Value};

/// The time that one step of a run took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepProfile {
    /// The label of the node that the step came from.
    pub label: Option<Arc<str>>,
    /// The op, or the ops that were fused. Moving elements only to lay them out another way is `Copy`, either as a step of
    /// its own or as in `Concat+Copy` and `Reshape+Copy`.
    pub op: String,
    /// The types of its inputs.
    pub inputs: Vec<Type>,
    /// The types of its outputs.
    pub outputs: Vec<Type>,
    /// The time on the calling thread.
    pub time: Duration,
    /// The time on a device that works while the calling thread goes on, such as a GPU.
    pub device_time: Option<Duration>,
    /// Whether the device had no kernel, so that the step, or one inside it, fell back to the host.
    pub on_host: bool,
}

/// What is noted of a step while it runs.
pub(super) struct Stopwatch {
    inputs: Vec<Type>,
    earlier_copies: usize,
    start: Instant,
    /// The steps of the plans inside it.
    pub inner: Vec<StepProfile>,
    pub device_time: Option<Duration>,
}

impl Stopwatch {
    pub fn start(frame: &Frame, step: &Step, memory: &Memory) -> Box<Self> {
        let inputs = step.inputs.iter().map(|source| value(&frame.slots, source).ty()).collect();
        Box::new(Self {
            inputs,
            earlier_copies: memory.copies,
            inner: Vec::new(),
            device_time: None,
            start: Instant::now(),
        })
    }

    /// The step's entry, unless it was a copy that turned out to be needless.
    pub fn stop(self, frame: &Frame, plan: &Plan, step: &Step, memory: &Memory) -> Option<StepProfile> {
        let time = self.start.elapsed();
        let op = match (&step.action, memory.copies > self.earlier_copies) {
            (Action::Arrange(_), false) => return None,
            (Action::Arrange(_), true) => "Copy".into(),
            (Action::Measure(_), _) => "Measure".into(),
            (Action::Control(..), _) | (_, false) => step.op.name(),
            (_, true) => step.op.name() + "+Copy",
        };
        let device_times = self.inner.iter().filter_map(|step| step.device_time).chain(self.device_time);
        Some(StepProfile {
            label: step.label.clone(),
            op,
            inputs: self.inputs,
            outputs: frame.slots[step.outputs.clone()].iter().flatten().map(Value::ty).collect(),
            time,
            device_time: device_times.reduce(|a, b| a + b),
            on_host: plan.falls_back(step) || self.inner.iter().any(|step| step.on_host),
        })
    }
}
