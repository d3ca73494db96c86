//! From tensor's errors to Python's exceptions.

use pyo3::exceptions::{
    PyIndexError, PyMemoryError, PyNotImplementedError, PyRuntimeError, PyTimeoutError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::PyType;
use tensor_bindings::runtime::Failure;
use tensor_core::Error;

/// The built-in exception of an error's kind.
pub fn exception(error: Error) -> PyErr {
    let text = error.to_string();
    match error.root() {
        Error::Shape(_) | Error::Argument(_) | Error::Format(_) | Error::Limit(_) => PyValueError::new_err(text),
        Error::DType(_) => PyTypeError::new_err(text),
        Error::Index(_) => PyIndexError::new_err(text),
        Error::Unsupported(_) => PyNotImplementedError::new_err(text),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(text),
        Error::TimedOut(_) => PyTimeoutError::new_err(text),
        Error::Io { cause, .. } => std::io::Error::new(cause.kind(), text).into(),
        _ => PyRuntimeError::new_err(text),
    }
}

/// The exception that onnxruntime would raise.
pub fn runtime_exception(py: Python<'_>, failure: impl Into<Failure>) -> PyErr {
    let Failure { code, error } = failure.into();
    let class = || -> PyResult<Bound<'_, PyType>> {
        let classes = py.import("tensor_rs.onnxruntime.capi.onnxruntime_pybind11_state")?;
        Ok(classes.getattr(format!("{code:?}"))?.cast_into()?)
    };
    class().map_or_else(|other| other, |class| PyErr::from_type(class, error.to_string()))
}

/// `?` for tensor's results.
pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for tensor_core::Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}
