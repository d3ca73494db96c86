//! A run of host memory, and whoever has to be told when it is no longer needed.

use std::ptr::NonNull;

use crate::{Error, Result};

/// A cache line, and the widest vector register.
const ALIGNMENT: usize = 64;

/// From this size blocks start on a page, as mapped ones do. Equal blocks would otherwise lie a cache line or two apart
/// within their pages, and x86 stalls a load behind a store to the same place in another page: on Zen 4 that made adding
/// two tensors up to four times as slow.
const MEDIUM: usize = 16 << 10;
const PAGE: usize = 4096;

/// From this size blocks are mapped and pooled. glibc maps from the same size.
pub(super) const LARGE: usize = 128 << 10;

/// Host memory, aligned to 64 bytes.
pub struct Block {
    /// Every access goes through this pointer and not through the owner, so that kernels may write to one part of a
    /// block while they read another.
    start: NonNull<u8>,
    len: usize,
    /// Whether it came from a [`Pool`](super::Pool), which counts it until it is back.
    pub(super) is_lent: bool,
    _owner: Owner,
}

/// What keeps a block's memory alive until it is dropped.
#[expect(dead_code, reason = "the fields are only dropped")]
enum Owner {
    Nobody,
    Heap(Vec<u8>),
    #[cfg(unix)]
    Mapped(memmap2::MmapMut),
    Caller(Borrowed),
}

/// A caller's value, pinned on the heap while its bytes are borrowed.
struct Borrowed(NonNull<dyn Send + Sync>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        // SAFETY: `Block::adopt` leaked this box, and the borrow of its bytes ends with the block.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

// SAFETY: a block owns its bytes as a `Vec<u8>` does, and every owner is `Send`.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out only shared bytes and raw pointers.
unsafe impl Sync for Block {}

impl Block {
    pub(super) const EMPTY: Self = Self::owned_by(Owner::Nobody, NonNull::<u128>::dangling().cast(), 0);

    const fn owned_by(owner: Owner, start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, is_lent: false, _owner: owner }
    }

    /// Takes `bytes` of zeros from the operating system.
    pub fn new(bytes: usize) -> Result<Self> {
        let refused = || Error::OutOfMemory { bytes };
        // For a sanitiser: no padding hides an access past the end.
        let is_exact = cfg!(tensor_exact_buffers) && bytes > 0;
        #[cfg(unix)]
        if bytes >= LARGE && !is_exact {
            let mut map = memmap2::MmapMut::map_anon(bytes).map_err(|_| refused())?;
            // Only a hint: it saves most of the page faults where the kernel allows it.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            let start = NonNull::from(&mut map[..]).cast();
            return Ok(Self::owned_by(Owner::Mapped(map), start, bytes));
        }
        let alignment = match bytes {
            _ if is_exact => 1,
            MEDIUM.. => PAGE,
            _ => ALIGNMENT,
        };
        let padded = bytes.checked_add(alignment - 1).ok_or_else(refused)?;
        let mut heap = Vec::new();
        heap.try_reserve_exact(padded).map_err(|_| refused())?;
        heap.resize(padded, 0);
        let start = NonNull::from(aligned(&mut heap, alignment)).cast();
        Ok(Self::owned_by(Owner::Heap(heap), start, bytes))
    }

    /// A block of the caller's own memory, for an [`Allocator`](super::Allocator) to give. It starts at the first
    /// multiple of 64 in `memory`, so that must be aligned or have 63 bytes to spare. It drops `memory` when it is dropped.
    pub fn adopt(memory: impl AsMut<[u8]> + Send + Sync + 'static) -> Self {
        let mut pinned = NonNull::from(Box::leak(Box::new(memory)));
        let owner = Owner::Caller(Borrowed(pinned));
        // SAFETY: nothing else uses the value until the owner drops it.
        let bytes = aligned(unsafe { pinned.as_mut() }.as_mut(), ALIGNMENT);
        let len = bytes.len();
        Self::owned_by(owner, NonNull::from(bytes).cast(), len)
    }

    /// The memory.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the owner keeps `len` initialised bytes alive.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// The memory, to write.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and the block is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }

    /// The first byte. Unlike [`Block::bytes_mut`] this borrows none, so threads may each write to a part of their own.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The number of bytes.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.len
    }
}

impl Default for Block {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// `bytes` from its first multiple of `alignment`, a power of two.
fn aligned(bytes: &mut [u8], alignment: usize) -> &mut [u8] {
    let skipped = (bytes.as_ptr().addr().wrapping_neg() & (alignment - 1)).min(bytes.len());
    &mut bytes[skipped..]
}
