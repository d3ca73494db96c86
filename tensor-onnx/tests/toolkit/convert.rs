//! Moving between opsets.

use tensor_core::Tensor;
use tensor_onnx::toolkit;

use crate::{assert_fails, assert_near, floats, graph, model, operators, run};

/// The model gives `expected` in each of the opsets.
#[track_caller]
fn assert_kept(from: i64, opsets: impl IntoIterator<Item = i64>, text: &str, x: Tensor, expected: &[f32]) {
    for opset in opsets {
        let mut file = model(from, text);
        toolkit::convert(&mut file, opset).unwrap();
        assert_eq!(file.proto().opset_import[0].version(), opset);
        assert_near(&run(&file, std::slice::from_ref(&x))[0], expected, 1e-5);
    }
}

#[test]
fn attributes_become_inputs_and_back() {
    let old = "g (float[2, 2] x) => (float[2] y) {
        clipped = Clip <min = 0.0, max = 3.0> (x)
        padded = Pad <pads = [0, 1, 0, 0], value = 10.0> (clipped)
        y = ReduceSum <axes = [1], keepdims = 0> (padded)
    }";
    assert_kept(6, 2..=29, old, floats(&[2, 2], &[-1.0, 2.0, 3.0, 4.0]), &[12.0, 16.0]);
    let new = "g (float[2, 2] x) => (float[2] y) <int64[1] last = {-1}, float top = {3}> {
        clipped = Clip (x, , top)
        y = ReduceMax <keepdims = 0> (clipped, last)
    }";
    assert_kept(29, 1..=29, new, floats(&[2, 2], &[-2.0, -1.0, 3.0, 4.0]), &[-1.0, 3.0]);
}

#[test]
fn softmax_keeps_its_meaning_across_opset_13() {
    let text = "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax <axis = 1> (x) }";
    let x = floats(&[1, 2, 2], &[1f32, 2.0, 3.0, 2.0].map(f32::ln));
    assert_kept(11, [13, 29], text, x.clone(), &[0.125, 0.25, 0.375, 0.25]);
    assert_kept(13, [7, 12], text, x, &[0.25, 0.5, 0.75, 0.5]);
}

#[test]
fn a_newer_operator_is_written_out_in_older_ones() {
    let text = "g (float[1, 2] x) => (float[1, 2] y) <float[2] scale = {1, 2}> {
        normal = LayerNormalization <epsilon = 0.0> (x, scale)
        y = Gelu (normal)
    }";
    assert_kept(20, [9, 16, 19], text, floats(&[1, 2], &[3.0, 7.0]), &[-0.158_655, 1.954_5]);
}

#[test]
fn a_symmetric_resize_keeps_its_positions_and_its_edges() {
    let text = r#"g (float[1, 2] x) => (float[1, 4] y) <float[1] scales = {2.25}> {
        y = Resize <mode = "linear", coordinate_transformation_mode = "half_pixel_symmetric", axes = [1]> (x, , scales)
    }"#;
    // The positions are 0.5 + (i - 1.5) / 2.25.
    assert_kept(19, [13, 18, 19], text, floats(&[1, 2], &[9.0, 27.0]), &[9.0, 14.0, 22.0, 27.0]);
}

#[test]
fn subgraphs_and_functions_are_converted_too() {
    let text = r#"g (float[1, 2] x) => (float[2] y) <bool c = {1}> { y = If (c) <
            then_branch = yes () => (float[2] a) { a = local.Drop <at = [0]> (x) },
            else_branch = no () => (float[2] b) { b = Squeeze <axes = [0]> (x) }> }
        <domain: "local", opset_import: ["" : 11]> Drop <at> (a) => (b) { b = Squeeze <axes: ints = @at> (a) }"#;
    assert_kept(11, [12, 13, 29], text, floats(&[1, 2], &[1.0, 2.0]), &[1.0, 2.0]);
}

#[test]
fn what_cannot_be_expressed_names_each_node_and_changes_nothing() {
    let text = "g (float[2, 2] x, int64[1] axes) => (float[?, ?] y, float[?, ?] z) {
        [first] y = ReduceMax (x, axes)
        [second] z = ReduceMin (x, axes)
    }";
    let mut file = model(18, text);
    for name in [r#"node "first" (ReduceMax): opset 17 needs the value of "axes""#, r#"node "second""#] {
        assert_fails(toolkit::convert(&mut file, 13), name);
    }
    assert_eq!(graph(&file), graph(&model(18, text)));
    assert_fails(toolkit::convert(&mut file, 30), "there is no opset 30");
    let mut bytes = model(14, "g (int8[2] x) => (int8[2] y) { y = Add (x, x) }");
    assert_fails(toolkit::convert(&mut bytes, 13), r#"node "y" (Add): input A cannot be i8"#);
}

#[test]
fn a_zero_in_a_computed_shape_stays_zero_below_opset_14() {
    let text = "g (float[a, b] x, int64[2] shape) => (int64[2] sizes, float[?, ?] y) {
        y = Reshape <allowzero = 1> (x, shape)
        sizes = Shape (y)
    }";
    for opset in [13, 7] {
        let mut file = model(14, text);
        toolkit::convert(&mut file, opset).unwrap();
        for shape in [[3i64, 0], [0, 5], [0, 0]] {
            let sizes = &run(&file, &[floats(&[0, 4], &[]), Tensor::vector(shape)])[0];
            assert_eq!(*sizes, shape.map(|size| size as f32));
        }
        let filled = run(&file, &[floats(&[1, 2], &[5.0, 6.0]), Tensor::vector([-1i64, 1])]);
        assert_eq!(filled, [[2.0, 1.0], [5.0, 6.0]]);
    }
}

#[test]
fn a_reshape_that_allowzero_cannot_affect_stays_one_node() {
    let text = "g (float[n, 4] x) => (float[n, 2, 2] y) <int64[2] rest = {2, 2}> {
        rows = Shape <end = 1> (x)
        shape = Concat <axis = 0> (rows, rest)
        y = Reshape <allowzero = 1> (x, shape)
    }";
    let mut file = model(15, text);
    toolkit::convert(&mut file, 13).unwrap();
    assert!(!operators(&file).contains(&"Tile"));
}

#[test]
fn a_model_is_converted_from_the_opset_that_it_runs_in() {
    for imports in [r#""" : 13, "" : 11"#, r#""ai.onnx.ml" : 1"#] {
        let graph = "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax <axis = 1> (x) }";
        let mut file = toolkit::parse(format!("<ir_version: 8, opset_import: [{imports}]> {graph}")).unwrap().into();
        toolkit::convert(&mut file, 11).unwrap();
        assert_eq!(run(&file, &[floats(&[1, 2, 2], &[0.0; 4])])[0], [0.5; 4]);
    }
}

#[test]
fn attention_is_written_out_for_an_opset_that_lacks_it() {
    let text = "g (float[1, 1, n, 1] x) => (float[1, 1, n, 1] y) { zero = Sub (x, x)  y = Attention <is_causal = 1> (zero, zero, x) }";
    let mut file = model(24, text);
    toolkit::convert(&mut file, 17).unwrap();
    // Equal scores give the mean of the values so far.
    assert_near(&run(&file, &[floats(&[1, 1, 3, 1], &[2.0, 4.0, 9.0])])[0], &[2.0, 3.0, 5.0], 1e-6);
}
