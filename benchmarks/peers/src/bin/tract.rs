//! Times a case on tract, which uses one thread, with the shapes of the case's inputs declared.

use std::time::Instant;

use anyhow::{Context, Result};
use benchmarks::time_model;
use peers::Elements;
use tract_onnx::prelude::*;

fn main() -> Result<()> {
    let (path, given) = peers::case()?;
    let start = Instant::now();
    let mut model = tract_onnx::onnx().with_ignore_output_shapes(true).model_for_path(path)?;
    let mut inputs: TVec<TValue> = tvec![];
    for (index, outlet) in model.input_outlets()?.to_vec().into_iter().enumerate() {
        let name = &model.node(outlet.node).name;
        let input = given.iter().find(|input| input.name == *name).with_context(|| format!("no input {name}"))?;
        let x = match &input.elements {
            Elements::F32(all) => Tensor::from_shape(&input.shape, all)?,
            Elements::I64(all) => Tensor::from_shape(&input.shape, all)?,
        };
        model.set_input_fact(index, InferenceFact::dt_shape(x.datum_type(), x.shape()))?;
        inputs.push(x.into());
    }
    let plan = model.into_optimized()?.into_runnable()?;
    time_model(start, || plan.run(inputs.clone()))
}
