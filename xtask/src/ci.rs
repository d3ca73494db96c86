//! `cargo xtask ci`: every check, quickest first.

use anyhow::{Context, Result};

use crate::python::python;
use crate::workspace::{self, cargo, run};
use crate::{arm, differential, docs, gpu, sparse};

/// Enough random graphs to meet every kind of step several times, in about twenty seconds.
const RANDOM_GRAPHS: u32 = 300;

fn step(name: &str, check: impl FnOnce() -> Result<()>) -> Result<()> {
    eprintln!("== {name}");
    check().with_context(|| format!("the {name} check failed"))
}

pub fn main() -> Result<()> {
    step("rustfmt", || run(&mut cargo("fmt --all --check")))?;
    step("ruff", || {
        run(python()?.args(["-m", "ruff", "check"]))?;
        run(python()?.args(["-m", "ruff", "format", "--check"]))
    })?;
    step("mypy", || run(python()?.args(["-m", "mypy", "--exclude", "^target/", "."])))?;
    step("clippy", || run(&mut cargo("clippy --locked --workspace --all-targets --all-features -- -D warnings")))?;
    step("rustdoc", || run(cargo("doc --workspace --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings")))?;
    gpu::install_driver()?;
    step("test", || run(&mut cargo("test --workspace --all-features")))?;
    workspace::keep_tested_binary();
    step("example", || run(&mut cargo("test --workspace --all-features --example rank -- --ignored")))?;
    step("sparse files and graph", sparse::check)?;
    step("Arm", arm::main)?;
    step("conformance and operator docs", || docs::main(docs::Args { check: true }))?;
    step("GPU conformance and shader", gpu::ci)?;
    step("toolkit and example backend", crate::toolkit::ci)?;
    step("random graph", || {
        differential::main(differential::Args { count: RANDOM_GRAPHS, seed: 0, backend: "cpu".into() })
    })
}
