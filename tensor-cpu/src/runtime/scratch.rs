//! Per-thread working memory that kernels borrow, so that a warm run allocates nothing.
//!
//! Kernels borrow it deep within their tasks, on any thread. So when the system refuses some, the kernel unwinds, and
//! [`catch_refusal`] at the backend's edge turns that into an error.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tensor_core::{Error, Result};

use super::memory::Block;

/// A buffer larger than this goes back to the system after use; the kernel that needed it dwarfs its page faults.
pub(crate) const MAX_KEPT_BYTES: usize = 64 << 20;

thread_local! {
    /// Borrowing pops and returning pushes, so each depth of nesting keeps meeting the buffer it has grown.
    static SPARE: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

/// Room for some `T`s, aligned to a cache line and with arbitrary contents, borrowed from this thread until dropped.
pub(crate) struct Scratch<T = f32> {
    block: Option<Block>,
    element: PhantomData<T>,
}

impl<T> Scratch<T> {
    /// Call it only within [`catch_refusal`].
    #[inline]
    pub fn new(count: usize) -> Self {
        Self::try_new(count).unwrap_or_else(|error| refuse(error))
    }

    #[inline]
    pub fn try_new(count: usize) -> Result<Self> {
        let block = (count > 0).then(|| borrow(count.saturating_mul(size_of::<T>()))).transpose()?;
        Ok(Self { block, element: PhantomData })
    }

    #[inline(always)]
    pub fn ptr(&self) -> *mut T {
        // Even an empty buffer is aligned for any type, since callers cast a buffer of bytes.
        self.block
            .as_ref()
            .map_or(std::ptr::without_provenance_mut(super::memory::CACHE_LINE), |block| block.start().cast())
    }
}

impl<T: Copy> Scratch<T> {
    pub fn filled(count: usize, value: T) -> Self {
        let scratch = Self::new(count);
        // SAFETY: the buffer holds `count` elements.
        (0..count).for_each(|index| unsafe { scratch.ptr().add(index).write(value) });
        scratch
    }
}

impl<T> Drop for Scratch<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            give_back(block);
        }
    }
}

/// What a kernel unwinds with when it cannot go on, as when it is refused memory.
struct Refusal(Error);

/// Ends the kernel that is running, which [`catch_refusal`] then reports as `error`.
#[cold]
pub(crate) fn refuse(error: Error) -> ! {
    resume_unwind(Box::new(Refusal(error)))
}

/// Runs a kernel, and gives an error if it is refused memory.
#[inline]
pub(crate) fn catch_refusal<R>(kernel: impl FnOnce() -> Result<R>) -> Result<R> {
    // A kernel that ends early leaves only its outputs unfinished, and the error discards those.
    catch_unwind(AssertUnwindSafe(kernel)).unwrap_or_else(|payload| match payload.downcast::<Refusal>() {
        Ok(refusal) => Err(refusal.0),
        Err(panic) => resume_unwind(panic),
    })
}

fn borrow(bytes: usize) -> Result<Block> {
    if cfg!(tensor_exact_buffers) {
        return Block::new(bytes);
    }
    let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
    // The slack lets a size that creeps up, like a decoder's, go a while before the next allocation.
    let slack = if bytes <= MAX_KEPT_BYTES { bytes / 4 } else { 0 };
    spare.filter(|block| block.bytes() >= bytes).map_or_else(|| Block::new(bytes + slack), Ok)
}

fn give_back(block: Block) {
    if block.bytes() <= MAX_KEPT_BYTES && !cfg!(tensor_exact_buffers) {
        // This fails only while the thread is ending, and then the block is freed.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(block));
    }
}
