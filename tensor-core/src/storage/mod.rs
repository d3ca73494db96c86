//! The memory behind tensors.

mod allocator;
mod block;
mod open_file;
pub(crate) mod shared;
pub(crate) mod stored;
pub(crate) mod version;

use std::any::Any;

pub use allocator::{Allocator, Pool, allocator, set_allocator};
pub use block::Block;
pub(crate) use shared::SharedBytes;
pub(crate) use stored::StoredBytes;

use crate::limits::{self, Charge};
use crate::{Element, Result};

/// A run of bytes in host memory or on a device. Tensors are views of one.
pub struct Buffer {
    contents: Contents,
    pub(crate) charge: Charge,
    /// Whether a concatenation made it by adding to an input of its graph. If it comes back as that input, it is a cache.
    pub(crate) is_extension: bool,
}

enum Contents {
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
    fn new(contents: Contents) -> Self {
        Self { contents, charge: Charge::default(), is_extension: false }
    }

    /// The buffer that `make` gives, if the limits in force allow one of `bytes`.
    #[inline]
    pub(crate) fn within_limits(bytes: usize, make: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let charge = limits::charge(bytes as u64)?;
        let mut buffer = make()?;
        buffer.charge = charge;
        Ok(buffer)
    }

    /// At least `bytes` of host memory from the current [`allocator`], with arbitrary contents.
    pub fn host(bytes: usize) -> Result<Self> {
        let allocator = allocator();
        let block = allocator.allocate(bytes)?;
        let capacity = block.capacity();
        crate::error::ensure!(capacity >= bytes, Device, "the allocator gave {capacity} bytes for {bytes}");
        Ok(Self::new(Contents::Allocated(block, allocator)))
    }

    /// Wraps a backend's own handle to `bytes` of device memory.
    pub fn foreign(handle: impl Any + Send + Sync, bytes: usize) -> Self {
        Self::new(Contents::Foreign { handle: Box::new(handle), bytes, is_writable: true })
    }

    /// As [`Buffer::foreign`], for memory that belongs to someone else: core never writes to it or reuses it.
    pub fn foreign_read_only(handle: impl Any + Send + Sync, bytes: usize) -> Self {
        Self::new(Contents::Foreign { handle: Box::new(handle), bytes, is_writable: false })
    }

    /// The handle given to [`Buffer::foreign`], if it has that type.
    pub fn handle<T: Any>(&self) -> Option<&T> {
        match &self.contents {
            Contents::Foreign { handle, .. } => handle.downcast_ref(),
            _ => None,
        }
    }

    /// The size in bytes.
    #[inline]
    pub fn capacity(&self) -> usize {
        match &self.contents {
            Contents::Allocated(block, _) => block.capacity(),
            Contents::Foreign { bytes, .. } => *bytes,
            _ => self.bytes().map_or(0, <[u8]>::len),
        }
    }

    /// The contents, if they are bytes in host memory.
    #[inline]
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Allocated(block, _) => Some(block.bytes()),
            Contents::Adopted(elements) => Some(elements.bytes()),
            Contents::Shared(shared) => Some(shared.as_ref()),
            Contents::Strings(_) | Contents::Foreign { .. } => None,
        }
    }

    /// The contents, if they are writable bytes in host memory.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.contents {
            Contents::Allocated(block, _) => Some(block.bytes_mut()),
            Contents::Adopted(elements) => Some(elements.bytes_mut()),
            _ => None,
        }
    }

    /// The block, if the buffer came from an allocator.
    #[inline]
    pub(crate) fn block(&self) -> Option<&Block> {
        if let Contents::Allocated(block, _) = &self.contents { Some(block) } else { None }
    }

    pub(crate) fn adopt<T: Element>(elements: Vec<T>) -> Self {
        Self::new(Contents::Adopted(Box::new(elements)))
    }

    pub(crate) fn shared(bytes: SharedBytes) -> Self {
        Self::new(Contents::Shared(bytes))
    }

    pub(crate) fn from_strings(strings: Vec<String>) -> Self {
        Self::new(Contents::Strings(strings))
    }

    pub(crate) fn strings(&self) -> Option<&[String]> {
        match &self.contents {
            Contents::Strings(strings) => Some(strings),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_foreign(&self) -> bool {
        matches!(self.contents, Contents::Foreign { .. })
    }

    pub(crate) fn is_writable(&self) -> bool {
        !matches!(
            self.contents,
            Contents::Shared(_) | Contents::Strings(_) | Contents::Foreign { is_writable: false, .. }
        )
    }

    /// Whether it came from [`Backend::allocate`](crate::backend::Backend::allocate), and so suits any type.
    pub(crate) fn is_reusable(&self) -> bool {
        // For a sanitiser, no reuse may hide an access past the end.
        !cfg!(tensor_exact_buffers)
            && matches!(self.contents, Contents::Allocated(..) | Contents::Foreign { is_writable: true, .. })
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
        if let Contents::Allocated(block, allocator) = &mut self.contents {
            allocator.release(std::mem::take(block));
        }
    }
}
