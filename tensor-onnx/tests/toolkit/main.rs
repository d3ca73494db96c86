//! Tests of the toolkit, on models written as text. Expected values come from the specification, worked by hand.

mod check;
mod compose;
mod convert;
mod halve;
mod limits;
mod quantize;
mod save;
mod shapes;
mod simplify;
mod text;

use tensor_core::prelude::*;
use tensor_onnx::proto::GraphProto;
use tensor_onnx::{Model, ModelFile, Options, Result, toolkit};

/// A model of this opset, which may also call functions of the domain `local`.
#[track_caller]
fn model(opset: i64, text: &str) -> ModelFile {
    toolkit::parse(format!(r#"<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]> {text}"#)).unwrap().into()
}

fn graph(file: &ModelFile) -> &GraphProto {
    file.proto().graph.as_ref().unwrap()
}

fn operators(file: &ModelFile) -> Vec<&str> {
    graph(file).node.iter().map(|node| node.op_type()).collect()
}

fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

/// The elements of each output, for inputs in the order that the model takes them. The model must be valid.
#[track_caller]
fn run(file: &ModelFile, inputs: &[Tensor]) -> Vec<Vec<f32>> {
    assert_eq!(toolkit::check(file), []);
    let model = Model::new(file, &tensor_cpu::device(), &Options::default()).unwrap();
    let outputs = model.run(model.inputs().iter().map(|input| &input.name).zip(inputs.iter().cloned())).unwrap();
    outputs.iter().map(|(_, value)| value.as_tensor().unwrap().cast(DType::F32).unwrap().to_vec().unwrap()).collect()
}

#[track_caller]
fn assert_near(got: &[f32], expected: &[f32], tolerance: f32) {
    let agree = got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(agree, "got {got:?}\nexpected {expected:?}");
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, text: &str) {
    let Err(error) = result else { panic!("expected an error with {text:?}") };
    assert!(error.to_string().contains(text), "expected {text:?} in: {error}");
}
