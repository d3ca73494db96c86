//! Times models as a server uses them. `xtask/python/bench/serving.py` has the same workloads on ONNX Runtime.

mod cache;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use benchmarks::{median_ms, quantile, report, since, time};
use clap::Parser;
use tensor_core::Value;
use tensor_core::prelude::*;
use tensor_onnx::Model;

const STEPS: usize = 16;
const CALLERS: usize = 8;
const CALLS: usize = 25;

/// Far more floats than any processor's cache holds.
const STREAMED: usize = 1 << 27;

#[derive(Parser)]
struct Args {
    model: PathBuf,
    #[arg(long)]
    threads: usize,
}

/// Runs a batch of sequences of these lengths, padded, after the cache. It gives the new cache.
fn step(model: &Model, lengths: &[usize], cache: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let (batch, longest) = (lengths.len(), lengths.iter().copied().max().unwrap_or(0));
    let (past, mut cache) = (cache.first().map_or(0, |keys| keys.shape()[2]), cache.into_iter());
    let mut inputs = Vec::new();
    for input in model.inputs() {
        let tensor = match input.name.as_str() {
            "input_ids" => Tensor::from_fn(&[batch, longest], |at| 1000 + at[1] as i64)?,
            "attention_mask" => {
                Tensor::from_fn(&[batch, past + longest], |at| i64::from(at[1] < past + lengths[at[0]]))?
            }
            "position_ids" => Tensor::from_fn(&[batch, longest], |at| (past + at[1]) as i64)?,
            "token_type_ids" => Tensor::zeros(&[batch, longest], DType::I64)?,
            _ => cache.next().map_or_else(|| cache::empty(input), Ok)?,
        };
        inputs.push((&input.name, tensor));
    }
    Ok(model.run(inputs)?.into_values().into_iter().skip(1).map(Value::into_tensor).collect::<Result<_, _>>()?)
}

fn decoder(model: &Model, cpu: &Device) -> Result<()> {
    time("prefill_512", || step(model, &[512], Vec::new()))?;
    let measure = |cached: usize| -> Result<(f64, usize)> {
        let (mut cache, mut times) = (step(model, &[cached], Vec::new())?, Vec::new());
        let elements = cache.iter().map(Tensor::len).sum();
        for _ in 0..STEPS {
            let start = Instant::now();
            cache = step(model, &[1], cache)?;
            times.push(since(start));
        }
        Ok((quantile(times, 0.5), elements))
    };
    let (short, long) = (measure(16)?, measure(900)?);
    report("decode_at_16", short.0);
    report("decode_at_900", long.0);
    // What the long step would take if the larger cache cost only the time to read it.
    let stream = Tensor::ones(&[STREAMED], DType::F32)?.to(cpu)?;
    let per_element = median_ms(|| Ok(stream.sum(.., false)?))? / STREAMED as f64;
    report("decode_at_900_ideal", short.0 + (long.1 - short.1) as f64 * per_element);
    Ok(())
}

fn encoder(model: &Model) -> Result<()> {
    let timed = |length: usize| {
        let start = Instant::now();
        step(model, &[length], Vec::new()).map(|_| since(start))
    };
    timed(8)?;
    let pairs: Vec<(f64, f64)> = (64..96).map(|length| Ok((timed(length)?, timed(length)?))).collect::<Result<_>>()?;
    let (unseen, repeated) = pairs.into_iter().unzip();
    report("unseen_length", quantile(unseen, 0.5));
    report("repeated_length", quantile(repeated, 0.5));

    let lengths: Vec<usize> = (0..32).map(|row| 8 + row * 37 % 57).collect();
    time("padded_batch_32", || step(model, &lengths, Vec::new()))?;

    let start = Instant::now();
    let latencies = std::thread::scope(|scope| {
        let caller = || (0..CALLS).map(|call| timed(lengths[call])).collect::<Result<Vec<_>>>();
        let callers: Vec<_> = (0..CALLERS).map(|_| scope.spawn(caller)).collect();
        callers.into_iter().map(|caller| caller.join().expect("a caller panicked")).collect::<Result<Vec<_>>>()
    })?;
    report("callers_8_per_request", since(start) / (CALLERS * CALLS) as f64);
    report("callers_8_p99", quantile(latencies.concat(), 0.99));
    Ok(())
}

fn main() -> Result<()> {
    let args = Args::parse();
    let cpu = tensor_cpu::device_with_threads(args.threads);
    let model = Model::load(&args.model, &cpu)?;
    if model.inputs().iter().any(|input| input.name.starts_with("past")) {
        decoder(&model, &cpu)
    } else {
        encoder(&model)
    }
}
