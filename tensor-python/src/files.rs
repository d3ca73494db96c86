//! Files of tensors, and files on the Hub.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use tensor_core::io::{Safetensors, load_safetensors, save_safetensors, save_sharded_safetensors};
use tensor_core::{Result, Tensor};
use tensor_hub::{Repository, Zoo};

use crate::calls::{call, long_call};
use crate::devices;
use crate::tensor::Dense;

pub fn tensors(named: BTreeMap<String, Bound<'_, Dense>>) -> PyResult<BTreeMap<String, Tensor>> {
    named.into_iter().map(|(name, dense)| Ok((name, dense.get().tensor()?))).collect()
}

#[pyfunction]
pub fn save_tensors(
    py: Python<'_>,
    path: PathBuf,
    named: BTreeMap<String, Bound<'_, Dense>>,
    shard_bytes: Option<u64>,
) -> PyResult<()> {
    let file = Safetensors { tensors: tensors(named)?, ..Safetensors::default() };
    call(py, || match shard_bytes {
        Some(shard_bytes) => save_sharded_safetensors(path, &file, shard_bytes),
        None => save_safetensors(path, &file),
    })
}

#[pyfunction]
pub fn load_tensors(py: Python<'_>, path: PathBuf) -> PyResult<BTreeMap<String, Dense>> {
    let placed = |(name, tensor): (String, Tensor)| Ok((name, Dense::of(tensor.to(&devices::cpu())?)));
    long_call(py, || load_safetensors(path)?.tensors.into_iter().map(placed).collect::<Result<_>>())
}

/// The cached copy of `hf:owner/repo/file` or `zoo:NAME`. Any other name is a path already.
#[pyfunction]
pub fn fetch(py: Python<'_>, name: PathBuf, revision: &str, token: Option<&str>) -> PyResult<PathBuf> {
    long_call(py, || match name.to_str().and_then(|text| text.split_once(':')) {
        Some(("hf", address)) => {
            let (repository, file) = tensor_hub::split(address)?;
            let repository = Repository::new(repository, revision, token)?;
            if file.to_lowercase().ends_with(".onnx") { repository.model(file) } else { repository.file(file) }
        }
        Some(("zoo", name)) => Zoo::new(None, None)?.model(name, None),
        _ => Ok(name.clone()),
    })
}
