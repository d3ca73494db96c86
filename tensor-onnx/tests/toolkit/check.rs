//! Finding faults.

use tensor_onnx::toolkit;

use crate::model;

#[track_caller]
fn assert_faults(opset: i64, text: &str, expected: &[[&str; 2]]) {
    let faults = toolkit::check(&model(opset, text));
    assert_eq!(faults.len(), expected.len(), "{faults:#?}");
    for [place, message] in expected {
        let is_found = faults.iter().any(|fault| fault.place.contains(place) && fault.message.contains(message));
        assert!(is_found, "expected {message:?} at {place:?} in {faults:#?}");
    }
}

#[test]
fn every_fault_is_reported_at_once_with_its_node() {
    let text = "g (float[2, 3] x, int64[2, 3] i) => (float[2, 3] y) {
        [early] a = Relu (b)
        [fine] b = Neg (x)
        [again] b = Abs (x)
        [few] c = Add (x)
        [bare] d = Concat (x, x)
        [typed] e = Sqrt (i)
        [misfit] f = MatMul (x, x)
        [novel] h = Gelu (x)
        [declared] y = Transpose (x)
    }";
    let expected = [
        ["early", "out of order"],
        ["again", "defined already"],
        ["few", "needs at least 2"],
        ["bare", r#""axis" is required"#],
        ["typed", "cannot be i64[2, 3]"],
        ["misfit", "[2, 3]"],
        ["novel", "needs opset 20"],
        ["declared", "is f32[3, 2]"],
    ];
    assert_faults(18, text, &expected);
}

#[test]
fn each_opset_has_its_own_schema() {
    let text = "g (float[2, 1] x) => (float[2] y) { y = Squeeze <axes = [1]> (x) }";
    assert_faults(12, text, &[]);
    assert_faults(13, text, &[["Squeeze", r#"no attribute "axes" in opset 13"#]]);
    let text = "g (int8[2] x) => (int8[2] y) { y = Add (x, x) }";
    assert_faults(14, text, &[]);
    assert_faults(13, text, &[["Add", "input A cannot be i8"], ["Add", "input B cannot be i8"]]);
}

#[test]
fn rules_that_only_the_prose_states_are_checked() {
    let text = "g (float[2, 2] x, int64[1, 1] shape) => () {
        a = Reshape (x, shape)  b = ReduceMax <keepdims = 2> (x)  c = Resize (x)  d, e = Split (x)
    }";
    let expected = [["Reshape", "rank 1"], ["ReduceMax", "0 or 1"], ["Resize", "scales or sizes"], ["Split", "either"]];
    assert_faults(18, text, &expected);
}

#[test]
fn a_fault_in_a_subgraph_names_both_nodes() {
    let text = "g (bool c, float[2] x) => (float[2] y) { [choose] y = If (c) <
        then_branch = yes () => (float[2] a) { [inner] a = Relu (nowhere) },
        else_branch = no () => (float[2] b) { b = Neg (x) }> }";
    assert_faults(18, text, &[[r#"node "choose" (If) > node "inner" (Relu)"#, "nothing defines it"]]);
}

#[test]
fn a_function_that_calls_itself_is_a_fault_and_no_hang() {
    let text = r#"g (float x) => (float y) { y = local.F (x) }
        <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F (a) }"#;
    assert_faults(18, text, &[["function", "circle"], ["(F)", "calls itself"]]);
    crate::assert_fails(toolkit::inline_functions(&mut model(18, text)), "calls itself");
}
