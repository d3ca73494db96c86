//! `--precision bf16`, and what `tensor diff` says of it.

use super::*;

const SIDE: usize = 256;

/// A folder with a model of two products, `steady` and then `touchy`, and an input. The weights of the second are all within
/// 1% of 1 or -1 and nearly cancel, so rounding them loses much. Those of the first, and the input, are exact in `bf16`.
fn folder() -> Folder {
    let folder = Folder::new();
    let identity = Tensor::from_fn(&[SIDE, SIDE], |at| f32::from(at[0] == at[1])).unwrap();
    let touchy = |at: &[usize]| if at[0].is_multiple_of(2) { 1.0 + (at[1] % 7) as f32 / 700.0 } else { -1.0 };
    let weights = [("u", identity), ("v", Tensor::from_fn(&[SIDE, SIDE], touchy).unwrap())];
    let weights = weights.map(|(name, tensor)| TensorProto::from_tensor(name, &tensor).unwrap());
    let mut model = ModelProto::decode(&*model("MatMul", &[("x", "2 256")], weights.into())).unwrap();
    let node = |name: &str, op: &str, inputs: &[&str], output: &str| NodeProto {
        name: Some(name.into()),
        op_type: Some(op.into()),
        input: inputs.iter().map(|&input| input.into()).collect(),
        output: vec![output.into()],
        ..Default::default()
    };
    model.graph.as_mut().unwrap().node = vec![
        node("steady", "MatMul", &["x", "u"], "a"),
        node("between", "Relu", &["a"], "b"),
        node("touchy", "MatMul", &["b", "v"], "y"),
    ];
    folder.write("m.onnx", model.encode_to_vec());
    folder.write_tensor("in/input_0.pb", "x", Tensor::from_fn(&[2, SIDE], |_| 1f32).unwrap());
    folder
}

#[test]
fn bf16_rounds_the_weights_of_all_but_the_kept_nodes() {
    let folder = folder();
    let second = |options: &str| {
        folder.run(&format!("run m.onnx --inputs in --outputs out --precision {options}")).succeeds();
        folder.read_tensor("out/output_0.pb").to_vec::<f32>().unwrap()[1]
    };
    // Column 1 has 128 weights of 1 + 1/700, which is nearer to 1 than to the next `bf16`.
    assert_eq!(second("bf16"), 0.0);
    assert_eq!(second("bf16 --keep-f32 steady"), 0.0);
    for options in ["f32", "bf16 --keep-f32 touchy", "bf16 --keep-f32 t*y", "bf16 --keep-f32 * --no-optimise"] {
        assert!((second(options) - 128.0 / 700.0).abs() < 1e-4, "{options}");
    }
}

#[test]
fn diff_names_the_node_that_loses() {
    let folder = folder();
    let outcome = folder.run("diff m.onnx --inputs in --precision bf16");
    assert_eq!(outcome.code, Some(1), "{}", outcome.stderr);
    let says = |text: &str| outcome.stdout.contains(text);
    assert!(says("%  \"touchy\"") && !says("steady") && says("move is 0.000%"), "{}", outcome.stdout);
    folder.run("diff m.onnx --inputs in --precision bf16 --keep-f32 touchy").succeeds();
}

#[test]
fn options_that_would_do_nothing_are_errors() {
    let folder = folder();
    let run = |options: &str| folder.run(&format!("run m.onnx --inputs in {options}"));
    run("--precision bf16 --keep-f32 tuchy").fails(1, "no node named \"tuchy\"");
    run("--keep-f32 touchy").fails(1, "needs --precision bf16");
    run("--precision bf16 --backend host").fails(1, "needs --backend cpu");
}

#[test]
fn what_leads_to_the_upsampling_of_a_signal_is_not_rounded() {
    let folder = folder();
    let mut model = ModelProto::decode(&*fs::read(folder.path("m.onnx")).unwrap()).unwrap();
    let graph = model.graph.as_mut().unwrap();
    let node = |op: &str, inputs: [&str; 2], output: &str| NodeProto {
        op_type: Some(op.into()),
        input: inputs.map(String::from).into(),
        output: vec![output.into()],
        ..Default::default()
    };
    let ints = attribute_proto::AttributeType::Ints.into();
    let strides =
        AttributeProto { name: Some("strides".into()), r#type: Some(ints), ints: vec![2], ..Default::default() };
    graph.node.push(node("Unsqueeze", ["y", "axes"], "signal"));
    graph.node.push(NodeProto { attribute: vec![strides], ..node("ConvTranspose", ["signal", "taps"], "wave") });
    let taps = Tensor::from_slice(&[1f32, 1.0], &[1, 1, 2]).unwrap();
    for (name, tensor) in [("axes", Tensor::vector([1i64])), ("taps", taps)] {
        graph.initializer.push(TensorProto::from_tensor(name, &tensor).unwrap());
    }
    graph.output[0].name = Some("wave".into());
    folder.write("m.onnx", model.encode_to_vec());

    folder.run("run m.onnx --inputs in --outputs out --precision bf16").succeeds();
    let wave = folder.read_tensor("out/output_0.pb").to_vec::<f32>().unwrap();
    assert!((wave[2] - 128.0 / 700.0).abs() < 1e-4, "{}", wave[2]);
}
