//! `tensor check`.

use std::io::Write;

use anyhow::{Result, ensure};
use tensor_core::Device;
use tensor_onnx::{Model, Options, toolkit};

use crate::source::SourceArgs;
use crate::terminal::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let file = args.source.open()?;
    let faults = toolkit::check(&file);
    for fault in &faults {
        writeln!(out, "{}", printable(fault))?;
    }
    if faults.is_empty() {
        writeln!(out, "the model is valid")?;
    }
    // Lowering it finds what a run would refuse, and reads no weights.
    let lowered = Model::new(&file, &Device::host(), &Options::default().precompile(false))
        .and_then(|model| model.graph(&[], &Vec::from_iter(model.outputs().iter().map(|output| output.name.as_str()))));
    match lowered {
        Ok(_) if faults.is_empty() => writeln!(out, "tensor can run it")?,
        Ok(_) => writeln!(out, "tensor can load it all the same")?,
        Err(error) => writeln!(out, "tensor cannot run it: {}", printable(error))?,
    }
    ensure!(faults.is_empty(), "the model has {} fault{}", faults.len(), if faults.len() == 1 { "" } else { "s" });
    Ok(())
}
