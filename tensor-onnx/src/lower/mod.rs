//! Lowering: from a graph's nodes to core's expressions.
//!
//! A node that needs a rank or a value that only a run has is [deferred]. Its outputs then have unknown types, and
//! all the nodes that depend on those are deferred together, so that they are still optimised as one graph.

mod cache;
mod deferred;
mod host;
mod node;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tensor_core::{Expr, Type, limits};

pub(crate) use cache::PlanCache;
use deferred::Deferred;
pub use node::Node;

use crate::error::{bail, ensure};
use crate::ir::{GraphDef, Implementation, NodeDef};
use crate::{Error, Result};

/// How many deferred regions may nest before nodes are deferred one by one. It bounds a run's recursion.
const MAX_REGION_DEPTH: usize = 8;

/// The values that have been defined so far in one graph.
pub(crate) struct Scope<'a> {
    values: HashMap<&'a str, Expr>,
    /// The number of deferred regions around this graph.
    depth: usize,
    /// Whether nodes that ask for training mode are lowered as for inference.
    pub is_evaluating: bool,
}

/// Why a node could not be lowered yet.
struct Unresolved {
    error: Error,
    /// The names of the inputs whose elements it asked for.
    wanted: Vec<String>,
}

impl<'a> Scope<'a> {
    /// A scope that holds the graph's initialisers.
    pub fn new(graph: &'a GraphDef, depth: usize) -> Self {
        let values = graph.initializers.iter().map(|(name, constant)| (name.as_str(), constant.clone().into()));
        Self { values: values.collect(), depth, is_evaluating: false }
    }

    pub fn define(&mut self, name: &'a str, value: Expr) {
        self.values.insert(name, value);
    }

    fn get(&self, name: &str) -> Result<&Expr> {
        match self.values.get(name) {
            Some(value) => Ok(value),
            None => bail!(Argument, "there is no value named {name:?}"),
        }
    }

    /// Lowers `nodes`, which are in order, and gives the values named `outputs`.
    pub fn lower(mut self, nodes: &'a [Arc<NodeDef>], outputs: &[&'a str]) -> Result<Vec<Expr>> {
        let mut region = Vec::new();
        let mut postponed: HashSet<&str> = HashSet::new();
        for node in nodes {
            let waits = !postponed.is_empty() && node.reads().any(|name| postponed.contains(name));
            if waits || !self.lower_or_defer(node)? {
                postponed.extend(node.writes());
                region.push(node.clone());
            }
        }
        let late: Vec<&str> = outputs.iter().copied().filter(|name| postponed.remove(name)).collect();
        if !late.is_empty() {
            let values = Deferred::region(region, &self, &late)?;
            self.values.extend(late.into_iter().zip(values));
        }
        outputs.iter().map(|name| self.get(name).cloned()).collect()
    }

    /// Defines the node's outputs, unless it waits for the type of an input and can join a region.
    fn lower_or_defer(&mut self, node: &'a Arc<NodeDef>) -> Result<bool> {
        let Err(unresolved) = self.lower_node(node)? else { return Ok(true) };
        let lacks_type = node.reads().any(|name| self.get(name).is_ok_and(|value| *value.ty() == Type::Unknown));
        if lacks_type && self.depth < MAX_REGION_DEPTH {
            return Ok(false);
        }
        let values = Expr::labelled(node.label.clone(), || Deferred::node(node, self, &unresolved.wanted))?;
        self.values.extend(node.writes().zip(values));
        Ok(true)
    }

    /// Defines the node's outputs, or says what it lacks.
    fn lower_node(&mut self, def: &'a NodeDef) -> Result<Result<(), Unresolved>> {
        let input = |name: &String| (!name.is_empty()).then(|| self.get(name).cloned()).transpose();
        let inputs = def.inputs.iter().map(input).collect::<Result<_>>()?;
        let captured = def.captures.iter().map(|name| self.get(name).cloned()).collect::<Result<_>>()?;
        let mut node = Node::new(def, inputs, captured, self.depth);
        node.is_evaluating = self.is_evaluating;
        match Expr::labelled(def.label.clone(), || outputs_of(def, &node)) {
            Ok(outputs) => {
                let named = def.outputs.iter().map(String::as_str).zip(outputs);
                self.values.extend(named.filter(|(name, _)| !name.is_empty()));
                Ok(Ok(()))
            }
            Err(error) if matches!(error.root(), Error::Unresolved(_)) => {
                Ok(Err(Unresolved { error: error.at(def.label.clone()), wanted: node.wanted() }))
            }
            Err(error) => Err(error.at(def.label.clone())),
        }
    }
}

/// The outputs of one node that has no subgraph. It is not deferred: what it lacks is [`Error::Unresolved`].
#[cfg(feature = "toolkit")]
pub(crate) fn lower_alone(def: &NodeDef, inputs: Vec<Option<Expr>>) -> Result<Vec<Expr>> {
    outputs_of(def, &Node::new(def, inputs, Vec::new(), 0))
}

fn outputs_of(def: &NodeDef, node: &Node) -> Result<Vec<Expr>> {
    limits::check()?;
    let outputs = match &def.implementation {
        Implementation::Operator(lowering) => lowering.apply(node)?,
        Implementation::Function(body) => {
            let given: Vec<Expr> = (0..node.input_count()).filter_map(|index| node.optional(index).cloned()).collect();
            node.call(body, &given, node.captured())?
        }
    };
    let (gives, needs) =
        (outputs.len(), def.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
    ensure!(gives >= needs, Argument, "the operator gives {gives} outputs, but the node has {needs}");
    for output in &outputs {
        if let Type::Tensor(ty) = output.checked()?.ty() {
            limits::check_tensor(ty)?;
        }
    }
    Ok(outputs)
}
