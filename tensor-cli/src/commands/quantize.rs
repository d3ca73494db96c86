//! `tensor quantize`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{DecimalBytes, ProgressIterator};
use tensor_onnx::toolkit::{self, Calibration, QuantizeOptions};
use tensor_onnx::{Error, Model, ModelFile, Outputs};

use super::rewrite::list_skipped;
use crate::backend::BackendArgs;
use crate::destination::DestinationArgs;
use crate::difference::Difference;
use crate::inputs::{Inputs, samples_in};
use crate::sample::SampleArgs;
use crate::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    destination: DestinationArgs,
    /// The bits of a weight. With 4, activations stay floats, and tables take 8
    #[arg(long, default_value = "8", value_parser = PossibleValuesParser::new(["4", "8"]).try_map(|bits| bits.parse::<usize>()))]
    bits: usize,
    /// Fix the activations' scales from the samples in this folder: folders of input_N.pb, or .npy files or pictures
    #[arg(long, value_name = "DIR")]
    calibrate: Option<PathBuf>,
    /// The operators whose weights are quantised
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', default_values_t = QuantizeOptions::default().operators)]
    operators: Vec<String>,
    /// A node to leave as it is; may be repeated
    #[arg(long, value_name = "NODE")]
    exclude: Vec<String>,
    /// Leave weights with fewer elements as they are
    #[arg(long, value_name = "N", default_value_t = QuantizeOptions::default().min_elements)]
    min_elements: usize,
    /// Store a matrix in 7 signed bits, not 8 unsigned ones: less exact, but faster in some runtimes
    #[arg(long)]
    reduce_range: bool,
    /// Do not run the two models to compare their outputs and speed
    #[arg(long)]
    no_compare: bool,
    #[command(flatten)]
    inputs: SampleArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

/// Each model's time is the best of this many runs, or of those that fit in the budget.
const RUNS: usize = 10;
const BUDGET: Duration = Duration::from_secs(2);

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let samples = args.calibrate.as_deref().map(samples_in).transpose()?.unwrap_or_default();
    args.destination.check_spares(&[args.inputs.files(), samples.clone()].concat())?;
    let (original, mut options) = (args.source.open()?, QuantizeOptions::default());
    options.operators.clone_from(&args.operators);
    options.excluded.clone_from(&args.exclude);
    (options.min_elements, options.reduce_range, options.bits) = (args.min_elements, args.reduce_range, args.bits);
    options.calibration = args.calibrate.as_ref().map(|_| calibrate(&args, &original, &samples)).transpose()?;
    let mut quantised = original.clone();
    let (changed, skipped) = toolkit::quantize_noting(&mut quantised, &options)?;
    list_skipped(&skipped, out)?;
    ensure!(
        changed > 0,
        "no node of {:?} reads a float weight of {} elements or more that can be quantised",
        options.operators,
        options.min_elements
    );
    let sample = samples.first().map(PathBuf::as_path).filter(|_| args.inputs.files().is_empty());
    let report = if args.no_compare { Ok(Vec::new()) } else { compare(&args, [&original, &quantised], sample) };
    let report = report.context("cannot compare the outputs, which --no-compare skips")?;
    args.destination.save(&quantised)?;
    let [before, after] = [&original, &quantised].map(|file| DecimalBytes(toolkit::cost(file).bytes));
    writeln!(out, "quantised {changed} nodes; the weights went from {before} to {after}")?;
    Ok(report.iter().try_for_each(|line| writeln!(out, "{line}"))?)
}

fn calibrate(args: &Args, file: &ModelFile, samples: &[PathBuf]) -> Result<Calibration> {
    let device = args.backend.device()?;
    let model = Model::new(file, &device, &args.backend.options().precompile(false))?;
    let read = |path: &PathBuf| {
        args.inputs.given.read_sample(&model, path).map_err(|error| Error::Argument(format!("{error:#}")))
    };
    Calibration::new(file, &device, samples.iter().progress().map(read)).context("cannot calibrate")
}

fn timed(model: &Model, inputs: &Inputs) -> Result<(Outputs, f64)> {
    let run = || pollster::block_on(model.run(inputs.clone())?.to_host());
    let (outputs, start, mut best) = (run()?, Instant::now(), Duration::MAX);
    for _ in (0..RUNS).take_while(|&done| done == 0 || start.elapsed() < BUDGET) {
        let start = Instant::now();
        run()?;
        best = best.min(start.elapsed());
    }
    Ok((outputs, best.as_secs_f64() * 1e3))
}

/// A line for each output that is a tensor of numbers, and one on speed.
fn compare(args: &Args, [original, quantised]: [&ModelFile; 2], sample: Option<&Path>) -> Result<Vec<String>> {
    let (device, options) = (args.backend.device()?, args.backend.options().precompile(false));
    let model = Model::new(original, &device, &options)?;
    let sample = match sample {
        Some(path) => args.inputs.given.read_sample(&model, path)?.into(),
        None => args.inputs.read(original, &model)?,
    };
    let (exact, before) = sample.explain(timed(&model, &sample.inputs))?;
    drop(model);
    let (rough, after) = timed(&Model::new(quantised, &device, &options)?, &sample.inputs)?;
    let mut lines = Vec::new();
    for ((name, exact), (_, rough)) in exact.iter().zip(rough.iter()) {
        let (Ok(exact), Ok(rough)) = (exact.as_tensor(), rough.as_tensor()) else { continue };
        if exact.shape() != rough.shape() {
            lines.push(format!("{name:?}: the shape {:?} became {:?}", exact.shape(), rough.shape()));
        } else if exact.dtype().is_real() {
            let Difference { relative, largest, .. } = Difference::of(rough, exact)?;
            lines.push(format!("{name:?}: relative error {relative:.4}, largest difference {largest:.4}"));
        }
    }
    let verdict = match (after < before, args.calibrate.is_some() || args.bits == 4) {
        (true, _) => format!("{:.2}x as fast", before / after),
        (false, true) => format!("{:.2}x slower", after / before),
        (false, false) => format!("{:.2}x slower; with --calibrate a model often runs faster", after / before),
    };
    lines.push(format!("a run took {before:.3} ms, and now takes {after:.3} ms: {verdict}"));
    Ok(lines)
}
