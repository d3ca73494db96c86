//! `cargo xtask test-onnx`: the ONNX conformance suite, or any folder of cases.

use std::path::{self, PathBuf};
use std::process::{self, Command};

use anyhow::Result;

use crate::python::{REQUIREMENTS, script};
use crate::workspace::{generate, run, target, tensor};

#[derive(clap::Args)]
pub struct Args {
    /// The backend to test
    #[arg(long, default_value = "cpu")]
    backend: String,
    /// Run the cases in this folder and not the suite
    #[arg(long, value_name = "CASES")]
    dir: Option<PathBuf>,
    /// Use an optimised build, for large models
    #[arg(long)]
    release: bool,
    /// Run only the cases whose name contains this
    filter: Option<String>,
}

/// The suite's folder, generated on first use.
pub fn suite() -> Result<PathBuf> {
    let folder = target("onnx-suite");
    let recipe = [REQUIREMENTS, include_str!("../python/write_suite.py")].concat();
    generate(&folder, &recipe, || run(script("write_suite.py")?.arg(&folder)))?;
    Ok(folder)
}

/// The command that runs the whole suite.
pub fn test_suite(release: bool) -> Result<Command> {
    let mut command = tensor(release);
    command.arg("test").arg(suite()?).args(["--expected-failures", "xtask/expected-failures.txt"]);
    Ok(command)
}

pub fn main(args: Args) -> Result<()> {
    let mut command = match args.dir {
        None => test_suite(args.release)?,
        Some(cases) => {
            let mut command = tensor(args.release);
            command.arg("test").arg(path::absolute(cases)?);
            command
        }
    };
    // The totals are the last line printed, so a failure adds no message of its own.
    if !command.args(["--backend", &args.backend]).args(args.filter).status()?.success() {
        process::exit(1);
    }
    Ok(())
}
