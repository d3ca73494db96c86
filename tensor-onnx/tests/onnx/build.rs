//! Builds small models, and checks single nodes against expected values.

use tensor_core::prelude::*;
use tensor_core::{Element, TensorType};
use tensor_onnx::proto::attribute_proto::AttributeType;
use tensor_onnx::proto::tensor_shape_proto::Dimension;
use tensor_onnx::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use tensor_onnx::proto::type_proto::Value as TypeKind;
use tensor_onnx::proto::*;
use tensor_onnx::{Model, ModelFile, Options, Result};

pub fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

pub fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    tensor(shape, values)
}

/// An `i64` vector.
pub fn ints(values: &[i64]) -> Tensor {
    Tensor::vector(values)
}

pub fn strings(shape: &[usize], values: &[&str]) -> Tensor {
    Tensor::from_strings(values.iter().map(|&text| text.into()).collect(), shape).unwrap()
}

/// The `f32` values 0, 1, 2 and so on.
pub fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_scalars(0..shape.iter().product::<usize>(), DType::F32, shape).unwrap()
}

/// Floats must agree to 1e-5, absolutely or relatively, and all else exactly.
#[track_caller]
pub fn assert_close(got: &Tensor, expected: &Tensor) {
    assert_eq!(TensorType::from(got), TensorType::from(expected));
    if got.dtype() == DType::String {
        return assert_eq!(got.to_strings().unwrap(), expected.to_strings().unwrap());
    }
    let (is_float, got, expected) = (got.dtype().is_float(), got.to_scalars().unwrap(), expected.to_scalars().unwrap());
    let is_near =
        |a: f64, b: f64| (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= 1e-5 * b.abs().max(1.0));
    let agree = got.iter().zip(&expected).all(|(a, b)| a == b || (is_float && is_near(a.to_f64(), b.to_f64())));
    assert!(agree, "got {got:?}\nexpected {expected:?}");
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, text: &str) {
    let Err(error) = result else { panic!("expected an error with {text:?}") };
    assert!(error.to_string().contains(text), "expected {text:?} in: {error}");
}

/// A value that an attribute can hold.
pub trait Attr {
    fn proto(self) -> AttributeProto;
}

macro_rules! attrs {
    ($([$($generics:tt)*] $rust:ty, $kind:ident, $field:ident: $convert:expr;)*) => {$(
        impl<$($generics)*> Attr for $rust {
            fn proto(self) -> AttributeProto {
                AttributeProto { r#type: Some(AttributeType::$kind.into()), $field: $convert(self), ..Default::default() }
            }
        }
    )*};
}
attrs! {
    [] i64, Int, i: Some;
    [] f32, Float, f: Some;
    [] &str, String, s: |text: &str| Some(text.to_owned().into());
    [] DType, Int, i: |dtype| Some(type_code(dtype).into());
    [] Tensor, Tensor, t: |tensor| Some(Box::new(TensorProto::from_tensor("", &tensor).unwrap()));
    [] SparseTensorProto, SparseTensor, sparse_tensor: |sparse| Some(Box::new(sparse));
    [] Graph, Graph, g: |graph: Graph| Some(Box::new(graph.0));
    [const N: usize] [i64; N], Ints, ints: Vec::from;
    [const N: usize] [f32; N], Floats, floats: Vec::from;
    [const N: usize] [&str; N], Strings, strings: |all: [&str; N]| all.map(|text| text.to_owned().into()).into();
}

impl Attr for AttributeProto {
    fn proto(self) -> AttributeProto {
        self
    }
}

fn type_code(dtype: DType) -> i32 {
    let empty = if dtype == DType::String { strings(&[0], &[]) } else { Tensor::from_bytes(&[], dtype, &[0]).unwrap() };
    TensorProto::from_tensor("", &empty).unwrap().data_type()
}

/// Names separated by spaces, with `_` for an omitted one.
pub fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(|name| if name == "_" { String::new() } else { name.into() }).collect()
}

#[derive(Clone)]
pub struct Node(pub NodeProto);

/// A node; `op` may start with a domain, as in `com.microsoft.Gelu`. See [`names`] for the lists.
pub fn node(op: &str, inputs: &str, outputs: &str) -> Node {
    let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
    let (domain, op_type) = (Some(domain.into()), Some(op.into()));
    Node(NodeProto { domain, op_type, input: names(inputs), output: names(outputs), ..Default::default() })
}

impl Node {
    pub fn attr(mut self, name: &str, value: impl Attr) -> Self {
        self.0.attribute.push(AttributeProto { name: Some(name.into()), ..value.proto() });
        self
    }
}

#[derive(Clone, Default)]
pub struct Graph(pub GraphProto);

/// The type of a tensor. `shape` lists numbers and names, as in `"batch 3"`, or is `".."` for any rank.
pub fn tensor_type(dtype: DType, shape: &str) -> TypeProto {
    let size =
        |text: &str| text.parse().map_or_else(|_| DimensionValue::DimParam(text.into()), DimensionValue::DimValue);
    let dim = shape.split_whitespace().map(|text| Dimension { value: Some(size(text)), denotation: None }).collect();
    let ty = type_proto::Tensor {
        elem_type: Some(type_code(dtype)),
        shape: (shape != "..").then_some(TensorShapeProto { dim }),
    };
    TypeProto { value: Some(TypeKind::TensorType(ty)), denotation: None }
}

