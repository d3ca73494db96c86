//! The tensors that Python holds. `Tensor` is a subclass of [`Dense`], and `SparseTensor` keeps a [`Sparse`].

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use numpy::PyUntypedArray;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{IntoPyObjectExt, ffi};
use tensor_autograd::is_recording;
use tensor_autograd::prelude::*;
use tensor_bindings::library::{Shared, shared};
use tensor_bindings::lock;
use tensor_bindings::runtime::exclusive;
use tensor_core::ops::{Slice, Subscript};
use tensor_core::{Dim, Error};
use tensor_sparse::SparseTensor;

use crate::calls::call;
use crate::errors::Raise;
use crate::{arrays, devices};

#[pyclass(frozen, subclass, module = "tensor_rs._native")]
pub struct Dense {
    pub cell: Shared<Var>,
    /// Whether an operation gave it as a view of its operand, so that a write to it may be meant for that one.
    is_view: AtomicBool,
}

impl Dense {
    pub fn of(value: impl Into<Var>) -> Self {
        Self::viewing(value.into(), false)
    }

    pub fn viewing(value: Var, is_view: bool) -> Self {
        Self { cell: shared(value), is_view: is_view.into() }
    }

    pub fn var(&self) -> Var {
        lock(&self.cell).clone()
    }

    pub fn tensor(&self) -> PyResult<Tensor> {
        lock(&self.cell).tensor().cloned().raise()
    }
}

/// A part of a key, as `_indexing.py` writes it. Text is `"..."`, and `None` is a new axis.
#[derive(FromPyObject)]
enum Part<'py> {
    Tensor(Bound<'py, Dense>),
    At(i64),
    Slice(Option<i64>, Option<i64>, i64),
    Ellipsis(#[expect(dead_code)] String),
}

/// The key that `parts` spell, with each tensor as `convert` gives it.
fn key<T>(parts: Vec<Option<Part>>, convert: impl Fn(&Dense) -> PyResult<T>) -> PyResult<Vec<Subscript<T>>> {
    let subscript = |part: Option<Part>| {
        Ok(match part {
            None => Subscript::NewAxis,
            Some(Part::Tensor(dense)) => Subscript::Tensor(convert(dense.get())?),
            Some(Part::At(position)) => Subscript::At(position),
            Some(Part::Slice(start, end, step)) => Slice::new(start, end).step(step).into(),
            Some(Part::Ellipsis(_)) => Subscript::Ellipsis,
        })
    };
    parts.into_iter().map(subscript).collect()
}

#[pymethods]
impl Dense {
    /// The same tensor, as an object of a subclass.
    #[new]
    fn new(other: &Self) -> Self {
        Self { cell: other.cell.clone(), is_view: other.is_view.load(Ordering::Relaxed).into() }
    }

    /// The size of each axis. While a function is exported, a size that may vary is its name.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let size =
            |size: Dim| size.known().map_or_else(|| size.to_string().into_py_any(py), |size| size.into_py_any(py));
        let sizes = lock(&self.cell).dims().raise()?;
        PyTuple::new(py, sizes.into_iter().map(size).collect::<PyResult<Vec<_>>>()?)
    }

    /// `"cpu"` or `"gpu"`.
    #[getter]
    fn device(&self) -> &'static str {
        lock(&self.cell).tensor().map_or("cpu", |tensor| devices::name(tensor.device()))
    }

    /// Whether gradients flow back through it.
    #[getter]
    fn requires_grad(&self) -> bool {
        lock(&self.cell).requires_grad()
    }

    #[getter]
    fn _dtype(&self) -> PyResult<&'static str> {
        Ok(lock(&self.cell).element_type().raise()?.name())
    }

    /// Whether it is a parameter whose steps its maker would see, which a module's view of one is not.
    #[getter]
    fn _is_own(&self) -> bool {
        self.requires_grad() && !self.is_view.load(Ordering::Relaxed)
    }

    fn _to(&self, py: Python<'_>, device: &str) -> PyResult<Self> {
        let value = self.var();
        call(py, || value.beside(&Tensor::scalar(0u8).to(&devices::device(device)?)?.into())).map(Self::of)
    }

    /// The same value, as a tensor that may be written to.
    fn _copy(&self) -> Self {
        Self::of(self.var())
    }

    /// A row-major copy of the elements, as an array or as their bytes.
    fn _numpy<'py>(&self, py: Python<'py>, as_bytes: bool) -> PyResult<Bound<'py, PyAny>> {
        let tensor = self.tensor()?;
        if as_bytes {
            return call(py, || tensor.to_bytes())?.into_bound_py_any(py);
        }
        arrays::write(py, call(py, || exclusive(tensor))?)
    }

    /// Fails if a write would be lost, or would make a gradient wrong.
    fn _check_write(&self) -> PyResult<()> {
        let mut var = lock(&self.cell);
        let refusal = if var.requires_grad() && is_recording() {
            "a tensor that gradients flow through cannot be written to: use `where` or `scatter`, or write within `no_grad()`"
        } else if self.is_view.load(Ordering::Relaxed)
            && var.tensor_mut().is_ok_and(|view| view.raw_mut::<u8>().is_err())
        {
            "a write to this view would not change the tensor that it came from: write to that one with a single index, \
             as in `x[0, 1] = 2`, or to a `copy()` of the view"
        } else {
            return Ok(());
        };
        Err(Error::Argument(refusal.into())).raise()
    }

    /// The part that a key picks.
    fn _at(&self, py: Python<'_>, parts: Vec<Option<Part>>) -> PyResult<Self> {
        let (whole, key) = (self.var(), key(parts, |dense| Ok(dense.var()))?);
        let part = call(py, || whole.at(key))?;
        let is_view = whole.tensor().is_ok_and(|whole| part.tensor().is_ok_and(|part| whole.shares_memory(part)));
        Ok(Self::viewing(part, is_view))
    }

    /// Writes `value` to the part that a key picks. If gradients flow through the value, the tensor takes its history.
    fn _assign(&self, py: Python<'_>, parts: Vec<Option<Part>>, value: &Self) -> PyResult<()> {
        if value.requires_grad() && is_recording() {
            let (whole, key, value) = (self.var(), key(parts, |dense| Ok(dense.var()))?, value.var());
            let written = call(py, || whole.with_at(key, value.beside(&whole)))?;
            *lock(&self.cell) = written;
        } else {
            let (key, value) = (key(parts, Self::tensor)?, value.tensor()?);
            call(py, || {
                let mut var = lock(&self.cell);
                let whole = var.tensor_mut()?;
                *whole = whole.clone();
                whole.assign_at(key, value.to(whole.device()))
            })?;
        }
        self.is_view.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Lends the elements, to read only. They stay as they are, since a write to the tensor then copies it first.
    ///
    /// # Safety
    /// Only Python calls this, with a view to fill.
    unsafe fn __getbuffer__(this: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let asks = |flag: c_int| flags & flag == flag;
        let mut tensor = this.get().tensor()?;
        let (Some(format), false) = (buffer_format(tensor.dtype()), asks(ffi::PyBUF_WRITABLE)) else {
            return Err(PyBufferError::new_err("a tensor lends only NumPy's own types, and only to read: use numpy()"));
        };
        if asks(ffi::PyBUF_F_CONTIGUOUS) && tensor.rank() > 1 {
            return Err(PyBufferError::new_err("a tensor is not lent in Fortran's order"));
        }
        let takes_strides = asks(ffi::PyBUF_STRIDES)
            && ![ffi::PyBUF_C_CONTIGUOUS, ffi::PyBUF_F_CONTIGUOUS, ffi::PyBUF_ANY_CONTIGUOUS].into_iter().any(asks);
        if !tensor.device().uses_host_memory() || !(takes_strides || tensor.layout().is_contiguous()) {
            tensor = call(this.py(), || exclusive(tensor))?;
        }
        let size = tensor.dtype().size();
        let first = tensor.raw::<u8>().raise()?.as_ptr().wrapping_add(tensor.layout().offset() * size);
        let mut loan = Box::new(Loan {
            shape: tensor.shape().iter().map(|&count| count as isize).collect(),
            strides: tensor.layout().strides().iter().map(|stride| stride * size as isize).collect(),
            tensor,
        });
        let filled = ffi::Py_buffer {
            buf: first.cast_mut().cast(),
            obj: this.into_ptr(),
            len: (loan.tensor.len() * size) as isize,
            itemsize: size as isize,
            readonly: 1,
            ndim: if asks(ffi::PyBUF_ND) { loan.shape.len() as c_int } else { 1 },
            format: if asks(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { null_mut() },
            shape: if asks(ffi::PyBUF_ND) { loan.shape.as_mut_ptr() } else { null_mut() },
            strides: if asks(ffi::PyBUF_STRIDES) { loan.strides.as_mut_ptr() } else { null_mut() },
            suboffsets: null_mut(),
            internal: Box::into_raw(loan).cast(),
        };
        // SAFETY: Python passes a view to fill.
        unsafe { view.write(filled) };
        Ok(())
    }

    /// # Safety
    /// Only Python calls this, with a view that `__getbuffer__` filled.
    unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
        // SAFETY: `__getbuffer__` filled this view, and Python releases it once.
        drop(unsafe { Box::from_raw((*view).internal.cast::<Loan>()) });
    }
}

