//! The device's memory, and how kernels read and write the elements in it.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use tensor_core::backend::Buffer;
use tensor_core::{DType, Error, Result, Scalar, Tensor};

/// What a real backend would hold a driver's handle for.
pub struct Memory(RwLock<Vec<u8>>);

impl Memory {
    pub fn new(size: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(|_| Error::Device(format!("toy has no room for {size} bytes")))?;
        bytes.resize(size, 0);
        Ok(Self(RwLock::new(bytes)))
    }

    pub fn of(buffer: &Buffer) -> Result<&Self> {
        buffer.handle().ok_or_else(|| Error::Device("the buffer belongs to another backend".into()))
    }

    pub fn bytes(&self) -> RwLockReadGuard<'_, Vec<u8>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn bytes_mut(&self) -> RwLockWriteGuard<'_, Vec<u8>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The bits of one element of any type. Copies move these, so they work for types that have no arithmetic too.
pub type Bits = u128;

pub fn decode(dtype: DType, bits: Bits) -> Scalar {
    Scalar::from_bits(dtype, bits as u64)
}

pub fn encode(dtype: DType, value: Scalar) -> Bits {
    value.to_bits(dtype).into()
}

/// The elements at some positions of a tensor's buffer.
pub fn load(tensor: &Tensor, positions: impl IntoIterator<Item = usize>) -> Result<Vec<Bits>> {
    let (bytes, size) = (Memory::of(tensor.buffer())?.bytes(), tensor.dtype().size());
    let element = |at: usize| bytes[at * size..][..size].iter().rfold(0, |bits, &byte| bits << 8 | Bits::from(byte));
    Ok(positions.into_iter().map(element).collect())
}

/// A tensor's elements, broadcast to `shape`, in row-major order. This is where any strides are dealt with.
pub fn load_all(tensor: &Tensor, shape: &[usize]) -> Result<Vec<Bits>> {
    load(tensor, tensor.layout().broadcast(shape).positions())
}

/// Writes elements to some positions of a tensor's buffer.
pub fn store(tensor: &Tensor, elements: impl IntoIterator<Item = (usize, Bits)>) -> Result<()> {
    let (mut bytes, size) = (Memory::of(tensor.buffer())?.bytes_mut(), tensor.dtype().size());
    for (at, bits) in elements {
        bytes[at * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }
    Ok(())
}

/// Writes all of a tensor's elements, which come in row-major order.
pub fn store_all(tensor: &Tensor, elements: impl IntoIterator<Item = Bits>) -> Result<()> {
    store(tensor, tensor.layout().positions().zip(elements))
}
