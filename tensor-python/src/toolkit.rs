//! ONNX files, and the toolkit's changes to them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensor_autograd::prelude::*;
use tensor_autograd::trace;
use tensor_core::{Dim, Error, Result, TensorType, Value};
use tensor_onnx::proto::Message;
use tensor_onnx::{ModelFile, toolkit};

use crate::calls::{call, long_call};
use crate::errors::Raise;
use crate::session::Origin;
use crate::tensor::Dense;
use crate::training::Members;
use crate::{arrays, devices, files};

/// The fields of Python's `Cost`.
type Cost = (u64, u64, u64, bool, BTreeMap<String, usize>);

pub fn texts(strings: &[String]) -> Vec<&str> {
    strings.iter().map(String::as_str).collect()
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct File(pub ModelFile);

impl File {
    /// A copy, after `change`.
    fn changed<R>(&self, py: Python<'_>, change: impl FnOnce(&mut ModelFile) -> Result<R> + Send) -> PyResult<Self> {
        long_call(py, || {
            let mut file = self.0.clone();
            change(&mut file)?;
            Ok(Self(file))
        })
    }

    /// The model's message, with all its weights in it.
    fn whole(&self) -> Result<tensor_onnx::proto::ModelProto> {
        let mut file = self.0.clone();
        file.embed_external_data()?;
        file.read_whole()
    }
}

#[pymethods]
impl File {
    #[new]
    fn new(py: Python<'_>, origin: Origin) -> PyResult<Self> {
        let open = || match origin {
            Origin::Bytes(bytes) => ModelFile::from_bytes(bytes),
            Origin::Path(path) => ModelFile::open(path),
        };
        long_call(py, open).map(Self)
    }

    #[staticmethod]
    fn parse(py: Python<'_>, text: &str) -> PyResult<Self> {
        call(py, || toolkit::parse(text)).map(|proto| Self(proto.into()))
    }

    fn text(&self, py: Python<'_>) -> PyResult<String> {
        let (whole, mut text) = (call(py, || self.whole())?, Vec::new());
        py.detach(|| toolkit::print(&whole, &mut text))?;
        Ok(String::from_utf8_lossy(&text).into())
    }

    fn bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        call(py, || Ok(self.whole()?.encode_to_vec()))
    }

    fn save(&self, py: Python<'_>, path: PathBuf, data: Option<&str>) -> PyResult<()> {
        call(py, || match data {
            Some(location) => self.0.save_with_external_data(path, location),
            None => self.0.save(path),
        })
    }

    fn check(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, || Ok(toolkit::check(&self.0).iter().map(ToString::to_string).collect()))
    }

    fn cost(&self, py: Python<'_>) -> PyResult<Cost> {
        let cost = call(py, || Ok(toolkit::cost(&self.0)))?;
        Ok((cost.parameters, cost.bytes, cost.flops, cost.is_lower_bound, cost.operators))
    }

    fn simplify(&self, py: Python<'_>) -> PyResult<Self> {
        self.changed(py, toolkit::simplify)
    }

    fn infer_shapes(&self, py: Python<'_>) -> PyResult<Self> {
        self.changed(py, toolkit::infer_shapes)
    }

    fn inline_functions(&self, py: Python<'_>) -> PyResult<Self> {
        self.changed(py, toolkit::inline_functions)
    }

    fn convert(&self, py: Python<'_>, opset: i64) -> PyResult<Self> {
        self.changed(py, |file| toolkit::convert(file, opset))
    }

    fn to_float16(&self, py: Python<'_>, excluded: Vec<String>) -> PyResult<Self> {
        self.changed(py, |file| toolkit::convert_to_f16(file, &texts(&excluded)))
    }

    fn fix_sizes(&self, py: Python<'_>, sizes: BTreeMap<String, usize>) -> PyResult<Self> {
        let sizes = Vec::from_iter(sizes.iter().map(|(name, &size)| (name.as_str(), size)));
        self.changed(py, |file| toolkit::fix_sizes(file, &sizes))
    }

    fn add_prefix(&self, py: Python<'_>, prefix: &str) -> PyResult<Self> {
        self.changed(py, |file| {
            toolkit::add_prefix(file, prefix);
            Ok(())
        })
    }

    fn with_initializers(&self, py: Python<'_>, values: BTreeMap<String, Bound<'_, Dense>>) -> PyResult<Self> {
        let values = files::tensors(values)?;
        self.changed(py, |file| file.set_initializers(&values))
    }

    fn extract(&self, py: Python<'_>, inputs: Vec<String>, outputs: Vec<String>) -> PyResult<Self> {
        long_call(py, || toolkit::extract(&self.0, &texts(&inputs), &texts(&outputs))).map(Self)
    }

    fn merge(&self, py: Python<'_>, next: &Self, links: Vec<(String, String)>) -> PyResult<Self> {
        let links = Vec::from_iter(links.iter().map(|(output, input)| (output.as_str(), input.as_str())));
        long_call(py, || toolkit::merge(&self.0, &next.0, &links)).map(Self)
    }

    fn quantize(
        &self,
        py: Python<'_>,
        bits: usize,
        excluded: Vec<String>,
        min_elements: usize,
        samples: Option<Vec<Bound<'_, PyDict>>>,
    ) -> PyResult<Self> {
        let read = |sample: &Bound<'_, PyDict>| -> PyResult<Vec<(String, Value)>> {
            sample.iter().map(|(name, object)| Ok((name.extract()?, crate::values::read(&object, || None)?))).collect()
        };
        let samples = samples.map(|samples| samples.iter().map(read).collect::<PyResult<Vec<_>>>()).transpose()?;
        self.changed(py, |file| {
            let calibrate =
                |samples: Vec<_>| toolkit::Calibration::new(file, &devices::cpu(), samples.into_iter().map(Ok));
            let mut options = toolkit::QuantizeOptions::default();
            options.calibration = samples.map(calibrate).transpose()?;
            (options.bits, options.excluded, options.min_elements) = (bits, excluded, min_elements);
            toolkit::quantize(file, &options)
        })
    }
}

#[derive(FromPyObject)]
pub enum Size {
    Fixed(usize),
    Named(String),
}

/// A model of what `function` does to inputs with these names, element types and shapes.
#[pyfunction]
pub fn export(
    function: &Bound<'_, PyAny>,
    inputs: Vec<(String, String, Vec<Size>)>,
    outputs: Vec<String>,
    weights: &Members,
) -> PyResult<File> {
    let mut symbols = BTreeMap::new();
    let (mut names, mut types) = (Vec::new(), Vec::new());
    for (name, dtype, shape) in inputs {
        let shape = shape.into_iter().map(|size| match size {
            Size::Fixed(size) => Dim::from(size),
            Size::Named(name) => symbols.entry(name).or_insert_with_key(|name| Dim::symbol(name)).clone(),
        });
        types.push(TensorType::new(arrays::dtype_named(&dtype)?, shape));
        names.push(name);
    }
    let mut raised = None;
    let graph = trace(&types, |inputs| {
        let results = function.call1((Vec::from_iter(inputs.iter().cloned().map(Dense::of)),));
        let results = results.and_then(|results| results.extract::<Vec<Bound<'_, Dense>>>());
        results.map(|results| results.iter().map(|dense| dense.get().var()).collect()).map_err(|error| {
            raised = Some(error);
            Error::Cancelled
        })
    });
    let graph = raised.map_or_else(|| graph.raise(), Err)?;
    let export = || tensor_onnx::export(&graph, &texts(&names), &texts(&outputs), &weights.0.module().state_dict()?);
    call(function.py(), export).map(File)
}
