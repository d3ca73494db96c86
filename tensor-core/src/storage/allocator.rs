//! Where host memory comes from, and the pool that keeps large blocks for reuse.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::error::bail;
use crate::{Error, Result};

/// A cache line, and the widest vector register.
const ALIGNMENT: usize = 64;

/// From this size blocks start on a page, as mapped ones do. Equal blocks would otherwise lie a cache line or two apart
/// within their pages, and x86 stalls a load behind a store to the same place in another page: on Zen 4 that made adding
/// two tensors up to four times as slow.
const MEDIUM: usize = 16 << 10;
const PAGE: usize = 4096;

/// From this size blocks are mapped and pooled. glibc maps from the same size.
const LARGE: usize = 128 << 10;

/// The small blocks that each thread keeps, which saves a loop of eager calls from clearing each result's memory first.
const RECENT_BLOCKS: usize = 8;

thread_local! {
    /// The small blocks that this thread released last, and the place of the next one to be dropped.
    static RECENT: RefCell<([Block; RECENT_BLOCKS], usize)> =
        const { RefCell::new(([const { Block(Pages::Empty) }; RECENT_BLOCKS], 0)) };
}

/// Zeroed host memory, aligned to 64 bytes.
#[derive(Default)]
pub struct Block(Pages);

#[derive(Default)]
enum Pages {
    #[default]
    Empty,
    Heap(Vec<u8>),
    #[cfg(unix)]
    Mapped(memmap2::MmapMut),
}

impl Block {
    /// Takes `bytes` from the operating system.
    pub fn new(bytes: usize) -> Result<Self> {
        let refused = || Error::OutOfMemory { bytes };
        #[cfg(unix)]
        if bytes >= LARGE {
            let map = memmap2::MmapMut::map_anon(bytes).map_err(|_| refused())?;
            // Only a hint: it saves most of the page faults where the kernel allows it.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            return Ok(Self(Pages::Mapped(map)));
        }
        let padded = bytes.checked_add(alignment(bytes)).ok_or_else(refused)?;
        let mut heap = Vec::new();
        heap.try_reserve_exact(padded).map_err(|_| refused())?;
        heap.resize(padded, 0);
        Ok(Self(Pages::Heap(heap)))
    }

    /// The memory.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Pages::Empty => &[],
            Pages::Heap(heap) => &heap[aligned(heap)],
            #[cfg(unix)]
            Pages::Mapped(map) => map,
        }
    }

    /// The memory, to write.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Pages::Empty => &mut [],
            Pages::Heap(heap) => {
                let range = aligned(heap);
                &mut heap[range]
            }
            #[cfg(unix)]
            Pages::Mapped(map) => map,
        }
    }
}

#[inline]
fn alignment(bytes: usize) -> usize {
    if bytes >= MEDIUM { PAGE } else { ALIGNMENT }
}

/// The block within `heap`, which is longer than that by its alignment.
#[inline]
fn aligned(heap: &[u8]) -> std::ops::Range<usize> {
    let alignment = alignment(heap.len().saturating_sub(PAGE));
    let start = heap.as_ptr().addr().wrapping_neg() & (alignment - 1);
    start..start + heap.len() - alignment
}

/// A source of host memory for tensors. Install one with [`set_allocator`].
pub trait Allocator: Send + Sync {
    /// A block of at least `bytes`, with arbitrary contents.
    fn allocate(&self, bytes: usize) -> Result<Block>;

    /// Takes back a block that [`Allocator::allocate`] gave.
    fn release(&self, _block: Block) {}

    /// Gives whatever is kept for reuse back to the operating system.
    fn trim(&self) {}
}

/// The default allocator: it keeps released blocks, up to a limit, and drops the oldest first. Before it takes more
/// memory, it also drops enough that it never holds much more than was once in use at the same time. Beside
/// the limit, each thread keeps up to 1 MiB of small blocks.
pub struct Pool {
    limit: usize,
    idle: Mutex<Idle>,
}

