//! Moves a model between opsets of the default domain, one version at a time.
//!
//! The schemas settle most steps: an attribute that disappears must have its default, a default that changes is
//! written out, and the result is checked for types that the target lacks. [`up`] and [`down`] hold the steps at which
//! an operator's form or meaning changed.

mod down;
mod edit;
mod expand;
mod lowered;
mod up;

use std::collections::HashSet;

use edit::Edit;

use super::fault::{Fault, place_of, refuse};
use super::infer::{Facts, Scope, Trust, analyse};
use super::names::Names;
use super::schema::{self, ir_version_of_opset, ir_version_of_type};
use super::walk::{self, standard_op, subgraphs_mut};
use super::{check, inline_functions};
use crate::data::dtype_of;
use crate::error::ensure;
use crate::file::stored_tensors;
use crate::ir::canonical;
use crate::proto::{GraphProto, ModelProto, NodeProto, OperatorSetIdProto};
use crate::{Error, ModelFile, Result, ValueInfo};

/// Rewrites a model for another opset of the default domain, newer or older, so that it computes the same.
///
/// The error names each node that the opset cannot express, and why. Functions are inlined only if converting their
/// bodies needs what a call supplies.
pub fn convert(file: &mut ModelFile, opset: i64) -> Result<()> {
    let latest = schema::latest_opset("").unwrap_or(1);
    ensure!((1..=latest).contains(&opset), Argument, "there is no opset {opset}: they run from 1 to {latest}");
    walk::main_graph(file)?;
    let mut result = converted(file.clone(), opset, true);
    if result.is_err() && !file.outline().functions.is_empty() {
        let mut flat = file.clone();
        inline_functions(&mut flat)?;
        result = converted(flat, opset, true);
    }
    *file = result.map_err(|error| error.at(format!("cannot convert to opset {opset}")))?;
    Ok(())
}

fn converted(mut file: ModelFile, target: i64, may_lower: bool) -> Result<ModelFile> {
    super::simplify::settle_constants(walk::main_graph_mut(&mut file));
    let (model, original) = (file.outline(), file.clone());
    let in_functions =
        model.functions.iter().find_map(|function| walk::opsets(&function.opset_import).get("").copied());
    let start = walk::model_opsets(model).get("").copied().or(in_functions).unwrap_or(target);
    ensure!(
        schema::latest_opset("").is_some_and(|latest| (1..=latest).contains(&start)),
        Unsupported,
        "the model's opset {start} is unknown"
    );
    let mut step = Step {
        from: start,
        to: start,
        names: Names::of(model),
        faults: Vec::new(),
        is_stale: true,
        has_leftovers: false,
        may_lower,
    };
    let mut facts = Facts::default();
    while step.to != target {
        (step.from, step.to) = (step.to, step.to + (target - start).signum());
        let affected = |graph: &GraphProto| walk::all_nodes(&graph.node).into_iter().any(|node| step.affects(node));
        if step.is_stale && file.outline().graph.iter().any(affected) {
            (facts, step.is_stale) = (analyse(&file, Trust::Declarations).facts, false);
        }
        step.model(file.outline_mut(), &facts);
        refuse(&step.faults, Error::Unsupported)?;
    }
    let model = file.outline_mut();
    import(&mut model.opset_import, target);
    if step.has_leftovers {
        let kept = walk::trained_names(model);
        model.graph.iter_mut().for_each(|graph| walk::prune_all(graph, &kept));
    }
    let least = ir_version_of_opset(target).max(4);
    model.ir_version = Some(match target < start {
        true => model.ir_version().min(least.max(ir_version_needed(model))).max(4),
        false => model.ir_version().max(least),
    });

    let mut faults = check(&file);
    if !faults.is_empty() {
        let known: HashSet<String> = check(&original).into_iter().map(|fault| fault.place).collect();
        faults.retain(|fault| !known.contains(&fault.place));
    }
    refuse(&faults, Error::Unsupported)?;
    Ok(file)
}

fn import(imports: &mut Vec<OperatorSetIdProto>, version: i64) {
    let mut own = imports.iter_mut().filter(|import| canonical(import.domain()).is_empty()).peekable();
    match own.peek() {
        Some(_) => own.for_each(|import| import.version = Some(version)),
        None => imports.push(OperatorSetIdProto { domain: Some(String::new()), version: Some(version) }),
    }
}

