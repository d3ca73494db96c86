//! The names of values: making new ones, and changing them throughout a graph.

use std::collections::{HashMap, HashSet};

use super::walk::{all_nodes, defined_names, is_gradient, subgraphs, subgraphs_mut, training_graphs};
use crate::proto::{GraphProto, ModelProto, NodeProto};

/// Every name in use anywhere in a model.
#[derive(Default)]
pub(super) struct Names {
    taken: HashSet<String>,
    /// The last number tried after each stem.
    counts: HashMap<String, usize>,
}

impl Names {
    pub fn of(model: &ModelProto) -> Self {
        let mut names = Self::default();
        for graph in model.graph.iter().chain(training_graphs(model)) {
            names.taken.extend(defined_names(graph).chain(inner_names(&graph.node)).map(String::from));
        }
        for function in &model.functions {
            let outputs = function.node.iter().flat_map(|node| &node.output);
            names.taken.extend(function.input.iter().chain(outputs).cloned());
            names.taken.extend(inner_names(&function.node).map(String::from));
        }
        names
    }

    /// Counts the names of another model as taken too.
    pub fn avoid(&mut self, other: &Self) {
        self.taken.extend(other.taken.iter().cloned());
    }

    pub fn contains(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    /// `stem`, with a number after it if need be.
    pub fn fresh(&mut self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while !self.taken.insert(name.clone()) {
            let count = self.counts.entry(stem.into()).or_default();
            *count += 1;
            name = format!("{stem}_{count}");
        }
        name
    }
}

/// The names that the nodes' subgraphs define, at any depth.
pub(super) fn inner_names(nodes: &[NodeProto]) -> impl Iterator<Item = &str> {
    all_nodes(nodes).into_iter().flat_map(subgraphs).flat_map(defined_names)
}

/// Gives a name's replacement, if it has one.
pub(super) type Renaming<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

fn apply(name: &mut String, renaming: Renaming) {
    if !name.is_empty()
        && let Some(new) = renaming(name)
    {
        *name = new;
    }
}

/// Renames values wherever they are defined or used, subgraphs included.
pub(super) fn rename(graph: &mut GraphProto, renaming: Renaming) {
    let declared = graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info);
    let sparse = graph.sparse_initializer.iter_mut().flat_map(|sparse| &mut sparse.values);
    let stored = graph.initializer.iter_mut().chain(sparse).map(|tensor| &mut tensor.name);
    let annotated = graph.quantization_annotation.iter_mut().flat_map(|note| {
        note.quant_parameter_tensor_names.iter_mut().map(|entry| &mut entry.value).chain([&mut note.tensor_name])
    });
    declared
        .map(|value| &mut value.name)
        .chain(stored)
        .chain(annotated)
        .flatten()
        .for_each(|name| apply(name, renaming));
    rename_in_nodes(&mut graph.node, renaming);
}

pub(super) fn rename_in_nodes(nodes: &mut [NodeProto], renaming: Renaming) {
    for node in nodes {
        let specs = node.device_configurations.iter_mut().flat_map(|configuration| &mut configuration.sharding_spec);
        let sharded = specs.flat_map(|spec| &mut spec.tensor_name);
        node.input.iter_mut().chain(&mut node.output).chain(sharded).for_each(|name| apply(name, renaming));
        subgraphs_mut(node).for_each(|graph| rename(graph, renaming));
        if is_gradient(node) {
            for text in
                node.attribute.iter_mut().flat_map(|attribute| attribute.s.iter_mut().chain(&mut attribute.strings))
            {
                let mut name = String::from_utf8_lossy(text).into_owned();
                apply(&mut name, renaming);
                *text = name.into();
            }
        }
    }
}

/// Puts `prefix` before the name of each node that has one. Runtimes want these unique within a graph.
pub(super) fn prefix_nodes(nodes: &mut [NodeProto], prefix: &str) {
    for node in nodes {
        node.name.iter_mut().filter(|name| !name.is_empty()).for_each(|name| name.insert_str(0, prefix));
        subgraphs_mut(node).for_each(|graph| prefix_nodes(&mut graph.node, prefix));
    }
}
