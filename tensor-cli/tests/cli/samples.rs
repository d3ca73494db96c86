//! Inputs that are made up or written out, and the commands that compare runs.

use tensor_core::{Tensor, io};

use crate::Folder;

/// Writes a model of opset 18.
fn write(folder: &Folder, name: &str, text: &str) {
    folder.write("m.txt", format!(r#"<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]> {text}"#));
    folder.run(&format!("parse m.txt -o {name}")).succeeds();
}

#[test]
fn made_up_inputs_have_the_sizes_that_the_graph_forces_or_else_name_the_option() {
    let folder = Folder::new();
    let text = r#"g (float[1, new, 4] x, float[1, past, depth] cache, float["past + new", 1] mask) => (float[1, ?, 4] y) {
        joined = Concat <axis = 1> (cache, x)  y = Mul (joined, mask) }"#;
    write(&folder, "m.onnx", text);
    let said = folder.run("bench m.onnx --runs 1 --dim new=3").succeeds().stderr;
    assert!(said.contains("cache: f32[1, 1, 4]") && said.contains("mask: f32[4, 1]"), "{said}");

    let text = "g (float[1, 1, side, ?] x) => (float[1, 1, ?, ?] y)
        <float[1, 1, 3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> { y = Conv (x, w) }";
    write(&folder, "m.onnx", text);
    folder.run("bench m.onnx").fails(1, "--dim side=N --dim x.3=N");
    folder.run("quantize m.onnx --min-elements 1 -o q.onnx").fails(1, "--dim side=N --dim x.3=N");
    let report = folder.run("quantize m.onnx --min-elements 1 -o q.onnx --dim side=3 --dim x.3=3").succeeds().stdout;
    assert!(report.contains("a run took"), "{report}");
}

#[test]
fn numbers_serve_as_inputs_and_outputs_are_written_as_npy() {
    let folder = Folder::new();
    write(&folder, "m.onnx", "g (int64 sr, int64[1, n] ids) => (int64[1, n] y) { y = Add (sr, ids) }");
    folder.run("run m.onnx --input sr=16000 --input ids=1,-2 --outputs out --format npy").succeeds();
    let y = io::load_npy(folder.path("out/output_0.npy")).unwrap();
    assert_eq!((y.shape(), y.to_vec::<i64>().unwrap()), (&[1, 2][..], vec![16001, 15998]));
    folder.run("run m.onnx --input sr=0.5 --input ids=1").fails(1, "i64 cannot hold 0.5");
    folder.run("run m.onnx --input sr=1,2 --input ids=1").fails(1, "2 numbers do not fill");
}

#[test]
fn diff_blames_only_a_node_that_differs_on_equal_inputs() {
    let folder = Folder::new();
    let with = |first: f32, last: &str| {
        format!(
            "g (float[1] x) => (float[1] y) <float a = {{{first}}}, float one = {{1}}> {{
            [nudge] b = Mul (x, a)  [magnify] c = Sub (b, one)  [last] y = {last} (c) }}"
        )
    };
    write(&folder, "a.onnx", &with(1.001, "Identity"));
    write(&folder, "near.onnx", &with(1.0011, "Identity"));
    write(&folder, "wrong.onnx", &with(1.0011, "Neg"));
    let diff = |other: &str| folder.run(&format!("diff a.onnx {other} --input x=1"));
    assert!(diff("a.onnx").succeeds().stdout.contains("agree"));
    let (near, wrong) = (diff("near.onnx"), diff("wrong.onnx"));
    assert!(near.code == Some(1) && near.stdout.contains("no node passes the tolerance"), "{}", near.stdout);
    assert!(wrong.stdout.contains(r#"first part at node "last""#), "{}", wrong.stdout);
}

#[test]
fn test_takes_tolerances() {
    let folder = Folder::new();
    folder.write_tensor("case/test_data_set_0/input_0.pb", "x", Tensor::vector([1f32]));
    folder.write_tensor("case/test_data_set_0/output_0.pb", "y", Tensor::vector([-1.05f32]));
    write(&folder, "case/model.onnx", "g (float[1] x) => (float[1] y) { y = Neg (x) }");
    for (flags, code) in
        [("--atol 0.01", 1), ("--atol 0.1", 0), ("--rtol 0.1", 0), ("--tolerance 0.1", 0), ("--rtol=-1", 2)]
    {
        assert_eq!(folder.run(&format!("test case {flags}")).code, Some(code), "{flags}");
    }
}

#[test]
fn check_tells_being_valid_from_being_runnable() {
    let folder = Folder::new();
    let check = |op: &str| {
        write(&folder, "m.onnx", &format!("g (float[1] x) => (float[1] y) {{ y = {op} (x, x) }}"));
        folder.run("check m.onnx").succeeds().stdout
    };
    assert_eq!(check("SimplifiedLayerNormalization"), "the model is valid\ntensor can run it\n");
    let said = check("com.microsoft.BeamSearch");
    assert!(
        said.starts_with("the model is valid\ntensor cannot run it") && said.contains("generation loops"),
        "{said}"
    );
    folder.write("m.ort", b"\x14\0\0\0ORTM\0\0\0\0");
    folder.run("run m.ort").fails(1, ".ort format");
}
