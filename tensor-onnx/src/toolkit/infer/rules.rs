//! Rules of the specification that the schema table cannot hold, and that lowering lets pass or leaves to a run.

use super::Fact;
use super::types::{dtype, item, shape};
use crate::proto::NodeProto;
use crate::toolkit::walk::{attribute, input, int_or, standard_op};
use crate::{Size, ValueType};

/// The rank that some inputs of an operator must have, from an opset on.
const RANKS: &[(&str, i64, &[usize], usize)] = &[
    ("AffineGrid", 20, &[1], 1),
    ("BatchNormalization", 14, &[1, 2, 3, 4], 1),
    ("BlackmanWindow", 17, &[0], 0),
    ("Col2Im", 18, &[1, 2], 1),
    ("ConstantOfShape", 9, &[0], 1),
    ("DFT", 17, &[1, 2], 0),
    ("DequantizePacked", 29, &[0], 1),
    ("Dropout", 12, &[1, 2], 0),
    ("Expand", 8, &[1], 1),
    ("GroupNormalization", 21, &[1, 2], 1),
    ("HammingWindow", 17, &[0], 0),
    ("HannWindow", 17, &[0], 0),
    ("ImageDecoder", 20, &[0], 1),
    ("MaxUnpool", 9, &[2], 1),
    ("OneHot", 9, &[2], 1),
    ("Reshape", 5, &[1], 1),
    ("ReverseSequence", 10, &[1], 1),
    ("STFT", 17, &[2], 1),
    ("TensorScatter", 24, &[2], 1),
];

/// What a node breaks, if anything.
pub(super) fn broken(node: &NodeProto, opset: i64, inputs: &[Option<Fact>]) -> Option<String> {
    let (op, has) = (standard_op(node), |index: usize| !input(node, index).is_empty());
    let ty = |index: usize| inputs.get(index).and_then(Option::as_ref).map_or(&ValueType::Unknown, |fact| &fact.ty);
    let gives = |index: usize| node.output.get(index).is_some_and(|name| !name.is_empty());
    let size = |index: usize, axis: usize| match shape(ty(index))?.get(axis)? {
        Size::Fixed(size) => Some(*size),
        _ => None,
    };
    let differ = |a: Option<usize>, b: Option<usize>| a.zip(b).is_some_and(|(a, b)| a != b);
    for &(_, _, indices, rank) in RANKS.iter().filter(|&&(name, since, ..)| name == op && since <= opset) {
        if let Some(&index) = indices.iter().find(|&&index| differ(shape(ty(index)).map(<[_]>::len), Some(rank))) {
            return Some(format!("input {index} must have rank {rank}, but is {}", ty(index)));
        }
    }
    let rule = match op {
        // Runtimes disagree on what another value means.
        _ if !op.is_empty() && !(0..=1).contains(&int_or(node, "keepdims", 1)) => "keepdims must be 0 or 1",
        "Attention" if opset >= 25 && gives(1) != gives(2) => "present_key and present_value come together",
        "Attention" if opset >= 25 && has(6) && gives(1) => "nonpad_kv_seqlen cannot be used with present_key",
        "LinearAttention"
            if [1, 2, 4, 5].iter().any(|&at| (0..2).any(|axis| differ(size(0, axis), size(at, axis)))) =>
        {
            "its inputs must agree on the batch size and the length"
        }
        "NegativeLogLikelihoodLoss" => {
            let rank = shape(ty(1))?.len();
            let misfits = (0..rank).any(|axis| differ(size(1, axis), size(0, axis + usize::from(axis > 0))));
            (misfits || differ(size(2, 0), size(0, 1))).then_some("the targets or the weights do not fit the input")?
        }
        "Resize" if opset >= 13 => {
            let [scales, sizes] = [2, 3].map(|index| has(index) && size(index, 0) != Some(0));
            let is_sure = size(2, 0).is_some() && size(3, 0).is_some();
            (scales == sizes && (!scales || is_sure)).then_some("it needs either scales or sizes")?
        }
        "SequenceInsert" if dtype(&item(ty(0))).zip(dtype(ty(1))).is_some_and(|(a, b)| a != b) => {
            "the tensor must have the sequence's element type"
        }
        "Split" if opset >= 18 && has(1) == attribute(node, "num_outputs").is_some() => {
            "it needs either the input split or the attribute num_outputs"
        }
        "Transpose" if attribute(node, "perm")?.ints.iter().any(|&axis| axis < 0) => "perm cannot be negative",
        _ => return None,
    };
    Some(rule.into())
}
