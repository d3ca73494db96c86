//! Inferring shapes, and counting cost.

use tensor_onnx::{ModelFile, ValueInfo, toolkit};

use crate::{assert_fails, graph, model};

#[track_caller]
fn inferred(mut file: ModelFile, name: &str) -> String {
    toolkit::infer_shapes(&mut file).unwrap();
    let declared = graph(&file).value_info.iter().chain(&graph(&file).output).find(|value| value.name() == name);
    ValueInfo::from(declared.unwrap()).ty.to_string()
}

#[test]
fn names_pass_through_a_computed_reshape() {
    let text = "g (float[batch, length, 12] x) => (y) <int64[2] front = {0, 1}, int64[2] heads = {3, -1}> {
        shape = Shape (x)
        kept = Gather (shape, front)
        target = Concat <axis = 0> (kept, heads)
        split = Reshape (x, target)
        y = Transpose <perm = [0, 2, 1, 3]> (split)
    }";
    assert_eq!(inferred(model(18, text), "target"), "i64[4]");
    assert_eq!(inferred(model(18, text), "y"), "f32[batch, 3, length, 4]");
}

#[test]
fn branches_keep_what_they_agree_on() {
    let text = "g (bool c, float[n, 2] x) => (y) { y = If (c) <
        then_branch = yes () => (a) { a = Concat <axis = 1> (x, x) },
        else_branch = no () => (b) { b = Neg (x) }> }";
    assert_eq!(inferred(model(18, text), "y"), "f32[n, unk__0]");
}

#[test]
fn a_value_that_grows_in_a_loop_has_no_fixed_size() {
    let text = "g (int64 count, float[1, 2] x) => (y, rows) { y, rows = Loop (count, , x) <
        body = step (int64 i, bool go, old) => (bool more, new, row) {
            more = Identity (go)
            new = Concat <axis = 0> (old, x)
            row = Neg (x)
        }> }";
    let [y, rows] = ["y", "rows"].map(|name| inferred(model(18, text), name));
    assert!(y.starts_with("f32[unk__") && y.ends_with(", 2]"), "{y}");
    assert!(rows.starts_with("f32[unk__") && rows.ends_with(", 1, 2]"), "{rows}");
}

#[test]
fn a_stale_declaration_is_replaced_and_reported() {
    let mut file = model(18, "g (float[n, 3] x) => (float[n, 4] y) { y = Relu (x) }");
    assert_fails(toolkit::fix_sizes(&mut file, &[("m", 1)]), r#"no input has a size named "m""#);
    toolkit::fix_sizes(&mut file, &[("n", 5)]).unwrap();
    assert_eq!(toolkit::infer_shapes(&mut file).unwrap().len(), 1);
    assert_eq!(inferred(file, "y"), "f32[5, 3]");
}

#[test]
fn cost_counts_two_operations_for_each_multiply_add() {
    let text = "g (float[n, 2, 5, 5] x, float[3, 2, 3, 3] w) => (y) <float[3, 1] m = {1, 2, 3}> {
        maps = Conv (x, w)
        y = MatMul (maps, m)
    }";
    let mut file = model(18, text);
    assert!(toolkit::cost(&file).is_lower_bound);
    toolkit::fix_sizes(&mut file, &[("n", 4)]).unwrap();
    let cost = toolkit::cost(&file);
    assert_eq!((cost.parameters, cost.bytes, cost.is_lower_bound), (3, 12, false));
    assert_eq!(cost.flops, 2 * (4 * 3 * 3 * 3) * (2 * 3 * 3) + 2 * (4 * 3 * 3) * 3);
    assert_eq!(Vec::from_iter(cost.operators), [("Conv".into(), 1), ("MatMul".into(), 1)]);
}
