//! A graph, such as a loaded ONNX model, as a module.

mod carried;
mod program;
mod quantised;

use std::collections::BTreeMap;

use tensor_core::internal::{CompilerExt, TrainableParts};
use tensor_core::op::Op;
use tensor_core::{Compiler, Dim, Error, Graph, Result, TrainableGraph};

use crate::Buffer;
use crate::module::visits;
use crate::prelude::*;
use carried::{Carried, is_half};

/// A constant up to this many elements stays on the host, since an op may need it as sizes.
const SMALL: i64 = 64;

/// Runs a graph's ops on [`Var`]s, with the weights that the graph names as its parameters.
///
/// A graph of 16-bit floats is trained in `f32`: its parameters have that type, while its inputs and outputs keep their
/// own. Gradients pass straight through quantisation.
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
        let evaluation = source.evaluation.map(|graph| prepared(&graph, device)).transpose()?;
        Ok(Self { graph: prepared(&source.graph, device)?, evaluation, order, weights, statistics, training: true })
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
        let mut outputs = graph.apply(&operands.iter().collect::<Vec<_>>())?;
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

/// The graph in the form that is run op by op, with its large constants, such as quantised weights, on `device`.
fn prepared(graph: &Graph, device: &Device) -> Result<Graph> {
    Compiler::new(device).condense(graph)?.rewrite(|expr, _| match expr.op() {
        Op::Constant(constant)
            if constant.ty().dtype.is_real() && Dim::product(&constant.ty().shape).get()? > SMALL =>
        {
            Ok(Some(constant.load()?.to(device)?.lazy()))
        }
        _ => Ok(None),
    })
}