/// What a lent buffer points into.
struct Loan {
    tensor: Tensor,
    shape: Vec<isize>,
    strides: Vec<isize>,
}

/// A type in the spelling of Python's `struct`.
fn buffer_format(dtype: DType) -> Option<&'static CStr> {
    // NumPy's `int64` is `long` wherever that has 64 bits.
    let is_long = size_of::<std::ffi::c_long>() == 8;
    Some(match dtype {
        DType::F64 => c"d",
        DType::F32 => c"f",
        DType::F16 => c"e",
        DType::I64 if is_long => c"l",
        DType::I64 => c"q",
        DType::I32 => c"i",
        DType::I16 => c"h",
        DType::I8 => c"b",
        DType::U64 if is_long => c"L",
        DType::U64 => c"Q",
        DType::U32 => c"I",
        DType::U16 => c"H",
        DType::U8 => c"B",
        DType::Bool => c"?",
        DType::Complex64 => c"Zf",
        DType::Complex128 => c"Zd",
        _ => return None,
    })
}

/// A tensor that reads an array in place, or has a copy of it.
#[pyfunction]
pub fn from_array(array: &Bound<'_, PyUntypedArray>, copies: bool) -> PyResult<Dense> {
    let tensor = arrays::read(array)?.to(&devices::cpu()).raise()?;
    Ok(Dense::of(if copies { call(array.py(), || exclusive(tensor)?.to(&devices::cpu()))? } else { tensor }))
}

/// The inverse of `_numpy(True)`.
#[pyfunction]
pub fn from_bytes(bytes: &[u8], dtype: &str, shape: Vec<usize>) -> PyResult<Dense> {
    Tensor::from_bytes(bytes, arrays::dtype_named(dtype)?, &shape).raise()?.to(&devices::cpu()).map(Dense::of).raise()
}

#[pyclass(frozen, module = "tensor_rs._native")]
pub struct Sparse(pub SparseTensor<Var>);

#[pymethods]
impl Sparse {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    #[getter]
    fn nnz(&self) -> usize {
        self.0.nnz()
    }
}
