//! Edits that make a decoder's graph cheaper, before it is compiled.

use tensor_core::internal::{bail, ensure};
use tensor_core::prelude::*;
use tensor_onnx::proto::tensor_proto::DataType;
use tensor_onnx::proto::tensor_shape_proto::{Dimension, dimension};
use tensor_onnx::proto::{GraphProto, NodeProto, TensorShapeProto, TypeProto, ValueInfoProto, type_proto};
use tensor_onnx::{Node, Options};

use super::states::{Link, tensor_type};
use crate::Result;

/// The domain of the operators that are added here.
const DOMAIN: &str = "tensor.generate";
/// An added input, whose length is the number of positions to give logits for. As a size, it is known before any step runs.
pub(super) const KEPT: &str = "tensor.generate.kept";

/// `options` with the operators that an edited graph needs.
pub(super) fn with_operators(options: Options) -> Options {
    let cast = |dtype: DType| move |node: &Node| Ok(vec![node.input(0)?.cast(dtype)?]);
    let options = options.with_owned_caches().operator(DOMAIN, "Last", |node| Ok(vec![last(node)?]));
    options.operator(DOMAIN, "Narrow", cast(DType::F16)).operator(DOMAIN, "Widen", cast(DType::F32))
}

fn last(node: &Node) -> Result<Expr> {
    let logits = node.input(0)?;
    if logits.ndim()? != 3 {
        return Ok(logits.clone());
    }
    let (all, kept) = (logits.dim(1)?, logits.dim(1)?.min(node.input(1)?.dim(0)?));
    logits.narrow(1, all - &kept, kept)
}

fn added(operator: &str, inputs: &[&str], output: &str) -> NodeProto {
    let input = inputs.iter().map(|&name| name.into()).collect();
    NodeProto {
        op_type: Some(operator.into()),
        domain: Some(DOMAIN.into()),
        input,
        output: vec![output.into()],
        ..Default::default()
    }
}

/// Whether the graph, or one inside it, has an operator that `matches`.
pub(super) fn uses(graph: &GraphProto, matches: &impl Fn(&str) -> bool) -> bool {
    let is_inside = |node: &NodeProto| node.attribute.iter().flat_map(|own| &own.g).any(|inner| uses(inner, matches));
    graph.node.iter().any(|node| matches(node.op_type()) || is_inside(node))
}

/// Has the graph give only the last of the logits that are its output at `position`, as many as [`KEPT`] is long. The
/// compiler then computes no others.
pub(super) fn keep_last(graph: &mut GraphProto, position: usize) {
    slice(graph, position);
    let dim = vec![Dimension { value: Some(dimension::Value::DimParam(KEPT.into())), ..Default::default() }];
    let tensor = type_proto::Tensor { elem_type: Some(DataType::Int64.into()), shape: Some(TensorShapeProto { dim }) };
    let ty = TypeProto { value: Some(type_proto::Value::TensorType(tensor)), ..Default::default() };
    graph.input.push(ValueInfoProto { name: Some(KEPT.into()), r#type: Some(ty), ..Default::default() });
}

fn slice(graph: &mut GraphProto, position: usize) {
    let Some(output) = graph.output.get_mut(position) else { return };
    let name = output.name().to_owned();
    tensor_type(output).into_iter().for_each(|tensor| tensor.shape = None);
    let place = |node: &NodeProto| node.output.iter().position(|own| *own == name).filter(|_| node.op_type() == "If");
    // A slice cannot move into a branch by itself.
    if let Some((inner, node)) = graph.node.iter_mut().find_map(|node| Some((place(node)?, node))) {
        return node.attribute.iter_mut().flat_map(|own| &mut own.g).for_each(|branch| slice(branch, inner));
    }
    let last = format!("{DOMAIN}.last.{name}");
    graph.node.push(added("Last", &[&name, KEPT], &last));
    output.name = Some(last);
}

/// Stores a cache of `f32` as `f16`.
pub(super) fn halve(graph: &mut GraphProto, link: &Link) -> Result<()> {
    let Link { input, output, .. } = link;
    let declared =
        graph.input.iter_mut().chain(&mut graph.output).filter(|info| info.name() == input || info.name() == output);
    let mut types = Vec::from_iter(declared.filter_map(tensor_type));
    if types.iter().any(|tensor| tensor.elem_type != Some(DataType::Float.into())) {
        return Ok(());
    }
    types.iter_mut().for_each(|tensor| tensor.elem_type = Some(DataType::Float16.into()));
    let Some(writer) = graph.node.iter().position(|node| node.output.contains(output)) else {
        bail!(Format, "nothing computes the output {output:?}");
    };
    let node = &mut graph.node[writer];
    if node.op_type() == "GroupQueryAttention" {
        return Ok(());
    }
    let appends = node.op_type() == "Concat" && node.input.len() == 2 && node.input[0] == *input;
    ensure!(appends, Unsupported, "cannot keep {input:?} in 16 bits, since {} writes it", node.op_type());
    let (narrow, wide) = (format!("{DOMAIN}.narrow.{output}"), format!("{DOMAIN}.wide.{output}"));
    let new = std::mem::replace(&mut node.input[1], narrow.clone());
    for read in graph.node.iter_mut().flat_map(|node| &mut node.input).filter(|read| *read == output) {
        read.clone_from(&wide);
    }
    graph.node.extend([added("Narrow", &[&new], &narrow), added("Widen", &[output], &wide)]);
    Ok(())
}
