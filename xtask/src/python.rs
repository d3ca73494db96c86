//! A private Python environment with pinned packages.

use std::process::Command;

use anyhow::Result;

use crate::workspace::{command, generate, run, target};

/// The pinned packages. What they generate is stale when this changes.
pub const REQUIREMENTS: &str = include_str!("../python/requirements.txt");

/// The environment's interpreter, set up on first use.
pub fn python() -> Result<Command> {
    let venv = target("venv");
    let (system, interpreter) =
        if cfg!(windows) { ("python", venv.join("Scripts/python")) } else { ("python3", venv.join("bin/python")) };
    generate(&venv, REQUIREMENTS, || {
        eprintln!("Installing Python packages into {}", venv.display());
        run(command(system).args(["-m", "venv"]).arg(&venv))?;
        run(command(&interpreter)
            .args("-m pip install --quiet --no-compile -r xtask/python/requirements.txt".split(' ')))
    })?;
    Ok(command(interpreter))
}

/// A script of `xtask/python`.
pub fn script(name: &str) -> Result<Command> {
    let mut python = python()?;
    python.arg(format!("xtask/python/{name}"));
    Ok(python)
}
