//! `cargo xtask docs`: generates docs/operators.md.

use std::collections::HashSet;
use std::fs;

use anyhow::{Result, ensure};

use crate::conformance::{suite, test_suite};
use crate::python::script;
use crate::workspace::{output, root, run, target, tensor};

const PAGE: &str = "docs/operators.md";

#[derive(clap::Args)]
pub struct Args {
    /// Change nothing, and fail if the file is stale
    #[arg(long)]
    pub check: bool,
}

/// Runs the conformance suite, which must pass, and writes or checks the page.
pub fn main(args: Args) -> Result<()> {
    let (results, operators) = (target("onnx-results.json"), target("onnx-operators.json"));
    run(test_suite(false)?.arg("--report").arg(&results))?;
    fs::write(&operators, output(tensor(false).args(["operators", "--json"]))?)?;
    let page = output(script("operator_docs.py")?.args([suite()?, operators, results]))?;
    publish(PAGE, &page, args.check, "docs")
}

/// Writes the file that `cargo xtask TASK` generates or, with `check`, fails if it is stale.
pub fn publish(name: &str, text: &str, check: bool, task: &str) -> Result<()> {
    let path = root().join(name);
    if check {
        let current = fs::read_to_string(path).unwrap_or_default();
        let absent = |lines: &str, from: &str| {
            let known: HashSet<&str> = from.lines().collect();
            lines.lines().find(|line| !known.contains(line)).unwrap_or("nothing").to_owned()
        };
        ensure!(
            current.lines().eq(text.lines()),
            "{name} is stale: run `cargo xtask {task}`\n  first lost: {}\n  first gained: {}",
            absent(&current, text),
            absent(text, &current)
        );
        return Ok(());
    }
    let draft = path.with_extension("tmp");
    fs::write(&draft, text)?;
    Ok(fs::rename(draft, path)?)
}
