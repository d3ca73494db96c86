//! `tensor bench`.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use tensor_core::Value;
use tensor_onnx::{Model, ModelFile};

use crate::backend::BackendArgs;
use crate::sample::SampleArgs;
use crate::source::SourceArgs;
use crate::{gpu, profile};

/// Untimed runs after the first, for the allocator's pools and the caches to fill.
const WARM_UPS: usize = 2;

/// Enough runs for each step's least time to be free of interruptions.
const PROFILED_RUNS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    inputs: SampleArgs,
    /// The number of timed runs
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Show the time that each node takes
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    backend: BackendArgs,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// Makes each tensor of an output row-major, as other runtimes give theirs. A view may have left that work undone.
fn lay_out(output: &Value) -> tensor_core::Result<()> {
    match output {
        Value::Tensor(tensor) => tensor.contiguous().map(drop),
        Value::Sequence(items) => items.iter().try_for_each(lay_out),
        Value::Optional(Some(inner)) => lay_out(inner),
        _ => Ok(()),
    }
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let (path, device) = (args.source.path()?, args.backend.device()?);
    let start = Instant::now();
    // The first run compiles, so that only the plan for these inputs is made.
    let file = ModelFile::open(path)?;
    let model = Model::new(&file, &device, &args.backend.options().precompile(false))?;
    let opening = start.elapsed();
    let sample = args.inputs.read(&file, &model)?;
    drop(file);
    let inputs = &sample.inputs;
    let run = || -> Result<Duration> {
        let (inputs, start) = (inputs.clone(), Instant::now());
        pollster::block_on(model.run(inputs)?.to_host())?.iter().try_for_each(|(_, output)| lay_out(output))?;
        Ok(start.elapsed())
    };
    let first = milliseconds(opening + sample.explain(run())?);
    (0..WARM_UPS).try_for_each(|_| run().map(drop))?;
    let before = gpu::counts(&device);
    let mut times = (0..args.runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
    let counts = before.zip(gpu::counts(&device)).map(|(before, mut counts)| {
        for ((_, count), (_, earlier)) in counts.iter_mut().zip(before) {
            *count = (*count - earlier).div_ceil(args.runs.into());
        }
        counts
    });
    times.sort();
    let runs = times.len();
    let [min, median, max] =
        [times[0], (times[(runs - 1) / 2] + times[runs / 2]) / 2, times[runs - 1]].map(milliseconds);
    if args.profile {
        profile::show(&model, inputs, runs.min(PROFILED_RUNS))?;
    }
    if args.json {
        let mut report = serde_json::json!({
            "median_ms": median, "min_ms": min, "max_ms": max, "runs": runs, "first_result_ms": first,
        });
        counts.into_iter().flatten().for_each(|(name, count)| report[name] = count.into());
        writeln!(out, "{report}")?;
    } else {
        writeln!(
            out,
            "median {median:.3} ms (min {min:.3}, max {max:.3}, {runs} runs); first result after {first:.1} ms"
        )?;
        if let Some(counts) = counts {
            writeln!(
                out,
                "each run: {}",
                counts.map(|(name, count)| format!("{count} {}", name.replace('_', " "))).join(", ")
            )?;
        }
    }
    Ok(())
}
