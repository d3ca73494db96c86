//! Takes a decoder's cache of past tokens out of its inputs and outputs. In training there is no past.

use std::collections::HashSet;

use tensor_core::prelude::*;

use super::splice::Additions;
use crate::proto::{NodeProto, TensorProto, ValueInfoProto};
use crate::toolkit::walk::{main_graph, main_graph_mut, reads};
use crate::{ModelFile, Result, Size, ValueInfo};

/// The places of the past keys and values among the inputs of `GroupQueryAttention`, which can do without them.
const OPTIONAL_PASTS: std::ops::Range<usize> = 3..5;

fn is_past(name: &str) -> bool {
    name.starts_with("past")
}

/// The type of a cache `[batch, heads, tokens, depth]`, and its sizes after the batch when it has no tokens.
fn empty_form(input: &ValueInfoProto) -> Option<(DType, [i64; 3])> {
    let info = ValueInfo::from(input);
    let [_, Size::Fixed(heads), tokens, Size::Fixed(depth)] = info.shape()? else { return None };
    (!matches!(tokens, Size::Fixed(_))).then_some((info.dtype()?, [*heads as i64, 0, *depth as i64]))
}

/// An input whose form is not one of the usual ones stays.
pub(super) fn remove(file: &mut ModelFile) -> Result<()> {
    let graph = main_graph(file)?;
    let pasts = HashSet::<&str>::from_iter(graph.input.iter().map(|input| input.name()).filter(|name| is_past(name)));
    let Some(tokens) =
        graph.input.iter().find(|input| input.name().ends_with("input_ids")).filter(|_| !pasts.is_empty())
    else {
        return Ok(());
    };
    let mut nodes = graph.node.clone();
    for node in nodes.iter_mut().filter(|node| node.op_type() == "GroupQueryAttention") {
        let optional = node.input.get_mut(OPTIONAL_PASTS).unwrap_or_default();
        optional.iter_mut().filter(|name| pasts.contains(name.as_str())).for_each(String::clear);
    }
    let (read, mut new, mut gone) =
        (HashSet::<&str>::from_iter(nodes.iter().flat_map(reads)), Additions::new(file), HashSet::new());
    for input in graph.input.iter().filter(|input| is_past(input.name())) {
        match (read.contains(input.name()), empty_form(input)) {
            (false, _) => {}
            (true, None) => continue,
            (true, Some((dtype, sizes))) => {
                let (first, others) = (new.constant(&Tensor::vector([0i64]))?, new.constant(&Tensor::vector(sizes))?);
                let of_tokens = new.node("Shape", &[tokens.name()], |node| node);
                let batch = new.node("Gather", &[&of_tokens, &first], |node| node);
                let shape = new.node("Concat", &[&batch, &others], |node| node.with_attribute("axis", 0));
                let zero = TensorProto::from_tensor("", &Tensor::zeros(&[1], dtype)?)?;
                new.nodes.push(
                    NodeProto::new("ConstantOfShape", [shape.as_str()], [input.name()]).with_attribute("value", zero),
                );
            }
        }
        gone.insert(input.name().to_owned());
    }
    new.nodes.extend(nodes.iter().cloned());
    new.finish(file);
    let graph = main_graph_mut(file);
    graph.input.retain(|input| !gone.contains(input.name()));
    graph.output.retain(|output| !output.name().starts_with("present"));
    Ok(())
}
