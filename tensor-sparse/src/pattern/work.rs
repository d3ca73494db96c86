//! Threads and memory for work on positions.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
pub(super) use tensor_core::internal::in_parallel;
use tensor_core::internal::{SharedBytes, TensorExt};
use tensor_core::storage::Buffer;
use tensor_core::{DType, Device, Error, Result, Tensor};

/// Fewer entries than this take less time than waking a thread does.
const MIN_PART: usize = 1 << 14;

/// How many parts to cut work on `len` entries into: one for each thread.
pub(super) fn part_count(device: &Device, len: usize) -> usize {
    (len / MIN_PART).clamp(1, device.threads())
}

/// Cuts the first `len` elements off `rest`.
pub(super) fn take<'a, E>(rest: &mut &'a mut [E], len: usize) -> &'a mut [E] {
    let head;
    (head, *rest) = std::mem::take(rest).split_at_mut(len);
    head
}

/// The first number below `len` for which `is_before` fails, or `len`.
pub(super) fn partition_point(len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

/// An empty vector with room for `len`, where that number comes from a shape and may be absurd.
pub(crate) fn reserved<E>(len: usize) -> Result<Vec<E>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes: len.saturating_mul(size_of::<E>()) })?;
    Ok(vector)
}

/// An array with arbitrary contents from core's pool, whose memory is seldom fresh and so costs no page faults.
pub(super) struct Array<E> {
    buffer: Buffer,
    bytes: usize,
    element: PhantomData<E>,
}

impl<E: Pod> Array<E> {
    pub fn new(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<E>());
        Ok(Self { buffer: Buffer::host(bytes)?, bytes, element: PhantomData })
    }

    /// The first `len` elements. They are moved if that frees most of the memory.
    pub fn truncated(self, len: usize) -> Result<Self> {
        if len >= self.len() / 2 {
            return Ok(Self { bytes: len * size_of::<E>(), ..self });
        }
        let mut smaller = Self::new(len)?;
        smaller.copy_from_slice(&self[..len]);
        Ok(smaller)
    }

    /// The same memory as a vector of `dtype`, which has the size of `E`.
    pub fn into_tensor(self, dtype: DType) -> Result<Tensor>
    where
        E: Send + Sync,
    {
        let len = self.len();
        Tensor::from_shared(SharedBytes::new(self), dtype, &[len])
    }
}

impl<E> AsRef<[u8]> for Array<E> {
    fn as_ref(&self) -> &[u8] {
        &self.buffer.bytes().unwrap_or_default()[..self.bytes]
    }
}

impl<E: Pod> Deref for Array<E> {
    type Target = [E];

    fn deref(&self) -> &[E] {
        bytemuck::cast_slice(self.as_ref())
    }
}

impl<E: Pod> DerefMut for Array<E> {
    fn deref_mut(&mut self) -> &mut [E] {
        bytemuck::cast_slice_mut(&mut self.buffer.bytes_mut().unwrap_or_default()[..self.bytes])
    }
}
