//! Ways to make a tensor. Each gives one on the host; [`Tensor::to`] moves it.

use super::layout::element_count;
use crate::backend::Buffer;
use crate::error::ensure;
use crate::storage::SharedBytes;
use crate::{DType, Device, Element, Error, Result, Scalar, Tensor};

/// The bytes that a dense tensor takes.
#[inline]
pub(crate) fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    element_count(shape)?.checked_mul(dtype.size()).ok_or(Error::OutOfMemory { bytes: usize::MAX })
}

fn string_bytes<'a>(strings: impl IntoIterator<Item = &'a String>) -> usize {
    strings.into_iter().fold(0, |bytes, text| bytes.saturating_add(size_of::<String>() + text.len()))
}

/// Copies of the strings that `picked` lists, if there is room: one long string may be picked any number of times.
pub(crate) fn pick_strings<'a, I: ExactSizeIterator<Item = &'a String>>(picked: impl Fn() -> I) -> Result<Vec<String>> {
    crate::limits::check_room((picked().len() as u64).saturating_mul(size_of::<String>() as u64))?;
    crate::limits::check_room(string_bytes(picked()) as u64)?;
    Ok(picked().cloned().collect())
}

fn check_count(count: usize, shape: &[usize]) -> Result<()> {
    let needed = element_count(shape)?;
    ensure!(count == needed, Shape, "the shape {shape:?} needs {needed} elements, but got {count}");
    Ok(())
}

/// `value`, unless an integer type would wrap or saturate it.
fn in_range(value: Scalar, dtype: DType) -> Result<Scalar> {
    if dtype.is_integer() {
        let whole = match value {
            Scalar::Float(value) => (!value.is_nan()).then_some(value as i128),
            exact => Some(exact.to_i128()),
        };
        let (low, high) = dtype.limits();
        let fits = whole.is_some_and(|whole| (low.to_i128()..=high.to_i128()).contains(&whole));
        ensure!(fits, DType, "{value} is out of the range of {dtype}, {low} to {high}");
    }
    Ok(value)
}

pub(crate) fn check_bytes(count: usize, dtype: DType, shape: &[usize]) -> Result<()> {
    ensure!(dtype != DType::String, DType, "a string tensor cannot be made from bytes");
    let needed = byte_count(dtype, shape)?;
    ensure!(count == needed, Shape, "{dtype}{shape:?} needs {needed} bytes, but got {count}");
    Ok(())
}

impl Tensor {
    /// Takes over `elements`, which are in row-major order, without copying.
    pub fn from_vec<T: Element>(elements: Vec<T>, shape: &[usize]) -> Result<Self> {
        check_count(elements.len(), shape)?;
        let buffer = Buffer::within_limits(size_of_val(elements.as_slice()), || Ok(Buffer::adopt(elements)))?;
        Ok(Self::over(buffer, T::DTYPE, shape))
    }

