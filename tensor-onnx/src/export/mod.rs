//! Writing a core graph as a standard ONNX model.

mod dims;
mod map;
mod ops;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use tensor_core::backend::{Backend, Kernel, Operand};
use tensor_core::internal::{DimExt, DimForm};
use tensor_core::op::Op;
use tensor_core::prelude::*;
use tensor_core::{Compiler, Graph};
use writer::Writer;

use crate::data::code_of;
use crate::error::{bail, ensure};
use crate::proto::tensor_shape_proto::Dimension;
use crate::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use crate::proto::type_proto::{self, Value as TypeKind};
use crate::proto::{self, GraphProto, ModelProto, OperatorSetIdProto, TypeProto, ValueInfoProto};
use crate::{ModelFile, Result};

/// The first opset with Gelu, and the IR version that goes with it.
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;

/// Turns a graph, such as one from `tensor_autograd::trace`, into a model of opset 20.
///
/// `inputs` and `outputs` name the graph's own. Its symbolic sizes stay dynamic. A constant that is a view of a tensor in
/// `weights`, such as a module's state dict, takes that tensor's name. Branches, loops and custom ops are errors.
///
/// ```
/// use tensor_core::{Dim, Graph, TensorType, prelude::*};
///
/// let x = Expr::input(TensorType::new(DType::F32, [Dim::symbol("batch"), 4.into()]));
/// let graph = Graph::new(vec![x.clone()], vec![x.softmax(1)?])?;
/// let file = tensor_onnx::export(&graph, &["x"], &["probabilities"], &Default::default())?;
/// assert_eq!(file.proto().graph.as_ref().unwrap().node[0].op_type(), "Softmax");
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn export(
    graph: &Graph,
    inputs: &[&str],
    outputs: &[&str],
    weights: &BTreeMap<String, Tensor>,
) -> Result<ModelFile> {
    let (counts, named) = ((graph.inputs().len(), graph.outputs().len()), (inputs.len(), outputs.len()));
    ensure!(counts == named, Argument, "the graph has {counts:?} inputs and outputs, but {named:?} are named");
    let mut writer = Writer::new(graph, inputs, outputs, weights)?;
    let values = writer.values(graph.outputs())?;
    for (value, name) in values.iter().zip(outputs) {
        writer.named("Identity", &[value], name);
    }
    let describe = |(expr, name): (&Expr, &&str)| describe(name, expr);
    let graph = GraphProto {
        name: Some("main".into()),
        input: graph.inputs().iter().zip(inputs).map(describe).collect::<Result<_>>()?,
        output: graph.outputs().iter().zip(outputs).map(describe).collect::<Result<_>>()?,
        node: writer.nodes,
        initializer: writer.initializers,
        ..GraphProto::default()
    };
    Ok(ModelFile::from(ModelProto {
        ir_version: Some(IR_VERSION),
        producer_name: Some("tensor".into()),
        producer_version: Some(env!("CARGO_PKG_VERSION").into()),
        opset_import: vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(OPSET) }],
        graph: Some(graph),
        ..ModelProto::default()
    }))
}

fn describe(name: &str, expr: &Expr) -> Result<ValueInfoProto> {
    let ty = expr.tensor_type()?;
    let dimension = |size: &tensor_core::Dim| {
        let value = match size.form() {
            DimForm::Known(size) => Some(DimensionValue::DimValue(size)),
            DimForm::Symbol => Some(DimensionValue::DimParam(size.to_string())),
            _ => None,
        };
        Dimension { value, denotation: None }
    };
    let shape = proto::TensorShapeProto { dim: ty.shape.iter().map(dimension).collect() };
    let kind = TypeKind::TensorType(type_proto::Tensor { elem_type: Some(code_of(ty.dtype)?), shape: Some(shape) });
    Ok(ValueInfoProto {
        name: Some(name.into()),
        r#type: Some(TypeProto { value: Some(kind), denotation: None }),
        ..Default::default()
    })
}

/// Claims the ops that ONNX has an operator for, so that the compiler decomposes the others.
struct Expressible;

impl Backend for Expressible {
    fn name(&self) -> &str {
        "onnx"
    }

    fn kernel(&self, op: &Op, operands: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        Ok(ops::is_expressible(op, operands).then(|| Arc::new(Self) as _))
    }
}

impl Kernel for Expressible {
    fn run(&self, op: &Op, _: &[&Tensor], _: &mut [Tensor]) -> Result<()> {
        bail!(Unsupported, "{} is being exported, not run", op.name())
    }
}

fn decomposed(graph: &Graph) -> Result<Graph> {
    Compiler::new(&Device::new(Expressible)).optimise(false).transform(graph)
}
