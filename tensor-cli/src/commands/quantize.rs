//! `tensor quantize`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;
use tensor_onnx::toolkit::{self, QuantizeOptions};
use tensor_onnx::{Model, ModelFile};

use crate::backend::BackendArgs;
use crate::destination::DestinationArgs;
use crate::difference::Difference;
use crate::sample::SampleArgs;
use crate::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    destination: DestinationArgs,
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
    /// Do not run the two models to compare their outputs
    #[arg(long)]
    no_compare: bool,
    #[command(flatten)]
    inputs: SampleArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    args.destination.check_spares(&args.inputs.files())?;
    let (original, mut options) = (args.source.open()?, QuantizeOptions::default());
    options.operators.clone_from(&args.operators);
    options.excluded.clone_from(&args.exclude);
    (options.min_elements, options.reduce_range) = (args.min_elements, args.reduce_range);
    let mut quantised = original.clone();
    let changed = toolkit::quantize(&mut quantised, &options)?;
    ensure!(
        changed > 0,
        "no node of {:?} reads an f32 weight of {} elements or more",
        options.operators,
        options.min_elements
    );
    let drift = if args.no_compare { Ok(Vec::new()) } else { compare(&args, [&original, &quantised]) };
    let drift = drift.context("cannot compare the outputs, which --no-compare skips")?;
    args.destination.save(&quantised)?;
    let [before, after] = [&original, &quantised].map(|file| DecimalBytes(toolkit::cost(file).bytes));
    writeln!(out, "quantised {changed} nodes; the weights went from {before} to {after}")?;
    Ok(drift.iter().try_for_each(|line| writeln!(out, "{line}"))?)
}

/// A line for each output that is a tensor of numbers.
fn compare(args: &Args, [original, quantised]: [&ModelFile; 2]) -> Result<Vec<String>> {
    let (device, options) = (args.backend.device()?, args.backend.options());
    let model = Model::new(original, &device, &options)?;
    let inputs = args.inputs.read(&model)?;
    let exact = model.run(inputs.clone())?;
    drop(model);
    let rough = Model::new(quantised, &device, &options)?.run(inputs)?;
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
    Ok(lines)
}
