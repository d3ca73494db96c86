//! Times a case on tract, which uses one thread, with the shapes of the case's inputs declared.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use benchmarks::{case_inputs, time_model};
use clap::Parser;
use tensor_core::DType;
use tract_onnx::prelude::*;

#[derive(Parser)]
struct Args {
    case: PathBuf,
}

fn convert(x: &tensor_core::Tensor) -> Result<Tensor> {
    match x.dtype() {
        DType::F32 => Tensor::from_shape(x.shape(), &x.to_vec::<f32>()?),
        DType::I64 => Tensor::from_shape(x.shape(), &x.to_vec::<i64>()?),
        other => bail!("inputs of type {other} are not converted"),
    }
}

fn main() -> Result<()> {
    let case = Args::parse().case;
    let given = case_inputs(&case)?;
    let start = Instant::now();
    let mut model = tract_onnx::onnx().with_ignore_output_shapes(true).model_for_path(case.join("model.onnx"))?;
    let mut inputs: TVec<TValue> = tvec![];
    for (index, outlet) in model.input_outlets()?.to_vec().into_iter().enumerate() {
        let name = &model.node(outlet.node).name;
        let x = convert(&given.iter().find(|(own, _)| own == name).with_context(|| format!("no input {name}"))?.1)?;
        model.set_input_fact(index, InferenceFact::dt_shape(x.datum_type(), x.shape()))?;
        inputs.push(x.into());
    }
    let plan = model.into_optimized()?.into_runnable()?;
    time_model(start, || plan.run(inputs.clone()))
}
