//! Finding one's way around a model's messages: subgraphs, attributes, opsets and what depends on what.

use std::collections::{HashMap, HashSet};

use crate::error::bail;
use crate::ir::canonical;
pub(super) use crate::ir::{Opsets, imported_opsets, opsets};
use crate::proto::{AttributeProto, GraphProto, ModelProto, NodeProto};
use crate::{ModelFile, Result};

/// What a model imports, and the version that a run implies for any other domain of its main graph.
pub(super) fn model_opsets(model: &ModelProto) -> Opsets<'_> {
    let mut opsets = imported_opsets(model);
    for node in model.graph.iter().flat_map(|graph| all_nodes(&graph.node)) {
        let domain = canonical(node.domain());
        opsets.entry(domain).or_insert_with(|| crate::ops::implied_opset(domain));
    }
    opsets
}

pub(super) fn main_graph(file: &ModelFile) -> Result<&GraphProto> {
    let Some(graph) = &file.outline().graph else { bail!(Format, "the model has no graph") };
    Ok(graph)
}

pub(super) fn main_graph_mut(file: &mut ModelFile) -> &mut GraphProto {
    file.outline_mut().graph.get_or_insert_default()
}

pub(super) fn training_graphs(model: &ModelProto) -> impl Iterator<Item = &GraphProto> {
    model.training_info.iter().flat_map(|info| info.initialization.iter().chain(&info.algorithm))
}

/// The main graph, then those of the training procedure.
pub(super) fn top_graphs_mut(model: &mut ModelProto) -> impl Iterator<Item = &mut GraphProto> {
    let training = model.training_info.iter_mut();
    model.graph.iter_mut().chain(training.flat_map(|info| info.initialization.iter_mut().chain(&mut info.algorithm)))
}

/// The name of the node's operator if that is of the default domain, and else nothing.
pub(super) fn standard_op(node: &NodeProto) -> &str {
    if canonical(node.domain()).is_empty() { node.op_type() } else { "" }
}

pub(super) fn attribute<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name() == name)
}

pub(super) fn int_or(node: &NodeProto, name: &str, default: i64) -> i64 {
    attribute(node, name).map_or(default, AttributeProto::i)
}

/// The name of an input; empty if it is omitted.
pub(super) fn input(node: &NodeProto, index: usize) -> &str {
    node.input.get(index).map_or("", String::as_str)
}

pub(super) fn subgraphs(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute.iter().flat_map(|attribute| attribute.g.as_deref().into_iter().chain(&attribute.graphs))
}

pub(super) fn subgraphs_mut(node: &mut NodeProto) -> impl Iterator<Item = &mut GraphProto> {
    node.attribute.iter_mut().flat_map(|attribute| attribute.g.as_deref_mut().into_iter().chain(&mut attribute.graphs))
}

/// The nodes, and those of their subgraphs at any depth.
pub(super) fn all_nodes(nodes: &[NodeProto]) -> Vec<&NodeProto> {
    let mut found: Vec<&NodeProto> = nodes.iter().collect();
    let mut next = 0;
    while let Some(&node) = found.get(next) {
        found.extend(subgraphs(node).flat_map(|graph| &graph.node));
        next += 1;
    }
    found
}

/// The names of a graph's initialisers, dense and sparse.
pub(super) fn stored_names(graph: &GraphProto) -> impl Iterator<Item = &str> {
    let sparse = graph.sparse_initializer.iter().filter_map(|sparse| sparse.values.as_ref());
    graph.initializer.iter().chain(sparse).map(|tensor| tensor.name())
}

/// The names that a graph itself defines.
pub(super) fn defined_names(graph: &GraphProto) -> impl Iterator<Item = &str> {
    let computed = graph.node.iter().flat_map(|node| &node.output).map(String::as_str);
    graph.input.iter().map(|input| input.name()).chain(stored_names(graph)).chain(computed)
}

/// Whether the node is one that names values in its attributes.
pub(super) fn is_gradient(node: &NodeProto) -> bool {
    (node.domain(), node.op_type()) == ("ai.onnx.preview.training", "Gradient")
}

/// The values around a node that it needs: its inputs, and what its subgraphs capture.
pub(super) fn reads(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<&str> = node.input.iter().map(String::as_str).collect();
    if is_gradient(node) {
        let texts = node.attribute.iter().flat_map(|attribute| attribute.s.iter().chain(&attribute.strings));
        names.extend(texts.filter_map(|text| str::from_utf8(text).ok()));
    }
    names.extend(subgraphs(node).flat_map(captures));
    names.retain(|name| !name.is_empty());
    names
}

fn captures(graph: &GraphProto) -> Vec<&str> {
    let own: HashSet<&str> = defined_names(graph).collect();
    let read = graph.node.iter().flat_map(reads).chain(graph.output.iter().map(|output| output.name()));
    read.filter(|name| !own.contains(name)).collect()
}

/// The values of the main graph that training reads, changes or differentiates by. No rewrite may remove them, or
/// take them for constants.
pub(super) fn trained_names(model: &ModelProto) -> HashSet<String> {
    let bindings =
        model.training_info.iter().flat_map(|info| info.initialization_binding.iter().chain(&info.update_binding));
    let gradients = model.graph.iter().flat_map(|graph| &graph.node).filter(|node| is_gradient(node)).flat_map(reads);
    let names = training_graphs(model).flat_map(captures).chain(bindings.map(|entry| entry.key())).chain(gradients);
    names.map(String::from).collect()
}

/// Removes the nodes, initialisers and declarations that neither the outputs nor `kept` depend on. Inputs stay.
pub(super) fn prune(graph: &mut GraphProto, kept: &HashSet<String>) {
    let producers: HashMap<&str, usize> = (graph.node.iter().enumerate())
        .flat_map(|(index, node)| node.output.iter().map(move |name| (name.as_str(), index)))
        .collect();
    let ends = graph.output.iter().chain(&graph.input).map(|value| value.name());
    let mut pending: Vec<&str> = ends.chain(kept.iter().map(String::as_str)).collect();
    let (mut needed, mut is_live) = (HashSet::new(), vec![false; graph.node.len()]);
    while let Some(name) = pending.pop() {
        if needed.insert(name.to_owned())
            && let Some(&index) = producers.get(name)
            && !std::mem::replace(&mut is_live[index], true)
        {
            pending.extend(reads(&graph.node[index]));
        }
    }
    let mut is_live = is_live.into_iter();
    graph.node.retain(|_| is_live.next() == Some(true));
    graph.initializer.retain(|tensor| needed.contains(tensor.name()));
    graph
        .sparse_initializer
        .retain(|sparse| sparse.values.as_ref().is_some_and(|values| needed.contains(values.name())));
    graph.value_info.retain(|value| needed.contains(value.name()));
    graph.quantization_annotation.retain(|note| needed.contains(note.tensor_name()));
}

/// As [`prune`], in its subgraphs too.
pub(super) fn prune_all(graph: &mut GraphProto, kept: &HashSet<String>) {
    graph.node.iter_mut().flat_map(subgraphs_mut).for_each(|inner| prune_all(inner, &HashSet::new()));
    prune(graph, kept);
}
