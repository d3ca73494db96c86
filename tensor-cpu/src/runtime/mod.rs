//! What kernels run on: an instruction set, threads and memory.

mod cores;
mod fork;
mod memory;
mod saved;
mod scratch;
mod threads;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use self::memory::Arena;
pub(crate) use self::memory::Storage;
pub(crate) use self::saved::{Reader, Saved, Writer, saved};
pub(crate) use self::scratch::{MAX_KEPT_BYTES, Scratch, catch_refusal, refuse};
use self::threads::Pool;
use crate::simd::Isa;
use crate::units::Units;

/// Work below this many core cycles stays on one thread: handing a job to a spinning helper and moving its data
/// between caches is estimated to take about as long, some 3 microseconds.
const MIN_PARALLEL_CYCLES: usize = if cfg!(test) { 100 } else { 10_000 };
/// Tasks per thread when work can be cut anywhere: enough to even out a helper that starts late.
pub(crate) const TASKS_PER_THREAD: usize = 4;

/// What one device runs on.
#[derive(Clone)]
pub(crate) struct Machine {
    pub isa: Isa,
    /// Those that go with `isa`.
    pub units: Units,
    /// Whether products may round their operands to `bf16`.
    pub is_bf16: bool,
    /// `None` with one thread.
    pool: Option<Arc<Pool>>,
    arena: Option<Arc<Arena>>,
}

impl Machine {
    /// A machine whose kernels use `threads` threads, the caller's among them. Idle helpers `spin` before they sleep.
    pub fn new(isa: Isa, units: Units, threads: usize, spin: Duration) -> Self {
        let pool = (threads > 1).then(|| Arc::new(Pool::new(threads, spin)));
        Self { isa, units, is_bf16: false, pool, arena: Some(Arc::default()) }
    }

    /// The same instructions on the calling thread alone, for kernels that run inside a task.
    pub fn serial(&self) -> Self {
        Self { pool: None, arena: None, ..*self }
    }

    /// The same threads and memory, with products that may round their operands to `bf16`, or that may not.
    pub fn with_bf16(&self, is_bf16: bool) -> Self {
        Self { is_bf16, ..self.clone() }
    }

    /// Gives all packed weights memory of their own, so that any of them can leave memory alone.
    pub fn without_arena(self) -> Self {
        Self { arena: None, ..self }
    }

    pub fn threads(&self) -> usize {
        self.pool.as_ref().map_or(1, |pool| pool.threads())
    }

    /// How many threads are worth using on work of about `cycles` core cycles.
    pub fn threads_for(&self, cycles: usize) -> usize {
        (cycles / (MIN_PARALLEL_CYCLES / 2)).clamp(1, self.threads())
    }

    /// Calls `task` with each index below `count`, on several threads if `cycles`, the cost of it all, is worth it.
    ///
    /// A task must compute the same bits whichever thread runs it and however the work was cut.
    #[inline]
    pub fn parallel_for(&self, count: usize, cycles: usize, task: &(dyn Fn(usize) + Sync)) {
        let threads = self.threads_for(cycles).min(count);
        match &self.pool {
            Some(pool) if threads > 1 => pool.run(count, threads, task),
            _ => (0..count).for_each(task),
        }
    }

    /// Covers `0..count` with calls of `task` on ranges, given the cost of the whole.
    #[inline]
    pub fn parallel_ranges(&self, count: usize, cycles: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        match self.threads_for(cycles).min(count) {
            0 => {}
            1 => task(0..count),
            threads => {
                let parts = (threads * TASKS_PER_THREAD).min(count).min(threads.max(cycles / MIN_PARALLEL_CYCLES));
                let parts = parts / threads * threads;
                self.parallel_for(parts, cycles, &|index| task(part(count, parts, index)));
            }
        }
    }
}

/// The `index`th of `parts` ranges that cover `0..count` as evenly as can be, the longer ones first.
#[inline]
pub(crate) fn part(count: usize, parts: usize, index: usize) -> Range<usize> {
    let (size, extra) = (count / parts, count % parts);
    let start = index * size + index.min(extra);
    start..start + size + usize::from(index < extra)
}

/// A value holding raw pointers that tasks share. Whoever makes one sees to it that no task writes what another uses.
#[derive(Clone, Copy)]
pub(crate) struct Shared<T>(T);

// SAFETY: see the type; the pointers can only be followed in `unsafe` blocks.
unsafe impl<T> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        self.0
    }
}
