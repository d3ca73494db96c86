//! `tensor print` and `tensor parse`.

use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tensor_core::internal::check_spares;
use tensor_onnx::proto::Message;
use tensor_onnx::{ModelFile, toolkit};

use crate::destination::write_derived;
use crate::source::SourceArgs;

#[derive(clap::Args)]
pub struct PrintArgs {
    #[command(flatten)]
    source: SourceArgs,
    /// Write to this file, and not to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ParseArgs {
    /// The text, or - for standard input
    text_file: PathBuf,
    /// The model to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub fn print(args: PrintArgs, out: &mut dyn Write) -> Result<()> {
    let file = args.source.open()?;
    let model = file.read_whole()?;
    match args.output {
        Some(path) => write_derived(&path, &file.source_files(), |out| toolkit::print(&model, out)),
        None => Ok(toolkit::print(&model, out)?),
    }
}

pub fn parse(args: ParseArgs) -> Result<()> {
    let (name, mut text) = (args.text_file.display(), Vec::new());
    let read = match args.text_file.to_str() {
        Some("-") => io::stdin().read_to_end(&mut text),
        _ => fs::File::open(&args.text_file).and_then(|mut file| file.read_to_end(&mut text)),
    };
    read.with_context(|| format!("cannot read {name}"))?;
    let file = ModelFile::from(toolkit::parse(text).with_context(|| name.to_string())?);
    let (locations, mut inputs) = (file.external_files(), vec![args.text_file.clone()]);
    if locations.is_empty() {
        check_spares(&args.output, &inputs)?;
        return Ok(file.save(args.output)?);
    }
    // References to external data stay as the text has them.
    for model in [&args.text_file, &args.output] {
        inputs.extend(locations.iter().map(|location| model.with_file_name(location)));
    }
    write_derived(&args.output, &inputs, |out| out.write_all(&file.proto().encode_to_vec()))
}
