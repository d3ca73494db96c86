//! Folding constants and removing what has no effect.

use std::collections::{HashMap, HashSet};

use tensor_core::op::Op;
use tensor_core::{Dim, Tensor};

use super::fault::{Fault, place_of, refuse};
use super::infer::{Fact, Kind, Scope, Trust, analyse};
use super::inline_functions;
use super::names::{Names, inner_names, prefix_nodes, rename, rename_in_nodes};
use super::shapes::annotate;
use super::walk::{self, standard_op, subgraphs_mut};
use crate::proto::{GraphProto, NodeProto, TensorProto};
use crate::{Error, ModelFile, Result};

/// A constant is not folded if that makes the file larger by more than this, which is about what its nodes take. Filling or
/// tiling could, and so could transposing a weight that another node reads as it is.
const MAX_GROWTH_BYTES: usize = 256;

/// Inlines functions, folds constants and shape arithmetic, takes branches whose condition is known, and drops
/// Identity nodes and all that no output needs. The result has only the model's own operators, and the same inputs and
/// outputs. Quantised weights stay quantised.
///
/// More folds once sizes are numbers: see [`fix_sizes`](super::fix_sizes).
pub fn simplify(file: &mut ModelFile) -> Result<()> {
    simplify_noting(file).map(drop)
}

/// As [`simplify`], and gives the constants that were not folded because the model would have grown.
#[doc(hidden)]
pub fn simplify_noting(file: &mut ModelFile) -> Result<Vec<Fault>> {
    walk::main_graph(file)?;
    let mut result = file.clone();
    inline_functions(&mut result)?;
    settle_constants(walk::main_graph_mut(&mut result));
    let analysis = analyse(&result, Trust::Inputs);
    let failures = analysis.faults.into_iter().filter_map(|(kind, fault)| (kind == Kind::Failing).then_some(fault));
    refuse(&failures.collect::<Vec<_>>(), Error::Shape)?;
    let model = result.outline_mut();
    let (mut names, kept) = (Names::of(model), walk::trained_names(model));
    let graph = model.graph.get_or_insert_default();
    if model.ir_version.unwrap_or(0) < 4 {
        // Being an input did not yet make an initialiser something that a run can override.
        let stored: HashSet<String> = walk::stored_names(graph).map(String::from).collect();
        graph.input.retain(|input| !stored.contains(input.name()));
        *model = std::mem::take(model).with_ir_version_4();
    }
    let graph = walk::main_graph_mut(&mut result);
    let scope = Scope::new(&analysis.facts);
    let mut simplifier =
        Simplifier { names: &mut names, quantised: HashSet::new(), readers: HashMap::new(), skipped: Vec::new() };
    kept.iter().for_each(|name| simplifier.count_reader(name, false));
    simplifier.count_readers(graph, scope);
    simplifier.graph(graph, scope, &kept)?;
    let facts = analyse(&result, Trust::Declarations).facts;
    annotate(walk::main_graph_mut(&mut result), Scope::new(&facts), false);
    *file = result;
    Ok(simplifier.skipped)
}

impl crate::proto::ModelProto {
    /// Raises an older IR version to the first in which an initialiser need not be an input.
    pub(super) fn with_ir_version_4(self) -> Self {
        let model = if self.opset_import.is_empty() { self.with_opset("", 1) } else { self };
        Self { ir_version: Some(model.ir_version().max(4)), ..model }
    }
}

/// The tensor that a Constant node holds, named after its output, unless it is sparse.
pub(super) fn constant_value(node: &NodeProto) -> Option<TensorProto> {
    let ("Constant", [value], [name]) = (standard_op(node), &node.attribute[..], &node.output[..]) else { return None };
    let strings =
        |string_data: Vec<_>, dims| TensorProto { data_type: Some(8), string_data, dims, ..TensorProto::default() };
    let numbers = |tensor: Tensor| TensorProto::from_tensor("", &tensor).ok();
    let tensor = match value.name() {
        _ if !value.ref_attr_name().is_empty() => return None,
        "value" => *value.t.clone()?,
        "value_int" => numbers(Tensor::scalar(value.i()))?,
        "value_float" => numbers(Tensor::scalar(value.f()))?,
        "value_ints" => numbers(Tensor::vector(value.ints.clone()))?,
        "value_floats" => numbers(Tensor::vector(value.floats.clone()))?,
        "value_string" => strings(vec![value.s.clone().unwrap_or_default()], Vec::new()),
        "value_strings" => strings(value.strings.clone(), vec![value.strings.len() as i64]),
        _ => return None,
    };
    Some(TensorProto { name: Some(name.clone()), ..tensor })
}

/// Turns a graph's Constant nodes into initialisers.
pub(super) fn store_constants(graph: &mut GraphProto) {
    graph.node.retain(|node| constant_value(node).map(|tensor| graph.initializer.push(tensor)).is_none());
}