fn untyped(list: &str) -> impl Iterator<Item = ValueInfoProto> {
    names(list).into_iter().map(|name| ValueInfoProto { name: Some(name), ..Default::default() })
}

impl Graph {
    /// A graph whose inputs and outputs have no declared types.
    pub fn new(inputs: &str, outputs: &str) -> Self {
        Self(GraphProto { input: untyped(inputs).collect(), output: untyped(outputs).collect(), ..Default::default() })
    }

    /// Adds an input; see [`tensor_type`].
    pub fn input(mut self, name: &str, dtype: DType, shape: &str) -> Self {
        self.0
            .input
            .extend(untyped(name).map(|info| ValueInfoProto { r#type: Some(tensor_type(dtype, shape)), ..info }));
        self
    }

    pub fn constant(mut self, name: &str, tensor: Tensor) -> Self {
        self.0.initializer.push(TensorProto::from_tensor(name, &tensor).unwrap());
        self
    }

    pub fn node(mut self, node: Node) -> Self {
        self.0.node.push(node.0);
        self
    }

    /// Adds a node with no attributes.
    pub fn op(self, op: &str, inputs: &str, outputs: &str) -> Self {
        self.node(node(op, inputs, outputs))
    }

    /// A model that imports the default domain and those of its nodes, all at `opset`.
    pub fn proto(self, opset: i64) -> ModelProto {
        let domains: std::collections::BTreeSet<&str> =
            self.0.node.iter().map(|node| node.domain()).chain([""]).collect();
        let import = |domain: &str| OperatorSetIdProto { domain: Some(domain.into()), version: Some(opset) };
        let opset_import = domains.into_iter().map(import).collect();
        ModelProto { ir_version: Some(10), opset_import, graph: Some(self.0), ..Default::default() }
    }

    pub fn model(self, opset: i64) -> Result<Model> {
        Model::from_bytes(self.proto(opset).encode_to_vec(), &Device::host())
    }
}

/// The outputs of a model whose outputs are all tensors.
pub fn run(model: &Model, inputs: &[(&str, &Tensor)]) -> Result<Vec<Tensor>> {
    let outputs = model.run(inputs.iter().map(|&(name, tensor)| (name, tensor.clone())))?;
    outputs.into_values().into_iter().map(|value| value.into_tensor()).collect()
}

/// A model of one node.
#[derive(Clone)]
pub struct Single {
    node: Node,
    opset: i64,
    inputs: Vec<(String, Tensor)>,
}

/// Starts a model of one node; `op` is as for [`node`].
pub fn single(op: &str, opset: i64) -> Single {
    Single { node: node(op, "", ""), opset, inputs: Vec::new() }
}

/// How a [`Single`] gets its inputs.
#[derive(Clone, Copy, Debug)]
enum Feed {
    FixedShapes,
    AnySizes,
    Constants,
}

impl Single {
    pub fn attr(self, name: &str, value: impl Attr) -> Self {
        Self { node: self.node.attr(name, value), ..self }
    }

    pub fn input(mut self, tensor: Tensor) -> Self {
        let name = format!("x{}", self.inputs.len());
        self.node.0.input.push(name.clone());
        self.inputs.push((name, tensor));
        self
    }

    /// Leaves out an optional input.
    pub fn skip(mut self) -> Self {
        self.node.0.input.push(String::new());
        self
    }

    /// The first `count` outputs.
    pub fn run(&self, count: usize) -> Result<Vec<Tensor>> {
        self.run_with(count, Feed::AnySizes, &tensor_cpu::device(), true)
    }

    /// Checks the outputs with fixed shapes, with symbolic sizes and with constant inputs: unoptimised on
    /// the host backend, and optimised on the CPU one.
    #[track_caller]
    pub fn gives(&self, expected: &[Tensor]) {
        for feed in [Feed::FixedShapes, Feed::AnySizes, Feed::Constants] {
            for (device, optimise) in [(Device::host(), false), (tensor_cpu::device(), true)] {
                println!("{} with {feed:?}, optimise: {optimise}", self.node.0.op_type());
                for (got, expected) in
                    self.run_with(expected.len(), feed, &device, optimise).unwrap().iter().zip(expected)
                {
                    assert_close(got, expected);
                }
            }
        }
    }

    fn run_with(&self, count: usize, feed: Feed, device: &Device, optimise: bool) -> Result<Vec<Tensor>> {
        let outputs: String = (0..count).map(|index| format!("y{index} ")).collect();
        let mut graph =
            Graph::new("", &outputs).node(Node(NodeProto { output: names(&outputs), ..self.node.0.clone() }));
        let mut inputs = Vec::new();
        for (name, tensor) in &self.inputs {
            let shape: String = match feed {
                Feed::FixedShapes => tensor.shape().iter().map(|size| format!("{size} ")).collect(),
                Feed::AnySizes => "? ".repeat(tensor.rank()),
                Feed::Constants => {
                    graph = graph.constant(name, tensor.clone());
                    continue;
                }
            };
            graph = graph.input(name, tensor.dtype(), &shape);
            inputs.push((name.as_str(), tensor));
        }
        let options = Options::default().optimise(optimise);
        run(&Model::new(&ModelFile::from(graph.proto(self.opset)), device, &options)?, &inputs)
    }
}
