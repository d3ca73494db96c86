//! Models that are ready to run, for `Model` and for the stand-in for onnxruntime.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyDict;
use tensor_bindings::runtime::{self, Settings, Source, type_name};
use tensor_core::internal::SharedBytes;
use tensor_core::{Result, Tensor, Value};
use tensor_onnx::{Size, ValueInfo, ValueType};

use crate::calls::{call, interruptible, long_call};
use crate::errors::runtime_exception;
use crate::tensor::Dense;
use crate::{arrays, devices, values};

#[pyfunction]
pub fn available_providers(py: Python<'_>) -> Vec<&'static str> {
    py.detach(runtime::available_providers)
}

#[pyfunction]
pub fn set_default_seed(seed: i64) {
    tensor_onnx::internal::set_default_seed(seed as u64);
}

/// What stops a run from another thread.
#[pyclass(frozen, module = "tensor_rs._native")]
#[derive(Default)]
pub struct Flag(Arc<AtomicBool>);

#[pymethods]
impl Flag {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn set(&self, is_set: bool) {
        self.0.store(is_set, Ordering::Relaxed);
    }
}

/// A path, or a file's contents.
#[derive(FromPyObject)]
pub enum Origin {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl From<Origin> for Source {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Bytes(bytes) => Self::Bytes(SharedBytes::new(bytes)),
            Origin::Path(path) => Self::Path(path),
        }
    }
}

/// The dictionary that `SessionOptions` makes of itself.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options<'py> {
    threads: usize,
    providers: Vec<String>,
    config: BTreeMap<String, String>,
    named_sizes: BTreeMap<String, i64>,
    denoted_sizes: BTreeMap<String, i64>,
    initializers: BTreeMap<String, Bound<'py, numpy::PyUntypedArray>>,
    data_files: BTreeMap<String, PyBackedBytes>,
    profile_prefix: Option<PathBuf>,
    save_path: Option<PathBuf>,
}

impl Options<'_> {
    fn settings(self) -> PyResult<Settings> {
        let Self { threads, providers, config, named_sizes, denoted_sizes, profile_prefix, save_path, .. } = self;
        let initializers = self.initializers.into_iter().map(|(name, array)| Ok((name, arrays::read(&array)?)));
        let initializers = initializers.collect::<PyResult<_>>()?;
        let data_files = self.data_files.into_iter().map(|(name, bytes)| (name, SharedBytes::new(bytes))).collect();
        Ok(Settings {
            threads,
            providers,
            config,
            named_sizes,
            denoted_sizes,
            initializers,
            data_files,
            profile_prefix,
            save_path,
        })
    }
}

