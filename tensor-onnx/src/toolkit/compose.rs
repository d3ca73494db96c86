//! Making models out of others: joining two, prefixing names, and cutting out a part.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::infer::types::merge as merge_types;
use super::infer::{Trust, analyse};
use super::inline::Functions;
use super::names::{Names, prefix_nodes, rename};
use super::walk::{self, main_graph, main_graph_mut};
use super::{convert, schema};
use crate::error::{bail, ensure};
use crate::proto::{ModelProto, NodeProto, ValueInfoProto};
use crate::{ModelFile, Result, ValueInfo, ValueType};

/// Puts `prefix` before the name of every value and node, inputs and outputs included.
pub fn add_prefix(file: &mut ModelFile, prefix: &str) {
    let model = file.outline_mut();
    for graph in walk::top_graphs_mut(model) {
        rename(graph, &mut |name| Some(format!("{prefix}{name}")));
        prefix_nodes(&mut graph.node, prefix);
    }
    for info in &mut model.training_info {
        let bindings = info.initialization_binding.iter_mut().chain(&mut info.update_binding);
        bindings
            .flat_map(|entry| [&mut entry.key, &mut entry.value])
            .flatten()
            .for_each(|name| name.insert_str(0, prefix));
    }
}

/// The model with an import for each domain whose opset is only implied.
fn with_all_imports(model: ModelProto) -> ModelProto {
    let imported = walk::opsets(&model.opset_import);
    let implied = walk::model_opsets(&model).into_iter().filter(|(domain, _)| !imported.contains_key(domain));
    let implied = BTreeMap::from_iter(implied.map(|(domain, version)| (domain.to_owned(), version)));
    implied.into_iter().fold(model, |model, (domain, version)| model.with_opset(&domain, version))
}

/// Joins two models. Each pair in `connections` feeds an output of `first` to an input of `second`.
///
/// The result has the inputs and outputs that are not connected. Inner names that clash are changed; names of inputs
/// or outputs that clash are an error, which [`add_prefix`] avoids. The model with the older opset is converted.
pub fn merge(first: &ModelFile, second: &ModelFile, connections: &[(&str, &str)]) -> Result<ModelFile> {
    let (mut a, mut b) = (first.clone(), second.clone());
    let newest = [first, second].iter().filter_map(|file| walk::model_opsets(file.outline()).get("").copied()).max();
    for file in [&mut a, &mut b] {
        main_graph(file)?;
        ensure!(file.outline().training_info.is_empty(), Unsupported, "models with training info cannot be merged");
        // Their locations are relative to different folders.
        file.embed_external_data()?;
        file.read_functions()?;
        if let Some(opset) =
            newest.filter(|opset| walk::model_opsets(file.outline()).get("").is_some_and(|own| own != opset))
        {
            convert(file, opset)?;
        }
    }
    let (head, tail) = (main_graph(&a)?, main_graph(&b)?);
    let mut sources: HashMap<String, String> = HashMap::new();
    for &(from, to) in connections {
        let (output, input) = (
            find(&head.output, from, "first model has no output")?,
            find(&tail.input, to, "second model has no input")?,
        );
        ensure!(
            merge_types(&output.ty, &input.ty).is_some(),
            Shape,
            "the output {output} does not fit the input {input}"
        );
        ensure!(sources.insert(to.into(), from.into()).is_none(), Argument, "the input {to:?} is connected twice");
    }
    let consumed: HashSet<&str> = connections.iter().map(|(from, _)| *from).collect();
    let outputs = head.output.iter().map(|output| output.name()).filter(|name| !consumed.contains(name));
    let head_ends: HashSet<String> =
        head.input.iter().map(|input| input.name()).chain(outputs).map(String::from).collect();
    let inputs = tail.input.iter().map(|input| input.name()).filter(|name| !sources.contains_key(*name));
    let tail_ends: HashSet<String> =
        tail.output.iter().map(|output| output.name()).chain(inputs).map(String::from).collect();
    if let Some(name) = head_ends.intersection(&tail_ends).min() {
        bail!(Argument, "both models have an input or output named {name:?}: give one of them a prefix");
    }

    let (in_head, mut names) = (Names::of(a.outline()), Names::of(b.outline()));
    names.avoid(&in_head);
    let [mut model, mut other] = [&mut a, &mut b].map(|file| with_all_imports(std::mem::take(file.outline_mut())));
    let (mut head, mut tail) = (model.graph.take().unwrap_or_default(), other.graph.take().unwrap_or_default());
    head.output.retain(|output| !consumed.contains(output.name()));
    tail.input.retain(|input| !sources.contains_key(input.name()));
    tail.initializer.retain(|tensor| !sources.contains_key(tensor.name()));
    tail.value_info.retain(|value| !sources.contains_key(value.name()));
    let (mut head_names, mut tail_names) = (HashMap::new(), HashMap::new());
    let mut apart = |known: &mut HashMap<String, String>, name: &str| {
        known.entry(name.into()).or_insert_with(|| names.fresh(name)).clone()
    };
    rename(&mut head, &mut |name| tail_ends.contains(name).then(|| apart(&mut head_names, name)));
    for &(from, to) in connections {
        let from = head_names.get(from).map_or(from, String::as_str);
        match tail_ends.contains(to) {
            true => head.node.push(NodeProto::new("Identity", [from], [to])),
            false => drop(tail_names.insert(to.to_owned(), from.to_owned())),
        }
    }
    rename(&mut tail, &mut |name| {
        let changes = !tail_ends.contains(name) && (in_head.contains(name) || tail_names.contains_key(name));
        changes.then(|| apart(&mut tail_names, name))
    });
    let node_names: HashSet<&str> = head.node.iter().map(|node| node.name()).filter(|name| !name.is_empty()).collect();
    while tail.node.iter().any(|node| node_names.contains(node.name())) {
        prefix_nodes(&mut tail.node, "second/");
    }

    for (domain, version) in BTreeMap::from_iter(walk::opsets(&other.opset_import)) {
        let own = walk::model_opsets(&model).get(domain).copied().unwrap_or(version);
        let nodes = [&head, &tail].into_iter().flat_map(|graph| walk::all_nodes(&graph.node));
        let is_alike = |node: &NodeProto| {
            schema::find(node, own).zip(schema::find(node, version)).is_some_and(|(a, b)| a.since == b.since)
        };
        let agree = own == version || nodes.filter(|node| node.domain() == domain).all(is_alike);
        ensure!(agree, Unsupported, "the models import opsets {own} and {version} of {domain:?}");
        model = model.with_opset(domain, own.max(version));
    }
    for function in other.functions {
        match Functions::of(&model).named(&function) {
            Some(known) => ensure!(
                *known == function,
                Unsupported,
                "the models have different functions named {:?}: inline one model's",
                function.name()
            ),
            None => model.functions.push(function),
        }
    }
    other.metadata_props.retain(|entry| model.metadata_props.iter().all(|known| known.key != entry.key));
    model.metadata_props.append(&mut other.metadata_props);
    model.configuration.append(&mut other.configuration);
    model.ir_version = model.ir_version.max(other.ir_version);
    head.name = Some(format!("{}_{}", head.name(), tail.name()));
    head.node.append(&mut tail.node);
    head.input.append(&mut tail.input);
    head.output.append(&mut tail.output);
    head.initializer.append(&mut tail.initializer);
    head.sparse_initializer.append(&mut tail.sparse_initializer);
    head.value_info.append(&mut tail.value_info);
    head.quantization_annotation.append(&mut tail.quantization_annotation);
    model.graph = Some(head);
    Ok(ModelFile::made_of(model, [&a, &b]))
}

