//! `cargo xtask judge-generate`, and the Python environment with PyTorch that it needs.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::system::succeeds;
use crate::toolkit::Args;
use crate::workspace::{command, generate, root, run, target, tensor_path};

const TORCH: &str = "2.13.0";
/// What onnxruntime-genai's builder needs, and optimum does not take yet.
const NEWER: &str = "transformers==5.27.1";
const REQUIREMENTS: &str = include_str!("../python/generate_judge/requirements.txt");

/// An interpreter with PyTorch, the `requirements.txt` of a `judge` and what `finish` adds, set up in `target/NAME` on first
/// use. The `recipe` must change when those do, and `companions` are packages that are built for one PyTorch.
pub fn torch_environment(
    name: &str,
    judge: &str,
    recipe: &str,
    companions: &[&str],
    finish: impl FnOnce(&mut Command) -> Result<()>,
) -> Result<Command> {
    let folder = target(name);
    let interpreter = || {
        let mut python = command(folder.join("bin/python"));
        python.env("PYTHONPATH", root().join("xtask/python")).env("LD_LIBRARY_PATH", folder.join("lib"));
        python
    };
    generate(&folder, &[TORCH, recipe].concat(), || {
        eprintln!("Installing PyTorch and transformers into {}", folder.display());
        // PyPI's PyTorch brings several gigabytes of CUDA with it, and conda-forge's does not.
        let mut conda = command("micromamba");
        conda.args("create --quiet --yes --channel conda-forge --prefix".split(' ')).arg(&folder);
        if !succeeds(conda.args(["python=3.11", "pip", &format!("pytorch-cpu={TORCH}")]).args(companions)) {
            run(command("python3").args(["-m", "venv", "--clear"]).arg(&folder))?;
        }
        let install = "-m pip install --quiet --root-user-action=ignore".split(' ');
        let pinned = ["-r", &format!("xtask/python/{judge}/requirements.txt"), &format!("torch=={TORCH}")];
        run(interpreter().args(install.clone()).args(pinned))?;
        finish(interpreter().args(install))
    })?;
    Ok(interpreter())
}

/// An interpreter with PyTorch, transformers and the exporters, set up on first use.
fn python() -> Result<Command> {
    torch_environment("transformers", "generate_judge", &[NEWER, REQUIREMENTS].concat(), &[], |install| {
        run(install.args([NEWER, "numpy==2.4.6", "--no-warn-conflicts", "--target"]).arg(target("transformers/newer")))
    })
}

/// The folder of small, seeded models, exported on first use.
pub fn models() -> Result<PathBuf> {
    let models = target("language-models");
    generate(&models, &[REQUIREMENTS, include_str!("../python/generate_judge/models.py")].concat(), || {
        fs::create_dir_all(&models)?;
        // The exporters say a great deal.
        let export = python()?.args(["-m", "generate_judge.models"]).arg(&models).output()?;
        ensure!(export.status.success(), "cannot export the models: {}", String::from_utf8_lossy(&export.stderr));
        Ok(())
    })?;
    Ok(models)
}

pub fn judge(args: Args) -> Result<()> {
    let (models, mut judge) = (models()?, python()?);
    judge.current_dir(env::current_dir()?).args(["-m", "generate_judge", "--models"]).arg(models);
    ensure!(
        judge.arg("--tensor").arg(tensor_path()?).args(args.arguments).status()?.success(),
        "the judge found failures"
    );
    Ok(())
}
