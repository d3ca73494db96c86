//! Device buffers, kept for reuse.
//!
//! The queue runs in order, so a buffer may be lent again while work that reads it is still waiting.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tensor_core::{Error, Result};
use wgpu::BufferUsages;

use super::{Context, lock};

/// The least size of a buffer, so that all tiny tensors share one class.
const SMALLEST: u64 = 256;

/// The idle bytes kept at most: the activations of a training step of a ResNet-sized network.
const MAX_IDLE_BYTES: u64 = 1 << 30;

/// The idle buffers kept at most, which bounds a search.
const MAX_IDLE_BUFFERS: usize = 2048;

/// One wgpu buffer.
pub(crate) type Block = Arc<Allocation>;

pub(crate) struct Allocation {
    buffer: Mutex<wgpu::Buffer>,
    pub size: u64,
    /// Never reused, so that it can key a bind group. `None` for a user's buffer, which nothing may keep alive.
    pub id: Option<u64>,
}

impl Allocation {
    pub fn own(buffer: wgpu::Buffer) -> Block {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self::new(buffer, Some(MADE.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn new(buffer: wgpu::Buffer, id: Option<u64>) -> Block {
        Arc::new(Self { size: buffer.size(), buffer: Mutex::new(buffer), id })
    }

    pub fn buffer(&self) -> wgpu::Buffer {
        lock(&self.buffer).clone()
    }

    /// Puts a buffer in the place of one that the driver has refused.
    pub fn replace(&self, buffer: wgpu::Buffer) {
        *lock(&self.buffer) = buffer;
    }
}

/// A browser would keep the memory until its next collection of garbage.
#[cfg(target_arch = "wasm32")]
impl Drop for Allocation {
    fn drop(&mut self) {
        if self.id.is_some() {
            lock(&self.buffer).destroy();
        }
    }
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    /// Oldest first, each with its size and the last batch that may use it.
    idle: VecDeque<(Block, u64, u64)>,
    idle_bytes: u64,
    lent: u64,
    peak: u64,
    /// The number of the batch that is being recorded.
    batch: u64,
    has_freed: bool,
}

impl State {
    fn take(&mut self, index: usize) -> Option<Block> {
        let (block, size, _) = self.idle.remove(index)?;
        self.idle_bytes -= size;
        Some(block)
    }

    fn free_down_to(&mut self, bytes: u64) {
        while self.idle_bytes > bytes || self.idle.len() > MAX_IDLE_BUFFERS {
            self.take(0);
            self.has_freed = true;
        }
    }
}

impl Pool {
    pub fn release(&self, block: Block) {
        let (mut state, size) = (lock(&self.0), block.size);
        let batch = state.batch;
        state.idle.push_back((block, size, batch));
        state.lent -= size;
        state.idle_bytes += size;
        state.free_down_to(MAX_IDLE_BYTES);
    }

    pub fn trim(&self) {
        let mut state = lock(&self.0);
        state.free_down_to(0);
        state.peak = state.lent;
    }

    /// Notes that a batch has been submitted, and says whether buffers were freed during it.
    pub fn end_batch(&self) -> bool {
        let mut state = lock(&self.0);
        state.batch += 1;
        std::mem::take(&mut state.has_freed)
    }
}

impl Context {
    /// A buffer of at least `bytes`. An upload runs ahead of the batch being recorded, so `for_upload` asks for one that
    /// this batch does not use.
    pub(super) fn block(&self, bytes: usize, for_upload: bool) -> Result<Block> {
        let size = (bytes as u64).max(SMALLEST);
        // Eight size classes to each doubling, so that slowly changing sizes meet the same buffers.
        let class = size.next_multiple_of(SMALLEST.max(1 << (size.ilog2() - 3)));
        let class = class.min(self.abilities.limits.max_buffer_size / 4 * 4);
        let mut state = lock(&self.pool.0);
        let suits = |&(_, size, batch): &(Block, u64, u64)| {
            (class..=class + class / 2).contains(&size) && !(for_upload && batch == state.batch)
        };
        let fitting = state.idle.iter().enumerate().rev().filter(|(_, entry)| suits(entry));
        let best = fitting.min_by_key(|(_, (_, size, _))| *size).map(|(index, _)| index);
        if let Some(block) = best.and_then(|index| state.take(index)) {
            state.lent += block.size;
            return Ok(block);
        }
        let Some(room) = self.options.memory_limit.unwrap_or(u64::MAX).checked_sub(state.lent + class) else {
            return Err(Error::OutOfMemory { bytes });
        };
        state.lent += class;
        state.peak = state.peak.max(state.lent);
        // A quarter to spare lets a loop whose phases want different sizes keep all its buffers.
        let spare = state.peak + state.peak / 4 + (32 << 20) - state.lent;
        state.free_down_to(spare.min(room));
        drop(state);

        self.stats().buffers_created += 1;
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.new_block(class, usage).inspect_err(|_| lock(&self.pool.0).lent -= class)
    }

    /// A buffer from the driver. If that has no memory, it is given back what can be spared, and asked again.
    pub(super) fn new_block(&self, size: u64, usage: BufferUsages) -> Result<Block> {
        if self.abilities.refuses_late {
            return self.driver.check().map(|()| self.doubted_block(size, usage));
        }
        let make = || self.driver.buffer(size, usage);
        make().or_else(|_| self.reclaim().and_then(|()| make())).map(Allocation::own)
    }

    /// Gives the driver back all that it can have, including what only unfinished work holds.
    fn reclaim(&self) -> Result<()> {
        self.flush()?;
        self.trim();
        #[cfg(not(target_arch = "wasm32"))]
        self.driver.wait(None)?;
        Ok(())
    }
}
