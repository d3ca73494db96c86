//! Adds two operators of a user's own domain: one built from expressions, and one computed by Rust code.

use tensor_core::TensorType;
use tensor_core::prelude::*;
use tensor_onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use tensor_onnx::{Model, Node, Options, Result};

/// `x + sin(alpha * x)^2 / alpha`. Being expressions, it fuses with its neighbours and runs on any backend.
fn snake(node: &Node) -> Result<Vec<Expr>> {
    let (x, alpha) = (node.input(0)?, node.attr_or("alpha", 1.0)?);
    Ok(vec![x + (x * alpha).sin()?.square()? / alpha])
}

/// The elements that are larger than both their neighbours. Their number is known only once the code has run.
fn peaks(node: &Node) -> Result<Vec<Expr>> {
    let ty = TensorType::new(DType::F32, [tensor_core::Dim::unknown()]);
    let peaks = node.host([node.input(0)?], ty, |[x]| {
        let values = x.to_vec::<f32>()?;
        let peaks = values.windows(3).filter(|near| near[1] > near[0].max(near[2])).map(|near| near[1]);
        Ok(Tensor::vector(peaks.collect::<Vec<_>>()))
    })?;
    Ok(vec![peaks])
}

/// `y = Peaks(Snake(x))`. A real model would come from `ModelFile::open`.
fn model_proto() -> ModelProto {
    let value = |name: &str| vec![ValueInfoProto { name: Some(name.into()), ..Default::default() }];
    let node = |op: &str, input: &str, output: &str| NodeProto {
        domain: Some("com.example".into()),
        op_type: Some(op.into()),
        input: vec![input.into()],
        output: vec![output.into()],
        ..Default::default()
    };
    let node = vec![node("Snake", "x", "wavy"), node("Peaks", "wavy", "y")];
    ModelProto {
        graph: Some(GraphProto { node, input: value("x"), output: value("y"), ..Default::default() }),
        ..Default::default()
    }
}

fn main() -> Result<()> {
    let options = Options::default().operator("com.example", "Snake", snake).operator("com.example", "Peaks", peaks);
    let model = Model::new(&model_proto().into(), &Device::host(), &options)?;
    let outputs = model.run([("x", Tensor::vector([0f32, 2.0, 1.0, 3.0, 0.0]))])?;
    println!("{}", outputs.tensor("y")?);
    Ok(())
}
