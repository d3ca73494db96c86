//! `--backend gpu`, and the commands that go with it.

use tensor_core::Tensor;

use crate::Folder;

/// A product whose weights `f16` rounds by 4e-4, between other nodes. `Unique` sorts on the host, and gathers.
const MODEL: &str = r#"<ir_version: 9, opset_import: ["" : 18]>
m (float[1, 2] x) => (float[n] y) <float[2, 2] w = {1.0004, 0, 0, 1.0004}> {
    [size] a = Abs(x)
    [project] b = MatMul(a, w)
    [flip] c = Neg(b)
    [sort] y = Unique(c)
}"#;

fn case() -> Folder {
    let folder = Folder::new();
    folder.write("m.txt", MODEL);
    folder.write_tensor("case/test_data_set_0/input_0.pb", "x", Tensor::from_slice(&[-1f32, 2.0], &[1, 2]).unwrap());
    folder.write_tensor("case/test_data_set_0/output_0.pb", "y", Tensor::vector([-2.0008f32, -1.0004]));
    folder.run("parse m.txt -o case/model.onnx").succeeds();
    folder
}

fn run(folder: &Folder, arguments: &str) -> crate::Outcome {
    folder.run_with(arguments, &[("TENSOR_GPU_CACHE", "cache")])
}

#[test]
fn what_falls_back_to_the_host_is_reported() {
    let folder = case();
    let totals = run(&folder, "test case --backend gpu").succeeds().stdout;
    assert_eq!(totals, "HOST case\n1 cases used the host\n1 passed, 0 failed, 0 skipped\n");
    let bench = run(&folder, "bench case/model.onnx --backend gpu --runs 1 --profile --json").succeeds();
    assert!(
        bench.stdout.contains(r#""dispatches":2,"#) && bench.stdout.contains(r#""host_ops":1"#),
        "{}",
        bench.stdout
    );
    assert!(bench.stderr.contains("GPU ms") && bench.stderr.contains("to the host\n  Unique"), "{}", bench.stderr);
}

#[test]
fn a_transform_whose_axis_is_an_input_stays_on_the_device() {
    let folder = Folder::new();
    folder.write(
        "m.txt",
        r#"<ir_version: 9, opset_import: ["" : 20]>
        m (float[1, 2, 1] x, int64 axis) => (float[1, 2, 2] y) { y = DFT(x, , axis) }"#,
    );
    let tensor = |values: &[f32], shape| Tensor::from_slice(values, shape).unwrap();
    folder.write_tensor("case/test_data_set_0/input_0.pb", "x", tensor(&[3.0, 1.0], &[1, 2, 1]));
    folder.write_tensor("case/test_data_set_0/input_1.pb", "axis", Tensor::from_slice(&[1i64], &[]).unwrap());
    folder.write_tensor("case/test_data_set_0/output_0.pb", "y", tensor(&[4.0, 0.0, 2.0, 0.0], &[1, 2, 2]));
    folder.run("parse m.txt -o case/model.onnx").succeeds();
    let totals = run(&folder, "test case --backend gpu").succeeds().stdout;
    assert_eq!(totals, "0 cases used the host\n1 passed, 0 failed, 0 skipped\n");
}

#[test]
fn diff_names_the_first_node_that_parts() {
    let folder = case();
    let diff = |flags: &str| run(&folder, &format!("diff case/model.onnx --inputs case/test_data_set_0 {flags}"));
    assert!(diff("--tolerance 1e-5").succeeds().stdout.starts_with("gpu and cpu agree"));
    let parted = diff("--tolerance 1e-5 --f16");
    assert_eq!(parted.code, Some(1));
    assert!(parted.stdout.starts_with("gpu and cpu first part at node \"project\" (MatMul)"), "{}", parted.stdout);
}

#[test]
fn shaders_are_compiled_ahead_and_cleared() {
    let folder = case();
    assert!(run(&folder, "shaders compile case/model.onnx").succeeds().stdout.starts_with("2 shaders, 0 of"));
    assert!(run(&folder, "shaders clear --unused-for 1").succeeds().stdout.starts_with("removed 0 "));
    run(&folder, "shaders clear").succeeds();
    assert_eq!(folder.path("cache").read_dir().into_iter().flatten().count(), 0);
}

#[test]
fn having_no_adapter_is_an_error() {
    let (folder, none) = (case(), [("WGPU_BACKEND", "gl")]);
    assert!(folder.run("devices").succeeds().stdout.contains("\ngpu   0: "));
    assert!(!folder.run_with("devices", &none).succeeds().stdout.contains("gpu"));
    folder.run_with("bench case/model.onnx --backend gpu", &none).fails(1, "no GPU adapter was found");
    folder.run("bench case/model.onnx --f16").fails(1, "need --backend gpu");
}

#[test]
fn an_adapter_is_tested_and_reported_on() {
    let folder = case();
    let report = run(&folder, "devices --test --seconds 0 --portable").succeeds().stdout;
    for part in ["\nadapter   ", " 8 bindings ", "\nkit       1 passed, 0 failed, ", " GFLOPS\n", "\npassed\n"] {
        assert!(report.contains(part), "{report}");
    }
    run(&folder, "devices --test --adapter abacus").fails(1, "no GPU adapter matches");
    run(&folder, "devices --portable").fails(2, "--test");
}
