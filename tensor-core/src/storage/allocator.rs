//! Where host memory comes from, and the pool that keeps large blocks for reuse.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::block::{Block, LARGE};
use crate::error::bail;
use crate::{Error, Result};

/// The small blocks that each thread keeps, which saves a loop of eager calls from clearing each result's memory first.
const RECENT_BLOCKS: usize = 8;

thread_local! {
    /// The small blocks that this thread released last, and the place of the next one to be dropped.
    static RECENT: RefCell<([Block; RECENT_BLOCKS], usize)> =
        const { RefCell::new(([const { Block::EMPTY }; RECENT_BLOCKS], 0)) };
}

/// A source of host memory for tensors, packed weights and kernels' working memory. Install one with [`set_allocator`].
///
/// ```
/// use tensor_core::storage::{Allocator, Block, set_allocator};
///
/// struct FromVectors;
///
/// impl Allocator for FromVectors {
///     fn allocate(&self, bytes: usize) -> tensor_core::Result<Block> {
///         Ok(Block::adopt(vec![0u8; bytes + 63]))
///     }
/// }
///
/// set_allocator(&FromVectors)?;
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub trait Allocator: Send + Sync {
    /// A block of at least `bytes`, with arbitrary contents.
    fn allocate(&self, bytes: usize) -> Result<Block>;

    /// As [`Allocator::allocate`], for a block that a backend keeps for long, such as packed weights.
    fn allocate_lasting(&self, bytes: usize) -> Result<Block> {
        self.allocate(bytes)
    }

    /// Takes back a block that this allocator gave.
    fn release(&self, _block: Block) {}

    /// Gives whatever is kept for reuse back to the operating system.
    fn trim(&self) {}
}

/// The default allocator: it keeps released blocks, up to a limit, and drops the oldest first. Before it takes more
/// memory, it also drops enough that it never holds much more than was once in use at the same time. Beside
/// the limit, each thread keeps up to 1 MiB of small blocks.
pub struct Pool {
    limit: usize,
    /// Whether the limit rises when blocks that it had dropped are wanted again.
    adapts: bool,
    idle: Mutex<Idle>,
}

struct Idle {
    blocks: VecDeque<Block>,
    bytes: usize,
    /// The bytes in large blocks that are in use, now and at most.
    lent: usize,
    peak: usize,
    /// The bytes that were dropped for the limit's sake, and those of them that had to be allocated again.
    dropped: usize,
    missed: usize,
}

impl Pool {
    /// A pool that keeps at most `limit` idle bytes.
    pub const fn new(limit: usize) -> Self {
        Self { limit, adapts: false, idle: Mutex::new(Idle::new(0)) }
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
    const fn new(lent: usize) -> Self {
        Self { blocks: VecDeque::new(), bytes: 0, lent, peak: lent, dropped: 0, missed: 0 }
    }

    fn take(&mut self, index: usize) -> Option<Block> {
        self.blocks.remove(index).inspect(|block| self.bytes -= block.capacity())
    }
}

/// A new block that a pool will want back.
fn lent(bytes: usize) -> Result<Block> {
    let mut block = Block::new(bytes)?;
    block.is_lent = true;
    Ok(block)
}

impl Allocator for Pool {
    #[inline]
    fn allocate(&self, bytes: usize) -> Result<Block> {
        if cfg!(tensor_exact_buffers) {
            return Block::new(bytes);
        }
        if bytes < LARGE {
            let take = |recent: &RefCell<([Block; RECENT_BLOCKS], usize)>| {
                let fits = |block: &&mut Block| block.is_lent && block.capacity() == bytes;
                recent.borrow_mut().0.iter_mut().find(fits).map(std::mem::take)
            };
            return RECENT.try_with(take).ok().flatten().map_or_else(|| lent(bytes), Ok);
        }
        // Eight size classes to each doubling, so that slowly changing sizes meet the same blocks.
        let class = bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3)).ok_or(Error::OutOfMemory { bytes })?;
        let mut idle = self.idle();
        let sizes = idle.blocks.iter().map(|block| block.capacity()).enumerate().rev();
        let best = sizes.filter(|&(_, size)| size >= class && size - class <= class / 2).min_by_key(|&(_, size)| size);
        let block = match best.and_then(|(index, _)| idle.take(index)) {
            Some(block) => block,
            None => {
                let again = if self.adapts { class.min(idle.dropped) } else { 0 };
                (idle.dropped, idle.missed) = (idle.dropped - again, idle.missed.saturating_add(again));
                lent(class).map_err(|_| Error::OutOfMemory { bytes })?
            }
        };
        idle.lent += block.capacity();
        idle.peak = idle.peak.max(idle.lent);
        // An eighth to spare lets a loop whose phases want different sizes keep all its blocks.
        while idle.lent + idle.bytes > idle.peak + idle.peak / 8 {
            idle.take(0);
        }
        Ok(block)
    }

    fn allocate_lasting(&self, bytes: usize) -> Result<Block> {
        Block::new(bytes)
    }

    #[inline]
    fn release(&self, block: Block) {
        if !block.is_lent {
            return;
        }
        let bytes = block.capacity();
        if bytes >= LARGE {
            let mut idle = self.idle();
            idle.lent = idle.lent.saturating_sub(bytes);
            idle.bytes += bytes;
            idle.blocks.push_back(block);
            while idle.bytes > self.limit.saturating_add(idle.missed) {
                let oldest = idle.take(0).map_or(0, |block| block.capacity());
                idle.dropped = idle.dropped.saturating_add(oldest);
            }
        } else {
            // This fails only while the thread is ending, and then the block is freed.
            let _ = RECENT.try_with(|recent| {
                let (blocks, oldest) = &mut *recent.borrow_mut();
                let free = blocks.iter().position(|block| !block.is_lent);
                *oldest = (*oldest + usize::from(free.is_none())) % RECENT_BLOCKS;
                blocks[free.unwrap_or(*oldest)] = block;
            });
        }
    }

    fn trim(&self) {
        let _ = RECENT.try_with(RefCell::take);
        let mut idle = self.idle();
        *idle = Idle::new(idle.lent);
    }
}

/// Enough idle memory for the activations of one training step of a ResNet-sized network. A job that needs more once
/// gives it back, and a loop that needs more at each turn keeps it.
static DEFAULT: Pool = Pool { limit: 512 << 20, adapts: true, idle: Mutex::new(Idle::new(0)) };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_that_adapts_keeps_only_what_was_wanted_twice() {
        for (adapts, kept_later) in [(false, 2), (true, 6)] {
            let pool = Pool { adapts, ..Pool::new(2 * LARGE) };
            let turn = || {
                let blocks = Vec::from_iter((0..6).map(|_| pool.allocate(LARGE).unwrap()));
                blocks.into_iter().for_each(|block| pool.release(block));
                pool.idle_bytes() / LARGE
            };
            assert_eq!([turn(), turn(), turn()], [2, kept_later, kept_later]);
        }
    }
}
