//! Runs rustdoc with its unstable options allowed, which its JSON needs. It is meant as Cargo's `RUSTDOC`.
//!
//! Given to Cargo itself, `RUSTC_BOOTSTRAP` would reach the build scripts that watch it, and rebuild nearly everything.

use std::process::{Command, ExitCode};
use std::{env, io};

fn main() -> io::Result<ExitCode> {
    let status = Command::new("rustdoc").args(env::args_os().skip(1)).env("RUSTC_BOOTSTRAP", "1").status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
