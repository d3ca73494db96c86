//! Calls of the operations in `tensor-bindings`.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple};
use tensor_bindings::library::{self, Argument, Arguments, Signature};
use tensor_core::{Result, Scalar, Tensor};

use crate::calls::call;
use crate::devices;
use crate::tensor::{Dense, Sparse};

/// Lists nest no deeper than this in any operation, so one that holds itself is refused.
const MAX_DEPTH: usize = 4;

fn argument(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Argument> {
    Ok(if let Ok(dense) = object.cast::<Dense>() {
        Argument::Dense(dense.get().var())
    } else if object.is_none() {
        Argument::Absent
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Argument::Number(Scalar::Bool(flag.is_true()))
    } else if object.is_instance_of::<PyInt>() {
        let number = object.extract().map(Scalar::Int).or_else(|_| object.extract().map(Scalar::UInt));
        Argument::Number(number.map_err(|_| PyOverflowError::new_err("an integer must fit 64 bits"))?)
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Argument::Number(Scalar::Float(number.value()))
    } else if object.is_instance_of::<PyString>() {
        Argument::Text(object.extract()?)
    } else if depth >= MAX_DEPTH {
        Argument::Other
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        Argument::List(object.try_iter()?.map(|item| argument(&item?, depth + 1)).collect::<PyResult<_>>()?)
    } else if let Ok(sparse) = object.cast::<Sparse>() {
        Argument::Sparse(sparse.get().0.clone())
    } else {
        // NumPy's arrays and numbers, and the like.
        argument(&object.py().import("tensor_rs._tensor")?.call_method1("as_argument", (object,))?, depth + 1)?
    })
}

fn arguments(objects: &Bound<'_, PyTuple>) -> PyResult<Vec<Argument>> {
    objects.iter().map(|object| argument(&object, 0)).collect()
}

/// Runs `body` on the arguments of the operation `name`.
pub fn operate<R: Send>(
    name: &str,
    objects: &Bound<'_, PyTuple>,
    body: impl FnOnce(&mut Arguments) -> Result<R> + Send,
) -> PyResult<R> {
    let values = arguments(objects)?;
    call(objects.py(), || Arguments::with(name, values, body))
}

fn result(py: Python<'_>, value: Argument, operand: Option<&Tensor>) -> PyResult<Py<PyAny>> {
    match value {
        Argument::Dense(var) => {
            let is_view = operand.zip(var.tensor().ok()).is_some_and(|(operand, new)| operand.shares_memory(new));
            Dense::viewing(var, is_view).into_py_any(py)
        }
        Argument::Sparse(sparse) => Sparse(sparse).into_py_any(py),
        Argument::List(items) => {
            items.into_iter().map(|item| result(py, item, operand)).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
        }
        _ => Err(PyTypeError::new_err("an operation gave no tensor")),
    }
}

/// Applies an operation to the tensor, or the list of them, that is the first argument.
#[pyfunction(signature = (name, *objects))]
pub fn dense(name: &str, objects: &Bound<'_, PyTuple>) -> PyResult<Py<PyAny>> {
    let first = objects.get_item(0)?;
    // A parameter is a tensor of its own, whatever it starts from.
    let operand =
        first.cast::<Dense>().ok().filter(|_| name != "parameter").and_then(|dense| dense.get().tensor().ok());
    result(objects.py(), operate(name, objects, |args| library::arrays::dense(name, args))?, operand.as_ref())
}

/// Makes a sparse tensor, or applies an operation to the one that is the first argument.
#[pyfunction(signature = (name, *objects))]
pub fn sparse(name: &str, objects: &Bound<'_, PyTuple>) -> PyResult<Py<PyAny>> {
    result(objects.py(), operate(name, objects, |args| library::sparse(name, args))?, None)
}

/// Makes a tensor. The arguments start with its element type.
#[pyfunction(signature = (name, device, *objects))]
pub fn create(name: &str, device: &str, objects: &Bound<'_, PyTuple>) -> PyResult<Dense> {
    operate(name, objects, |args| library::create(name, &devices::device(device)?, args)).map(Dense::of)
}

/// A loss, of a prediction and a target.
#[pyfunction(signature = (name, *objects))]
pub fn loss(name: &str, objects: &Bound<'_, PyTuple>) -> PyResult<Dense> {
    operate(name, objects, |args| library::loss(name, args)).map(Dense::of)
}

/// Restarts this thread's stream of random numbers.
#[pyfunction]
pub fn manual_seed(seed: u64) {
    tensor_autograd::manual_seed(seed);
}

type Parameter = (&'static str, &'static str, &'static str);

/// The name, documentation, parameters and result of each method of a dense or a sparse tensor.
#[pyfunction]
pub fn signatures(is_sparse: bool) -> Vec<(&'static str, &'static str, Vec<Parameter>, &'static str)> {
    let methods = if is_sparse {
        library::sparse_methods()
    } else {
        [library::dense_methods(), library::arrays::methods()].concat()
    };
    let row = |method: &Signature| (method.name, method.doc, method.parameters.to_vec(), method.result);
    methods.into_iter().map(row).collect()
}
