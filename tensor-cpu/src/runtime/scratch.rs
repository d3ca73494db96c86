//! Per-thread working memory that kernels borrow, so that a warm run allocates nothing.

use std::cell::RefCell;
use std::marker::PhantomData;

use super::memory::Block;

/// A buffer larger than this goes back to the system after use; the kernel that needed it dwarfs its page faults.
const MAX_KEPT_BYTES: usize = 64 << 20;

thread_local! {
    /// Borrowing pops and returning pushes, so each depth of nesting keeps meeting the buffer it has grown.
    static SPARE: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

/// Room for some `T`s, aligned to a cache line and uninitialised, borrowed from this thread until dropped.
pub(crate) struct Scratch<T = f32> {
    block: Option<Block>,
    element: PhantomData<T>,
}

impl<T> Scratch<T> {
    #[inline]
    pub fn new(count: usize) -> Self {
        Self { block: (count > 0).then(|| borrow(count.saturating_mul(size_of::<T>()))), element: PhantomData }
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

fn borrow(bytes: usize) -> Block {
    if cfg!(tensor_exact_buffers) {
        return Block::new(bytes);
    }
    let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
    // The slack lets a size that creeps up, like a decoder's, go a while before the next allocation.
    spare.filter(|block| block.bytes() >= bytes).unwrap_or_else(|| Block::new(bytes.saturating_add(bytes / 4)))
}

fn give_back(block: Block) {
    if block.bytes() <= MAX_KEPT_BYTES && !cfg!(tensor_exact_buffers) {
        // This fails only while the thread is ending, and then the block is freed.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(block));
    }
}
