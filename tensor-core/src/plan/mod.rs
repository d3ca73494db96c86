//! A compiled graph: a list of steps, each with its kernel chosen and its constants packed.
//!
//! A plan holds no shapes. Each run works them out as it goes, so a new input size costs no more than a
//! repeated one.

mod build;
mod control;
mod placement;
mod run;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use smallvec::SmallVec;

use crate::backend::Kernel;
use crate::dim::{Formula, Probe, Register};
use crate::op::Op;
use crate::{Compiler, Error, Result, Type, Value};

/// A graph ready to run, made by [`Compiler::compile`]. It is immutable, and any number of threads may run it.
pub struct Plan {
    compiler: Compiler,
    inputs: Vec<Input>,
    steps: Vec<Step>,
    /// Each with whether no later output is the same value.
    outputs: Vec<(Source, bool)>,
    slots: usize,
    registers: Vec<i64>,
    /// The state of finished runs, for the next ones to reuse.
    workspaces: Mutex<Vec<run::Workspace>>,
}

/// A place in a run's table of values. The inputs come first.
type Slot = usize;

struct Input {
    ty: Type,
    /// Axes that give a symbol its value, each with whether it is the first to do so.
    symbols: Vec<(usize, Register, bool)>,
    is_used: bool,
}

#[derive(Clone)]
enum Source {
    Slot(Slot),
    Constant(Arc<Value>),
}

struct Step {
    op: Op,
    action: Action,
    inputs: SmallVec<[Source; 4]>,
    outputs: Range<Slot>,
    /// What must be computed before `parameters` are read.
    formulas: Vec<Formula>,
    /// Where the op's symbolic parameters are, in the order of [`Op::visit_dims`].
    parameters: Vec<Register>,
    /// The slots that no later step reads.
    frees: SmallVec<[Slot; 4]>,
    /// Whether the output outlives the run.
    lasting: bool,
    label: Option<Arc<str>>,
}

enum Action {
    Kernel(Arc<dyn Kernel>),
    /// The device has no kernel, so the op runs eagerly in host memory.
    Fallback,
    /// The op works out a size or a condition, and runs on the host so that it need not be read back.
    Sizing,
    View,
    Concat {
        /// Whether this is a cache that the caller is likely to hand back.
        reserve: bool,
    },
    Generate,
    /// Reads symbols from its input.
    Measure(Vec<(Probe, Register)>),
    Control(Box<control::Control>, Vec<Type>),
    /// Computing one of its constants failed, which matters only to a run that gets this far.
    Fail(Error),
}

/// The time that one step of a run took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepProfile {
    /// The label of the node that the step came from.
    pub label: Option<Arc<str>>,
    /// The op, or the ops that were fused.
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

impl Plan {
    /// Runs the plan, blocking where it must wait for the device. Inputs are taken by value so that their memory
    /// can be reused: a cache that is handed back grows in place.
    pub fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        crate::backend::wait(self.run_async(inputs))
    }

    /// As [`Plan::run`], without blocking.
    pub async fn run_async(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let outputs = self.execute(inputs, None).await?;
        self.compiler.device().backend().flush()?;
        Ok(outputs)
    }

    /// As [`Plan::run`], also timing each step.
    pub fn profile(&self, inputs: Vec<Value>) -> Result<(Vec<Value>, Vec<StepProfile>)> {
        let mut steps = Vec::new();
        let outputs = crate::backend::wait(self.execute(inputs, Some(&mut steps)))?;
        Ok((outputs, steps))
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Plan({} steps on {:?})", self.steps.len(), self.compiler.device())
    }
}
