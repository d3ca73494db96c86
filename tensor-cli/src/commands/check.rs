//! `tensor check`.

use std::io::Write;

use anyhow::{Result, ensure};
use tensor_onnx::toolkit;

use crate::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let faults = toolkit::check(&args.source.open()?);
    for fault in &faults {
        // A model's names must not be able to drive the terminal.
        writeln!(out, "{}", fault.to_string().replace(char::is_control, " "))?;
    }
    ensure!(faults.is_empty(), "the model has {} fault{}", faults.len(), if faults.len() == 1 { "" } else { "s" });
    Ok(writeln!(out, "the model is valid")?)
}
