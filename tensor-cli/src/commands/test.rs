//! `tensor test`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use tensor_onnx::ModelFile;
use tensor_onnx::cases::{Report, Suite, Tolerance};

use crate::backend::BackendArgs;
use crate::gpu;

#[derive(clap::Args)]
pub struct Args {
    /// A case, or a folder of cases; each has model.onnx and test_data_set_K/{input,output}_N.pb
    cases: PathBuf,
    /// Run only the cases whose name contains this
    filter: Option<String>,
    /// Run only every Nth of those
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZeroUsize,
    /// Lines of `name: reason` for cases that must fail; they count as skipped
    #[arg(long, value_name = "FILE")]
    expected_failures: Option<PathBuf>,
    /// Write a JSON object that says whether each case passed
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// How far each element may be off, as a part of its expected size [default: the case's data.json, or 1e-3]
    #[arg(long, value_name = "X", value_parser = tolerance)]
    rtol: Option<f64>,
    /// How far each element may be off besides [default: the case's data.json, or 1e-7]
    #[arg(long, value_name = "X", value_parser = tolerance)]
    atol: Option<f64>,
    /// In place of those two: how far a whole output may be off, as a part of its norm
    #[arg(long, value_name = "X", value_parser = tolerance, conflicts_with_all = ["rtol", "atol"])]
    tolerance: Option<f64>,
    #[command(flatten)]
    backend: BackendArgs,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number >= 0.0).ok_or("expected a number that is not negative")
}

/// A suite holds cases, which hold data sets, which hold files.
const CASE_DEPTH: usize = 3;

/// The files that the cases in `folder` may be read from.
fn case_files(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let files_at = |path: PathBuf| match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        _ if depth > 1 && path.is_dir() => case_files(&path, depth - 1),
        "model.onnx" => ModelFile::files_of(&path),
        name if name == "data.json" || name.ends_with(".pb") => vec![path],
        _ => Vec::new(),
    };
    folder.read_dir().into_iter().flatten().flatten().flat_map(|entry| files_at(entry.path())).collect()
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    let mut suite = Suite::open(&args.cases)?.filter(&args.filter.unwrap_or_default())?.options(args.backend.options());
    suite = match (args.tolerance, args.rtol, args.atol) {
        (Some(part), ..) => suite.tolerance(Tolerance::Norm(part)),
        (None, None, None) => suite,
        (None, rtol, atol) => {
            suite.tolerance(Tolerance::Elementwise { rtol: rtol.unwrap_or(1e-3), atol: atol.unwrap_or(1e-7) })
        }
    };
    suite = suite.every(args.every);
    if let Some(list) = &args.expected_failures {
        suite = suite.expect_failures(list)?;
    }
    if let Some(path) = &args.report {
        let read = case_files(&args.cases, CASE_DEPTH).into_iter().chain(args.expected_failures.clone());
        tensor_core::internal::check_spares(path, &Vec::from_iter(read))?;
    }
    let (device, mut report) = (args.backend.device()?, Report::default());
    let (mut host_ops, mut on_host) = (0, 0);
    for outcome in suite.outcomes(&device) {
        if let Some(count) = gpu::host_ops(&device).filter(|&count| count > host_ops) {
            (host_ops, on_host) = (count, on_host + 1);
            writeln!(out, "HOST {}", outcome.name)?;
        }
        if !outcome.is_passed() {
            writeln!(out, "{outcome}")?;
        }
        report.outcomes.push(outcome);
    }
    if let Some(path) = &args.report {
        let results = report.outcomes.iter().map(|outcome| (outcome.name.clone(), outcome.fault.is_none().into()));
        tensor_core::internal::write_file(path, &serde_json::to_vec(&serde_json::Map::from_iter(results))?)?;
    }
    if gpu::host_ops(&device).is_some() {
        writeln!(out, "{on_host} cases used the host")?;
    }
    writeln!(out, "{}", report.totals())?;
    Ok(if report.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
