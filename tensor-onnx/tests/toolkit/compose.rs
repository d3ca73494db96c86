//! Joining, cutting and inlining.

use tensor_onnx::{ModelFile, toolkit};

use crate::{assert_fails, floats, graph, model, operators, run};

/// `y = 2 * x + 1`, summed.
fn affine(opset: i64) -> ModelFile {
    let text = "g (float[2] x) => (float[1] y) <float two = {2}, float one = {1}> {
        [scale] twice = Mul (x, two)
        [shift] sum = Add (twice, one)
        [total] y = ReduceMean <axes = [0]> (sum)
    }";
    model(opset, text)
}

#[test]
fn merging_keeps_inner_names_apart_and_settles_the_opset() {
    let text = "h (float[1] u) => (float[1] v) <float two = {20}> { [scale] twice = Mul (u, two)  v = Neg (twice) }";
    let merged = toolkit::merge(&affine(11), &model(18, text), &[("y", "u")]).unwrap();
    assert_eq!(run(&merged, &[floats(&[2], &[1.0, 2.0])]), [[-80.0]]);
}

#[test]
fn merging_refuses_what_does_not_fit() {
    let (first, mut second) = (affine(13), affine(13));
    assert_fails(toolkit::merge(&first, &second, &[("y", "x")]), "does not fit");
    assert_fails(toolkit::merge(&first, &second, &[("z", "x")]), r#"first model has no output "z""#);
    assert_fails(toolkit::merge(&first, &second, &[]), "give one of them a prefix");
    toolkit::add_prefix(&mut second, "b/");
    let both = toolkit::merge(&first, &second, &[]).unwrap();
    assert_eq!(graph(&both).output[1].name(), "b/y");
    assert_eq!(run(&both, &[floats(&[2], &[1.0, 2.0]), floats(&[2], &[0.0, 0.0])]), [[4.0], [1.0]]);
}

#[test]
fn a_part_takes_only_what_it_needs() {
    let part = toolkit::extract(&affine(13), &["twice"], &["sum"]).unwrap();
    assert_eq!((operators(&part), graph(&part).initializer.len()), (vec!["Add"], 1));
    assert_eq!(run(&part, &[floats(&[2], &[5.0, 6.0])]), [[6.0, 7.0]]);
    assert_fails(toolkit::extract(&affine(13), &["sum"], &["twice"]), r#"also depend on the inputs ["x"]"#);
    assert_fails(toolkit::extract(&affine(13), &[], &["nothing"]), r#"no value named "nothing""#);
}

#[test]
fn a_part_keeps_what_its_subgraphs_capture() {
    let text = "g (bool c, float x) => (float z) { minus = Neg (x)  y = If (c) <
        then_branch = yes () => (float a) { a = Identity (minus) },
        else_branch = no () => (float b) { b = Identity (x) }>  z = Exp (y) }";
    let part = toolkit::extract(&model(18, text), &[], &["y"]).unwrap();
    assert_eq!(run(&part, &[tensor_core::Tensor::scalar(true), floats(&[], &[3.0])]), [[-3.0]]);
}

#[test]
fn each_inlined_call_gets_its_own_names_and_attributes() {
    let text = r#"g (float[1] x) => (float[1] y) { t = local.Leak <slope = 0.5> (x)  y = local.Leak (t) }
        <domain: "local", opset_import: ["" : 18]>
        Leak <slope: float = 0.25> (a) => (b) { t = LeakyRelu <alpha: float = @slope> (a)  b = Add (t, a) }"#;
    let mut file = model(18, text);
    toolkit::inline_functions(&mut file).unwrap();
    assert_eq!((operators(&file), file.proto().functions.len()), (vec!["LeakyRelu", "Add", "LeakyRelu", "Add"], 0));
    assert_eq!(run(&file, &[floats(&[1], &[-8.0])]), [[-15.0]]);
}
