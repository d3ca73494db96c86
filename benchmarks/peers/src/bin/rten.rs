//! Times a case on rten. `RTEN_NUM_THREADS` sets its threads.

use std::time::Instant;

use anyhow::Result;
use benchmarks::time_model;
use peers::{Elements, Input};
use rten::{Model, Value};

/// rten holds all integers as `i32`.
fn convert(Input { name, shape, elements }: Input) -> Result<(String, Value)> {
    let value = match elements {
        Elements::F32(all) => Value::from_shape(&shape[..], all)?,
        Elements::I64(all) => Value::from_shape(&shape[..], all.into_iter().map(|x| x as i32).collect())?,
    };
    Ok((name, value))
}

fn main() -> Result<()> {
    let (path, inputs) = peers::case()?;
    let inputs = inputs.into_iter().map(convert).collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    let model = Model::load_file(path)?;
    time_model(start, || {
        let feed = inputs.iter().map(|(name, value)| Ok((model.node_id(name)?, value.into())));
        Ok(model.run(feed.collect::<Result<_>>()?, model.output_ids(), None)?)
    })
}
