//! Read-only bytes that tensors can point into: a mapped file or a caller's buffer.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::{DType, Error, Result};

/// A cheaply cloned range of a memory-mapped file or of a buffer.
#[derive(Clone)]
pub struct SharedBytes {
    owner: Arc<Owner>,
    range: Range<usize>,
}

enum Owner {
    File(memmap2::Mmap),
    /// It asks its owner for the bytes once, so they cannot move after their alignment was checked.
    Memory(bytes::Bytes),
}

impl Owner {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::File(map) => map,
            Self::Memory(memory) => memory,
        }
    }
}

impl SharedBytes {
    /// Shares a buffer without copying it.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::whole(Owner::Memory(bytes::Bytes::from_owner(bytes)))
    }

    /// Maps a file. It may be replaced or deleted afterwards, but must not be changed in place while in use.
    pub fn map(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            let file = std::fs::File::open(path)?;
            if file.metadata()?.is_dir() {
                return Err(std::io::ErrorKind::IsADirectory.into());
            }
            // SAFETY: the mapping is read-only, and the documentation above asks that the file not change.
            unsafe { memmap2::Mmap::map(&file) }
        };
        open().map(|map| Self::whole(Owner::File(map))).map_err(|cause| Error::io(path, cause))
    }

    fn whole(owner: Owner) -> Self {
        Self { range: 0..owner.bytes().len(), owner: Arc::new(owner) }
    }

    /// A part of these bytes, or `None` if `range` does not lie within them.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.as_ref().get(range.clone())?;
        Some(Self { owner: self.owner.clone(), range: self.range.start + range.start..self.range.start + range.end })
    }

    /// The part of these bytes that `part` borrows, or `None` if it points elsewhere.
    pub fn slice_of(&self, part: &[u8]) -> Option<Self> {
        let start = part.as_ptr().addr().checked_sub(self.as_ref().as_ptr().addr())?;
        self.slice(start..start + part.len())
    }

    /// Whether the bytes can be used as elements of `dtype` where they lie. Types with spare bits cannot, since
    /// kernels count on those being zero.
    pub(crate) fn suits(&self, dtype: DType) -> bool {
        dtype != DType::Bool && dtype.bits() >= 8 && self.as_ref().as_ptr().addr().is_multiple_of(dtype.size())
    }

    /// Gives the pages of a mapped file back to the operating system. Reading them again reloads them.
    pub fn evict(&self) {
        /// Below the 64 KiB that Linux maps around each fault, eviction gains nothing.
        #[cfg(unix)]
        const WORTHWHILE: usize = 64 << 10;
        #[cfg(unix)]
        if let Owner::File(map) = &*self.owner
            && self.range.len() >= WORTHWHILE
        {
            // SAFETY: the mapping is a read-only view of a file, so its pages come back with the same contents.
            let _ = unsafe {
                map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, self.range.start, self.range.len())
            };
        }
    }
}

impl AsRef<[u8]> for SharedBytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.owner.bytes()[self.range.clone()]
    }
}
