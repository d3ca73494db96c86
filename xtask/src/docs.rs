//! `cargo xtask docs`: generates docs/operators.md.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::conformance::{suite, test_suite};
use crate::python::script;
use crate::workspace::{root, run, target, tensor};

const PAGE: &str = "docs/operators.md";

#[derive(clap::Args)]
pub struct Args {
    /// Change nothing, and fail if the page is stale
    #[arg(long)]
    pub check: bool,
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs the conformance suite, which must pass, and writes or checks the page.
pub fn main(args: Args) -> Result<()> {
    let (results, operators) = (target("onnx-results.json"), target("onnx-operators.json"));
    run(test_suite(false)?.arg("--report").arg(&results))?;
    fs::write(&operators, output(tensor(false).args(["operators", "--json"]))?)?;
    let page = output(script("operator_docs.py")?.args([suite()?, operators, results]))?;
    let path = root().join(PAGE);
    if args.check {
        let current = fs::read_to_string(path).unwrap_or_default();
        ensure!(current.lines().eq(page.lines()), "{PAGE} is stale: run `cargo xtask docs`");
        return Ok(());
    }
    let draft = path.with_extension("tmp");
    fs::write(&draft, page)?;
    Ok(fs::rename(draft, path)?)
}
