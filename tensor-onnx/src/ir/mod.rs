//! A model made ready to lower: operators looked up, functions expanded, nodes sorted and captures listed.
//!
//! It is built once for each model and shared by all its plans, so that they see the same constants.

mod attribute;
mod constants;
mod declared;
mod expansion;
mod gradient;
mod opsets;
mod order;
mod prepare;
mod unrounded;

use std::collections::HashSet;
use std::sync::Arc;

use tensor_core::Constant;

pub use attribute::{Attribute, FromAttribute};
pub use declared::{Size, ValueInfo, ValueType};
pub(crate) use expansion::check_expansion;
pub(crate) use gradient::BODY as GRADIENT_BODY;
pub(crate) use opsets::{Opsets, canonical, imported_opsets, opsets};
pub(crate) use prepare::prepare;
#[cfg(feature = "toolkit")]
pub(crate) use prepare::prepare_node;

use crate::ops::Lowering;

/// A model's graph, a subgraph, or the body of one call of a function.
pub struct GraphDef {
    pub(crate) inputs: Vec<ValueInfo>,
    pub(crate) outputs: Vec<ValueInfo>,
    pub(crate) initializers: Vec<(String, Constant)>,
    /// Each comes after those whose outputs it reads.
    pub(crate) nodes: Vec<Arc<NodeDef>>,
    /// The values of enclosing graphs that it reads.
    pub(crate) captures: Vec<String>,
    /// How deeply subgraphs and calls nest within it, which is how deeply lowering it recurses.
    depth: usize,
}

pub(crate) struct NodeDef {
    pub name: String,
    /// How errors and profiles name the node.
    pub label: Arc<str>,
    pub op_type: String,
    pub opset: i64,
    pub implementation: Implementation,
    /// An empty name stands for an omitted input or output.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The values that its subgraphs read from around it.
    pub captures: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
}

pub(crate) enum Implementation {
    Operator(Lowering),
    Function(GraphDef),
}

impl NodeDef {
    /// The names of all the values that the node needs.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().chain(&self.captures).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The function's body, or the operator's subgraphs.
    fn graphs(&self) -> Vec<&GraphDef> {
        match &self.implementation {
            Implementation::Function(body) => vec![body],
            Implementation::Operator(_) => self.attributes.iter().flat_map(|(_, value)| value.graphs()).collect(),
        }
    }

    pub fn writes(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(String::as_str).filter(|name| !name.is_empty())
    }
}

impl GraphDef {
    /// The nodes that `outputs` depend on, in order, and the names of all the values involved.
    pub(crate) fn needed<'a>(&'a self, outputs: &[&'a str]) -> (Vec<Arc<NodeDef>>, HashSet<&'a str>) {
        let mut names: HashSet<&str> = outputs.iter().copied().collect();
        let mut nodes = Vec::new();
        for node in self.nodes.iter().rev() {
            if node.writes().any(|name| names.contains(name)) {
                names.extend(node.reads());
                nodes.push(node.clone());
            }
        }
        nodes.reverse();
        (nodes, names)
    }
}
