//! `tensor graph`: decides what the picture of a model shows.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tensor_onnx::proto::attribute_proto::AttributeType;
use tensor_onnx::proto::{AttributeProto, GraphProto, NodeProto, TensorProto};
use tensor_onnx::{ValueInfo, toolkit};

use crate::drawing::{Block, Role, draw};
use crate::source::SourceArgs;
use crate::terminal::printable;

/// Past this a picture is of no use.
const MAX_BLOCKS: usize = 5000;

/// The most weights and attributes that a block lists.
const MAX_DETAILS: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// The picture to write
    #[arg(short, long, value_name = "OUT.svg")]
    output: PathBuf,
}

pub fn main(args: Args) -> Result<()> {
    let mut file = args.source.open()?;
    // A faulty model is the one that most needs looking at.
    if let Err(error) = toolkit::infer_shapes(&mut file) {
        crate::terminal::report(format_args!("warning: only declared shapes are shown: {}", printable(error)));
    }
    let blocks = blocks(file.outline().graph.as_ref().context("the model has no graph")?);
    let count = blocks.len();
    ensure!(
        count <= MAX_BLOCKS,
        "{count} nodes are too many to draw, and the limit is {MAX_BLOCKS}: use `tensor simplify` or `tensor extract` first"
    );
    let picture = draw(&blocks)?;
    crate::destination::write_derived(&args.output, &file.source_files(), |out| out.write_all(picture.as_bytes()))
}

/// The elements of a short tensor, and the type of any other.
fn describe(tensor: &TensorProto) -> String {
    let is_short = matches!(tensor.dims[..], [] | [0..=6]);
    let elements = || {
        let values = tensor.to_tensor().ok()?;
        let number = |value: tensor_core::Scalar| {
            if values.dtype().is_float() { format!("{:?}", value.to_f64() as f32) } else { value.to_i64().to_string() }
        };
        let list = Vec::from_iter(values.to_scalars().ok()?.into_iter().map(number)).join(", ");
        Some(if values.rank() == 0 { list } else { format!("[{list}]") })
    };
    is_short.then(elements).flatten().unwrap_or_else(|| format!("weights {:?}", tensor.dims))
}

fn attribute_value(attribute: &AttributeProto) -> String {
    match (attribute.r#type(), &attribute.t, &attribute.g) {
        (_, Some(tensor), _) => describe(tensor),
        (_, _, Some(graph)) => format!("{} nodes", graph.node.len()),
        (AttributeType::Int, ..) => attribute.i().to_string(),
        (AttributeType::Float, ..) => format!("{:?}", attribute.f()),
        (AttributeType::String, ..) => String::from_utf8_lossy(attribute.s()).into(),
        (AttributeType::Ints, ..) => format!("{:?}", attribute.ints),
        (AttributeType::Floats, ..) => format!("{:?}", attribute.floats),
        _ => "…".into(),
    }
}

/// The names that a node or its subgraphs read.
fn reads<'a>(node: &'a NodeProto, names: &mut Vec<&'a str>) {
    names.extend(node.input.iter().map(String::as_str));
    let graphs =
        node.attribute.iter().flat_map(|attribute| attribute.g.as_deref().into_iter().chain(&attribute.graphs));
    graphs.flat_map(|graph| &graph.node).for_each(|inner| reads(inner, names));
}

/// A block for each input, node and output of the main graph. Constants are lines in the blocks that read them.
fn blocks(graph: &GraphProto) -> Vec<Block> {
    let declared = graph.value_info.iter().chain(&graph.input).chain(&graph.output);
    let types: HashMap<&str, String> =
        declared.map(|value| (value.name(), ValueInfo::from(value).ty.to_string())).collect();
    let mut constants: HashMap<&str, String> =
        graph.initializer.iter().map(|tensor| (tensor.name(), describe(tensor))).collect();
    let mut nodes = Vec::new();
    for node in &graph.node {
        match (node.op_type(), &node.attribute[..], &node.output[..]) {
            ("Constant", [value], [name]) => drop(constants.insert(name, attribute_value(value))),
            _ => nodes.push(node),
        }
    }
    let inputs =
        Vec::from_iter(graph.input.iter().map(|input| input.name()).filter(|name| !constants.contains_key(name)));
    let computed = nodes
        .iter()
        .zip(inputs.len()..)
        .flat_map(|(node, index)| node.output.iter().map(move |name| (name.as_str(), index)));
    let producers: HashMap<&str, usize> =
        inputs.iter().copied().zip(0..).chain(computed).filter(|(name, _)| !name.is_empty()).collect();
    let sources = |names: &[&str]| BTreeSet::from_iter(names.iter().filter_map(|name| producers.get(name).copied()));
    let end = |name: &str, role: Role, sources| Block {
        role,
        title: name.into(),
        tooltip: name.into(),
        details: Vec::new(),
        results: types.get(name).cloned().into_iter().collect(),
        sources,
    };
    let operation = |node: &&NodeProto| {
        let mut read = Vec::new();
        reads(node, &mut read);
        let stored = node
            .input
            .iter()
            .enumerate()
            .filter_map(|(index, name)| Some(format!("#{index} = {}", constants.get(name.as_str())?)));
        let attributes =
            node.attribute.iter().map(|attribute| format!("{} = {}", attribute.name(), attribute_value(attribute)));
        let mut details: Vec<String> = stored.chain(attributes).collect();
        let role = if details.iter().any(|line| line.contains("= weights")) { Role::Weighted } else { Role::Plain };
        if details.len() > MAX_DETAILS {
            details.splice(MAX_DETAILS - 1.., ["…".into()]);
        }
        Block {
            role,
            title: node.op_type().into(),
            tooltip: format!("{} → {}", node.name(), node.output.join(", ")),
            details,
            results: node
                .output
                .iter()
                .filter_map(|name| types.get(name.as_str()).cloned())
                .take(MAX_DETAILS)
                .collect(),
            sources: sources(&read),
        }
    };
    let outputs = graph.output.iter().map(|output| end(output.name(), Role::Output, sources(&[output.name()])));
    inputs
        .iter()
        .map(|name| end(name, Role::Input, BTreeSet::new()))
        .chain(nodes.iter().map(operation))
        .chain(outputs)
        .collect()
}
