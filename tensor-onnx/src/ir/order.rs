//! Puts a graph's nodes in an order that can run, and finds what it reads from outside.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tensor_core::Constant;

use super::{GraphDef, NodeDef, ValueInfo};
use crate::Result;
use crate::error::{bail, ensure};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    New,
    Open,
    Done,
}

/// A depth-first order, in linear time. Nodes that are in order already stay so.
fn sorted(nodes: &[Arc<NodeDef>], producers: &HashMap<&str, usize>) -> Result<Vec<Arc<NodeDef>>> {
    let mut order = Vec::with_capacity(nodes.len());
    let mut visits = vec![Visit::New; nodes.len()];
    let mut stack: Vec<(usize, bool)> = (0..nodes.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, is_expanded)) = stack.pop() {
        match (visits[index], is_expanded) {
            (_, true) => {
                visits[index] = Visit::Done;
                order.push(nodes[index].clone());
            }
            (Visit::New, _) => {
                visits[index] = Visit::Open;
                stack.push((index, true));
                stack.extend(nodes[index].reads().filter_map(|name| producers.get(name)).map(|&next| (next, false)));
            }
            (Visit::Open, _) => bail!(Format, "{} depends on its own output", nodes[index].label),
            (Visit::Done, _) => {}
        }
    }
    Ok(order)
}

impl GraphDef {
    pub(super) fn new(
        inputs: Vec<ValueInfo>,
        outputs: Vec<ValueInfo>,
        initializers: Vec<(String, Constant)>,
        nodes: &[Arc<NodeDef>],
    ) -> Result<Self> {
        let (initializers, nodes) = super::constants::keep_last(&inputs, initializers, nodes);
        Self::ordered(inputs, outputs, initializers, &super::gradient::attach_bodies(&nodes)?)
    }

    pub(super) fn ordered(
        inputs: Vec<ValueInfo>,
        outputs: Vec<ValueInfo>,
        initializers: Vec<(String, Constant)>,
        nodes: &[Arc<NodeDef>],
    ) -> Result<Self> {
        let given: HashSet<&str> = inputs
            .iter()
            .map(|input| &input.name)
            .chain(initializers.iter().map(|(name, _)| name))
            .map(String::as_str)
            .collect();
        let mut producers = HashMap::new();
        for (index, node) in nodes.iter().enumerate() {
            for name in node.writes() {
                let is_new = producers.insert(name, index).is_none() && !given.contains(name);
                ensure!(is_new, Format, "{} defines {name:?}, which is defined already", node.label);
            }
        }
        let mut seen = HashSet::new();
        let captures =
            (nodes.iter().flat_map(|node| node.reads()).chain(outputs.iter().map(|output| output.name.as_str())))
                .filter(|name| !producers.contains_key(name) && !given.contains(name) && seen.insert(*name))
                .map(String::from)
                .collect();
        // A graph that a call passes to a function, or that a Gradient node is given, nests deeper than it is written.
        let depth = nodes.iter().flat_map(|node| node.graphs()).map(|graph| graph.depth + 1).max().unwrap_or(0);
        tensor_core::internal::check_nesting(depth)?;
        Ok(Self { nodes: sorted(nodes, &producers)?, inputs, outputs, initializers, captures, depth })
    }
}
