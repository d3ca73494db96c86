//! The options that give a model its inputs.

mod arrays;
mod image;
mod literal;
mod made_up;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use image::ImageArgs;
pub use made_up::fill_in;
use tensor_core::{Device, Error, Tensor, Value, io};
use tensor_onnx::proto::{Bytes, Message, TensorProto};
use tensor_onnx::{Model, ValueType, cases};
use tensor_prepare::{PictureSettings, Pictures};

use crate::formats::{PICTURE_FORMATS, extension, is_hidden, is_picture, is_table};

pub type Inputs = Vec<(String, Value)>;

#[derive(clap::Args)]
pub struct InputArgs {
    /// A folder of input_N.pb files, each bound by the name inside it or else by position; or a .npz file
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,
    /// One input from a .npy or .npz file, a TensorProto (.pb) or an image, or as numbers such as 1,2,3; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = named::<PathBuf>)]
    input: Vec<(String, PathBuf)>,
    #[command(flatten)]
    image: ImageArgs,
}

/// Parses `name=value`.
pub fn named<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected a name, `=` and a value")?;
    Ok((name.into(), value.parse().map_err(|cause: T::Err| cause.to_string())?))
}

/// The sets of inputs in a folder: itself if it has input_N.pb, or else each folder that does, or else each tensor or picture.
pub fn samples_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()).chain([folder.into()]));
    paths.sort();
    let is_set = |path: &PathBuf| path.join("input_0.pb").is_file();
    let is_tensor =
        |path: &PathBuf| (is_picture(path) || ["npy", "pb"].contains(&&*extension(path))) && !is_hidden(path);
    let has_sets = paths.iter().any(is_set);
    paths.retain(|path| if has_sets { is_set(path) } else { is_tensor(path) });
    ensure!(!paths.is_empty(), "{} has no folder of input_N.pb, no .npy file and no picture", folder.display());
    Ok(paths)
}

impl InputArgs {
    /// The inputs given. One given by name replaces that of the folder.
    pub fn read(&self, model: &Model) -> Result<Inputs> {
        let mut inputs = match &self.inputs {
            Some(file) if extension(file) == "npz" => arrays::read_all(model, file)?,
            Some(file) if file.is_file() => {
                bail!("--inputs takes a folder of input_N.pb or a .npz file, not {}{}", file.display(), hint(file))
            }
            Some(folder) => cases::read_inputs(model, folder)?,
            None => Inputs::new(),
        };
        inputs.retain(|(name, _)| self.input.iter().all(|(given, _)| given != name));
        for (name, path) in &self.input {
            let declared = model.inputs().iter().chain(model.overridable_inputs()).find(|input| input.name == *name);
            let tensor = self.read_file(name, path, declared.map_or(&ValueType::Unknown, |input| &input.ty), model);
            inputs.push((name.clone(), tensor.with_context(|| format!("cannot read input {name:?}"))?.into()));
        }
        Ok(inputs)
    }

    /// One of [`samples_in`] a folder. What it lacks comes from `--input`.
    pub fn read_sample(&self, model: &Model, path: &Path) -> Result<Inputs> {
        let mut inputs = if path.is_dir() { cases::read_inputs(model, path)? } else { Vec::new() };
        for (name, value) in self.read(model)? {
            let is_fixed = self.input.iter().any(|(given, _)| *given == name) && model.inputs().len() > 1;
            if is_fixed && inputs.iter().all(|(own, _)| *own != name) {
                inputs.push((name, value));
            }
        }
        if path.is_file() {
            let open = Vec::from_iter(
                model.inputs().iter().filter(|input| inputs.iter().all(|(name, _)| *name != input.name)),
            );
            let [input] = open[..] else { bail!("a sample of {} inputs must be a folder of input_N.pb", open.len()) };
            inputs.push((input.name.clone(), self.read_file(&input.name, path, &input.ty, model)?.into()));
        }
        Ok(inputs)
    }

    /// The files that the inputs may come from.
    pub fn files(&self) -> Vec<PathBuf> {
        let entries = self.inputs.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let numbered = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("input_"));
        let named = self.input.iter().map(|(_, path)| path).chain(&self.inputs);
        numbered.map(|entry| entry.path()).chain(named.cloned()).collect()
    }

    fn read_file(&self, name: &str, path: &Path, declared: &ValueType, model: &Model) -> Result<Tensor> {
        match extension(path).as_str() {
            "npy" => Ok(io::load_npy(path)?),
            "npz" => arrays::read_one(name, path),
            "pb" => {
                let read =
                    || -> Result<Tensor> { Ok(TensorProto::decode(Bytes::from(std::fs::read(path)?))?.to_tensor()?) };
                read().with_context(|| path.display().to_string())
            }
            _ => match path
                .to_str()
                .filter(|_| !path.is_file())
                .map(|text| literal::parse(text, declared))
                .transpose()?
                .flatten()
            {
                Some(tensor) => Ok(tensor),
                None => self.read_picture(name, path, declared, model),
            },
        }
    }

    fn read_picture(&self, name: &str, path: &Path, declared: &ValueType, model: &Model) -> Result<Tensor> {
        let pixels = match io::load_image(path) {
            Err(error) if matches!(error.root(), Error::Format(_)) && !is_picture(path) => bail!(
                "{} is in none of the formats that an input may have: .npy, .npz, a TensorProto (.pb), and pictures in \
                 {PICTURE_FORMATS}{}",
                path.display(),
                hint(path)
            ),
            pixels => pixels?.to(&tensor_cpu::device())?,
        };
        let settings = self.image.apply(PictureSettings::default());
        let pictures = Pictures::for_input(name, declared, model.metadata(), settings)?;
        Ok(pictures.prepare(&pixels)?.to(&Device::default())?)
    }
}

/// What to add to the refusal of a file.
fn hint(path: &Path) -> &'static str {
    if is_table(path) { ". For a table, use `tensor predict`" } else { "" }
}
