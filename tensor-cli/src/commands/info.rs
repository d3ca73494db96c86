//! `tensor info`.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use anyhow::Result;
use tensor_onnx::proto::{GraphProto, ModelProto};
use tensor_onnx::{Model, ModelFile, ValueInfo};

use crate::backend::BackendArgs;
use crate::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Print the compiled graph instead, one op to a line
    #[arg(long)]
    graph: bool,
    #[command(flatten)]
    backend: BackendArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let file = ModelFile::open(args.source.path()?)?;
    if !args.graph {
        describe(file.proto(), out)?;
    }
    // Described first, so that a model with unsupported operators can still be looked at.
    let model = Model::new(&file, &args.backend.device()?, &args.backend.options().precompile(false))?;
    if args.graph {
        let outputs: Vec<&str> = model.outputs().iter().map(|output| output.name.as_str()).collect();
        write!(out, "{}", model.compiler().transform(&model.graph(&[], &outputs)?)?)?;
    }
    Ok(())
}

fn count_operators(graph: &GraphProto, counts: &mut BTreeMap<String, usize>) {
    for node in &graph.node {
        let name = format!("{}.{}", node.domain(), node.op_type());
        *counts.entry(name.trim_start_matches('.').into()).or_default() += 1;
        node.attribute
            .iter()
            .filter_map(|attribute| attribute.g.as_deref())
            .for_each(|inner| count_operators(inner, counts));
    }
}

fn section(out: &mut dyn Write, title: &str, lines: impl Iterator<Item = String>) -> Result<()> {
    for (index, line) in lines.enumerate() {
        // A model's names must not be able to drive the terminal.
        writeln!(out, "{:12}{}", if index == 0 { title } else { "" }, line.trim().replace(char::is_control, " "))?;
    }
    Ok(())
}

fn describe(model: &ModelProto, out: &mut dyn Write) -> Result<()> {
    let producer = format!("{} {}", model.producer_name(), model.producer_version());
    section(out, "producer", [producer].into_iter().filter(|text| text != " "))?;
    section(out, "IR version", [model.ir_version().to_string()].into_iter())?;
    let domain = |name: &str| if name.is_empty() { "ai.onnx".to_owned() } else { name.to_owned() };
    section(out, "opsets", model.opset_import.iter().map(|set| format!("{} {}", domain(set.domain()), set.version())))?;
    section(
        out,
        "metadata",
        model.metadata_props.iter().map(|entry| format!("{}: {:.80}", entry.key(), entry.value())),
    )?;
    let Some(graph) = &model.graph else { return Ok(()) };

    let stored: HashSet<&str> = graph.initializer.iter().map(|tensor| tensor.name()).collect();
    let inputs = graph.input.iter().filter(|input| !stored.contains(input.name()));
    section(out, "inputs", inputs.map(|input| ValueInfo::from(input).to_string()))?;
    section(out, "outputs", graph.output.iter().map(|output| ValueInfo::from(output).to_string()))?;
    let sizes = graph.initializer.iter().map(|tensor| tensor.dims.iter().map(|&size| size as f64).product::<f64>());
    let parameters = format!("{} in {} tensors", sizes.fold(0.0, |sum, size| sum + size), stored.len());
    section(out, "parameters", [parameters].into_iter())?;

    let mut counts = BTreeMap::new();
    count_operators(graph, &mut counts);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    section(out, "operators", counts.into_iter().map(|(name, count)| format!("{name} x{count}")))
}
