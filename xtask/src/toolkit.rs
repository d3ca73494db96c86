//! `cargo xtask schemas` and `judge-toolkit`.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::conformance::suite;
use crate::docs::{self, publish};
use crate::example;
use crate::python::{REQUIREMENTS, python, script};
use crate::workspace::{generate, output, root, run, target, tensor, tensor_path};

/// MiniLM and its published int8 form, by the names of their cases.
pub const MINILM: [(&str, &str); 2] = [
    ("minilm", "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"),
    ("minilm_int8", "hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"),
];

#[derive(clap::Args, Default)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// The trials and their options; `--help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<OsString>,
}

pub fn schemas(args: docs::Args) -> Result<()> {
    publish("tensor-onnx/src/toolkit/schemas.txt", &output(&mut script("schema_table.py")?)?, args.check, "schemas")
}

/// The folder of MiniLM's cases, downloaded on first use.
pub fn minilm() -> Result<PathBuf> {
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
    let mut judge = python()?;
    judge.current_dir(env::current_dir()?).env("PYTHONPATH", root().join("xtask/python"));
    judge.args(["-m", "toolkit_judge", "--tensor"]).arg(tensor_path()?).arg("--dir").arg(suite()?);
    Ok(judge)
}

fn judge_minilm() -> Result<()> {
    run(judge_command()?.arg("quantize").arg("--dir").arg(minilm()?))
}

pub fn judge(args: Args) -> Result<()> {
    ensure!(judge_command()?.args(&args.arguments).status()?.success(), "the judge found failures");
    if args.arguments.is_empty() { judge_minilm() } else { Ok(()) }
}

/// A sample of the toolkit's checks and the example backend's.
pub fn ci() -> Result<()> {
    schemas(docs::Args { check: true })?;
    run(judge_command()?.args(["--sample", "150", "--mutations", "1000"]))?;
    judge_minilm()?;
    example::test(false)
}
