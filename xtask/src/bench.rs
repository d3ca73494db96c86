//! `cargo xtask bench`: a release build, timed beside its peers.

use std::path::{self, PathBuf};

use anyhow::Result;

use crate::python::script;
use crate::workspace::{cargo, run, target};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Workloads {
    /// Whole models
    Models,
    /// Single matrix products
    Gemm,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value = "models")]
    workloads: Workloads,
    /// Time the cases in this folder, and not the onnx package's image classifiers
    #[arg(long, value_name = "CASES")]
    dir: Option<PathBuf>,
    /// The threads that each side may use
    #[arg(long, default_value_t = 2)]
    threads: u16,
    /// Print a JSON object for each workload
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args) -> Result<()> {
    let mut script = match args.workloads {
        Workloads::Models => bench_onnx("models", args.dir)?,
        Workloads::Gemm => bench_onnx("gemm", None)?,
    };
    run(script.arg(format!("--threads={}", args.threads)).args(args.json.then_some("--json")))
}

fn bench_onnx(workloads: &str, cases: Option<PathBuf>) -> Result<std::process::Command> {
    run(&mut cargo("build --quiet --release --package tensor-cli"))?;
    let mut script = script("bench_onnx.py")?;
    script.arg(target("release/tensor")).arg(workloads);
    if let Some(cases) = cases {
        script.arg("--dir").arg(path::absolute(cases)?);
    }
    Ok(script)
}
