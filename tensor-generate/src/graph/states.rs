//! Finding which of a decoder's outputs come back as inputs, and the axes of those.

use tensor_core::internal::bail;
use tensor_onnx::proto::tensor_shape_proto::Dimension;
use tensor_onnx::proto::tensor_shape_proto::dimension::Value::{DimParam, DimValue};
use tensor_onnx::proto::{GraphProto, ValueInfoProto, type_proto};

use crate::Result;
use crate::config::Config;

/// An output that is an input of the next run.
#[derive(Debug)]
pub(super) struct Link {
    pub input: String,
    pub output: String,
    pub batch_axis: usize,
    /// The axis that grows with the tokens, if one does.
    pub token_axis: Option<usize>,
}

/// Whether an input holds the keys or values of what an encoder gave, which never change.
pub(super) fn is_cross(name: &str) -> bool {
    name.starts_with("past") && (name.contains(".encoder.") || name.contains("cross"))
}

/// The usual name of the output that gives a past input.
pub(super) fn present_name(past: &str) -> String {
    past.replacen("past_key_values", "past", 1).replacen("past", "present", 1)
}

pub(super) fn tensor_type(info: &mut ValueInfoProto) -> Option<&mut type_proto::Tensor> {
    match info.r#type.as_mut()?.value.as_mut()? {
        type_proto::Value::TensorType(tensor) => Some(tensor),
        _ => None,
    }
}

fn sizes(info: &mut ValueInfoProto) -> &mut [Dimension] {
    tensor_type(info).and_then(|tensor| tensor.shape.as_mut()).map_or(&mut [], |shape| &mut shape.dim)
}

fn is_open(size: &Dimension) -> bool {
    !matches!(size.value, Some(DimValue(1..)))
}

fn name_of(size: &Dimension) -> &str {
    if let Some(DimParam(name)) = &size.value { name } else { "" }
}

/// Links each of the `unexplained` inputs to an output other than the `logits`: by name or, if the rest are as many, in order.
///
/// It also fixes the sizes that the graph leaves open but the configuration gives.
pub(super) fn link(
    graph: &mut GraphProto,
    unexplained: &[String],
    logits: usize,
    config: &Config,
) -> Result<Vec<Link>> {
    let outputs = Vec::from_iter(graph.output.iter().map(|output| output.name().to_owned()));
    let by_name = |input: &String| {
        let names = [present_name(input), input.replacen("past", "present", 1)];
        outputs.iter().position(|output| output != input && names.contains(output))
    };
    let named = Vec::from_iter(unexplained.iter().map(by_name));
    let is_spare = |index: &usize| *index != logits && !named.contains(&Some(*index));
    let spare = Vec::from_iter((0..outputs.len()).filter(is_spare));
    let is_even = spare.len() == named.iter().filter(|output| output.is_none()).count();
    let mut spare = spare.into_iter().filter(|_| is_even);

    let mut links = Vec::new();
    for (name, output) in unexplained.iter().zip(&named) {
        let input = graph.input.iter_mut().find(|input| input.name() == name);
        let Some((input, output)) = input.zip(output.or_else(|| spare.next())) else {
            bail!(Unsupported, "cannot tell what to give the model's input {name:?}: no output matches it");
        };
        let (before, after) = (sizes(input), sizes(&mut graph.output[output]));
        let batch_axis = before.iter().position(|size| name_of(size).starts_with("batch")).unwrap_or(0);
        let mut open = Vec::from_iter((0..before.len()).filter(|&axis| axis != batch_axis && is_open(&before[axis])));
        let is_about_tokens = |&axis: &usize| ["past", "seq"].iter().any(|word| name_of(&before[axis]).contains(word));
        let changes = |&axis: &usize| name_of(&before[axis]).is_empty() || after.get(axis) != Some(&before[axis]);
        let token_axis = open.iter().copied().find(is_about_tokens).or_else(|| open.iter().copied().find(changes));
        open.retain(|&axis| Some(axis) != token_axis);
        for axis in open {
            let size = if axis + 1 == before.len() { config.head_size() } else { config.key_heads() };
            let Some(size) = size.filter(|_| token_axis.is_some()) else {
                bail!(Unsupported, "neither the model nor its configuration gives the size of axis {axis} of {name:?}");
            };
            before[axis].value = Some(DimValue(size as i64));
        }
        links.push(Link { input: name.clone(), output: outputs[output].clone(), batch_axis, token_axis });
    }
    Ok(links)
}
