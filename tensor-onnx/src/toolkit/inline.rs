//! Replacing calls of a model's own functions by their bodies.

use std::collections::HashMap;

use tensor_core::{internal, limits};

use super::fault::place_of;
use super::names::{Names, prefix_nodes, rename_in_nodes};
use super::schema;
use super::walk::{self, Opsets, attribute, subgraphs_mut};
use crate::error::ensure;
use crate::ir::{canonical, check_expansion};
use crate::proto::{FunctionProto, ModelProto, NodeProto, OperatorSetIdProto};
use crate::{ModelFile, Result};

/// A model's functions, by domain, name and overload.
pub(super) struct Functions<'a>(HashMap<[String; 3], &'a FunctionProto>);

fn key(domain: &str, name: &str, overload: &str) -> [String; 3] {
    [canonical(domain), name, overload].map(String::from)
}

impl<'a> Functions<'a> {
    pub fn of(model: &'a ModelProto) -> Self {
        Self(model.functions.iter().map(|f| (key(f.domain(), f.name(), f.overload()), f)).collect())
    }

    pub fn called_by(&self, node: &NodeProto) -> Option<&'a FunctionProto> {
        self.0.get(&key(node.domain(), node.op_type(), node.overload())).copied()
    }

    /// The one that goes by the same name as `function`.
    pub fn named(&self, function: &FunctionProto) -> Option<&'a FunctionProto> {
        self.0.get(&key(function.domain(), function.name(), function.overload())).copied()
    }
}

/// Gives each attribute that refers to one of the function's the value that the call has for it, or else removes it.
pub(super) fn bind_attributes(body: &mut [NodeProto], call: &NodeProto, function: &FunctionProto) {
    for node in body {
        subgraphs_mut(node).for_each(|graph| bind_attributes(&mut graph.node, call, function));
        node.attribute.retain_mut(|own| {
            let target = own.ref_attr_name();
            if target.is_empty() {
                return true;
            }
            let default = || function.attribute_proto.iter().find(|default| default.name() == target);
            let Some(value) = attribute(call, target).or_else(default) else { return false };
            *own = crate::proto::AttributeProto::new(own.name(), value.clone());
            true
        });
    }
}

/// Replaces every call of one of the model's own functions by the function's body, and removes the functions.
pub fn inline_functions(file: &mut ModelFile) -> Result<()> {
    let model = file.outline();
    if model.functions.is_empty() {
        return Ok(());
    }
    check_expansion(model)?;
    let mut flat = model.clone();
    flat.functions.clear();
    let mut inliner = Inliner {
        functions: Functions::of(model),
        names: Names::of(model),
        opsets: walk::model_opsets(model),
        expanded: 0,
    };
    walk::top_graphs_mut(&mut flat).try_for_each(|graph| inliner.expand(&mut graph.node, 0))?;
    let mut added = Vec::from_iter(
        inliner.opsets.into_iter().filter(|(domain, _)| !walk::imported_opsets(model).contains_key(domain)),
    );
    added.sort_unstable();
    let import =
        |(domain, version): (&str, i64)| OperatorSetIdProto { domain: Some(domain.into()), version: Some(version) };
    flat.opset_import.extend(added.into_iter().map(import));
    *file.outline_mut() = flat;
    Ok(())
}

struct Inliner<'a> {
    functions: Functions<'a>,
    names: Names,
    opsets: Opsets<'a>,
    expanded: usize,
}

impl<'a> Inliner<'a> {
    fn expand(&mut self, nodes: &mut Vec<NodeProto>, depth: usize) -> Result<()> {
        internal::check_nesting(depth)?;
        limits::check()?;
        for mut node in std::mem::take(nodes) {
            let Some(function) = self.functions.called_by(&node) else {
                subgraphs_mut(&mut node).try_for_each(|graph| self.expand(&mut graph.node, depth + 1))?;
                nodes.push(node);
                continue;
            };
            let mut body = self.instance(function, &node).map_err(|error| error.at(place_of("", &node)))?;
            self.expand(&mut body, depth + 1)?;
            nodes.append(&mut body);
        }
        Ok(())
    }

    /// The body of a function, with the names and attributes of one call.
    fn instance(&mut self, function: &'a FunctionProto, call: &NodeProto) -> Result<Vec<NodeProto>> {
        let (takes, gives) = (function.input.len(), function.output.len());
        let fits = call.input.len() <= takes && call.output.len() <= gives;
        ensure!(fits, Format, "the function has only {takes} inputs and {gives} outputs");
        let nodes = walk::all_nodes(&function.node);

        for (domain, own) in walk::opsets(&function.opset_import) {
            let model = *self.opsets.entry(domain).or_insert(own);
            for node in nodes.iter().filter(|node| own != model && canonical(node.domain()) == domain) {
                let [a, b] = [own, model].map(|opset| schema::find(node, opset).map(|schema| schema.since));
                ensure!(
                    a == b,
                    Unsupported,
                    "the function's opset {own} and the model's {model} differ on {}",
                    node.op_type()
                );
            }
        }

        let mut actual: HashMap<String, String> = function
            .input
            .iter()
            .enumerate()
            .map(|(index, name)| (name.clone(), walk::input(call, index).into()))
            .collect();
        let mut copies = Vec::new();
        for (formal, name) in function.output.iter().zip(&call.output).filter(|(_, name)| !name.is_empty()) {
            match actual.get(formal) {
                Some(source) => copies.push(NodeProto::new("Identity", [source.as_str()], [name.as_str()])),
                None => drop(actual.insert(formal.clone(), name.clone())),
            }
        }
        let stem =
            self.names.fresh(&format!("{}/", if call.name().is_empty() { function.name() } else { call.name() }));
        let mut body = function.node.clone();
        rename_in_nodes(&mut body, &mut |name| {
            Some(actual.entry(name.into()).or_insert_with(|| self.names.fresh(&format!("{stem}{name}"))).clone())
        });
        prefix_nodes(&mut body, &stem);
        // After the renaming, since a graph that the call passes in has the caller's names.
        bind_attributes(&mut body, call, function);
        self.expanded += walk::all_nodes(&body).len();
        internal::check_expansion(self.expanded)?;
        body.append(&mut copies);
        Ok(body)
    }
}
