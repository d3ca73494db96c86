//! Settles constants that a graph defines more than once. The specification forbids that, but exporters do it, and
//! ONNX Runtime lets the last definition serve every reader. It counts `Constant` nodes after the initialisers.

use std::collections::HashSet;
use std::sync::Arc;

use tensor_core::Constant;

use super::{Attribute, NodeDef, ValueInfo};

fn constant_name(node: &NodeDef) -> Option<&String> {
    node.outputs.first().filter(|_| node.op_type == "Constant" && node.inputs.is_empty())
}

/// The initialisers and the nodes, without the definitions that a later one replaces. A `Constant` node that is named
/// after an input becomes its initialiser.
pub(super) fn keep_last(
    inputs: &[ValueInfo],
    initializers: Vec<(String, Constant)>,
    nodes: &[Arc<NodeDef>],
) -> (Vec<(String, Constant)>, Vec<Arc<NodeDef>>) {
    let inputs: HashSet<&String> = inputs.iter().map(|input| &input.name).collect();
    let (mut defined, mut kept_initializers, mut kept_nodes) = (HashSet::new(), Vec::new(), Vec::new());
    for node in nodes.iter().rev() {
        match (constant_name(node), &node.attributes[..]) {
            (Some(name), _) if !defined.insert(name.clone()) => {}
            (Some(name), [(_, Attribute::Tensor(value))]) if inputs.contains(name) => {
                kept_initializers.push((name.clone(), value.clone()));
            }
            _ => kept_nodes.push(node.clone()),
        }
    }
    kept_initializers.extend(initializers.into_iter().rev().filter(|(name, _)| defined.insert(name.clone())));
    kept_initializers.reverse();
    kept_nodes.reverse();
    (kept_initializers, kept_nodes)
}
