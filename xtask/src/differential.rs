//! `cargo xtask diff-onnx`: random graphs, run with and without optimisation against ONNX Runtime's outputs.

use std::fs;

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

/// The generator's source text, which decides what each seed gives.
fn generator_source() -> Result<String> {
    let entries = fs::read_dir(root().join("xtask/python/random_graphs"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().filter(|path| path.is_file()).map(|path| Ok(fs::read_to_string(path)?)).collect()
}

pub fn main(args: Args) -> Result<()> {
    let folder = target("random-graphs");
    let range = [format!("--seed={}", args.seed), format!("--count={}", args.count)];
    generate(&folder, &[REQUIREMENTS, &range.concat(), &generator_source()?].concat(), || {
        eprintln!("Writing {} graphs into {}", args.count, folder.display());
        run(python()?.env("PYTHONPATH", "xtask/python").args(["-m", "random_graphs"]).arg(&folder).args(&range))
    })?;
    let mut agreed = true;
    for (title, flag) in [("Unoptimised", Some("--no-optimise")), ("Optimised", None)] {
        eprintln!("{title}:");
        agreed &=
            tensor(false).arg("test").arg(&folder).args(["--backend", &args.backend]).args(flag).status()?.success();
    }
    ensure!(agreed, "some graphs disagree with ONNX Runtime; their cases are in {}", folder.display());
    Ok(())
}
