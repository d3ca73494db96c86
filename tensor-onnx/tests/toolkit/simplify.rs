//! Folding and pruning.

use tensor_onnx::{ModelFile, toolkit};

use crate::{floats, model, operators, run};

fn simplified(mut file: ModelFile) -> ModelFile {
    toolkit::simplify(&mut file).unwrap();
    file
}

#[test]
fn constants_fold_and_dead_nodes_go() {
    let text = "g (float[2] x) => (float[2] y) <float[2] w = {4, 9}> {
        root = Sqrt (w)  unused = Exp (x)  same = Identity (x)  sum = Add (same, root)  y = Identity (sum)
    }";
    let file = simplified(model(18, text));
    assert_eq!(operators(&file), ["Add"]);
    assert_eq!(run(&file, &[floats(&[2], &[1.0, 1.0])]), [[3.0, 4.0]]);
}

#[test]
fn shape_arithmetic_and_branches_fold_once_sizes_are_fixed() {
    let text = "g (float[n] x) => (float[n] y) <int64 two = {2}> { size = Size (x)  c = Equal (size, two)  y = If (c) <
        then_branch = yes () => (float[n] a) { a = Neg (x) },
        else_branch = no () => (float[n] b) { b = Relu (x) }> }";
    let mut file = simplified(model(18, text));
    assert_eq!(operators(&file), ["Size", "Equal", "If"]);
    toolkit::fix_sizes(&mut file, &[("n", 2)]).unwrap();
    let file = simplified(file);
    assert_eq!(operators(&file), ["Neg"]);
    assert_eq!(run(&file, &[floats(&[2], &[1.0, 2.0])]), [[-1.0, -2.0]]);
}

#[test]
fn what_is_not_really_constant_or_would_swell_the_file_stays() {
    let texts = [
        "g (float[1] w = {1}) => (float[1] y) { y = Neg (w) }",
        "g () => (float[2] y) { y = RandomUniform <shape = [2]> () }",
        "g () => (float[4096, 4096] y) <int64[2] shape = {4096, 4096}> { y = ConstantOfShape (shape) }",
        "g () => (float[2] y) <int8[2] codes = {1, 2}, float scale = {2}> { y = DequantizeLinear (codes, scale) }",
    ];
    for text in texts {
        assert_eq!(operators(&simplified(model(18, text))), operators(&model(18, text)));
    }
}

#[test]
fn a_constant_that_is_defined_twice_keeps_its_last_value() {
    let text = "g (float[1] x) => (float[1] y) {
        c = Constant <value = float[1] {1}> ()
        d = Abs (c)
        y = Add (x, d)
        c = Constant <value = float[1] {2}> ()
    }";
    let (mut simplified, mut converted) = (model(13, text), model(13, text));
    toolkit::simplify(&mut simplified).unwrap();
    toolkit::convert(&mut converted, 8).unwrap();
    for file in [simplified, converted] {
        assert_eq!(run(&file, &[floats(&[1], &[0.0])]), [[2.0]]);
    }
}
