//! Optimisers and learning-rate schedules. Each step is PyTorch's, done in place in one pass for each tensor it changes.

mod methods;
mod schedule;

use std::collections::BTreeMap;

use tensor_core::{Error, Result, Tensor};
use wildmatch::WildMatch;

pub use methods::{Adam, Method, Sgd};
pub use schedule::Schedule;

use crate::module::ties;
use crate::{Gradients, Module, Var};

/// Changes a module's parameters by their gradients. Its state is kept by parameter name.
///
/// A parameter of 16-bit floats is stepped as an `f32` copy, its master, and then rounded, so that small steps add up.
///
/// ```
/// use tensor_autograd::optim::{Adam, Optimizer, Schedule};
///
/// let adamw = Optimizer::new(Adam::adamw(1e-3))
///     .group("*.bias", Adam::adamw(1e-3).weight_decay(0.0))
///     .schedule(Schedule::Cosine { steps: 1000, floor: 0.0 }.after_warmup(100));
/// ```
#[derive(Debug)]
pub struct Optimizer {
    method: Method,
    groups: Vec<(WildMatch, Method)>,
    schedule: Schedule,
    pub(crate) steps: u64,
    pub(crate) states: BTreeMap<String, State>,
}

/// The name in a [`State`] of the `f32` copy of a narrower parameter.
pub(crate) const MASTER: &str = "master";

/// What an optimiser remembers of one parameter.
#[derive(Debug, Default)]
pub(crate) struct State {
    /// How often the parameter has had a gradient.
    pub steps: u64,
    /// By PyTorch's names, and the [`MASTER`].
    pub tensors: BTreeMap<String, Tensor>,
}

impl Optimizer {
    /// An optimiser that uses `method` on every parameter.
    pub fn new(method: impl Into<Method>) -> Self {
        Self {
            method: method.into(),
            groups: Vec::new(),
            schedule: Schedule::Constant,
            steps: 0,
            states: BTreeMap::new(),
        }
    }

    /// Uses `method` instead on the parameters whose names match `pattern`, in which `*` is any text. The first group
    /// that matches wins, and for tied parameters the first that matches any of their names.
    pub fn group(mut self, pattern: &str, method: impl Into<Method>) -> Self {
        self.groups.push((WildMatch::new(pattern), method.into()));
        self
    }

    /// Scales every learning rate by a schedule.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.set_schedule(schedule);
        self
    }

    /// Replaces the schedule in the course of training.
    pub fn set_schedule(&mut self, schedule: Schedule) {
        self.schedule = schedule;
    }

    /// How many steps have been taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Updates each parameter of `module` that has a gradient. Of a [sparse](Gradients::rows) one, only the rows that
    /// were read take the step: the others, and their momentum, neither move nor decay.
    pub fn step(&mut self, module: &mut (impl Module + ?Sized), gradients: &Gradients) -> Result<()> {
        let parameters = module.parameters_mut();
        if self.steps == 0 {
            self.groups.iter().map(|(_, method)| method).chain([&self.method]).try_for_each(Method::check)?;
            if let Some((pattern, _)) =
                self.groups.iter().find(|(pattern, _)| !parameters.iter().any(|(name, _)| pattern.matches(name)))
            {
                return Err(Error::Argument(format!("no parameter matches the group {:?}", pattern.to_string())));
            }
        }
        let is_unused = |parameter: &Var| gradients.get(parameter).is_none() && gradients.rows(parameter).is_none();
        if parameters.iter().all(|(_, parameter)| is_unused(parameter)) {
            return Err(Error::Argument("none of the module's parameters has a gradient".into()));
        }
        let factor = self.schedule.factor(self.steps);
        for mut tied in ties(parameters) {
            // A parameter takes one step, under the name that chooses its group, and its other names follow.
            let used = (0..tied.len()).filter(|&index| !is_unused(tied[index].1));
            let Some(leader) = used.min_by_key(|&index| self.group_of(&tied[index].0)) else { continue };
            let (name, parameter) = tied.swap_remove(leader);
            let method = self.method_of(&name);
            let state = self.states.entry(name).or_default();
            state.steps += 1;
            if let Some((rows, grad)) = gradients.rows(parameter) {
                method.update_rows(parameter.own_tensor()?, &Tensor::vector(rows), grad, state, factor)?;
            } else if let Some(grad) = gradients.get(parameter) {
                method.update(parameter.own_tensor()?, grad, state, factor)?;
            }
            for (_, other) in tied {
                *other.tensor_mut()? = parameter.tensor()?.clone();
            }
        }
        self.steps += 1;
        Ok(())
    }

    /// The position of the first group that matches `name`, or the number of groups if none does.
    fn group_of(&self, name: &str) -> usize {
        self.groups.iter().position(|(pattern, _)| pattern.matches(name)).unwrap_or(self.groups.len())
    }

    pub(crate) fn method_of(&self, name: &str) -> Method {
        self.groups.get(self.group_of(name)).map_or(self.method, |(_, method)| *method)
    }
}
