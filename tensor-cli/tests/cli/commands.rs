//! The subcommands, on local files.

use tensor_core::{Tensor, io};

use crate::{Folder, model};

/// A case for `y = a - b`.
fn subtraction() -> Folder {
    let folder = Folder::new();
    folder.write("sub/model.onnx", model("Sub", &[("a", "n"), ("b", "n")], Vec::new()));
    folder.write_tensor("sub/test_data_set_0/input_0.pb", "", Tensor::vector([5f32, 7.0]));
    folder.write_tensor("sub/test_data_set_0/input_1.pb", "", Tensor::vector([1f32, 2.0]));
    folder.write_tensor("sub/test_data_set_0/output_0.pb", "", Tensor::vector([4f32, 5.0]));
    folder
}

#[test]
fn run_binds_inputs_by_name_or_else_by_position() {
    let folder = subtraction();
    let result = |inputs: &str| {
        folder.run(&format!("run sub/model.onnx --outputs out {inputs}")).succeeds();
        folder.read_tensor("out/output_0.pb").to_vec::<f32>().unwrap()
    };
    assert_eq!(result("--inputs sub/test_data_set_0"), [4.0, 5.0]);
    folder.write_tensor("named/input_0.pb", "b", Tensor::vector([5f32]));
    folder.write_tensor("named/input_1.pb", "a", Tensor::vector([1f32]));
    assert_eq!(result("--inputs named"), [-4.0]);
    io::save_npy(folder.path("b.npy"), &Tensor::vector([10f32])).unwrap();
    assert_eq!(result("--inputs named --input b=b.npy"), [-9.0]);
    let printed = folder.run("run sub/model.onnx --input a=b.npy --input b=named/input_1.pb").succeeds().stdout;
    assert!(printed.starts_with("y: f32[1]\n[9"), "{printed}");
}

#[test]
fn an_image_is_fitted_to_the_declared_layout() {
    let folder = Folder::new();
    io::save_image(folder.path("photo.png"), &Tensor::from_slice(&[255u8, 0, 51].repeat(24), &[4, 6, 3]).unwrap())
        .unwrap();
    let cases: [(&str, &str, &[usize], &[f32]); 3] = [
        ("n 3 1 2", "", &[1, 3, 1, 2], &[1.0, 1.0, 0.0, 0.0, 0.2, 0.2]),
        ("1 2 3", " --mean 0.5,0,0 --std 0.5", &[1, 2, 3], &[1.0, 0.0, 0.4, 1.0, 0.0, 0.4]),
        ("1 1 h w", "", &[1, 1, 4, 6], &[0.299 + 0.2 * 0.114; 24]),
    ];
    for (declared, flags, shape, expected) in cases {
        folder.write("m.onnx", model("Identity", &[("x", declared)], Vec::new()));
        folder.run(&format!("run m.onnx --input x=photo.png --outputs out{flags}")).succeeds();
        let got = folder.read_tensor("out/output_0.pb");
        assert_eq!(got.shape(), shape);
        assert!(got.to_vec::<f32>().unwrap().iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{got}");
    }
}

#[test]
fn bench_makes_up_inputs_and_keeps_its_json_apart_from_the_profile() {
    let outcome = subtraction().run("bench sub/model.onnx --dim n=7 --runs 3 --threads 1 --json --profile").succeeds();
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(report["median_ms"].is_f64() && report["first_result_ms"].is_f64() && report["runs"] == 3, "{report}");
    assert!(outcome.stderr.contains("f32[7] f32[7] -> f32[7]  node \"y\" (Sub, opset 18)"), "{}", outcome.stderr);
}

#[test]
fn info_describes_even_a_model_that_cannot_run() {
    let folder = Folder::new();
    folder.write("m.onnx", model("Frobnicate", &[("x", "batch 3")], Vec::new()));
    let outcome = folder.run("info m.onnx");
    assert!(
        outcome.stdout.contains("x: f32[batch, 3]") && outcome.stdout.contains("Frobnicate x1"),
        "{}",
        outcome.stdout
    );
    outcome.fails(1, "unsupported operators: Frobnicate (opset 18)");
}

#[test]
fn failures_exit_with_1_and_usage_errors_with_2() {
    let folder = subtraction();
    folder.run("run absent.onnx").fails(1, "absent.onnx");
    folder.run("run sub/model.onnx").fails(1, "missing inputs: a: f32[n]; b: f32[n]");
    folder.run("run sub/model.onnx --inputs absent").fails(1, "absent");
    folder.run("bench sub/model.onnx --dim m=2").fails(1, "no input has a size named \"m\"");
    for arguments in
        ["run", "run sub/model.onnx --threads 0", "bench sub/model.onnx --dim n", "run sub/model.onnx --backend abacus"]
    {
        folder.run(arguments).fails(2, "error");
    }
}

#[test]
fn test_holds_cases_to_their_outputs_and_to_the_expected_failures() {
    let folder = subtraction();
    folder.write("known.txt", "# comment\nsub: the stored output is wrong\n");
    let totals = |arguments: &str| {
        let outcome = folder.run(arguments);
        (outcome.code.unwrap(), outcome.stdout.lines().last().unwrap().to_owned())
    };
    let (pass, fail, skip) =
        ("1 passed, 0 failed, 0 skipped", "0 passed, 1 failed, 0 skipped", "0 passed, 0 failed, 1 skipped");
    assert_eq!(totals("test ."), (0, pass.into()));
    assert_eq!(totals("test . --expected-failures known.txt"), (1, fail.into()));
    folder.write_tensor("sub/test_data_set_0/output_0.pb", "", Tensor::vector([4f32, 5.01]));
    assert_eq!(totals("test ."), (1, fail.into()));
    assert_eq!(totals("test . --expected-failures known.txt"), (0, skip.into()));
    folder.write("data.json", r#"{"atol": 0.1}"#);
    assert_eq!(totals("test . su"), (0, pass.into()));
    folder.run("test . nothing").fails(1, "no case");
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = Folder::new().run(&format!("completions {shell}")).succeeds().stdout;
        assert!(script.contains("simplify") && script.contains("expected-failures"), "{shell}");
    }
    Folder::new().run("completions sh").fails(2, "possible values");
}