/// Leaves only the last of several constants with one name, which is the one that a run reads, in a graph and those
/// within it.
pub(super) fn settle_constants(graph: &mut GraphProto) {
    graph.node.iter_mut().flat_map(subgraphs_mut).for_each(settle_constants);
    let constants = graph.node.iter().filter(|node| standard_op(node) == "Constant").flat_map(|node| &node.output);
    let mut seen = HashSet::new();
    if walk::stored_names(graph).chain(constants.map(String::as_str)).all(|name| seen.insert(name.to_owned())) {
        return;
    }
    store_constants(graph);
    seen.clear();
    graph.initializer.reverse();
    graph.initializer.retain(|tensor| seen.insert(tensor.name().to_owned()));
    graph.initializer.reverse();
}

/// The bytes that a constant takes.
fn stored_size(fact: &Fact) -> Option<usize> {
    let ty = fact.expr.ty().as_tensor().ok().filter(|_| fact.expr.is_constant())?;
    Dim::product(&ty.shape).size().ok()?.checked_mul(ty.dtype.size().max(1))
}

struct Simplifier<'a> {
    names: &'a mut Names,
    /// Constants that are computed from quantised weights.
    quantised: HashSet<String>,
    /// How many nodes share each value, or `None` if a run needs the value itself.
    readers: HashMap<String, Option<usize>>,
    skipped: Vec<Fault>,
}

impl Simplifier<'_> {
    fn count_reader(&mut self, name: &str, may_fold: bool) {
        let count = self.readers.entry(name.into()).or_insert(Some(0));
        *count = count.filter(|_| may_fold).map(|count| count + 1);
    }

    fn count_readers(&mut self, graph: &GraphProto, scope: Scope) {
        graph.output.iter().for_each(|output| self.count_reader(output.name(), false));
        for (index, node) in graph.node.iter().enumerate() {
            let is_constant =
                |name: &String| name.is_empty() || scope.get(name).is_some_and(|fact| fact.expr.is_constant());
            // A value's shape stays known without it.
            if !matches!(standard_op(node), "Shape" | "Size") {
                let may_fold = node.output.iter().all(is_constant);
                node.input.iter().for_each(|name| self.count_reader(name, may_fold));
            }
            for (position, inner) in walk::subgraphs(node).enumerate() {
                self.count_readers(inner, scope.enter(index, position));
            }
        }
    }

    fn graph(&mut self, graph: &mut GraphProto, scope: Scope, kept: &HashSet<String>) -> Result<()> {
        // A foldable node gives way to a placeholder that reads nothing, so that only values that survive are computed.
        let (mut folded, mut oversized) = (HashSet::new(), HashSet::new());
        for (index, mut node) in std::mem::take(&mut graph.node).into_iter().enumerate() {
            if constant_value(&node).is_none()
                && self.is_foldable(&node, scope, &mut oversized)
                && !node.output.iter().any(|name| kept.contains(name))
            {
                for name in node.output.iter().filter(|name| !name.is_empty()) {
                    folded.insert(name.clone());
                    graph.node.push(NodeProto::new("", [], [name.as_str()]));
                }
                continue;
            }
            let truth =
                scope.get(walk::input(&node, 0)).filter(|_| standard_op(&node) == "If").and_then(|fact| fact.truth());
            let taken = truth.and_then(|truth| {
                walk::attribute(&node, if truth { "then_branch" } else { "else_branch" })?.g.as_deref()
            });
            let taken = taken.and_then(|taken| walk::subgraphs(&node).position(|graph| std::ptr::eq(graph, taken)));
            for (position, inner) in subgraphs_mut(&mut node)
                .enumerate()
                .filter(|(position, _)| taken.is_none_or(|taken| taken == *position))
            {
                self.graph(inner, scope.enter(index, position), &HashSet::new())?;
            }
            match taken.and_then(|position| subgraphs_mut(&mut node).nth(position).map(std::mem::take)) {
                Some(branch) => self.splice(branch, &node, graph),
                None => graph.node.push(node),
            }
        }
        walk::prune(graph, kept);
        for name in graph.node.iter().flat_map(|node| &node.output).filter(|name| folded.contains(*name)) {
            if let Some(fact) = scope.get(name) {
                let value = fact.expr.value().map_err(|error| error.at(format!("cannot fold {name:?}")))?;
                graph.initializer.push(TensorProto::from_tensor(name, &value)?);
            }
        }
        graph.node.retain(|node| !node.output.iter().any(|name| folded.contains(name)));
        store_constants(graph);
        drop_identities(graph, kept);
        self.compute_outputs(graph);
        Ok(())
    }

    fn is_foldable(&mut self, node: &NodeProto, scope: Scope, oversized: &mut HashSet<String>) -> bool {
        let outputs: Option<Vec<&Fact>> =
            node.output.iter().filter(|name| !name.is_empty()).map(|name| scope.get(name)).collect();
        let Some(outputs) = outputs.filter(|_| walk::subgraphs(node).next().is_none()) else { return false };
        let Some(size) = outputs.iter().try_fold(0usize, |sum, fact| sum.checked_add(stored_size(fact)?)) else {
            return false;
        };
        if outputs.iter().all(|fact| matches!(fact.expr.op(), Op::Values { .. })) {
            return true;
        }
        if node.op_type().starts_with("Dequantize") || node.input.iter().any(|name| self.quantised.contains(name)) {
            self.quantised.extend(node.output.iter().filter(|name| !name.is_empty()).cloned());
            return false;
        }
        let share = |name: &String| stored_size(scope.get(name)?)?.checked_div((*self.readers.get(name)?)?);
        let freed = node.input.iter().filter_map(share).fold(MAX_GROWTH_BYTES, usize::saturating_add);
        let follows = node.input.iter().any(|name| oversized.contains(name));
        let fits = size <= freed && !follows;
        if !fits && !follows && standard_op(node) == "Identity" {
            // It is dropped later, and its readers then read the shared value itself.
            node.output.iter().for_each(|name| self.count_reader(name, false));
            return false;
        }
        if !fits && !follows {
            let message = format!("folding it would add {} bytes", size - freed + MAX_GROWTH_BYTES);
            self.skipped.push(Fault { place: place_of("", node), message });
        }
        if !fits {
            oversized.extend(node.output.iter().filter(|name| !name.is_empty()).cloned());
        }
        fits
    }

    /// Puts the contents of a branch in the place of its node.
    fn splice(&mut self, mut branch: GraphProto, node: &NodeProto, graph: &mut GraphProto) {
        // Another subgraph, or a later node, may use the same names.
        let own: HashSet<&str> = walk::defined_names(&branch).filter(|name| !name.is_empty()).collect();
        let own: HashMap<String, String> = own.into_iter().map(|name| (name.into(), self.names.fresh(name))).collect();
        rename(&mut branch, &mut |name| own.get(name).cloned());
        prefix_nodes(&mut branch.node, &self.names.fresh(&format!("{}/", node.name())));
        graph.initializer.append(&mut branch.initializer);
        graph.sparse_initializer.append(&mut branch.sparse_initializer);
        graph.node.append(&mut branch.node);
        let results = branch.output.iter().zip(&node.output).filter(|(_, name)| !name.is_empty());
        graph.node.extend(results.map(|(result, name)| NodeProto::new("Identity", [result.name()], [name.as_str()])));
    }

    /// Runtimes want each output to come from a node.
    fn compute_outputs(&mut self, graph: &mut GraphProto) {
        let inputs: HashSet<&str> = graph.input.iter().map(|input| input.name()).collect();
        let outputs: HashSet<&str> = graph.output.iter().map(|output| output.name()).collect();
        let mut copies = Vec::new();
        for tensor in graph
            .initializer
            .iter_mut()
            .filter(|tensor| outputs.contains(tensor.name()) && !inputs.contains(tensor.name()))
        {
            let stored = self.names.fresh(tensor.name());
            copies.push(NodeProto::new("Identity", [stored.as_str()], [tensor.name()]));
            tensor.name = Some(stored);
        }
        graph.node.splice(0..0, copies);
    }
}

