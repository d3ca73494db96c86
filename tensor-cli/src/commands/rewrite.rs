//! `tensor shapes`, `convert`, `simplify` and `inline`: each reads a model and writes it changed.

use std::io::Write;

use anyhow::Result;
use tensor_onnx::{ModelFile, toolkit};

use crate::destination::DestinationArgs;
use crate::inputs::named;
use crate::source::SourceArgs;
use crate::terminal::printable;

#[derive(clap::Args)]
#[group(id = "files")]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Fix a named size of the inputs first; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = named::<usize>)]
    dim: Vec<(String, usize)>,
    #[command(flatten)]
    destination: DestinationArgs,
}

#[derive(clap::Args)]
pub struct ConvertArgs {
    #[command(flatten)]
    files: Args,
    /// The opset of the default domain [default: the model's own]
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
}

impl Args {
    fn rewrite<T>(&self, change: impl FnOnce(&mut ModelFile) -> tensor_onnx::Result<T>) -> Result<T> {
        let mut file = self.source.open()?;
        toolkit::fix_sizes(&mut file, &Vec::from_iter(self.dim.iter().map(|(name, size)| (name.as_str(), *size))))?;
        let result = change(&mut file)?;
        self.destination.save(&file).map(|()| result)
    }
}

pub fn shapes(args: Args) -> Result<()> {
    for fault in args.rewrite(toolkit::infer_shapes)? {
        crate::terminal::report(format_args!("warning: {}", printable(fault)));
    }
    Ok(())
}

pub fn convert(args: ConvertArgs) -> Result<()> {
    args.files.rewrite(|file| args.opset.map_or(Ok(()), |opset| toolkit::convert(file, opset)))
}

pub fn simplify(args: Args, out: &mut dyn Write) -> Result<()> {
    let nodes = |file: &ModelFile| file.outline().graph.as_ref().map_or(0, |graph| graph.node.len());
    let (before, after) = args.rewrite(|file| {
        let before = nodes(file);
        toolkit::simplify(file).map(|()| (before, nodes(file)))
    })?;
    Ok(writeln!(out, "{before} nodes became {after}")?)
}

pub fn inline(args: Args) -> Result<()> {
    args.rewrite(toolkit::inline_functions)
}
