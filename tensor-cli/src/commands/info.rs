//! `tensor info`.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;
use tensor_onnx::proto::ModelProto;
use tensor_onnx::{Model, ModelFile, Size, ValueInfo, toolkit};

use crate::backend::BackendArgs;
use crate::inputs::named;
use crate::source::SourceArgs;
use crate::terminal::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Print the compiled graph instead, one op to a line
    #[arg(long)]
    graph: bool,
    /// The value of a named size when counting FLOPs; may be repeated [default: 1]
    #[arg(long, value_name = "NAME=N", value_parser = named::<usize>)]
    dim: Vec<(String, usize)>,
    #[command(flatten)]
    backend: BackendArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let file = args.source.open()?;
    if !args.graph {
        describe(file.outline(), out)?;
        count(&file, &args.dim, out)?;
    }
    // Described first, so that a model with unsupported operators can still be looked at.
    let model = Model::new(&file, &args.backend.device()?, &args.backend.options().precompile(false))?;
    if args.graph {
        let outputs: Vec<&str> = model.outputs().iter().map(|output| output.name.as_str()).collect();
        write!(out, "{}", model.compiler().transform(&model.graph(&[], &outputs)?)?)?;
    }
    Ok(())
}

fn section(out: &mut dyn Write, title: &str, lines: impl Iterator<Item = String>) -> Result<()> {
    for (index, line) in lines.enumerate() {
        writeln!(out, "{:12}{}", if index == 0 { title } else { "" }, printable(line.trim()))?;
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
    section(out, "outputs", graph.output.iter().map(|output| ValueInfo::from(output).to_string()))
}

fn count(file: &ModelFile, given: &[(String, usize)], out: &mut dyn Write) -> Result<()> {
    let mut sizes = given.to_vec();
    for input in file.outline().graph.iter().flat_map(|graph| &graph.input) {
        let input = ValueInfo::from(input);
        for name in
            input.shape().into_iter().flatten().filter(|size| matches!(size, Size::Named(_))).map(Size::to_string)
        {
            sizes.extend(sizes.iter().all(|(known, _)| *known != name).then_some((name, 1)));
        }
    }
    let mut fixed = file.clone();
    toolkit::fix_sizes(&mut fixed, &Vec::from_iter(sizes.iter().map(|(name, size)| (name.as_str(), *size))))?;
    let cost = toolkit::cost(&fixed);
    section(out, "parameters", [format!("{} ({})", cost.parameters, indicatif::DecimalBytes(cost.bytes))].into_iter())?;
    let sizes = Vec::from_iter(sizes.iter().map(|(name, size)| format!("{name}={size}"))).join(", ");
    let bound = if cost.is_lower_bound { "at least " } else { "" };
    let flops = format!(
        "{bound}{} in products and convolutions{}{sizes}",
        cost.flops,
        if sizes.is_empty() { "" } else { ", with " }
    );
    section(out, "FLOPs", [flops].into_iter())?;
    let mut counts = Vec::from_iter(cost.operators);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    section(out, "operators", counts.into_iter().map(|(name, count)| format!("{name} x{count}")))
}
