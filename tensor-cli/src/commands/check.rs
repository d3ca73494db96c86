//! `tensor check`.

use std::io::Write;

use anyhow::{Result, ensure};
use tensor_onnx::toolkit;

use crate::source::SourceArgs;
use crate::terminal::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let faults = toolkit::check(&args.source.open()?);
    for fault in &faults {
        writeln!(out, "{}", printable(fault))?;
    }
    ensure!(faults.is_empty(), "the model has {} fault{}", faults.len(), if faults.len() == 1 { "" } else { "s" });
    Ok(writeln!(out, "the model is valid")?)
}