/// Removes each Identity whose two names can become one.
fn drop_identities(graph: &mut GraphProto, kept: &HashSet<String>) {
    let shadowed: HashSet<String> = inner_names(&graph.node).map(String::from).collect();
    let outputs: HashSet<&str> = graph.output.iter().map(|output| output.name()).collect();
    let mut computed: HashSet<String> = graph.node.iter().flat_map(|node| node.output.clone()).collect();
    // An ordinary name gives way to its source. An output keeps its name, which its source then takes.
    let (mut sources, mut promoted) = (HashMap::<String, String>::new(), HashMap::new());
    graph.node.retain(|node| {
        let ("Identity", [from], [to]) = (standard_op(node), &node.input[..], &node.output[..]) else { return true };
        let from = sources.get(from).unwrap_or(from).clone();
        if [&from, to].iter().any(|name| shadowed.contains(*name) || kept.contains(*name)) {
            return true;
        }
        if !outputs.contains(to.as_str()) {
            sources.insert(to.clone(), from);
        } else if !outputs.contains(from.as_str()) && computed.remove(&from) {
            promoted.insert(from, to.clone());
        } else {
            return true;
        }
        false
    });
    graph.value_info.retain(|value| !sources.contains_key(value.name()) && !promoted.contains_key(value.name()));
    for renaming in [sources, promoted] {
        rename_in_nodes(&mut graph.node, &mut |name| renaming.get(name).cloned());
    }
}
