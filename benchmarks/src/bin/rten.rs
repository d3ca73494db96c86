//! Times a case on rten. `RTEN_NUM_THREADS` sets its threads.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use benchmarks::{case_inputs, time_model};
use clap::Parser;
use rten::{Model, Value};
use tensor_core::prelude::*;

#[derive(Parser)]
struct Args {
    case: PathBuf,
}

/// rten holds all integers as `i32`.
fn convert(x: &Tensor) -> Result<Value> {
    Ok(match x.dtype().is_float() {
        true => Value::from_shape(x.shape(), x.to_vec::<f32>()?)?,
        false => Value::from_shape(x.shape(), x.cast(DType::I32)?.to_vec::<i32>()?)?,
    })
}

fn main() -> Result<()> {
    let case = Args::parse().case;
    let inputs = case_inputs(&case)?.into_iter().map(|(name, x)| Ok((name, convert(&x)?)));
    let inputs: Vec<(String, Value)> = inputs.collect::<Result<_>>()?;
    let start = Instant::now();
    let model = Model::load_file(case.join("model.onnx"))?;
    time_model(start, || {
        let feed = inputs.iter().map(|(name, value)| Ok((model.node_id(name)?, value.into())));
        Ok(model.run(feed.collect::<Result<_>>()?, model.output_ids(), None)?)
    })
}
