//! Gradients, layers and optimisers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensor_autograd::nn::GraphModule;
use tensor_autograd::optim::{Optimizer, Schedule};
use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, Gradient, Gradients, checkpoint};
use tensor_bindings::library::{self, Shared, shared};
use tensor_bindings::lock;
use tensor_onnx::{Model, Options, toolkit};

use crate::calls::{call, long_call};
use crate::devices;
use crate::operations::operate;
use crate::tensor::Dense;
use crate::toolkit::File;

/// Turns this thread's recording on or off, and gives what it was.
#[pyfunction]
pub fn set_recording(is_on: bool) -> bool {
    let was_on = tensor_autograd::is_recording();
    tensor_autograd::set_recording(is_on);
    was_on
}

#[pyfunction]
pub fn is_recording() -> bool {
    tensor_autograd::is_recording()
}

/// Calls `function`, whose ops the backward pass will repeat.
#[pyfunction]
pub fn recomputed<'py>(function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    tensor_autograd::recomputed(|| function.call0())
}

/// The gradients of one backward pass.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Grads(Mutex<Gradients>);

#[pymethods]
impl Grads {
    #[new]
    fn new(py: Python<'_>, output: &Dense, seed: Option<&Dense>, retain: bool, differentiable: bool) -> PyResult<Self> {
        let (output, seed) = (output.var(), seed.map(Dense::var));
        long_call(py, || {
            let options = seed.into_iter().fold(Backward::default(), Backward::seed);
            let options = if retain { options.retain() } else { options };
            output.backward_with(if differentiable { options.differentiable() } else { options })
        })
        .map(|gradients| Self(gradients.into()))
    }

    /// A backward pass that calls `hook` with the name and the values of each gradient of `members`, as soon as it is
    /// complete. No layer of Python's has sparse ones.
    #[staticmethod]
    fn hooked(py: Python<'_>, output: &Dense, members: &Members, hook: Py<PyAny>) -> PyResult<Self> {
        let (output, mut raised) = (output.var(), None);
        let gradients = long_call(py, || {
            // These are clones, so that the hook finds the module unlocked.
            let own = |(name, parameter): (String, &Var)| (name, parameter.clone());
            let parameters = BTreeMap::from_iter(members.0.module().parameters().into_iter().map(own));
            output.backward_with_hook(Backward::default(), &parameters, |name, gradient| {
                raised = Python::attach(|py| hook.call1(py, (name, Dense::of(&gradient.values)))).err();
                raised.as_ref().map_or(Ok(()), |_| Err(tensor_core::Error::Argument("the hook failed".into())))
            })
        });
        raised.map_or(gradients, Err).map(|gradients| Self(gradients.into()))
    }

    #[staticmethod]
    fn empty() -> Self {
        Self(Mutex::default())
    }

    fn set(&self, py: Python<'_>, parameter: &Dense, values: &Dense) -> PyResult<()> {
        let (parameter, values) = (parameter.var(), values.tensor()?);
        call(py, || lock(&self.0).set(&parameter, Gradient { rows: None, values }))
    }

    fn get(&self, parameter: &Dense) -> Option<Dense> {
        let parameter = parameter.var();
        lock(&self.0).var(&parameter).cloned().map(Dense::of)
    }

    fn clip_norm(&self, py: Python<'_>, limit: f64) -> PyResult<f64> {
        call(py, || lock(&self.0).clip_norm(limit))
    }

    fn clip_value(&self, py: Python<'_>, limit: f64) -> PyResult<()> {
        call(py, || lock(&self.0).clip_value(limit))
    }

    /// Takes over the gradients of `other`, and adds them to these.
    fn accumulate(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        let more = std::mem::take(&mut *lock(&other.0));
        call(py, || lock(&self.0).accumulate(more))
    }
}

/// One of autograd's layers.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Block(Shared<dyn Layer + Send>);

#[pymethods]
impl Block {
    #[new]
    #[pyo3(signature = (name, *objects))]
    fn new(name: &str, objects: &Bound<'_, PyTuple>) -> PyResult<Self> {
        operate(name, objects, |args| library::layer(name, &devices::cpu(), args)).map(Self)
    }

