//! Inputs from the arrays of a `.npz` file.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use tensor_core::Tensor;
use tensor_core::io::Archive;
use tensor_onnx::Model;

use super::Inputs;

/// Each array that has an input's name. One that was saved without a name goes by its position.
pub fn read_all(model: &Model, path: &Path) -> Result<Inputs> {
    let archive = Archive::open_npz(path)?;
    let (names, mut inputs) = (Vec::from_iter(archive.names()), Inputs::new());
    for (position, input) in model.inputs().iter().chain(model.overridable_inputs()).enumerate() {
        let mut spellings = [input.name.clone(), format!("arr_{position}")].into_iter();
        if let Some(name) = spellings.find(|name| names.contains(&name.as_str())) {
            inputs.push((input.name.clone(), archive.read(&name)?.into()));
        }
    }
    let wanted = Vec::from_iter(model.inputs().iter().map(|input| &input.name));
    ensure!(!inputs.is_empty(), "{} has the arrays {names:?}, and the model takes {wanted:?}", path.display());
    Ok(inputs)
}

/// The array of this name, or the only one.
pub fn read_one(name: &str, path: &Path) -> Result<Tensor> {
    let archive = Archive::open_npz(path)?;
    let names = Vec::from_iter(archive.names());
    match names[..] {
        [only] => Ok(archive.read(only)?),
        _ if names.contains(&name) => Ok(archive.read(name)?),
        _ => bail!("{} has no array of that name, only {names:?}", path.display()),
    }
}
