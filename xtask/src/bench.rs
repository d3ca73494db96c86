//! `cargo xtask bench`: a release build, timed beside its peers by `xtask/python/bench`.

use std::ffi::OsString;
use std::{env, io, process};

use anyhow::Result;

use crate::python::python;
use crate::system::packages;
use crate::workspace::{root, run};
use crate::{gpu, wheel};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// A suite and its options; `--help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn main(args: Args) -> Result<()> {
    let is_named = |suite: &str| args.arguments.iter().any(|argument| argument == suite);
    if is_named("web") {
        packages(&["chromium"])?;
    }
    if is_named("gpu") {
        gpu::install_driver()?;
    }
    if ["python", "ray", "tune"].into_iter().any(is_named) {
        let install = "-m pip install --quiet --force-reinstall --no-deps".split(' ');
        run(python()?.args(install).arg(wheel::build(true)?).stdout(io::stderr()))?;
    }
    let mut bench = python()?;
    bench.current_dir(env::current_dir()?).env("PYTHONPATH", root().join("xtask/python"));
    process::exit(bench.args(["-m", "bench"]).args(args.arguments).status()?.code().unwrap_or(1))
}
