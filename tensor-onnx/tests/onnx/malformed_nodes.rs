//! Nodes whose attributes or inputs make no sense get an error that says why.

use tensor_core::prelude::*;

use crate::build::*;

fn stump(next: i64, feature: i64, target: i64) -> Single {
    let nodes = single("ai.onnx.ml.TreeEnsembleRegressor", 3).attr("nodes_modes", ["BRANCH_LEQ", "LEAF"]);
    let nodes = nodes.attr("nodes_treeids", [0, 0]).attr("nodes_nodeids", [0, 1]).attr("nodes_values", [9.0, 0.0]);
    let links = nodes.attr("nodes_truenodeids", [next, 0]).attr("nodes_falsenodeids", [1, 0]);
    let leaves = links.attr("target_treeids", [0]).attr("target_nodeids", [1]).attr("target_weights", [4.0]);
    leaves.attr("nodes_featureids", [feature, 0]).attr("target_ids", [target]).input(counting(&[1, 2]))
}

#[test]
fn broken_trees_are_errors() {
    stump(1, 0, 0).gives(&[floats(&[1, 1], &[4.0])]);
    assert_fails(stump(0, 0, 0).run(1), "cycle");
    assert_fails(stump(5, 0, 0).run(1), "not there");
    assert_fails(stump(1, 2, 0).run(1), "read 3 features");
    assert_fails(stump(1, 0, 1).run(1), "target 1 of 1");
}

#[test]
fn impossible_attributes_are_errors() {
    let (matrix, cube, image) = (|| counting(&[2, 2]), || counting(&[1, 2, 2]), || counting(&[1, 1, 2, 2]));
    let bytes = || tensor(&[2], &[1u8, 9]);
    let region = |corner: f32, index| {
        single("RoiAlign", 16).input(image()).input(floats(&[1, 4], &[0.0, 0.0, corner, 1.0])).input(ints(&[index]))
    };
    let cases = [
        (single("Einsum", 12).attr("equation", "ij->ii").input(matrix()), "repeats a label"),
        (single("Einsum", 12).attr("equation", "i").input(matrix()), "does not fit"),
        (single("Det", 11).input(counting(&[2, 3])), "not square"),
        (single("Resize", 13).input(matrix()).skip().input(floats(&[2], &[1.0, -1.0])), "must be positive"),
        (single("LSTM", 14).input(matrix()).input(cube()).input(cube()), "expected X and W"),
        (single("Attention", 23).attr("q_num_heads", 0).input(cube()).input(cube()).input(cube()), "must be positive"),
        (single("QuantizeLinear", 13).input(matrix()).input(counting(&[3])), "sizes 2 and 3 differ"),
        (single("Pack", 29).attr("bits", 3).input(bytes()), "9 is not below 8"),
        (single("Unpack", 29).attr("bits", 3).input(bytes()).input(Tensor::scalar(9i64)), "take 4 words"),
        (single("DequantizePacked", 29).attr("format", "gguf:q4_0").attr("shape", [32]).input(bytes()), "[1, 18]"),
        (single("NonMaxSuppression", 11).input(cube()).input(cube()), "do not fit"),
        (region(1e30, 0), "too large"),
        (region(1.0, 1), "image 1 of 1"),
        (single("ai.onnx.ml.OneHotEncoder", 1).attr("cats_int64s", [1]).attr("zeros", 0).input(ints(&[7])), "7 is not"),
    ];
    for (node, text) in cases {
        assert_fails(node.run(1), text);
    }
}

#[cfg(feature = "text")]
#[test]
fn a_pattern_cannot_escape_its_anchors() {
    assert_fails(single("RegexFullMatch", 20).attr("pattern", "a)|(b").input(strings(&[1], &["ax"])).run(1), "regex");
}

#[cfg(feature = "image")]
#[test]
fn bytes_that_are_no_image_give_an_empty_one() {
    let empty = Tensor::zeros(&[0, 0, 3], DType::U8).unwrap();
    single("ImageDecoder", 20).input(Tensor::vector(*b"\x89PNG\r\n\x1a\n cut short")).gives(&[empty]);
}
