//! Counts what a model's function calls expand to, without expanding them.

use std::collections::HashMap;

use tensor_core::internal;

use super::canonical;
use crate::Result;
use crate::error::bail;
use crate::proto::{AttributeProto, FunctionProto, GraphProto, Message, ModelProto, NodeProto};

/// A node with long lists or names counts once more for each so many bytes, since each call copies them.
const BYTES_PER_NODE: usize = 512;

/// A model's functions, by domain, name and overload.
pub(super) type Functions<'a> = HashMap<(&'a str, &'a str, &'a str), &'a FunctionProto>;

pub(super) fn functions(model: &ModelProto) -> Functions<'_> {
    model.functions.iter().map(|f| ((canonical(f.domain()), f.name(), f.overload()), f)).collect()
}

/// Fails, in time linear in the file's size, if the main graph's calls expand past the limit.
pub(crate) fn check_expansion(model: &ModelProto) -> Result<()> {
    let Some(graph) = model.graph.as_ref().filter(|_| !model.functions.is_empty()) else { return Ok(()) };
    internal::check_expansion(Counter { functions: functions(model), sizes: HashMap::new() }.calls(&graph.node, 0)?)
}

fn subgraphs(attributes: &[AttributeProto]) -> impl Iterator<Item = &GraphProto> {
    attributes.iter().flat_map(|attribute| attribute.g.as_deref().into_iter().chain(&attribute.graphs))
}

/// The nodes of a body, in subgraphs too.
fn weight(nodes: &[NodeProto]) -> usize {
    let own = |node: &NodeProto| {
        // Raw elements are shared between the calls.
        let raw = node.attribute.iter().filter_map(|attribute| attribute.t.as_ref()?.raw_data.as_ref());
        let copied = node.encoded_len() - raw.map(|raw| raw.len()).sum::<usize>();
        1 + copied / BYTES_PER_NODE + subgraphs(&node.attribute).map(|graph| weight(&graph.node)).sum::<usize>()
    };
    nodes.iter().map(own).sum()
}

struct Counter<'a> {
    functions: Functions<'a>,
    /// What one call of each function expands to; `None` while that is being counted.
    sizes: HashMap<*const FunctionProto, Option<usize>>,
}

impl Counter<'_> {
    /// What the calls among `nodes` expand to.
    fn calls(&mut self, nodes: &[NodeProto], depth: usize) -> Result<usize> {
        internal::check_nesting(depth)?;
        let mut total = 0usize;
        for node in nodes {
            if let Some(&function) = self.functions.get(&(canonical(node.domain()), node.op_type(), node.overload())) {
                total = total.saturating_add(self.size(function, depth + 1)?);
            }
            total = total.saturating_add(self.calls_within(&node.attribute, depth + 1)?);
        }
        Ok(total)
    }

    fn calls_within(&mut self, attributes: &[AttributeProto], depth: usize) -> Result<usize> {
        subgraphs(attributes).try_fold(0usize, |total, graph| Ok(total.saturating_add(self.calls(&graph.node, depth)?)))
    }

    fn size(&mut self, function: &FunctionProto, depth: usize) -> Result<usize> {
        match self.sizes.get(&std::ptr::from_ref(function)) {
            Some(&Some(size)) => return Ok(size),
            Some(None) => bail!(Format, "the function {:?} calls itself", function.name()),
            None => self.sizes.insert(function, None),
        };
        let defaults = &function.attribute_proto;
        let names = function.input.iter().chain(&function.output).map(|name| name.len() + 2);
        let header = names.chain(defaults.iter().map(Message::encoded_len)).sum::<usize>() / BYTES_PER_NODE;
        let called = self.calls(&function.node, depth)?.saturating_add(self.calls_within(defaults, depth)?);
        let size = called.saturating_add(header + weight(&function.node));
        self.sizes.insert(function, Some(size));
        Ok(size)
    }
}
