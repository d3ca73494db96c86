//! A compiled graph: a list of steps, each with its kernel chosen, its constants packed and its output placed.
//!
//! | When | File | What it does |
//! |---|---|---|
//! | At load | `choose` | Finds each op's kernel, which packs its constants |
//! | At load | `place` | Decides where each value lies, and where it has to be copied |
//! | At load | `build` | Makes the steps, and finds when each value dies |
//! | At each new set of sizes | `binding` | Checks a step against its real shapes, and keeps what that gives |
//! | At each run | `run`, `launch`, `control` | Walk the steps |
//!
//! A plan itself holds no shapes, so a new input size compiles and packs nothing.

mod binding;
mod build;
mod choose;
mod control;
mod launch;
mod place;
mod profile;
mod run;
mod sizing;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

pub use profile::StepProfile;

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
    /// How many concatenations have parts computed in place; see [`Part`].
    wholes: usize,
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
    home: Home,
    /// How the readers of its output would like it to lie.
    wish: Option<Wish>,
    /// What must be computed before any of the step's registers is read.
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
        axis: usize,
        /// Whether its first part is an input of the graph, and so may be a cache that was handed back.
        extends_input: bool,
    },
    /// Copies its input, unless its elements are neighbours along this axis already.
    Arrange(usize),
    Generate,
    /// Reads symbols from its input.
    Measure(Vec<(Probe, Register)>),
    Control(Box<control::Control>, Vec<Type>),
    /// Computing one of its constants failed, which matters only to a run that gets this far.
    Fail(Error),
}

/// The memory that a step's output is meant for. A run that finds it unfit takes a buffer of its own instead.
enum Home {
    Own,
    /// That of an input which nothing reads afterwards.
    Input(Box<InPlace>),
    /// Its place in a concatenation.
    Part(Box<Part<Register>>),
}

/// A map that overwrites one of its inputs.
struct InPlace {
    input: usize,
    /// The map of the other inputs, which reads that one from its output.
    op: Op,
    kernel: Arc<dyn Kernel>,
}

/// A box within the result of a concatenation, its *whole*. Sizes are `Dim`s, and in a finished plan registers.
#[derive(Clone)]
struct Part<Size> {
    /// The number of the whole.
    whole: usize,
    whole_shape: SmallVec<[Size; 5]>,
    /// The index in the whole of the box's first element.
    start: SmallVec<[Size; 5]>,
    /// Whether this is the concatenation that completes the whole.
    is_whole: bool,
}

/// A layout that saves a reader from copying.
#[derive(Clone, Copy, PartialEq)]
enum Wish {
    /// Elements are neighbours along this axis.
    Along(usize),
    RowMajor,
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
