//! Test cases in the ONNX backend-test layout, to check a model or a backend against stored outputs.
//!
//! A case is a folder with `model.onnx` and `test_data_set_K/{input,output}_N.pb`. A `data.json` in it or beside it
//! may set the [`Tolerance`].

mod compare;
mod files;
mod suite;

use std::path::{Path, PathBuf};

use tensor_core::Device;

pub use compare::Tolerance;
pub use files::{encode, read_inputs};
pub use suite::{Outcome, Report, Suite};

use crate::error::ensure;
use crate::{Error, Model, ModelFile, Options, Result};

fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = list().map_err(|cause| Error::io(folder, cause))?;
    paths.retain(|path| path.is_dir());
    paths.sort();
    Ok(paths)
}

/// The cases in `folder` and below, in order of their paths. The folder may itself be one.
fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join("model.onnx").exists() {
        return Ok(vec![folder.into()]);
    }
    let mut cases = Vec::new();
    for inner in subfolders(folder)? {
        // A link is followed only to a case, since it might lead round in a circle.
        if !inner.is_symlink() || inner.join("model.onnx").exists() {
            cases.extend(find(&inner)?);
        }
    }
    Ok(cases)
}

/// Loads a case's model once, and runs every data set through it. The error says where the first difference is.
fn check(case: &Path, device: &Device, options: &Options, tolerance: Option<Tolerance>) -> Result<()> {
    let model = Model::new(&ModelFile::open(case.join("model.onnx"))?, device, options)?;
    let settings = [case.join("data.json"), case.join("../data.json")].into_iter().find(|path| path.exists());
    let stated = || settings.map_or(Ok(Tolerance::default()), |path| Tolerance::read(&path));
    let tolerance = tolerance.map_or_else(stated, Ok)?;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut data_sets = subfolders(case)?;
    data_sets.retain(|path| name(path).starts_with("test_data_set_"));
    ensure!(!data_sets.is_empty(), Format, "the case has no data set");
    data_sets
        .iter()
        .try_for_each(|folder| check_data_set(&model, folder, tolerance).map_err(|error| error.at(name(folder))))
}

fn check_data_set(model: &Model, folder: &Path, tolerance: Tolerance) -> Result<()> {
    let outputs = model.run(read_inputs(model, folder)?)?.into_values();
    for (index, (info, got)) in model.outputs().iter().zip(outputs).enumerate() {
        let expected = files::read_value(&folder.join(format!("output_{index}.pb")), &info.ty)?.1;
        tolerance.compare(&got, &expected).map_err(|error| error.at(format!("output {:?}", info.name)))?;
    }
    Ok(())
}
