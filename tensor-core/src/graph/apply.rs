//! Running a graph op by op on any kind of tensor: to record it for training, or to inline it in another graph.

use rustc_hash::FxHashMap;

use super::{Graph, last_uses, node};
use crate::Result;
use crate::compiler::passes::{fuse_maps, simplify};
use crate::dim::{Probe, Substitution};
use crate::error::{bail, ensure};
use crate::key::Key;
use crate::op::Op;
use crate::ops::{Inputs, Outputs};
use crate::prelude::*;

/// The most iterations that are unrolled, so that a loop with no end is an error.
const MAX_UNROLLED: i64 = 100_000;

impl Graph {
    /// Applies the graph's ops to `inputs` one by one, as if their methods had been called. All its values must be
    /// tensors. Branches and loops are followed by reading their conditions.
    pub fn apply<T: Ops>(&self, inputs: &[&T]) -> Result<Vec<T>> {
        self.apply_after(inputs, &mut || Ok(Vec::new()))
    }

    /// As [`Graph::apply`], leaving out the work that only leads to the values which `known` gives.
    pub(crate) fn apply_after<T: Ops>(
        &self,
        inputs: &[&T],
        known: &mut dyn FnMut() -> Result<Vec<(Expr, T)>>,
    ) -> Result<Vec<T>> {
        let (expected, count) = (self.inputs.len(), inputs.len());
        ensure!(count == expected, Argument, "expected {expected} inputs, but got {count}");
        let (mut values, mut sizes) = (FxHashMap::<Key, T>::default(), Substitution::default());
        for (index, (formal, &actual)) in self.inputs.iter().zip(inputs).enumerate() {
            let (wanted, found) = (formal.tensor_type()?, actual.tensor_type()?);
            let fits = wanted.dtype == found.dtype
                && wanted.shape.len() == found.shape.len()
                && wanted.shape.iter().zip(&found.shape).all(|(wanted, found)| sizes.unify(wanted, found));
            ensure!(fits, Shape, "input {index} should be {wanted}, but is {found}");
            values.insert(formal.key(), actual.clone());
        }
        values.extend(known()?.into_iter().map(|(expr, value)| (expr.key(), value)));
        let nodes = self.nodes_after(&|expr| values.contains_key(&expr.key()));
        let mut last_use = last_uses(&nodes, |node| self.needs(node));
        last_use.extend(self.outputs.iter().map(|output| (output.key(), usize::MAX)));

        for (position, node) in nodes.iter().enumerate().filter(|(_, node)| !matches!(node.op, Op::Input)) {
            crate::limits::check()?;
            let mut run = || {
                let value = |expr: &Expr| {
                    values
                        .get(&expr.key())
                        .ok_or_else(|| crate::Error::Argument("the graph reads an input that it does not list".into()))
                };
                for (symbol, source, probe) in self.measured(node) {
                    let found = match probe {
                        Probe::Size(axis) => value(&source)?.dim(axis)?,
                        Probe::Element(at) => value(&source)?.to_dims()?.swap_remove(at),
                    };
                    sizes.bind(&symbol, found);
                }
                let mut op = node.op.clone();
                op.visit_dims(&mut |dim| *dim = sizes.apply(dim));
                let operands = node.inputs.iter().map(value).collect::<Result<Inputs<T>>>()?;
                match &op {
                    Op::Identity => Ok(Outputs::from_elem(operands[0].clone(), 1)),
                    Op::If(_) | Op::Loop(_) => apply_control(&op, &operands).map(Outputs::from_vec),
                    _ => T::apply_many(op, &operands),
                }
            };
            let outputs = node::labelled(node.label.clone(), &mut run).map_err(|error| node.blame(error))?;
            values.extend(outputs.into_iter().enumerate().map(|(index, output)| (node.key.output(index), output)));
            for need in self.needs(node).iter().filter(|need| last_use.get(&need.key()) == Some(&position)) {
                values.remove(&need.key());
            }
        }
        let output = |output: &Expr| match values.get(&output.key()) {
            Some(value) => Ok(value.clone()),
            None => bail!(Argument, "the graph gives an input that it does not list"),
        };
        self.outputs.iter().map(output).collect()
    }

    /// The graph with connected maps joined, for [`Graph::apply`] to make fewer passes over memory.
    pub(crate) fn fused(&self) -> Result<Self> {
        fuse_maps::run(&simplify::run(self)?)
    }
}

fn read(value: &impl Ops) -> Result<i64> {
    match value.to_dims()?.as_slice() {
        [only] => only.get(),
        all => bail!(Shape, "a condition or a count must have one element, but has {}", all.len()),
    }
}

/// Applies the taken branch of an [`Op::If`], or each iteration of an [`Op::Loop`].
pub(crate) fn apply_control<T: Ops>(op: &Op, inputs: &[&T]) -> Result<Vec<T>> {
    let repeated = match op {
        Op::If(branches) => return branches[usize::from(read(inputs[0])? == 0)].apply(&inputs[1..]),
        Op::Loop(repeated) => repeated,
        _ => bail!(Argument, "{} is neither a branch nor a loop", op.name()),
    };
    let (first, fixed) = inputs[2..].split_at(repeated.carried);
    let mut state: Vec<T> = first.iter().copied().cloned().collect();
    let mut scanned = vec![Vec::new(); repeated.body.outputs().len() - 1 - state.len()];
    let (max_trips, mut proceed, mut iteration) = (read(inputs[0])?, read(inputs[1])? != 0, 0);
    while proceed && iteration < max_trips {
        ensure!(iteration < MAX_UNROLLED, Unsupported, "a loop of over {MAX_UNROLLED} iterations cannot be unrolled");
        let counters = [T::lift(Tensor::scalar(iteration)), T::lift(Tensor::scalar(true))];
        state = repeated.body.apply(&counters.iter().chain(&state).chain(fixed.iter().copied()).collect::<Vec<_>>())?;
        scanned.iter_mut().zip(state.drain(1 + repeated.carried..)).for_each(|(items, item)| items.push(item));
        (proceed, iteration) = (read(&state.remove(0))? != 0, iteration + 1);
    }
    state.into_iter().map(Ok).chain(scanned.iter().map(|items| T::stack(items, 0))).collect()
}
