//! Finds the part of a graph that each `Gradient` node differentiates, and gives it to the node as a subgraph.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Attribute, FromAttribute, GraphDef, Implementation, NodeDef, ValueInfo, ValueType};
use crate::Result;

/// The attribute that holds the subgraph. It goes from `xs` and then `zs` to `y`.
pub(crate) const BODY: &str = "(body)";

pub(super) fn attach_bodies(nodes: &[Arc<NodeDef>]) -> Result<Vec<Arc<NodeDef>>> {
    let mut nodes = nodes.to_vec();
    for index in 0..nodes.len() {
        let node = &nodes[index];
        let has = |wanted: &str| node.attributes.iter().any(|(name, _)| name == wanted);
        if let Implementation::Operator(lowering) = &node.implementation
            && node.op_type == "Gradient"
            && has("xs")
            && has("y")
            && !has(BODY)
        {
            tensor_core::limits::check()?;
            let body = body(node, &nodes).map_err(|error| error.at(node.label.clone()))?;
            nodes[index] = Arc::new(NodeDef {
                name: node.name.clone(),
                label: node.label.clone(),
                op_type: node.op_type.clone(),
                opset: node.opset,
                implementation: Implementation::Operator(lowering.clone()),
                inputs: node.inputs.clone(),
                outputs: node.outputs.clone(),
                captures: std::collections::BTreeSet::from_iter(body.captures.iter().cloned()).into_iter().collect(),
                attributes: node
                    .attributes
                    .iter()
                    .cloned()
                    .chain([(BODY.into(), Attribute::Graph(Arc::new(body)))])
                    .collect(),
            });
        }
    }
    Ok(nodes)
}

fn attribute<T: FromAttribute + Default>(node: &NodeDef, wanted: &str) -> Result<T> {
    let found = node.attributes.iter().find(|(name, _)| name == wanted);
    found.map_or_else(|| Ok(T::default()), |(_, value)| T::from_attribute(value))
}

fn body(gradient: &NodeDef, nodes: &[Arc<NodeDef>]) -> Result<GraphDef> {
    let inputs = [attribute::<Vec<String>>(gradient, "xs")?, attribute(gradient, "zs")?].concat();
    let output: String = attribute(gradient, "y")?;
    let producers: HashMap<&str, usize> =
        nodes.iter().enumerate().flat_map(|(index, node)| node.writes().map(move |name| (name, index))).collect();
    let (mut needed, mut pending) = (HashSet::new(), vec![output.as_str()]);
    while let Some(name) = pending.pop() {
        if let Some(&index) = producers.get(name).filter(|_| !inputs.iter().any(|input| input == name))
            && needed.insert(index)
        {
            crate::error::ensure!(!std::ptr::eq(&*nodes[index], gradient), Format, "it differentiates its own output");
            pending.extend(nodes[index].reads());
        }
    }
    let part: Vec<Arc<NodeDef>> =
        (0..nodes.len()).filter(|index| needed.contains(index)).map(|index| nodes[index].clone()).collect();
    let untyped = |name: String| ValueInfo { name, ty: ValueType::Unknown };
    GraphDef::ordered(inputs.into_iter().map(untyped).collect(), vec![untyped(output)], Vec::new(), &part)
}
