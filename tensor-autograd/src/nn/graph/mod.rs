//! A graph, such as a loaded ONNX model, as a module.

mod carried;
mod frozen;
mod program;
mod quantised;

use std::collections::BTreeMap;

use tensor_core::internal::{CompilerExt, TrainableParts};
use tensor_core::{Compiler, Error, Graph, Result, TrainableGraph};

use crate::Buffer;
use crate::module::visits;
use crate::prelude::*;
use crate::tape::recomputed_every;
use carried::{Carried, is_half};
use frozen::Frozen;

/// Runs a graph's ops on [`Var`]s, with the weights that the graph names as its parameters.
///
/// A graph of 16-bit floats is trained in `f32`: its parameters have that type, while its inputs and outputs keep their
/// own. Gradients pass straight through quantisation.
///
/// The ops that no gradient passes through, such as frozen first layers, or all under [`no_grad`](crate::no_grad), are
/// compiled as for inference.
#[derive(Debug)]
pub struct GraphModule {
    graph: Graph,
    /// The graph for evaluation mode, if that differs.
    evaluation: Option<Graph>,
    /// The names and types of the graph's last inputs.
    order: Vec<(String, DType)>,
    weights: BTreeMap<String, Var>,
    statistics: BTreeMap<String, Buffer>,
    training: bool,
    frozen: Frozen,
    /// The ops of each stretch that the backward pass computes again, if it does.
    stretch: Option<usize>,
}

visits! {
    [] GraphModule, |this, prefix, visit| {
        this.weights.visit(prefix, visit);
        this.statistics.visit(prefix, visit);
    }, {
        this.weights.visit_mut(prefix, visit);
        this.statistics.visit_mut(prefix, visit);
        this.training.visit_mut(prefix, visit);
    };
}

impl GraphModule {
    /// Prepares `source` to run on `device`.
    pub fn new(source: TrainableGraph, device: &Device) -> Result<Self> {
        let source = TrainableParts::from(source);
        let (mut order, mut weights, mut statistics) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for weight in source.weights {
            let dtype = weight.value.dtype();
            let value = weight.value.to(device)?.cast(if is_half(dtype) { DType::F32 } else { dtype })?;
            order.push((weight.name.clone(), dtype));
            if weight.is_statistic {
                statistics.insert(weight.name, Buffer::optional(value));
            } else {
                weights.insert(weight.name, if weight.is_trained { Var::parameter(value) } else { value.into() });
            }
        }
        let condensed = |graph: &Graph| Compiler::new(device).condense(graph);
        let (graph, evaluation) = (condensed(&source.graph)?, source.evaluation.as_ref().map(condensed).transpose()?);
        Ok(Self {
            graph,
            evaluation,
            order,
            weights,
            statistics,
            training: true,
            frozen: Frozen::new(device),
            stretch: None,
        })
    }

    /// Sets whether the backward pass computes most values again, as after [`recomputed`](crate::recomputed), so that
    /// they need not be kept.
    pub fn set_recomputed(&mut self, is_recomputed: bool) {
        // Memory holds the ends of all stretches and the whole of one, which is least if their length is their number.
        self.stretch = is_recomputed.then(|| self.graph.ops().len().isqrt().max(1));
    }

    /// The graph's outputs for these inputs, both in the graph's order.
    pub fn run(&self, inputs: &[&Var]) -> Result<Vec<Var>> {
        let expected = self.graph.inputs().len().saturating_sub(self.order.len());
        if inputs.len() != expected {
            return Err(Error::Argument(format!("expected {expected} inputs, but got {}", inputs.len())));
        }
        let mut operands: Vec<Carried> = inputs.iter().copied().map(Carried::data).collect::<Result<_>>()?;
        for (name, dtype) in &self.order {
            let value = self.weights.get(name).cloned().unwrap_or_else(|| self.statistics[name].get().into());
            operands.push(Carried::weight(value, *dtype));
        }
        let graph = self.evaluation.as_ref().filter(|_| !self.training).unwrap_or(&self.graph);
        let is_frozen =
            |(name, _): &(String, DType)| self.weights.get(name).is_some_and(|weight| !weight.requires_grad());
        let is_frozen = Vec::from_iter(self.order.iter().map(is_frozen));
        let apply = || self.frozen.apply(graph, &operands, expected, &is_frozen);
        let mut outputs = self.stretch.map_or_else(apply, |ops| recomputed_every(ops, apply))?;
        if self.training {
            let next_values = outputs.split_off(outputs.len() - self.statistics.len());
            let traced =
                |_| Error::Argument("batch normalisation cannot be traced in training mode: call `eval` first".into());
            for (statistic, next) in
                self.order.iter().filter_map(|(name, _)| self.statistics.get(name)).zip(next_values)
            {
                *statistic.lock() = next.value.tensor().map_err(traced)?.clone();
            }
        }
        outputs.iter().map(Carried::declared).collect()
    }
}

impl Layer for GraphModule {
    /// The first output of a graph with one input.
    fn forward(&self, x: &Var) -> Result<Var> {
        self.run(&[x])?.into_iter().next().ok_or_else(|| Error::Argument("the graph has no output".into()))
    }
}
