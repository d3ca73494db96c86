//! Aligned, uninitialised memory: blocks, and packed weights carved out of huge pages.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub(super) const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// Weights share blocks of this size, so that small ones get huge pages too. One huge page is touched in about a
/// sixth of the time of its 512 small ones, and streams faster. Untouched pages cost nothing.
const WEIGHT_BLOCK: usize = 32 << 20;
/// Weights smaller than this come from the ordinary heap, so that a tiny model does not occupy a huge page.
const MIN_SHARED_WEIGHTS: usize = 32 << 10;

/// An allocation aligned to a cache line, or to a huge page if it fills one.
pub(super) struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block owns its memory, and only hands out raw pointers to it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(bytes: usize) -> Self {
        let align = if bytes >= HUGE_PAGE && cfg!(target_os = "linux") { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::from_size_align(bytes.max(1), align).expect("a buffer is smaller than the address space");
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout));
        #[cfg(target_os = "linux")]
        if align == HUGE_PAGE {
            // SAFETY: the range is this block's own, and the advice does not change its contents.
            unsafe { libc::madvise(start.as_ptr().cast(), bytes / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
        }
        Self { start, layout }
    }

    pub fn bytes(&self) -> usize {
        self.layout.size()
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// Long-lived memory for packed constants, aligned to a cache line and uninitialised at first.
pub(crate) struct Weights {
    block: Arc<Block>,
    offset: usize,
}

impl Weights {
    pub fn new<T>(count: usize) -> Self {
        /// The block being filled and the bytes taken from it. It goes when the last weights in it do.
        static FILLING: Mutex<(Weak<Block>, usize)> = Mutex::new((Weak::new(), 0));

        if cfg!(tensor_exact_buffers) {
            return Self { block: Arc::new(Block::new(count * size_of::<T>())), offset: 0 };
        }
        let bytes = (count * size_of::<T>()).next_multiple_of(CACHE_LINE);
        if !cfg!(target_os = "linux") || !(MIN_SHARED_WEIGHTS..WEIGHT_BLOCK).contains(&bytes) {
            return Self { block: Arc::new(Block::new(bytes)), offset: 0 };
        }
        let mut filling = FILLING.lock().unwrap_or_else(PoisonError::into_inner);
        let (block, offset) = match filling.0.upgrade() {
            Some(block) if filling.1 + bytes <= WEIGHT_BLOCK => (block, filling.1),
            _ => (Arc::new(Block::new(WEIGHT_BLOCK)), 0),
        };
        *filling = (Arc::downgrade(&block), offset + bytes);
        Self { block, offset }
    }

    pub fn ptr<T>(&self) -> *mut T {
        self.block.start().wrapping_add(self.offset).cast()
    }
}