/// The oldest IR version that has all that the model uses. A runtime that needs an old opset needs an old one too.
fn ir_version_needed(model: &mut ModelProto) -> i64 {
    let stored: Vec<_> =
        stored_tensors(model).iter().filter_map(|tensor| dtype_of(tensor.data_type().into()).ok()).collect();
    let nested = model.graph.iter().flat_map(|graph| walk::all_nodes(&graph.node)).flat_map(walk::subgraphs);
    let graphs: Vec<&GraphProto> = model.graph.iter().chain(nested).collect();
    let declared = graphs.iter().flat_map(|graph| graph.input.iter().chain(&graph.output).chain(&graph.value_info));
    let declared: Vec<_> = declared.filter_map(|value| schema::spell(&ValueInfo::from(value).ty)).collect();
    let features = [
        (6, graphs.iter().any(|graph| !graph.sparse_initializer.is_empty())),
        (7, !model.training_info.is_empty()),
        (8, declared.iter().any(|(pattern, _)| pattern.contains("optional"))),
        (10, !model.functions.is_empty()),
        (11, !model.configuration.is_empty()),
    ];
    let types = stored.into_iter().chain(declared.iter().map(|(_, dtype)| *dtype)).map(ir_version_of_type);
    features.into_iter().filter_map(|(version, is_used)| is_used.then_some(version)).chain(types).max().unwrap_or(1)
}

/// The move from one opset to its neighbour.
struct Step {
    from: i64,
    to: i64,
    names: Names,
    faults: Vec<Fault>,
    /// Whether nodes have been added or removed since the facts were found.
    is_stale: bool,
    /// Whether an input has become an attribute, which may leave what computed it unused.
    has_leftovers: bool,
    /// Whether to try [`lowered::body`]. Within such a body that could go on for ever.
    may_lower: bool,
}

impl Step {
    fn affects(&self, node: &NodeProto) -> bool {
        !standard_op(node).is_empty()
            && schema::history(node).iter().any(|schema| schema.since == self.from.max(self.to))
    }

    fn model(&mut self, model: &mut ModelProto, facts: &Facts) {
        for (index, graph) in walk::top_graphs_mut(model).enumerate() {
            self.graph(graph, if index == 0 { Scope::new(facts) } else { Scope::default() }, "");
        }
        for function in &mut model.functions {
            let place = format!("function {:?}", function.name());
            self.nodes(&mut function.node, Scope::default(), &place);
            import(&mut function.opset_import, self.to);
        }
        import(&mut model.opset_import, self.to);
    }

    fn graph(&mut self, graph: &mut GraphProto, scope: Scope, place: &str) {
        self.nodes(&mut graph.node, scope, place);
        // Before opset 9 a Constant node holds only floats, but an initialiser holds anything.
        if self.to < self.from.min(9) {
            let count = graph.node.len();
            super::simplify::store_constants(graph);
            self.is_stale |= graph.node.len() != count;
        }
    }

    fn nodes(&mut self, nodes: &mut Vec<NodeProto>, scope: Scope, outer: &str) {
        for (index, mut node) in std::mem::take(nodes).into_iter().enumerate() {
            if !self.affects(&node) && walk::subgraphs(&node).next().is_none() {
                nodes.push(node);
                continue;
            }
            let place = place_of(outer, &node);
            for (position, graph) in subgraphs_mut(&mut node).enumerate() {
                self.graph(graph, scope.enter(index, position), &place);
            }
            if !self.affects(&node) {
                nodes.push(node);
                continue;
            }
            // Only what is still new has no other way down: an operator that has just appeared, or attention.
            let is_new = schema::find(&node, self.to).is_none() || node.op_type() == "Attention";
            let original = (self.may_lower && self.to < self.from && is_new).then(|| node.clone());
            let edited = Edit::new(node, scope, self).apply();
            let lower = |error| original.and_then(|node| lowered::body(&node, scope, self).ok()).ok_or(error);
            match edited.or_else(lower) {
                Ok(new) => {
                    self.is_stale |= new.len() != 1;
                    nodes.extend(new);
                }
                Err(error) => self.faults.push(Fault { place, message: error.to_string() }),
            }
        }
    }
}
