//! `tensor print` and `tensor parse`.

use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tensor_core::io::{write_file, write_file_with};
use tensor_onnx::proto::Message;
use tensor_onnx::{ModelFile, toolkit};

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
    match args.output {
        Some(path) => Ok(write_file_with(path, |out| toolkit::print(file.proto(), out))?),
        None => Ok(toolkit::print(file.proto(), out)?),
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
    // References to external data stay as the text has them.
    if file.external_files().is_empty() {
        file.save(args.output)?
    } else {
        write_file(args.output, &file.proto().encode_to_vec())?
    }
    Ok(())
}
