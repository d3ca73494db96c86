//! A graph, such as a loaded ONNX model, as a module.

use std::collections::BTreeMap;

use tensor_core::{Compiler, Error, Graph, Result, TrainableGraph};

use crate::module::visits;
use crate::prelude::*;

/// Runs a graph's ops on [`Var`]s, with the weights that the graph names as its parameters.
#[derive(Debug)]
pub struct GraphModule {
    graph: Graph,
    /// The names of the graph's last inputs.
    order: Vec<String>,
    weights: BTreeMap<String, Var>,
}

visits!([] GraphModule, |this, prefix, visit| this.weights.visit(prefix, visit), this.weights.visit_mut(prefix, visit););

impl GraphModule {
    /// Prepares `source` to run on `device`.
    pub fn new(source: TrainableGraph, device: &Device) -> Result<Self> {
        let (mut order, mut weights) = (Vec::new(), BTreeMap::new());
        for weight in source.weights {
            let value = weight.value.to(device)?;
            weights.insert(weight.name.clone(), if weight.is_trained { Var::parameter(value) } else { value.into() });
            order.push(weight.name);
        }
        Ok(Self { graph: Compiler::new(device).condense(&source.graph)?, order, weights })
    }

    /// The graph's outputs for these inputs, both in the graph's order.
    pub fn run(&self, inputs: &[&Var]) -> Result<Vec<Var>> {
        let expected = self.graph.inputs().len().saturating_sub(self.order.len());
        if inputs.len() != expected {
            return Err(Error::Argument(format!("expected {expected} inputs, but got {}", inputs.len())));
        }
        self.graph
            .apply(&inputs.iter().copied().chain(self.order.iter().map(|name| &self.weights[name])).collect::<Vec<_>>())
    }
}

impl Layer for GraphModule {
    /// The first output of a graph with one input.
    fn forward(&self, x: &Var) -> Result<Var> {
        self.run(&[x])?.into_iter().next().ok_or_else(|| Error::Argument("the graph has no output".into()))
    }
}
