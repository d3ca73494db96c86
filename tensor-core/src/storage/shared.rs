//! Read-only bytes in memory that tensors can point into.

use std::ops::Range;

use crate::DType;

/// A cheaply cloned range of a buffer.
///
/// It asks the buffer's owner for the bytes once, so they can neither move nor change after they were checked.
#[derive(Clone)]
pub struct SharedBytes(bytes::Bytes);

impl SharedBytes {
    /// Shares a buffer without copying it.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(bytes::Bytes::from_owner(bytes))
    }

    /// A part of these bytes, or `None` if `range` does not lie within them.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.0.get(range.clone()).map(|_| Self(self.0.slice(range)))
    }

    /// Whether the bytes can be used as elements of `dtype` where they lie. Types with spare bits cannot, since
    /// kernels count on those being zero.
    pub(crate) fn suits(&self, dtype: DType) -> bool {
        dtype != DType::Bool && dtype.bits() >= 8 && self.0.as_ptr().addr().is_multiple_of(dtype.size())
    }
}

impl AsRef<[u8]> for SharedBytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