    fn forward(&self, py: Python<'_>, x: &Dense) -> PyResult<Dense> {
        let x = x.var();
        long_call(py, || lock(&self.0).forward(&x)).map(Dense::of)
    }
}

/// An ONNX model, to train.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Graph {
    module: Shared<GraphModule>,
    #[pyo3(get)]
    inputs: Vec<String>,
    #[pyo3(get)]
    outputs: Vec<String>,
}

#[pymethods]
impl Graph {
    #[new]
    fn new(py: Python<'_>, file: &File, patterns: Vec<String>, outputs: Option<Vec<String>>) -> PyResult<Self> {
        long_call(py, || {
            let model = Model::new(&file.0, &devices::cpu(), &Options::default().precompile(false))?;
            let names = |infos: &[tensor_onnx::ValueInfo]| Vec::from_iter(infos.iter().map(|info| info.name.clone()));
            let outputs = outputs.unwrap_or_else(|| names(model.outputs()));
            let graph = model.trainable(&crate::toolkit::texts(&patterns), &crate::toolkit::texts(&outputs))?;
            Ok(Self {
                module: shared(GraphModule::new(graph, &devices::cpu())?),
                inputs: names(model.inputs()),
                outputs,
            })
        })
    }

    #[staticmethod]
    fn adapted(py: Python<'_>, lora: &Lora, outputs: Option<Vec<String>>) -> PyResult<Self> {
        long_call(py, || {
            let outputs = outputs.unwrap_or_else(|| lora.0.outputs());
            let module = GraphModule::new(lora.0.trainable(&crate::toolkit::texts(&outputs))?, &devices::cpu())?;
            Ok(Self { module: shared(module), inputs: lora.0.inputs(), outputs })
        })
    }

    fn set_recomputed(&self, py: Python<'_>, is_recomputed: bool) {
        py.detach(|| lock(&self.module).set_recomputed(is_recomputed));
    }

    fn run(&self, py: Python<'_>, inputs: Vec<Bound<'_, Dense>>) -> PyResult<Vec<Dense>> {
        let inputs = Vec::from_iter(inputs.iter().map(|input| input.get().var()));
        let outputs = long_call(py, || lock(&self.module).run(&Vec::from_iter(&inputs)))?;
        Ok(outputs.into_iter().map(Dense::of).collect())
    }
}

/// An ONNX model with adapters.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Lora(toolkit::Lora);

#[pymethods]
impl Lora {
    #[new]
    fn new(py: Python<'_>, file: &File, patterns: Vec<String>, rank: usize, alpha: f64, seed: u64) -> PyResult<Self> {
        let options = toolkit::LoraOptions::default().rank(rank).alpha(alpha).seed(seed);
        long_call(py, || toolkit::Lora::new(&file.0, &crate::toolkit::texts(&patterns), &options)).map(Self)
    }

    fn save_adapter(&self, py: Python<'_>, folder: PathBuf, graph: &Graph) -> PyResult<()> {
        call(py, || self.0.save_adapter(folder, &lock(&graph.module).state_dict()?))
    }

    fn merged(&self, py: Python<'_>, graph: &Graph) -> PyResult<File> {
        call(py, || self.0.merged(&lock(&graph.module).state_dict()?)).map(File)
    }
}

/// The layers and tensors that Python found in a module.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Members(pub library::Members);

