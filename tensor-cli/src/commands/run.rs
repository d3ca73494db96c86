//! `tensor run`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tensor_core::internal::{check_spares, write_file};
use tensor_core::{MapKey, Value, io};
use tensor_onnx::{Model, ModelFile, cases};

use crate::backend::BackendArgs;
use crate::inputs::InputArgs;
use crate::profile;
use crate::source::SourceArgs;
use crate::terminal::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    inputs: InputArgs,
    /// Write the outputs into this folder as output_N.pb, and do not print them
    #[arg(long, value_name = "DIR")]
    outputs: Option<PathBuf>,
    /// The kind of file that --outputs writes
    #[arg(long, default_value = "pb", value_parser = ["pb", "npy"], requires = "outputs")]
    format: String,
    /// Compute this value of the graph, in place of the model's outputs; may be repeated
    #[arg(long = "value", value_name = "NAME")]
    values: Vec<String>,
    /// Show the time that each node takes
    #[arg(long, conflicts_with = "values")]
    profile: bool,
    #[command(flatten)]
    backend: BackendArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let options = args.backend.options().precompile(false);
    let path = args.source.path()?;
    let model = Model::new(&ModelFile::open(&path)?, &args.backend.device()?, &options)?;
    let inputs = args.inputs.read(&model)?;
    if args.profile {
        profile::show(&model, &inputs, 2)?;
    }
    let outputs = if args.values.is_empty() { model.run(inputs)? } else { model.run_for(inputs, &args.values)? };
    let Some(folder) = args.outputs else {
        return outputs.iter().try_for_each(|(name, value)| print(out, &printable(name), value));
    };
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let files =
        Vec::from_iter((0..outputs.iter().count()).map(|index| folder.join(format!("output_{index}.{}", args.format))));
    let read = [ModelFile::files_of(&path), args.inputs.files()].concat();
    files.iter().try_for_each(|file| check_spares(file, &read))?;
    for (file, (name, value)) in files.iter().zip(outputs.iter()) {
        match args.format.as_str() {
            "npy" => value
                .as_tensor()
                .and_then(|tensor| io::save_npy(file, tensor))
                .with_context(|| format!("cannot write {name:?} as .npy"))?,
            _ => write_file(file, &cases::encode(name, value)?)?,
        }
    }
    Ok(())
}

/// Prints a tensor under its name, or each tensor in a container under its path.
fn print(out: &mut dyn Write, name: &str, value: &Value) -> Result<()> {
    match value {
        Value::Tensor(tensor) if tensor.rank() == 0 => writeln!(out, "{name}: {tensor}")?,
        Value::Tensor(tensor) => writeln!(out, "{name}: {}\n{tensor}", value.ty())?,
        Value::Optional(Some(inner)) => print(out, name, inner)?,
        Value::Sequence(items) if !items.is_empty() => {
            items.iter().enumerate().try_for_each(|(index, item)| print(out, &format!("{name}[{index}]"), item))?;
        }
        Value::Map(entries) if !entries.is_empty() => entries.iter().try_for_each(|(key, item)| match key {
            MapKey::Int(key) => print(out, &format!("{name}[{key}]"), item),
            MapKey::String(key) => print(out, &format!("{name}[{key:?}]"), item),
        })?,
        _ => writeln!(out, "{name}: empty")?,
    }
    Ok(())
}
