//! `cargo xtask schemas`, `judge-toolkit` and `test-example-backend`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::conformance::suite;
use crate::docs::{self, publish};
use crate::python::{REQUIREMENTS, python, script};
use crate::system::packages;
use crate::workspace::{cargo, generate, output, root, run, target, tensor};

/// MiniLM and its published int8 form, by the names of their cases.
const MINILM: [(&str, &str); 2] = [
    ("minilm", "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"),
    ("minilm_int8", "hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"),
];

const EXAMPLE: &str = "examples/backend";

/// Where Debian's package puts Fashion-MNIST.
const IMAGES: &str = "/usr/share/datasets/fashion-mnist";

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// The trials and their options; `--help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn schemas(args: docs::Args) -> Result<()> {
    publish("tensor-onnx/src/toolkit/schemas.txt", &output(&mut script("schema_table.py")?)?, args.check, "schemas")
}

/// The folder of MiniLM's cases, downloaded on first use.
fn minilm() -> Result<PathBuf> {
    let folder = target("minilm");
    generate(&folder, &[REQUIREMENTS, include_str!("../python/write_encoder_case.py")].concat(), || {
        MINILM.into_iter().try_for_each(|(name, address)| {
            let model = output(tensor(false).args(["hub", "fetch", address]))?;
            run(script("write_encoder_case.py")?.arg(model.trim_end()).arg(folder.join(name)))
        })
    })?;
    Ok(folder)
}

/// The judge, on the conformance suite unless a later `--dir` names other cases.
fn judge_command() -> Result<Command> {
    output(tensor(false).arg("--version"))?;
    let built = env::var_os("CARGO_TARGET_DIR").map_or_else(|| target(""), |folder| root().join(folder));
    let mut judge = python()?;
    judge.current_dir(env::current_dir()?).env("PYTHONPATH", root().join("xtask/python"));
    judge.args(["-m", "toolkit_judge", "--tensor"]).arg(built.join("debug/tensor")).arg("--dir").arg(suite()?);
    Ok(judge)
}

fn judge_minilm() -> Result<()> {
    run(judge_command()?.arg("quantize").arg("--dir").arg(minilm()?))
}

pub fn judge(args: Args) -> Result<()> {
    ensure!(judge_command()?.args(&args.arguments).status()?.success(), "the judge found failures");
    if args.arguments.is_empty() { judge_minilm() } else { Ok(()) }
}

/// Cargo in the example backend's folder, with the workspace's versions and build folder.
fn example(arguments: &str) -> Command {
    let mut cargo = cargo(arguments);
    cargo.current_dir(root().join(EXAMPLE)).env("CARGO_TARGET_DIR", target(""));
    cargo
}

/// The kit, MiniLM and training. With `is_whole` it runs the conformance suite too.
pub fn test_example(is_whole: bool) -> Result<()> {
    packages(&["dataset-fashion-mnist"])?;
    fs::copy(root().join("Cargo.lock"), root().join(EXAMPLE).join("Cargo.lock"))?;
    run(&mut example("fmt --check"))?;
    run(&mut example("test --quiet --test kit"))?;
    run(example("run --quiet --example onnx").arg(minilm()?.join(MINILM[0].0)))?;
    run(example("run --quiet --example mnist").arg(IMAGES).arg("50"))?;
    if is_whole {
        let mut command = example("run --quiet --features tensor-onnx/default --example onnx");
        run(command.arg(suite()?).args(["../../xtask/expected-failures.txt", "expected-failures.txt"]))?;
    }
    Ok(())
}

/// A sample of all that is here.
pub fn ci() -> Result<()> {
    schemas(docs::Args { check: true })?;
    run(judge_command()?.args(["--sample", "150", "--mutations", "1000"]))?;
    judge_minilm()?;
    test_example(false)
}
