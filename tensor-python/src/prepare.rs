//! Pictures and texts as a model's inputs, and its outputs as classes and embeddings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use numpy::PyUntypedArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tensor_bindings::runtime::exclusive;
use tensor_core::Tensor;
use tensor_core::ops::Resize;
use tensor_prepare::{self as library, Fit, PictureSettings};

use crate::calls::{call, long_call};
use crate::generation::open_folder;
use crate::{arrays, devices};

fn array(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    arrays::write(py, call(py, || exclusive(tensor))?)
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Source(library::Source);

#[pymethods]
impl Source {
    #[new]
    fn new(py: Python<'_>, name: PathBuf, revision: &str, token: Option<&str>) -> PyResult<Self> {
        let open = |folder: &Path| open_folder(folder, revision, token);
        long_call(py, || library::Source::open_with(&name, open)).map(Self)
    }

    /// The model's own file.
    #[getter]
    fn path(&self) -> Option<PathBuf> {
        self.0.file().source_files().pop()
    }
}

/// What replaces the folder's settings, as the attributes of a Python object.
#[derive(FromPyObject)]
struct Changes {
    size: Option<[usize; 2]>,
    fit: Option<String>,
    resize: Option<[usize; 2]>,
    interpolation: Option<String>,
    fill: Option<u8>,
    mean: Option<Vec<f32>>,
    std: Option<Vec<f32>>,
    bgr: Option<bool>,
    ignore_config: bool,
}

fn chosen<T: Copy>(name: Option<String>, choices: &[(&str, T)]) -> PyResult<Option<T>> {
    let Some(name) = name else { return Ok(None) };
    let names = Vec::from_iter(choices.iter().map(|(name, _)| name));
    let choice = choices.iter().find(|(own, _)| *own == name).map(|(_, choice)| Some(*choice));
    choice.ok_or_else(|| PyValueError::new_err(format!("{name:?} is not one of {names:?}")))
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Pictures(library::Pictures);

#[pymethods]
impl Pictures {
    #[new]
    fn new(py: Python<'_>, source: &Source, changes: Changes) -> PyResult<Self> {
        let fit =
            chosen(changes.fit, &[("stretch", Fit::Stretch), ("crop", Fit::Crop), ("letterbox", Fit::Letterbox)])?;
        let filter = chosen(changes.interpolation, &[("bilinear", Resize::LINEAR), ("bicubic", Resize::CUBIC)])?;
        long_call(py, || {
            let stored =
                if changes.ignore_config { PictureSettings::default() } else { PictureSettings::read(&source.0)? };
            let mut settings = stored.reframed(changes.size, fit, changes.resize);
            settings.filter = filter.map_or(settings.filter, Resize::antialias);
            settings.fill = changes.fill.unwrap_or(settings.fill);
            settings.mean = changes.mean.unwrap_or(settings.mean);
            settings.std = changes.std.unwrap_or(settings.std);
            settings.bgr = changes.bgr.unwrap_or(settings.bgr);
            library::Pictures::new(&source.0, settings).map(Self)
        })
    }

    #[getter]
    fn input(&self) -> &str {
        self.0.input()
    }

    fn load<'py>(&self, py: Python<'py>, path: PathBuf) -> PyResult<Bound<'py, PyAny>> {
        array(py, call(py, || self.0.load(path, &devices::cpu()))?)
    }

    fn prepare<'py>(&self, py: Python<'py>, pixels: &Bound<'py, PyUntypedArray>) -> PyResult<Bound<'py, PyAny>> {
        let pixels = arrays::read(pixels)?;
        array(py, call(py, || self.0.prepare(&pixels.to(&devices::cpu())?))?)
    }
}

/// The rows, the lengths and the inputs of a batch.
type TextBatch<'py> = (Vec<usize>, Vec<usize>, BTreeMap<String, Bound<'py, PyAny>>);

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Texts(library::Texts);

#[pymethods]
impl Texts {
    #[new]
    fn new(py: Python<'_>, source: &Source, max_tokens: Option<usize>) -> PyResult<Self> {
        long_call(py, || max_tokens.into_iter().try_fold(library::Texts::new(&source.0)?, library::Texts::max_tokens))
            .map(Self)
    }

    #[getter]
    fn output(&self) -> &str {
        self.0.output()
    }

    fn batches<'py>(&self, py: Python<'py>, texts: Vec<String>, batch_size: usize) -> PyResult<Vec<TextBatch<'py>>> {
        let converted = |batch: library::TextBatch| {
            let inputs = batch.inputs.into_iter().map(|(name, tensor)| Ok((name, array(py, tensor)?)));
            Ok((batch.rows, batch.lengths, inputs.collect::<PyResult<_>>()?))
        };
        long_call(py, || self.0.batches(&texts, batch_size))?.into_iter().map(converted).collect()
    }

    fn embeddings<'py>(&self, output: &Bound<'py, PyUntypedArray>, lengths: Vec<usize>) -> PyResult<Bound<'py, PyAny>> {
        let (py, output) = (output.py(), arrays::read(output)?);
        array(py, call(py, || self.0.embeddings(&output.to(&devices::cpu())?, &lengths))?)
    }
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Classes(library::Classes);

#[pymethods]
impl Classes {
    #[new]
    fn new(py: Python<'_>, source: &Source, labels: Option<Vec<String>>) -> PyResult<Self> {
        long_call(py, || Ok(Self(labels.into_iter().fold(library::Classes::new(&source.0)?, library::Classes::labels))))
    }

    fn top(&self, py: Python<'_>, scores: Vec<f32>, count: usize) -> PyResult<Vec<(String, f32)>> {
        call(py, || self.0.top(&scores, count))
    }
}
