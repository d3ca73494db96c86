//! What goes in and out of a model: arrays, lists, dictionaries and `None`.

use numpy::PyUntypedArray;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use tensor_core::{DType, MapKey, Scalar, Tensor, Value};
use tensor_onnx::ValueType;

use crate::arrays;
use crate::errors::Raise;
use crate::tensor::Dense;

/// An input. `ty` gives its declared type, which matters only for what is not an array yet.
pub fn read<'a>(object: &Bound<'_, PyAny>, ty: impl FnOnce() -> Option<&'a ValueType>) -> PyResult<Value> {
    match object.cast::<PyUntypedArray>() {
        Ok(array) => arrays::read(array).map(Value::Tensor),
        Err(_) => read_as(object, ty().unwrap_or(&ValueType::Unknown)),
    }
}

fn read_as(object: &Bound<'_, PyAny>, ty: &ValueType) -> PyResult<Value> {
    if let Ok(dense) = object.cast::<Dense>() {
        return dense.get().tensor().map(Value::Tensor);
    }
    let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    match ty {
        _ if object.is_none() => Ok(Value::Optional(None)),
        ValueType::Optional(inner) => read_as(object, inner),
        ValueType::Sequence(item) if is_list => {
            object.try_iter()?.map(|object| read(&object?, || Some(item))).collect::<PyResult<_>>().map(Value::Sequence)
        }
        // onnxruntime takes a list of one dictionary for that dictionary.
        ValueType::Map(..) if is_list && object.len()? == 1 => read_as(&object.get_item(0)?, ty),
        ValueType::Map(_, value) if object.is_instance_of::<PyDict>() => {
            let entries =
                object.cast::<PyDict>()?.iter().map(|(key, item)| Ok((read_key(&key)?, read_entry(&item, value)?)));
            entries.collect::<PyResult<_>>().map(Value::Map)
        }
        ValueType::Sequence(_) | ValueType::Map(..) => {
            Err(PyTypeError::new_err(format!("expected {ty}, but got {}", object.get_type().name()?)))
        }
        // What has an element type of its own keeps it.
        ValueType::Tensor { dtype: Some(dtype), .. } if !object.hasattr("__array__")? => as_array(object, Some(*dtype)),
        _ => as_array(object, None),
    }
}

fn as_array(object: &Bound<'_, PyAny>, dtype: Option<DType>) -> PyResult<Value> {
    let array = object.py().import("tensor_rs._dtypes")?.call_method1("as_array", (object, dtype.map(DType::name)))?;
    arrays::read(array.cast()?).map(Value::Tensor)
}

fn read_key(key: &Bound<'_, PyAny>) -> PyResult<MapKey> {
    key.extract().map(MapKey::String).or_else(|_| key.extract().map(MapKey::Int))
}

fn read_entry(item: &Bound<'_, PyAny>, ty: &ValueType) -> PyResult<Value> {
    match (ty, item.extract::<f64>()) {
        (ValueType::Tensor { dtype: Some(dtype), .. }, Ok(number)) if dtype.is_float() => {
            Tensor::from_scalars([number], *dtype, &[]).map(Value::Tensor).raise()
        }
        _ => read_as(item, ty),
    }
}

/// An output. `convert` makes an object of each tensor, but for the single values in a map.
pub fn write<'py>(
    py: Python<'py>,
    value: Value,
    convert: &impl Fn(Tensor) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Sequence(items) => {
            items.into_iter().map(|item| write(py, item, convert)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Map(entries) => {
            let map = PyDict::new(py);
            for (key, item) in entries {
                let item = match item {
                    Value::Tensor(tensor) if tensor.rank() == 0 => single(py, &tensor)?,
                    Value::Tensor(tensor) => convert(tensor_bindings::runtime::exclusive(tensor).raise()?)?,
                    other => write(py, other, convert)?,
                };
                match key {
                    MapKey::Int(number) => map.set_item(number, item)?,
                    MapKey::String(text) => map.set_item(text, item)?,
                }
            }
            Ok(map.into_any())
        }
        Value::Optional(None) => Ok(py.None().into_bound(py)),
        Value::Optional(Some(inner)) => write(py, *inner, convert),
        other => convert(other.into_tensor().raise()?),
    }
}

fn single<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    match tensor.dtype() {
        DType::F32 => tensor.item::<f32>().raise()?.into_bound_py_any(py),
        DType::String => tensor.to_strings().raise()?.remove(0).into_bound_py_any(py),
        _ => match tensor.to_scalars().raise()?[0] {
            Scalar::Bool(flag) => flag.into_bound_py_any(py),
            Scalar::Int(number) => number.into_bound_py_any(py),
            Scalar::UInt(number) => number.into_bound_py_any(py),
            Scalar::Float(number) => number.into_bound_py_any(py),
        },
    }
}
