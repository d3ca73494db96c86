//! `cargo xtask diff-onnx`: single operators and random graphs, run with and without optimisation against ONNX Runtime's outputs.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::python::{REQUIREMENTS, python};
use crate::workspace::{generate, root, run, target, tensor};

#[derive(clap::Args)]
pub struct Args {
    /// The number of graphs
    #[arg(long, default_value_t = 5000)]
    pub count: u32,
    /// The first graph's seed; a case is named after its own
    #[arg(long, default_value_t = 0)]
    pub seed: u32,
    /// The backend to test
    #[arg(long, default_value = "cpu")]
    pub backend: String,
}

/// A generator's source text, which decides what its cases are.
fn generator_source(package: &str) -> Result<String> {
    let entries = fs::read_dir(root().join("xtask/python").join(package))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().filter(|path| path.is_file()).map(|path| Ok(fs::read_to_string(path)?)).collect()
}

/// The folder of a Python package's cases, which are written unless they are up to date.
pub fn write_cases(package: &str, flags: &[String]) -> Result<PathBuf> {
    let folder = target(&package.replace('_', "-"));
    generate(&folder, &[REQUIREMENTS, &flags.concat(), &generator_source(package)?].concat(), || {
        eprintln!("Writing cases into {}", folder.display());
        run(python()?.env("PYTHONPATH", "xtask/python").args(["-m", package]).arg(&folder).args(flags))
    })?;
    Ok(folder)
}

/// Whether the cases of a Python package all pass.
fn agrees(package: &str, flags: &[String], backend: &str) -> Result<bool> {
    let folder = write_cases(package, flags)?;
    let mut agreed = true;
    for (title, flag) in [("unoptimised", Some("--no-optimise")), ("optimised", None)] {
        eprintln!("{}, {title}:", folder.display());
        agreed &= tensor(false).arg("test").arg(&folder).args(["--backend", backend]).args(flag).status()?.success();
    }
    Ok(agreed)
}

pub fn main(args: Args) -> Result<()> {
    let range = [format!("--seed={}", args.seed), format!("--count={}", args.count)];
    let agreed = [agrees("operator_cases", &[], &args.backend)?, agrees("random_graphs", &range, &args.backend)?];
    ensure!(agreed == [true; 2], "some cases disagree with ONNX Runtime");
    Ok(())
}
