//! Making tensors, and reaching their elements.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

use ort_sys::ONNXTensorElementDataType;
use tensor_core::{DType, Error};

use crate::allocator::Allocator;
use crate::arguments::{Array, Choice, Lent, New, Out, Raw, Ref};
use crate::entry::entries;
use crate::memory::{CPU, MemoryInfo};
use crate::status::{Outcome, invalid};
use crate::types::{TensorInfo, dtype, element_type};
use crate::value::{Owner, Strings, Value, byte_count, check_is_whole_bytes};

fn empty_strings(shape: &[i64]) -> Outcome<Value> {
    let (count, mut items) = (byte_count(1, shape)?, Vec::new());
    items
        .try_reserve_exact(count)
        .map_err(|_| Error::OutOfMemory { bytes: count.saturating_mul(size_of::<Vec<u8>>()) })?;
    items.resize(count, Vec::new());
    Ok(Value::Strings(Arc::new(Strings { shape: shape.into(), items: Mutex::new(items) })))
}

fn over(data: *mut c_void, len: usize, shape: &[i64], code: Choice, owner: Owner) -> Outcome<Value> {
    let dtype = dtype(code)?;
    if dtype == DType::String {
        return Err(invalid(
            "strings cannot lie in the caller's memory: use CreateTensorAsOrtValue and FillStringTensor",
        ));
    }
    check_is_whole_bytes(dtype)?;
    match byte_count(dtype.size(), shape)? {
        bytes if len < bytes => {
            Err(invalid(format!("not enough space: {dtype}{shape:?} needs {bytes} bytes, but got {len}")))
        }
        1.. if data.is_null() => Err(invalid("the data is null")),
        bytes => Ok(Value::over(dtype, shape, data.cast(), bytes, owner)),
    }
}

entries! {
    fn CreateTensorAsOrtValue(allocator: Allocator, shape: Array<i64>, rank: usize, code: Choice, out: New<Value>) {
        let (dtype, shape) = (dtype(code)?, shape.of(rank)?);
        if dtype == DType::String {
            out.set(empty_strings(shape)?);
            return Ok(());
        }
        check_is_whole_bytes(dtype)?;
        let bytes = byte_count(dtype.size(), shape)?;
        let data = allocator.allocate(bytes)?.cast::<u8>();
        if bytes > 0 {
            // SAFETY: the memory is new, and has this size. A run may read it before the caller has written it.
            unsafe { data.write_bytes(0, bytes) };
        }
        out.set(Value::over(dtype, shape, data, bytes, Owner::Allocator(allocator)))
    }
    fn CreateTensorWithDataAsOrtValue(
        memory: Ref<MemoryInfo>, data: Raw<*mut c_void>, len: usize, shape: Array<i64>, rank: usize, code: Choice, out: New<Value>,
    ) {
        memory.check_is_host()?;
        out.set(over(data.0, len, shape.of(rank)?, code, Owner::Caller)?)
    }
    fn CreateTensorWithDataAndDeleterAsOrtValue(
        deleter: Allocator, data: Raw<*mut c_void>, len: usize, shape: Array<i64>, rank: usize, code: Choice, out: New<Value>,
    ) {
        out.set(over(data.0, len, shape.of(rank)?, code, Owner::Allocator(deleter))?)
    }
    fn IsTensor(value: Ref<Value>, out: Out<c_int>) {
        out.set(value.form().is_ok().into())
    }
    fn IsSparseTensor(_value: Ref<Value>, out: Out<c_int>) {
        out.set(0)
    }
    /// Generic code asks this of strings too. The address is then only good for knowing that it is not null.
    fn GetTensorMutableData(value: Ref<Value>, out: Out<*mut c_void>) {
        out.set(match &*value {
            Value::Strings(strings) => Arc::as_ptr(strings).cast_mut().cast(),
            other => other.dense()?.data.cast(),
        })
    }
    fn GetTensorData(value: Ref<Value>, out: Out<*const c_void>) {
        out.set(value.dense()?.data.cast_const().cast())
    }
    fn GetTensorSizeInBytes(value: Ref<Value>, out: Out<usize>) {
        out.set(value.dense()?.bytes)
    }
    fn TensorAt(value: Ref<Value>, index: Array<i64>, rank: usize, out: Out<*mut c_void>) {
        let (dense, index) = (value.dense()?, index.of(rank)?);
        let axes = index.iter().zip(&dense.shape);
        if rank != dense.shape.len() || axes.clone().any(|(at, &size)| !(0..size).contains(at)) {
            return Err(invalid(format!("the index {index:?} is not within the shape {:?}", dense.shape)));
        }
        let position = axes.fold(0, |position, (at, size)| position * size + at) as usize;
        out.set(dense.data.wrapping_add(position * dense.dtype.size()).cast())
    }
    fn GetTensorTypeAndShape(value: Ref<Value>, out: New<TensorInfo>) {
        let (dtype, shape) = value.form()?;
        out.set(TensorInfo::of(dtype, shape))
    }
    fn GetTensorElementTypeAndShapeDataReference(
        value: Ref<Value>, code: Out<ONNXTensorElementDataType>, sizes: Out<*const i64>, rank: Out<usize>,
    ) {
        let (dtype, shape) = value.form()?;
        code.set(element_type(Some(dtype)));
        sizes.set(if shape.is_empty() { std::ptr::null() } else { shape.as_ptr() });
        rank.set(shape.len())
    }
    fn GetTensorMemoryInfo(value: Ref<Value>, out: Lent<MemoryInfo>) {
        value.form()?;
        out.set(Some(&CPU))
    }
}
