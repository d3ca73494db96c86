//! The commands that inspect and change models.

use std::fs;

use tensor_core::Tensor;

use crate::Folder;

/// A folder with `NAME.onnx` for each graph, in opset 11.
fn parsed(graphs: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (name, graph) in graphs {
        folder.write("text", format!(r#"<ir_version: 7, opset_import: ["" : 11]> {graph}"#));
        folder.run(&format!("parse text -o {name}.onnx")).succeeds();
    }
    folder
}

const DENSE: &str = "g (float[n, 2] x) => (float[n] y) <float[2, 2] w = {1, 2, 3, 4}> {
    turned = Transpose (w)  product = MatMul (x, turned)  y = ReduceSum <axes = [1], keepdims = 0> (product) }";

/// The first output, for `x = [[1, 10]]`.
#[track_caller]
fn output(folder: &Folder, model: &str) -> Vec<f32> {
    folder.run(&format!("check {model}")).succeeds();
    folder.write_tensor("in/input_0.pb", "", Tensor::from_slice(&[1f32, 10.0], &[1, 2]).unwrap());
    folder.run(&format!("run {model} --inputs in --outputs out")).succeeds();
    folder.read_tensor("out/output_0.pb").to_vec().unwrap()
}

#[track_caller]
fn assert_prints(folder: &Folder, arguments: &str, parts: &[&str]) {
    let stdout = folder.run(arguments).succeeds().stdout;
    parts.iter().for_each(|part| assert!(stdout.contains(part), "expected {part:?} in: {stdout}"));
}

#[test]
fn a_model_passes_through_each_rewrite() {
    let folder = parsed(&[("m", DENSE)]);
    assert_prints(&folder, "info m.onnx --dim n=5", &["4 (16 B)", "40 in products", "MatMul x1"]);
    folder.run("shapes m.onnx -o m.onnx").succeeds();
    folder.run("convert m.onnx --opset 18 -o m.onnx").succeeds();
    assert_prints(&folder, "print m.onnx", &[r#""" : 18"#, "float[n, 2] product"]);
    assert_prints(&folder, "simplify m.onnx --dim n=1 -o m.onnx", &["4 nodes became 2"]);
    assert_eq!(output(&folder, "m.onnx"), [64.0]);
    folder.run("quantize m.onnx -o q.onnx").fails(1, "1024 elements or more");
    assert_prints(&folder, "quantize m.onnx --min-elements 1 -o q.onnx", &["1 nodes", r#""y": relative error 0.0"#]);
    assert!((output(&folder, "q.onnx")[0] - 64.0).abs() < 1.0);
}

#[test]
fn models_are_cut_and_joined() {
    let folder = parsed(&[("m", DENSE), ("minus", "h (float[n, 2] u) => (float[n, 2] v) { v = Neg (u) }")]);
    folder.run("extract m.onnx --outputs product -o part.onnx").succeeds();
    folder.run("compose part.onnx minus.onnx -o both.onnx").fails(1, "use --connect");
    folder.run("compose part.onnx minus.onnx --connect product=u --prefix a/ -o both.onnx").succeeds();
    assert_eq!(output(&folder, "both.onnx"), [-21.0, -43.0]);
}

#[test]
fn weights_move_to_and_from_a_second_file() {
    let text = format!("g () => (float[300] y) <float[300] w = {{{}}}> {{ y = Neg (w) }}", ["1"; 300].join(","));
    let folder = parsed(&[("m", &text)]);
    folder.run("convert m.onnx --external-data -o split.onnx").succeeds();
    assert_eq!(fs::read(folder.path("split.onnx.data")).unwrap(), 1f32.to_le_bytes().repeat(300));
    folder.run("convert split.onnx -o whole.onnx").succeeds();
    fs::remove_file(folder.path("split.onnx.data")).unwrap();
    folder.run("check whole.onnx").succeeds();
    assert!(folder.run("check split.onnx").stdout.contains("split.onnx.data"));
}

#[test]
fn faults_fail_the_command_and_write_nothing() {
    let folder = parsed(&[("m", "g (float[2, 3] x) => (float[2] y) { a = Relu (z)  y = MatMul (x, x) }")]);
    let outcome = folder.run("check m.onnx");
    assert_eq!(outcome.stdout.lines().filter(|line| line.starts_with("node")).count(), 2);
    outcome.fails(1, "2 faults");
    folder.run("shapes m.onnx -o out").fails(1, r#"node "y" (MatMul)"#);
    folder.write("bad.txt", "g () =>\n  y");
    folder.run("parse bad.txt -o out").fails(1, "bad.txt: line 2, column 3");
    folder.run("convert m.onnx --opset 18").fails(2, "--output");
    assert!(!folder.path("out").exists());
}

#[test]
fn a_picture_shows_shapes_and_keeps_names_as_text() {
    let folder =
        parsed(&[("m", r#"g (float[n, 2] "<b>&") => (y) { a = Neg ("<b>&")  y = Concat <axis = 1> (a, a) }"#)]);
    folder.run("graph m.onnx -o m.svg").succeeds();
    let svg = fs::read_to_string(folder.path("m.svg")).unwrap();
    assert!(["&lt;b&gt;&amp;", ">Concat<", "f32[n, 4]"].iter().all(|part| svg.contains(part)), "{svg}");
    assert_eq!((svg.matches("<rect").count(), svg.matches(r#"class="arrow""#).count()), (4, 3));
    assert!(!svg.contains("<b>"));
}
