//! Between NumPy's arrays and tensors, without copies.

use std::ffi::c_int;
use std::ptr::null_mut;

use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList};
use tensor_core::{DType, Tensor};

use crate::errors::Raise;

/// The types that NumPy itself has, with their kinds there. Those that `ml_dtypes` adds go by their names.
const BUILT_IN: [(DType, u8); 14] = [
    (DType::F32, b'f'),
    (DType::I64, b'i'),
    (DType::F64, b'f'),
    (DType::F16, b'f'),
    (DType::I32, b'i'),
    (DType::I16, b'i'),
    (DType::I8, b'i'),
    (DType::U64, b'u'),
    (DType::U32, b'u'),
    (DType::U16, b'u'),
    (DType::U8, b'u'),
    (DType::Bool, b'b'),
    (DType::Complex64, b'c'),
    (DType::Complex128, b'c'),
];

fn dtypes(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("tensor_rs._dtypes")
}

pub fn dtype_named(name: &str) -> PyResult<DType> {
    let found = DType::ALL.iter().copied().find(|dtype| dtype.name() == name);
    found.ok_or_else(|| PyTypeError::new_err(format!("there is no element type {name:?}")))
}

fn dtype_of(descriptor: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    let (kind, size) = (descriptor.kind(), descriptor.itemsize());
    match BUILT_IN.iter().find(|(dtype, known)| *known == kind && dtype.size() == size) {
        Some(&(dtype, _)) => Ok(dtype),
        None => dtype_named(dtypes(descriptor.py())?.call_method1("name_of", (descriptor,))?.extract()?),
    }
}

/// NumPy's form of an element type.
pub fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] = [const { PyOnceLock::new() }; DType::ALL.len()];

    let find = || Ok::<_, PyErr>(dtypes(py)?.call_method1("numpy_type", (dtype.name(),))?.cast_into()?.unbind());
    Ok(KNOWN[dtype as usize].get_or_try_init(py, find)?.bind(py).clone())
}

/// The memory of an array, from its lowest element to its highest.
struct Borrowed {
    _array: Py<PyUntypedArray>,
    start: usize,
    len: usize,
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range lies within the array's memory, which NumPy neither frees nor moves while there is a
        // reference to the array. As with NumPy's own functions, no thread may write to an array that a call reads.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.start), self.len) }
    }
}

/// A tensor that reads `array` in place, whatever its strides.
pub fn read(array: &Bound<'_, PyUntypedArray>) -> PyResult<Tensor> {
    let (descriptor, shape) = (array.dtype(), array.shape());
    if b"OUST".contains(&descriptor.kind()) {
        return read_strings(array);
    }
    let dtype = dtype_of(&descriptor)?;
    if shape.contains(&0) {
        return Tensor::from_bytes(&[], dtype, shape).raise();
    }
    let size = dtype.size() as isize;
    if descriptor.is_native_byteorder() == Some(false) || array.strides().iter().any(|stride| stride % size != 0) {
        return read(array.call_method1("astype", (self::descriptor(array.py(), dtype)?, "C"))?.cast()?);
    }
    let spans = shape.iter().zip(array.strides()).map(|(&count, &stride)| (count - 1) as isize * stride);
    let below = spans.clone().map(|span| span.min(0).unsigned_abs()).sum::<usize>();
    let len = spans.map(isize::unsigned_abs).sum::<usize>() + dtype.size();
    // SAFETY: the pointer is to a live array, and the GIL is held.
    let first = unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.expose_provenance();
    let memory = Borrowed { _array: array.clone().unbind(), start: first - below, len };
    let strides = Vec::from_iter(array.strides().iter().map(|stride| stride / size));
    Tensor::from_external(memory, dtype, shape, &strides, below / dtype.size()).raise()
}

/// As in onnxruntime, bytes are taken for UTF-8, and any other object stands for its `str`.
fn read_strings(array: &Bound<'_, PyUntypedArray>) -> PyResult<Tensor> {
    let items = array.call_method0("ravel")?.call_method0("tolist")?.cast_into::<PyList>()?;
    let text = |item: Bound<'_, PyAny>| match item.is_instance_of::<PyBytes>() {
        true => item.call_method0("decode")?.extract(),
        false => item.str()?.extract(),
    };
    Tensor::from_strings(items.iter().map(text).collect::<PyResult<_>>()?, array.shape()).raise()
}

/// Keeps the memory of an array that [`write`] made.
#[pyclass(frozen, module = "tensor_rs._native")]
struct Memory(#[expect(dead_code, reason = "it is only dropped")] Tensor);

/// An array that takes over the memory of an [exclusive](tensor_bindings::runtime::exclusive) tensor.
pub fn write(py: Python<'_>, mut tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    if tensor.dtype() == DType::String {
        let flat = py.import("numpy")?.call_method1("array", (tensor.to_strings().raise()?, "object"))?;
        return flat.call_method1("reshape", (tensor.shape(),));
    }
    let (descriptor, size) = (descriptor(py, tensor.dtype())?, tensor.dtype().size());
    let mut shape = Vec::from_iter(tensor.shape().iter().map(|&count| count as npy_intp));
    let (bytes, layout) = tensor.raw_mut::<u8>().raise()?;
    assert!(layout.is_contiguous(), "an exclusive tensor is row-major");
    // Given no memory, NumPy allocates its own.
    let data = if layout.is_empty() { null_mut() } else { bytes[layout.offset() * size..].as_mut_ptr() };
    let flags = if data.is_null() { 0 } else { NPY_ARRAY_WRITEABLE };
    let memory = (!data.is_null()).then(|| Bound::new(py, Memory(tensor))).transpose()?;
    // SAFETY: `data` holds `shape` in row-major order, and nothing else sees it. It stays where it is for as long as
    // `memory` does, which becomes the array's base. Both calls take over the references that they are given.
    unsafe {
        let (class, rank) = (get_type_object(py, NpyTypes::PyArray_Type), shape.len() as c_int);
        let (descriptor, shape) = (descriptor.into_dtype_ptr(), shape.as_mut_ptr());
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            descriptor,
            rank,
            shape,
            null_mut(),
            data.cast(),
            flags,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match memory.map(|memory| PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), memory.into_ptr())) {
            Some(-1) => Err(PyErr::fetch(py)),
            _ => Ok(array),
        }
    }
}