#[pymethods]
impl Members {
    #[new]
    fn new(named: Vec<(String, Bound<'_, PyAny>)>) -> PyResult<Self> {
        let mut members = library::Members::default();
        for (name, member) in named {
            if let Ok(dense) = member.cast::<Dense>() {
                members.add(name, dense.get().cell.clone());
            } else if let Ok(block) = member.cast::<Block>() {
                members.add(name, block.get().0.clone());
            } else if let Ok(graph) = member.cast::<Graph>() {
                members.add(name, graph.get().module.clone());
            } else {
                return Err(PyTypeError::new_err(format!("{name} is no tensor and no layer")));
            }
        }
        Ok(Self(members))
    }

    fn train(&self, py: Python<'_>, is_training: bool) {
        py.detach(|| if is_training { self.0.module().train() } else { self.0.module().eval() });
    }

    fn set_trainable(&self, py: Python<'_>, pattern: &str, is_trained: bool) -> PyResult<()> {
        call(py, || self.0.module().set_trainable(pattern, is_trained))
    }

    fn to(&self, py: Python<'_>, device: &str) -> PyResult<()> {
        call(py, || self.0.module().move_to(&devices::device(device)?))
    }

    /// Each parameter as it is now, trained or not. A write to one would not reach the module, so it counts as a view.
    fn parameters(&self, py: Python<'_>) -> Vec<(String, Dense)> {
        let view = |(name, parameter): (String, &Var)| (name, Dense::viewing(parameter.clone(), true));
        py.detach(|| self.0.module().parameters().into_iter().map(view).collect())
    }

    fn state(&self, py: Python<'_>) -> PyResult<Vec<(String, Dense)>> {
        let state = call(py, || self.0.module().state_dict())?;
        Ok(state.into_iter().map(|(name, tensor)| (name, Dense::of(tensor))).collect())
    }

    fn load(&self, py: Python<'_>, state: BTreeMap<String, Bound<'_, Dense>>) -> PyResult<()> {
        let state = crate::files::tensors(state)?;
        call(py, || self.0.module().load_state_dict(&state))
    }

    /// Gives the names that are missing, unexpected and mismatched.
    fn load_partial(&self, py: Python<'_>, state: BTreeMap<String, Bound<'_, Dense>>) -> PyResult<[Vec<String>; 3]> {
        let state = crate::files::tensors(state)?;
        let unmatched = call(py, || self.0.module().load_partial(&state))?;
        Ok([unmatched.missing, unmatched.unexpected, unmatched.mismatched])
    }

    /// Writes a checkpoint or, with no optimiser, the weights alone.
    fn save_file(&self, py: Python<'_>, path: PathBuf, optimizer: Option<&Stepper>) -> PyResult<()> {
        call(py, || match optimizer {
            Some(optimizer) => checkpoint::save(path, &self.0.module(), &lock(&optimizer.0)),
            None => checkpoint::save_weights(path, &self.0.module()),
        })
    }

    fn load_file(&self, py: Python<'_>, path: PathBuf, optimizer: Option<&Stepper>) -> PyResult<()> {
        call(py, || match optimizer {
            Some(optimizer) => checkpoint::load(path, &mut self.0.module(), &mut lock(&optimizer.0)),
            None => checkpoint::load_weights(path, &mut self.0.module()),
        })
    }
}

/// An optimiser.
#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Stepper(Mutex<Optimizer>);

#[pymethods]
impl Stepper {
    /// `groups` has a pattern of names and other arguments of the method for each.
    #[new]
    fn new(name: &str, objects: &Bound<'_, PyTuple>, groups: Vec<(String, Bound<'_, PyTuple>)>) -> PyResult<Self> {
        let method = |objects| operate(name, objects, |args| library::method(name, args));
        let mut optimizer = Optimizer::new(method(objects)?);
        for (pattern, objects) in &groups {
            optimizer = optimizer.group(pattern, method(objects)?);
        }
        Ok(Self(optimizer.into()))
    }

    #[getter]
    fn steps(&self, py: Python<'_>) -> u64 {
        py.detach(|| lock(&self.0).steps())
    }

    /// Takes a step, with the learning rate times `factor`.
    fn step(&self, py: Python<'_>, members: &Members, gradients: &Grads, factor: f64) -> PyResult<()> {
        call(py, || {
            let (mut module, mut optimizer) = (members.0.module(), lock(&self.0));
            optimizer.set_schedule(Schedule::Linear { from: factor, to: factor, steps: 0 });
            optimizer.step(&mut module, &lock(&gradients.0))
        })
    }
}
