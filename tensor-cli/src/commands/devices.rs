//! `tensor devices`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::backend::{self, GpuArgs};
use crate::trial;

#[derive(clap::Args)]
#[command(mut_group("GpuArgs", |group| group.requires("test")))]
pub struct Args {
    /// Check and time a GPU in under a minute, and print a report to paste into a bug
    #[arg(long)]
    test: bool,
    /// About how long the checks may take
    #[arg(long, value_name = "N", default_value_t = 25, requires = "test")]
    seconds: u16,
    #[command(flatten)]
    gpu: GpuArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    backend::list(out)?;
    let has_passed = !args.test || trial::run(&args.gpu, args.seconds, out)?;
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