fn find(values: &[ValueInfoProto], name: &str, complaint: &str) -> Result<ValueInfo> {
    match values.iter().find(|value| value.name() == name) {
        Some(value) => Ok(value.into()),
        None => bail!(
            Argument,
            "the {complaint} {name:?}, only {:?}",
            Vec::from_iter(values.iter().map(|value| value.name()))
        ),
    }
}

/// The part of a model that computes `outputs` from `inputs`, which may be any values of its main graph.
///
/// With no `inputs`, it takes those of the model's own that it needs. Training info is left out.
pub fn extract(file: &ModelFile, inputs: &[&str], outputs: &[&str]) -> Result<ModelFile> {
    let (whole, facts) = (main_graph(file)?, analyse(file, Trust::Everything).facts);
    ensure!(!outputs.is_empty(), Argument, "a model needs at least one output");
    let declare = |names: &[&str]| {
        let mut seen = HashSet::new();
        let declarations = names.iter().filter(|name| seen.insert(**name)).map(|&name| {
            let Some(fact) = facts.values.get(name) else { bail!(Argument, "the model has no value named {name:?}") };
            ensure!(
                fact.ty != ValueType::Unknown,
                Unsupported,
                "the type of {name:?} is neither declared nor can be inferred"
            );
            let own =
                whole.input.iter().chain(&whole.output).find(|value| value.name() == name && value.r#type.is_some());
            Ok(own.cloned().unwrap_or_else(|| ValueInfoProto::new(name, &fact.ty)))
        });
        declarations.collect::<Result<Vec<_>>>()
    };
    let mut part = file.clone();
    let graph = main_graph_mut(&mut part);
    (graph.input, graph.output) = (declare(inputs)?, declare(outputs)?);
    graph.initializer.retain(|tensor| !inputs.contains(&tensor.name()));
    graph.value_info.retain(|value| !inputs.contains(&value.name()) && !outputs.contains(&value.name()));
    // A node that gives one of the new inputs may still be needed for its other outputs.
    let mut names = Names::of(file.outline());
    let replaced =
        graph.node.iter_mut().flat_map(|node| &mut node.output).filter(|name| inputs.contains(&name.as_str()));
    replaced.for_each(|name| *name = names.fresh(name));
    walk::prune(graph, &HashSet::new());

    let read: HashSet<&str> = graph.node.iter().flat_map(walk::reads).chain(outputs.iter().copied()).collect();
    let stored: HashSet<&str> = walk::stored_names(graph).collect();
    let needed = Vec::from_iter(
        whole.input.iter().filter(|input| read.contains(input.name()) && !inputs.contains(&input.name())),
    );
    let missing = Vec::from_iter(needed.iter().map(|input| input.name()).filter(|name| !stored.contains(name)));
    ensure!(inputs.is_empty() || missing.is_empty(), Argument, "the outputs also depend on the inputs {missing:?}");
    graph.input.extend(needed.into_iter().cloned());

    let functions = Functions::of(file.outline());
    let (mut pending, mut called) = (walk::all_nodes(&main_graph(&part)?.node), HashSet::new());
    while let Some(node) = pending.pop() {
        if let Some(function) =
            functions.called_by(node).filter(|function| called.insert(std::ptr::from_ref(*function)))
        {
            pending.extend(walk::all_nodes(&function.node));
        }
    }
    let model = part.outline_mut();
    model.functions = file
        .outline()
        .functions
        .iter()
        .filter(|function| called.contains(&std::ptr::from_ref(*function)))
        .cloned()
        .collect();
    model.training_info.clear();
    Ok(part)
}