struct Idle {
    blocks: VecDeque<Block>,
    bytes: usize,
    /// The bytes in large blocks that are in use, now and at most.
    lent: usize,
    peak: usize,
}

impl Pool {
    /// A pool that keeps at most `limit` idle bytes.
    pub const fn new(limit: usize) -> Self {
        Self { limit, idle: Mutex::new(Idle { blocks: VecDeque::new(), bytes: 0, lent: 0, peak: 0 }) }
    }

    /// The bytes kept for reuse.
    pub fn idle_bytes(&self) -> usize {
        self.idle().bytes
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Idle {
    fn take(&mut self, index: usize) -> Option<Block> {
        self.blocks.remove(index).inspect(|block| self.bytes -= block.bytes().len())
    }
}

impl Allocator for Pool {
    #[inline]
    fn allocate(&self, bytes: usize) -> Result<Block> {
        if bytes < LARGE {
            let take = |recent: &RefCell<([Block; RECENT_BLOCKS], usize)>| {
                let fits = |block: &&mut Block| matches!(&block.0, Pages::Heap(heap) if heap.len() == bytes + alignment(bytes));
                recent.borrow_mut().0.iter_mut().find(fits).map(std::mem::take)
            };
            return RECENT.try_with(take).ok().flatten().map_or_else(|| Block::new(bytes), Ok);
        }
        // Eight size classes to each doubling, so that slowly changing sizes meet the same blocks.
        let class = bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3)).ok_or(Error::OutOfMemory { bytes })?;
        let mut idle = self.idle();
        let sizes = idle.blocks.iter().map(|block| block.bytes().len()).enumerate().rev();
        let best = sizes.filter(|&(_, size)| size >= class && size - class <= class / 2).min_by_key(|&(_, size)| size);
        let block = match best.and_then(|(index, _)| idle.take(index)) {
            Some(block) => block,
            None => Block::new(class).map_err(|_| Error::OutOfMemory { bytes })?,
        };
        idle.lent += block.bytes().len();
        idle.peak = idle.peak.max(idle.lent);
        // An eighth to spare lets a loop whose phases want different sizes keep all its blocks.
        while idle.lent + idle.bytes > idle.peak + idle.peak / 8 {
            idle.take(0);
        }
        Ok(block)
    }

    #[inline]
    fn release(&self, block: Block) {
        let bytes = block.bytes().len();
        if bytes >= LARGE {
            let mut idle = self.idle();
            idle.lent = idle.lent.saturating_sub(bytes);
            idle.bytes += bytes;
            idle.blocks.push_back(block);
            while idle.bytes > self.limit {
                idle.take(0);
            }
        } else {
            // This fails only while the thread is ending, and then the block is freed.
            let _ = RECENT.try_with(|recent| {
                let (blocks, oldest) = &mut *recent.borrow_mut();
                let free = blocks.iter().position(|block| matches!(block.0, Pages::Empty));
                *oldest = (*oldest + usize::from(free.is_none())) % RECENT_BLOCKS;
                blocks[free.unwrap_or(*oldest)] = block;
            });
        }
    }

    fn trim(&self) {
        let _ = RECENT.try_with(RefCell::take);
        let mut idle = self.idle();
        *idle = Idle { blocks: VecDeque::new(), bytes: 0, lent: idle.lent, peak: idle.lent };
    }
}

/// Enough idle memory for the activations of one training step of a ResNet-sized network.
static DEFAULT: Pool = Pool::new(512 << 20);
static INSTALLED: OnceLock<&'static dyn Allocator> = OnceLock::new();

/// The allocator that new tensors in host memory use. `allocator().trim()` gives idle memory back.
#[inline]
pub fn allocator() -> &'static dyn Allocator {
    INSTALLED.get().copied().unwrap_or(&DEFAULT)
}

/// Replaces the allocator, once per process. Existing tensors still return their memory to the old one.
pub fn set_allocator(allocator: &'static dyn Allocator) -> Result<()> {
    if INSTALLED.set(allocator).is_err() {
        bail!(Argument, "the allocator has already been replaced");
    }
    DEFAULT.trim();
    Ok(())
}
