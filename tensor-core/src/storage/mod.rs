//! The memory behind tensors.

mod allocator;
mod open_file;
mod shared;
mod stored;

use std::any::Any;

pub use allocator::{Allocator, Block, Pool, allocator, set_allocator};
#[doc(hidden)]
pub use shared::SharedBytes;
#[doc(hidden)]
pub use stored::{StoredBytes, StoredReader};

use crate::limits::{self, Charge};
use crate::{Element, Result};

/// A run of bytes in host memory or on a device. Tensors are views of one.
pub struct Buffer(Memory, pub(crate) Charge);

enum Memory {
    Allocated(Block, &'static dyn Allocator),
    Adopted(Box<dyn Elements>),
    Shared(SharedBytes),
    Strings(Vec<String>),
    Foreign { handle: Box<dyn Any + Send + Sync>, bytes: usize, is_writable: bool },
}

/// A `Vec` of any element type.
trait Elements: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Element> Elements for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: elements have no padding. From here on the vector is only read as bytes and dropped, and
        // `T` is `Copy`, so a pattern that is not a valid `T` is never seen as one.
        unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr().cast(), size_of_val(self.as_slice())) }
    }
}

impl Buffer {
    #[inline]
    fn new(memory: Memory) -> Self {
        Self(memory, Charge::default())
    }

    /// The buffer that `make` gives, if the limits in force allow one of `bytes`.
    #[inline]
    pub(crate) fn within_limits(bytes: usize, make: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let charge = limits::charge(bytes as u64)?;
        let mut buffer = make()?;
        buffer.1 = charge;
        Ok(buffer)
    }

    /// At least `bytes` of host memory from the current [`allocator`], with arbitrary contents.
    pub fn host(bytes: usize) -> Result<Self> {
        // For a sanitiser: no padding or reuse hides an access past the end.
        if cfg!(tensor_exact_buffers) && bytes > 0 {
            return Ok(Self::adopt(vec![0u8; bytes]));
        }
        let allocator = allocator();
        let block = allocator.allocate(bytes)?;
        let capacity = block.bytes().len();
        crate::error::ensure!(capacity >= bytes, Device, "the allocator gave {capacity} bytes for {bytes}");
        Ok(Self::new(Memory::Allocated(block, allocator)))
    }

    /// Wraps a backend's own handle to `bytes` of device memory.
    pub fn foreign(handle: impl Any + Send + Sync, bytes: usize) -> Self {
        Self::new(Memory::Foreign { handle: Box::new(handle), bytes, is_writable: true })
    }

    /// As [`Buffer::foreign`], for memory that belongs to someone else: core never writes to it or reuses it.
    pub fn foreign_read_only(handle: impl Any + Send + Sync, bytes: usize) -> Self {
        Self::new(Memory::Foreign { handle: Box::new(handle), bytes, is_writable: false })
    }

    /// The handle given to [`Buffer::foreign`], if it has that type.
    pub fn handle<T: Any>(&self) -> Option<&T> {
        match &self.0 {
            Memory::Foreign { handle, .. } => handle.downcast_ref(),
            _ => None,
        }
    }

    /// The size in bytes.
    #[inline]
    pub fn capacity(&self) -> usize {
        match &self.0 {
            Memory::Foreign { bytes, .. } => *bytes,
            _ => self.bytes().map_or(0, <[u8]>::len),
        }
    }

    /// The contents, if they are bytes in host memory.
    #[inline]
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Memory::Allocated(block, _) => Some(block.bytes()),
            Memory::Adopted(elements) => Some(elements.bytes()),
            Memory::Shared(shared) => Some(shared.as_ref()),
            Memory::Strings(_) | Memory::Foreign { .. } => None,
        }
    }

    /// The contents, if they are writable bytes in host memory.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.0 {
            Memory::Allocated(block, _) => Some(block.bytes_mut()),
            Memory::Adopted(elements) => Some(elements.bytes_mut()),
            _ => None,
        }
    }

    pub(crate) fn adopt<T: Element>(elements: Vec<T>) -> Self {
        Self::new(Memory::Adopted(Box::new(elements)))
    }

    pub(crate) fn shared(bytes: SharedBytes) -> Self {
        Self::new(Memory::Shared(bytes))
    }

    pub(crate) fn from_strings(strings: Vec<String>) -> Self {
        Self::new(Memory::Strings(strings))
    }

    pub(crate) fn strings(&self) -> Option<&[String]> {
        match &self.0 {
            Memory::Strings(strings) => Some(strings),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_foreign(&self) -> bool {
        matches!(self.0, Memory::Foreign { .. })
    }

    pub(crate) fn is_writable(&self) -> bool {
        !matches!(self.0, Memory::Shared(_) | Memory::Strings(_) | Memory::Foreign { is_writable: false, .. })
    }

    /// Whether it came from [`Backend::allocate`](crate::backend::Backend::allocate), and so suits any type.
    pub(crate) fn is_reusable(&self) -> bool {
        matches!(self.0, Memory::Allocated(..) | Memory::Foreign { is_writable: true, .. })
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} bytes)", self.capacity())
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Memory::Allocated(block, allocator) = &mut self.0 {
            allocator.release(std::mem::take(block));
        }
    }
}
