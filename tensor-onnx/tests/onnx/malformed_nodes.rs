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

#[cfg(feature = "image")]
#[test]
fn a_cut_off_jpeg_is_no_image_and_a_huge_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("picture.jpg");
    tensor_core::io::save_image(&path, &Tensor::from_scalars(0..3072, DType::U8, &[32, 32, 3]).unwrap()).unwrap();
    let (bytes, decode) =
        (std::fs::read(path).unwrap(), |bytes: &[u8]| single("ImageDecoder", 20).input(Tensor::vector(bytes)).run(1));
    assert_eq!(decode(&bytes).unwrap()[0].shape(), [32, 32, 3]);
    assert_eq!(decode(&bytes[..bytes.len() - 50]).unwrap()[0].shape(), [0, 0, 3]);
    // It is grey, and over the limit only as RGB.
    assert_fails(decode(b"P5 20000 20000 255 "), "over the limit of 512 MiB");
}

#[cfg(feature = "image")]
#[test]
fn a_cut_off_jpeg_2000_is_no_image() {
    // Pillow's codestream for a row of grey pixels.
    let bytes = b"\xff\x4f\xff\x51\x00\x29\x00\x00\x00\x00\x00\x08\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\
        \x00\x00\x00\x08\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x07\x01\x01\xff\x52\x00\
        \x0c\x00\x00\x00\x01\x00\x00\x04\x04\x00\x01\xff\x5c\x00\x04\x40\x40\xff\x64\x00\x05\x00\x01\x2d\
        \xff\x90\x00\x0a\x00\x00\x00\x00\x00\x1a\x00\x01\xff\x93\xdf\x80\x48\x06\x7d\x9e\xf3\x4e\xe5\x2b\
        \x72\x7b\xff\xd9";
    let decode =
        |bytes: &[u8]| single("ImageDecoder", 20).attr("pixel_format", "Grayscale").input(Tensor::vector(bytes));
    decode(bytes).gives(&[tensor(&[1, 8, 1], &[0u8, 200, 30, 255, 7, 90, 180, 66])]);
    decode(&bytes[..bytes.len() - 5]).gives(&[tensor::<u8>(&[0, 0, 1], &[])]);
}
