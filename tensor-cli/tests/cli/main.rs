//! Tests of the `tensor` binary, run as a user would run it.

mod absent;
mod archives;
mod commands;
#[cfg(feature = "gpu")]
mod gpu;
#[cfg(feature = "hub")]
mod hub;
mod images;
#[cfg(unix)]
mod inputs_survive;
mod mistakes;
#[cfg(feature = "hub")]
mod mock;
mod precision;
mod predict;
mod samples;
#[cfg(unix)]
mod saves;
mod toolkit;
#[cfg(feature = "hub")]
mod zoo;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use tensor_core::Tensor;
use tensor_onnx::proto::tensor_shape_proto::Dimension;
use tensor_onnx::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use tensor_onnx::proto::type_proto::Value as TypeKind;
use tensor_onnx::proto::*;

/// A folder to run commands in.
struct Folder(TempDir);

struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn write_tensor(&self, file: &str, name: &str, tensor: Tensor) {
        self.write(file, TensorProto::from_tensor(name, &tensor).unwrap().encode_to_vec());
    }

    fn read_tensor(&self, file: &str) -> Tensor {
        TensorProto::decode(&*fs::read(self.path(file)).unwrap()).unwrap().to_tensor().unwrap()
    }

    /// Runs `tensor` with no other environment than `variables`.
    fn run_with(&self, arguments: &str, variables: &[(&str, &str)]) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensor"));
        command.args(arguments.split(' ')).current_dir(&self.0).env_clear().envs(variables.iter().copied());
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code(), stdout, stderr }
    }

    fn run(&self, arguments: &str) -> Outcome {
        self.run_with(arguments, &[])
    }
}

impl Outcome {
    #[track_caller]
    fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn fails(self, code: i32, text: &str) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert!(self.stderr.contains(text), "expected {text:?} in: {}", self.stderr);
    }
}

/// A model of one node that gives `y`, with `f32` inputs whose sizes are numbers or names.
fn model(op: &str, inputs: &[(&str, &str)], initializer: Vec<TensorProto>) -> Vec<u8> {
    let declare = |&(name, shape): &(&str, &str)| {
        let size =
            |text: &str| text.parse().map_or_else(|_| DimensionValue::DimParam(text.into()), DimensionValue::DimValue);
        let dim = shape.split(' ').map(|text| Dimension { value: Some(size(text)), denotation: None }).collect();
        let ty = TypeKind::TensorType(type_proto::Tensor { elem_type: Some(1), shape: Some(TensorShapeProto { dim }) });
        ValueInfoProto {
            name: Some(name.into()),
            r#type: Some(TypeProto { value: Some(ty), denotation: None }),
            ..Default::default()
        }
    };
    let input = inputs
        .iter()
        .map(|(name, _)| *name)
        .chain(initializer.iter().map(TensorProto::name))
        .map(String::from)
        .collect();
    let graph = GraphProto {
        node: vec![NodeProto { op_type: Some(op.into()), input, output: vec!["y".into()], ..Default::default() }],
        input: inputs.iter().map(declare).collect(),
        output: vec![ValueInfoProto { name: Some("y".into()), ..Default::default() }],
        initializer,
        ..Default::default()
    };
    let opset_import = vec![OperatorSetIdProto { domain: None, version: Some(18) }];
    ModelProto { graph: Some(graph), opset_import, ..Default::default() }.encode_to_vec()
}
