//! The options that give a model its inputs.

mod image;
mod made_up;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use made_up::fill_in;
use tensor_core::{Tensor, Value, io};
use tensor_onnx::proto::{Bytes, Message, TensorProto};
use tensor_onnx::{Model, ValueType, cases};

pub type Inputs = Vec<(String, Value)>;

#[derive(clap::Args)]
pub struct InputArgs {
    /// A folder of input_N.pb files, each bound by the name inside it or else by position
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,
    /// One input from a .npy file, a TensorProto (.pb) or an image; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = named::<PathBuf>)]
    input: Vec<(String, PathBuf)>,
    #[command(flatten)]
    image: image::ImageArgs,
}

/// Parses `name=value`.
pub fn named<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected a name, `=` and a value")?;
    Ok((name.into(), value.parse().map_err(|cause: T::Err| cause.to_string())?))
}

impl InputArgs {
    /// The inputs given. One given by name replaces that of the folder.
    pub fn read(&self, model: &Model) -> Result<Inputs> {
        let mut inputs =
            self.inputs.as_ref().map(|folder| cases::read_inputs(model, folder)).transpose()?.unwrap_or_default();
        inputs.retain(|(name, _)| self.input.iter().all(|(given, _)| given != name));
        for (name, path) in &self.input {
            let declared = model.inputs().iter().chain(model.overridable_inputs()).find(|input| input.name == *name);
            let tensor = self.read_file(path, declared.map_or(&ValueType::Unknown, |input| &input.ty), model);
            inputs.push((name.clone(), tensor.with_context(|| format!("cannot read input {name:?}"))?.into()));
        }
        Ok(inputs)
    }

    /// The files that the inputs may come from.
    pub fn files(&self) -> Vec<PathBuf> {
        let entries = self.inputs.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let numbered = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("input_"));
        numbered.map(|entry| entry.path()).chain(self.input.iter().map(|(_, path)| path.clone())).collect()
    }

    fn read_file(&self, path: &Path, declared: &ValueType, model: &Model) -> Result<Tensor> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Ok(io::load_npy(path)?),
            Some("pb") => {
                let read =
                    || -> Result<Tensor> { Ok(TensorProto::decode(Bytes::from(std::fs::read(path)?))?.to_tensor()?) };
                read().with_context(|| path.display().to_string())
            }
            _ => self.image.fit(&io::load_image(path)?, declared, model.metadata()),
        }
    }
}