    /// Copies `elements`, which are in row-major order.
    pub fn from_slice<T: Element>(elements: &[T], shape: &[usize]) -> Result<Self> {
        check_count(elements.len(), shape)?;
        Self::from_bytes(bytemuck::cast_slice(elements), T::DTYPE, shape)
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(elements: impl Into<Vec<T>>) -> Self {
        let elements = elements.into();
        let len = elements.len();
        Self::over(Buffer::adopt(elements), T::DTYPE, &[len])
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::over(Buffer::adopt(vec![value]), T::DTYPE, &[])
    }

    /// A tensor of strings, in row-major order.
    pub fn from_strings(strings: Vec<String>, shape: &[usize]) -> Result<Self> {
        check_count(strings.len(), shape)?;
        let buffer = Buffer::within_limits(string_bytes(&strings), || Ok(Buffer::from_strings(strings)))?;
        Ok(Self::over(buffer, DType::String, shape))
    }

    /// Copies little-endian elements in row-major order. Types narrower than a byte come one to a byte.
    pub fn from_bytes(bytes: &[u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        check_bytes(bytes.len(), dtype, shape)?;
        Self::read_by(dtype, shape, |target| {
            target.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// A row-major tensor whose bytes `read` writes, all of them, in the form that [`Tensor::from_bytes`] takes.
    pub(crate) fn read_by(dtype: DType, shape: &[usize], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        ensure!(dtype != DType::String, DType, "a string tensor cannot be made from bytes");
        let mut outcome = Ok(());
        let tensor = Self::filled_by(dtype, shape, |target| {
            outcome = read(target);
            match dtype.bits() {
                _ if dtype == DType::Bool => target.iter_mut().for_each(|byte| *byte = (*byte).min(1)),
                bits @ ..8 => target.iter_mut().for_each(|byte| *byte &= (1 << bits) - 1),
                _ => {}
            }
        })?;
        outcome.map(|()| tensor)
    }

    /// As [`Tensor::from_bytes`], but points into `bytes` if they are aligned for the type.
    pub(crate) fn from_shared(bytes: SharedBytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        check_bytes(bytes.as_ref().len(), dtype, shape)?;
        if bytes.suits(dtype) {
            return Ok(Self::over(Buffer::shared(bytes), dtype, shape));
        }
        Self::from_bytes(bytes.as_ref(), dtype, shape)
    }

    /// For backends: a row-major tensor over the start of `buffer`, which is memory of `device`.
    pub fn from_buffer(buffer: Buffer, dtype: DType, shape: &[usize], device: &Device) -> Result<Self> {
        check_bytes(buffer.capacity().min(byte_count(dtype, shape)?), dtype, shape)?;
        let is_its_kind = buffer.is_foreign() != device.backend().uses_host_memory();
        ensure!(is_its_kind, Device, "the buffer is not memory of {device:?}");
        Ok(Self { device: device.clone(), ..Self::over(buffer, dtype, shape) })
    }

    /// Casts `values`, which are in row-major order, to any real type.
    pub fn from_scalars(values: impl IntoIterator<Item: Into<Scalar>>, dtype: DType, shape: &[usize]) -> Result<Self> {
        ensure!(dtype.is_real(), DType, "a {dtype} tensor cannot be made from numbers");
        let (mut values, mut count) = (values.into_iter(), 0);
        let tensor = Self::filled_by(dtype, shape, |target| {
            for (cell, value) in target.chunks_exact_mut(dtype.size()).zip(&mut values) {
                cell.copy_from_slice(&value.into().to_bits(dtype).to_le_bytes()[..cell.len()]);
                count += 1;
            }
        })?;
        check_count(count + usize::from(values.next().is_some()), shape)?;
        Ok(tensor)
    }

    /// Calls `element` with each index, in row-major order.
    pub fn from_fn<T: Element>(shape: &[usize], mut element: impl FnMut(&[usize]) -> T) -> Result<Self> {
        let mut index = vec![0; shape.len()];
        let values = (0..element_count(shape)?).map(|_| {
            let value = element(&index);
            for (slot, &size) in index.iter_mut().zip(shape).rev() {
                *slot = (*slot + 1) % size;
                if *slot != 0 {
                    break;
                }
            }
            value
        });
        Self::from_scalars(values, T::DTYPE, shape)
    }

    /// Every element is `value`. An integer type drops its fraction, and must hold the rest.
    pub fn full(shape: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        ensure!(dtype.is_real(), DType, "a {dtype} tensor cannot be filled with a number");
        let cell = in_range(value.into(), dtype)?.to_bits(dtype).to_le_bytes();
        Self::filled_by(dtype, shape, |target| {
            // Doubling the filled part runs at the speed of `memcpy` for any element size.
            let mut filled = dtype.size().min(target.len());
            target[..filled].copy_from_slice(&cell[..filled]);
            while filled < target.len() {
                let more = filled.min(target.len() - filled);
                target.copy_within(..more, filled);
                filled += more;
            }
        })
    }

    /// Every element is 0.
    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(shape, 0, dtype)
    }

    /// Every element is 1.
    pub fn ones(shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(shape, 1, dtype)
    }

    /// The identity matrix.
    pub fn eye(size: usize, dtype: DType) -> Result<Self> {
        let count = element_count(&[size, size])?;
        Self::from_scalars((0..count).map(|at| at % (size + 1) == 0), dtype, &[size, size])
    }

    /// From `start` up to but not including `end`, `step` apart.
    pub fn arange<T: Element>(start: T, end: T, step: T) -> Result<Self> {
        let [start, end, step]: [Scalar; 3] = [start.into(), end.into(), step.into()];
        let steps = ((end.to_f64() - start.to_f64()) / step.to_f64()).ceil();
        ensure!(steps.is_finite(), Argument, "cannot count from {start} to {end} by {step}");
        if T::DTYPE.is_float() {
            let values = (0..steps as usize).map(|i| start.to_f64() + i as f64 * step.to_f64());
            return Self::from_scalars(values, T::DTYPE, &[steps as usize]);
        }
        let [start, end, step] = [start, end, step].map(Scalar::to_i128);
        let count = usize::try_from(((end - start + step - step.signum()) / step).max(0)).unwrap_or(usize::MAX);
        Self::from_scalars((0..count).map(|i| (start + i as i128 * step) as i64), T::DTYPE, &[count])
    }

    /// `count` evenly spaced values from `start` to `end`, both included. An integer type rounds them down.
    pub fn linspace(start: f64, end: f64, count: usize, dtype: DType) -> Result<Self> {
        let step = (end - start) / (count.max(2) - 1) as f64;
        let value = |i: usize| if i > 0 && i + 1 == count { end } else { start + i as f64 * step };
        let rounded = |value: f64| if dtype.is_integer() { value.floor() } else { value };
        for bound in [start, end] {
            in_range(rounded(bound).into(), dtype)?;
        }
        Self::from_scalars((0..count).map(value).map(rounded), dtype, &[count])
    }

    /// A row-major tensor whose bytes `fill` writes, all of them.
    pub(crate) fn filled_by(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut [u8])) -> Result<Self> {
        let bytes = byte_count(dtype, shape)?;
        let mut tensor = Self::over(Buffer::within_limits(bytes, || Buffer::host(bytes))?, dtype, shape);
        fill(&mut tensor.raw_mut::<u8>()?.0[..bytes]);
        Ok(tensor)
    }
}