/// The name, the type as ONNX Runtime spells it, the element type, and the shape.
type Described = (String, String, Option<&'static str>, Option<Vec<Py<PyAny>>>);

fn describe(py: Python<'_>, info: &ValueInfo) -> PyResult<Described> {
    let size = |size: &Size| match size {
        Size::Fixed(size) => size.into_py_any(py),
        Size::Named(name) => name.into_py_any(py),
        _ => Ok(py.None()),
    };
    let held = if let ValueType::Optional(inner) = &info.ty { inner } else { &info.ty };
    let shape = if let ValueType::Tensor { shape, .. } = held { shape.as_ref() } else { None };
    let shape = shape.map(|shape| shape.iter().map(size).collect()).transpose()?;
    Ok((info.name.clone(), type_name(&info.ty), info.dtype().map(|dtype| dtype.name()), shape))
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Session(runtime::Session);

impl Session {
    fn read(&self, feed: &Bound<'_, PyDict>) -> PyResult<(Vec<PyBackedStr>, Vec<Value>)> {
        let entry = |(name, object): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
            let name: PyBackedStr = name.extract()?;
            let value = values::read(&object, || self.0.input_type(&name)).inspect_err(|error| {
                // The exception is the same with or without its note.
                _ = error.add_note(feed.py(), format!("in the input {:?}", &*name));
            })?;
            Ok((name, value))
        };
        feed.iter().map(entry).collect()
    }

    /// onnxruntime's own complaint, which programs match on, if inputs are missing.
    fn missing(&self, given: &[PyBackedStr]) -> Option<PyErr> {
        let required = self.0.description().inputs.iter().filter(|input| !matches!(input.ty, ValueType::Optional(_)));
        let missing =
            Vec::from_iter(required.map(|input| &*input.name).filter(|name| !given.iter().any(|own| own == name)));
        let list = |names: &[&str]| format!("{names:?}").replace('"', "'");
        let (lacked, given) = (list(&missing), list(&Vec::from_iter(given.iter().map(|name| &**name))));
        let text = format!("Required inputs ({lacked}) are missing from input feed ({given}).");
        (!missing.is_empty()).then(|| PyValueError::new_err(text))
    }
}

fn named(names: &[PyBackedStr], inputs: Vec<Value>) -> Vec<(&str, Value)> {
    names.iter().map(|name| &**name).zip(inputs).collect()
}

#[pymethods]
impl Session {
    /// Loads a model as onnxruntime does, with its exceptions.
    #[new]
    fn new(py: Python<'_>, origin: Origin, options: Options<'_>) -> PyResult<Self> {
        let (source, settings) = (origin.into(), options.settings()?);
        let session = interruptible(py, None, || runtime::Session::open(&source, &settings))?;
        session.map(Self).map_err(|failure| runtime_exception(py, failure))
    }

    /// Loads a model for a device, with Python's own exceptions.
    #[staticmethod]
    fn on(py: Python<'_>, origin: Origin, device: &str, threads: usize) -> PyResult<Self> {
        long_call(py, || {
            let device = devices::device_with_threads(device, threads)?;
            runtime::Session::open_on(&origin.into(), &Settings::default(), device).map_err(|failure| failure.error)
        })
        .map(Self)
    }

    /// The inputs, the overridable initialisers and the outputs.
    fn describe(&self, py: Python<'_>) -> PyResult<Vec<Vec<Described>>> {
        let all = self.0.description();
        let lists = [&all.inputs, &all.overridable, &all.outputs];
        lists.into_iter().map(|infos| infos.iter().map(|info| describe(py, info)).collect()).collect()
    }

    /// The fields of `ModelMetadata`.
    fn metadata(&self) -> (Vec<String>, i64, Vec<(String, String)>) {
        let notes = self.0.description().metadata.clone();
        let texts = [notes.producer_name, notes.graph_name, notes.domain, notes.description, notes.graph_description];
        (texts.into(), notes.version, notes.custom)
    }

    /// The providers that serve, and why others do not.
    fn providers(&self) -> (&[String], &[String]) {
        (self.0.providers(), self.0.warnings())
    }

    /// onnxruntime's `run`.
    fn run<'py>(
        &self,
        outputs: Option<Vec<PyBackedStr>>,
        feed: &Bound<'py, PyDict>,
        stop: Option<&Flag>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, (names, inputs)) = (feed.py(), self.read(feed)?);
        let outputs = outputs.filter(|outputs| !outputs.is_empty());
        let results = interruptible(py, stop.map(|stop| stop.0.clone()), || {
            let positions = outputs.as_ref().map(|outputs| outputs.iter().map(|name| self.0.output_position(name)));
            let positions = positions.map(Iterator::collect::<Result<Vec<_>>>).transpose()?;
            self.0.run(named(&names, inputs), positions.as_deref())
        })?;
        let results = results.map_err(|error| self.missing(&names).unwrap_or_else(|| runtime_exception(py, error)))?;
        results.into_iter().map(|value| values::write(py, value, &|tensor| arrays::write(py, tensor))).collect()
    }

    /// `Model.run`: any values of the graph, or else its outputs, which stay on their device.
    fn compute<'py>(&self, feed: &Bound<'py, PyDict>, wanted: Option<Vec<String>>) -> PyResult<Bound<'py, PyDict>> {
        let (py, (names, inputs), model) = (feed.py(), self.read(feed)?, self.0.model());
        let outputs = long_call(py, || match &wanted {
            Some(wanted) => model.run_for(named(&names, inputs), wanted),
            None => model.run(named(&names, inputs)),
        })?;
        let convert = |tensor: Tensor| {
            let tensor =
                if tensor.device().uses_host_memory() { call(py, || tensor.to(&devices::cpu()))? } else { tensor };
            Dense::of(tensor).into_bound_py_any(py)
        };
        let results = PyDict::new(py);
        outputs
            .into_iter()
            .try_for_each(|(name, value)| results.set_item(name, values::write(py, value, &convert)?))?;
        Ok(results)
    }

    fn profile_start(&self) -> u64 {
        self.0.profile_start()
    }

    fn end_profile(&self, py: Python<'_>) -> PyResult<String> {
        Ok(call(py, || self.0.end_profile())?.to_string_lossy().into())
    }
}
