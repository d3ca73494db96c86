//! `cargo xtask test-python`: the wheel, tested where its users would have it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::docs::publish;
use crate::python::python;
use crate::workspace::{command, output, root, run, target};
use crate::{gpu, language};

const METHODS: &str = "tensor-python/python/tensor_rs/_methods.py";

#[derive(clap::Args, Default)]
pub struct Args {
    /// Write the methods of tensors afresh from their tables, and test nothing
    #[arg(long)]
    update: bool,
    /// Build for release, and also run the slow clients: piper-tts, optimum and generation
    #[arg(long)]
    all: bool,
    /// Arguments for pytest
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// Builds the wheel, and gives its path.
pub fn build(is_release: bool) -> Result<PathBuf> {
    let folder = target("wheel");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let mut maturin = python()?;
    maturin.args("-m maturin build --quiet --strip --manifest-path tensor-python/Cargo.toml --out".split(' '));
    run(maturin.arg(&folder).args(is_release.then_some("--release")))?;
    Ok(fs::read_dir(folder)?.next().context("maturin wrote no wheel")??.path())
}

/// An interpreter of the environment in `folder`, which is also where it runs.
fn interpreter(folder: &Path) -> Command {
    let mut python = command(folder.join(if cfg!(windows) { "Scripts/python" } else { "bin/python" }));
    python.current_dir(folder);
    python
}

fn test(folder: &Path, args: Args) -> Result<()> {
    let (wheel, tests) = (build(args.all)?, root().join("tensor-python/tests"));
    run(python()?.args(["-m", "venv"]).arg(folder))?;
    let install = || {
        let mut pip = interpreter(folder);
        pip.args("-m pip install --quiet --no-compile --disable-pip-version-check".split(' '));
        pip
    };
    // The wheel alone brings all that it needs.
    run(install().arg(wheel))?;
    let methods = output(interpreter(folder).arg(root().join("xtask/python/python_methods.py")))?;
    publish(METHODS, &methods, !args.update, "test-python --update")?;
    if args.update {
        return Ok(());
    }
    run(install().arg("-r").arg(tests.join("requirements.txt")).args(args.all.then_some("piper-tts==1.8.0")))?;
    gpu::install_driver()?;
    let mut pytest = interpreter(folder);
    pytest.args("-m pytest --quiet -p no:cacheprovider".split(' ')).arg(tests).args(args.arguments);
    if args.all {
        pytest
            .arg("--slow")
            .env("LANGUAGE_MODELS", language::models()?)
            .env("TORCH_ENVIRONMENT", target("transformers"));
    }
    run(&mut pytest)
}

pub fn main(args: Args) -> Result<()> {
    // Outside the checkout, only the wheel can be what is imported. A failure leaves the folder to look at.
    let folder = env::temp_dir().join(format!("tensor-python-{}", process::id()));
    test(&folder, args)?;
    Ok(fs::remove_dir_all(folder)?)
}
