//! Memory from core's allocator that outlives a call: plain blocks, and packed weights carved out of huge pages.

use std::io;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tensor_core::backend::Charge;
use tensor_core::internal::SharedBytes;
use tensor_core::storage::{self, Allocator, allocator};
use tensor_core::{Error, Result};

use super::{Machine, Reader, Saved, Scratch, Writer};

pub(super) const CACHE_LINE: usize = 64;
/// Weights share blocks of this size, so that small ones get huge pages too. One huge page is touched in about a
/// sixth of the time of its 512 small ones, and streams faster. Untouched pages cost nothing.
const WEIGHT_BLOCK: usize = 32 << 20;
/// Weights smaller than this get a block of their own, so that a tiny model does not occupy a huge page.
const MIN_SHARED_WEIGHTS: usize = 32 << 10;

/// Memory aligned to a cache line, which goes back to its allocator when it is dropped.
pub(crate) struct Block(storage::Block, &'static dyn Allocator);

impl Block {
    pub fn new(bytes: usize) -> Result<Self> {
        let source = allocator();
        let block = Self(source.allocate_lasting(bytes)?, source);
        if block.bytes() < bytes {
            return Err(Error::Device(format!("the allocator gave {} bytes for {bytes}", block.bytes())));
        }
        Ok(block)
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.capacity()
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.1.release(std::mem::take(&mut self.0));
    }
}

/// The block that a device is filling with weights, and the bytes taken from it. It goes when the last weights in it do.
#[derive(Default)]
pub(super) struct Arena(Mutex<(Weak<Block>, usize)>);

impl Arena {
    /// A block with room for `bytes`, and where that room starts.
    fn take(&self, bytes: usize) -> Result<(Arc<Block>, usize)> {
        let mut filling = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (block, offset) = match filling.0.upgrade() {
            Some(block) if filling.1 + bytes <= WEIGHT_BLOCK => (block, filling.1),
            _ => (Arc::new(Block::new(WEIGHT_BLOCK)?), 0),
        };
        *filling = (Arc::downgrade(&block), offset + bytes.next_multiple_of(CACHE_LINE));
        Ok((block, offset))
    }
}

/// Memory for a packed operand, aligned to a cache line and with arbitrary contents at first.
pub(crate) enum Storage {
    /// For a constant. It counts against the caller's memory budget.
    Kept { block: Arc<Block>, offset: usize, bytes: usize, _charge: Charge },
    /// For a constant that was packed before, and lies in a store's file. It cannot be written.
    Mapped { bytes: SharedBytes, _charge: Charge },
    /// For one call.
    Borrowed(Scratch<u8>),
}

impl Storage {
    /// Room for `count` of `T`, to `keep` or for the current call.
    pub fn new<T>(machine: &Machine, count: usize, keep: bool) -> Result<Self> {
        let bytes = count.saturating_mul(size_of::<T>());
        if !keep {
            return Scratch::try_new(bytes).map(Self::Borrowed);
        }
        let charge = Charge::new(bytes as u64)?;
        let has_huge_pages = cfg!(target_os = "linux") && !cfg!(tensor_exact_buffers);
        let (block, offset) = match &machine.arena {
            Some(arena) if has_huge_pages && (MIN_SHARED_WEIGHTS..WEIGHT_BLOCK).contains(&bytes) => {
                arena.take(bytes)?
            }
            _ => (Arc::new(Block::new(bytes)?), 0),
        };
        Ok(Self::Kept { block, offset, bytes, _charge: charge })
    }

    #[inline]
    pub fn ptr<T>(&self) -> *mut T {
        match self {
            Self::Kept { block, offset, .. } => block.start().wrapping_add(*offset).cast(),
            Self::Mapped { bytes, .. } => bytes.as_ref().as_ptr().cast_mut().cast(),
            Self::Borrowed(scratch) => scratch.ptr().cast(),
        }
    }
}

impl Saved for Storage {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        match self {
            // SAFETY: a block's bytes are initialised, and nothing writes to weights once they are packed.
            Self::Kept { bytes, .. } => to.array(unsafe { std::slice::from_raw_parts(self.ptr(), *bytes) }),
            Self::Mapped { .. } | Self::Borrowed(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn read(from: &mut Reader) -> Option<Self> {
        let bytes = from.array()?;
        Some(Self::Mapped { _charge: Charge::new(bytes.as_ref().len() as u64).ok()?, bytes })
    }
}
