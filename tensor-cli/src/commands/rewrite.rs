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
    /// The type for weights and arithmetic. Inputs, outputs and nodes that could overflow stay f32
    #[arg(long, value_parser = ["f16"])]
    dtype: Option<String>,
    /// A node to keep in f32; may be repeated
    #[arg(long, value_name = "NODE", requires = "dtype")]
    exclude: Vec<String>,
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

pub fn convert(args: ConvertArgs, out: &mut dyn Write) -> Result<()> {
    let halved = args.files.rewrite(|file| {
        args.opset.map_or(Ok(()), |opset| toolkit::convert(file, opset))?;
        let excluded = Vec::from_iter(args.exclude.iter().map(String::as_str));
        args.dtype.as_ref().map(|_| toolkit::convert_to_f16(file, &excluded)).transpose()
    })?;
    Ok(halved.map_or(Ok(()), |count| writeln!(out, "{count} nodes now compute in f16"))?)
}

pub fn simplify(args: Args, out: &mut dyn Write) -> Result<()> {
    let nodes = |file: &ModelFile| file.outline().graph.as_ref().map_or(0, |graph| graph.node.len());
    let (before, after, skipped) = args.rewrite(|file| {
        let before = nodes(file);
        toolkit::simplify_noting(file).map(|skipped| (before, nodes(file), skipped))
    })?;
    writeln!(out, "{before} nodes became {after}")?;
    list_skipped(&skipped, out)
}

/// Says what a command left as it was, and why.
pub fn list_skipped(skipped: &[toolkit::Fault], out: &mut dyn Write) -> Result<()> {
    const MAX_LINES: usize = 8;
    skipped.iter().take(MAX_LINES).try_for_each(|fault| writeln!(out, "skipped {}", printable(fault)))?;
    if skipped.len() > MAX_LINES {
        writeln!(out, "and {} more", skipped.len() - MAX_LINES)?;
    }
    Ok(())
}

pub fn inline(args: Args) -> Result<()> {
    args.rewrite(toolkit::inline_functions)
}
