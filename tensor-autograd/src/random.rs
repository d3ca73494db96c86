//! The random numbers behind initialisation, dropout and shuffling.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tensor_core::prelude::*;
use tensor_core::{Error, Generator, Result};

thread_local!(static GENERATOR: RefCell<Option<Generator>> = const { RefCell::new(None) });

/// Where a thread that draws without having been seeded gets its stream from.
#[derive(Clone, Copy)]
pub(crate) struct Streams {
    /// The latest seed of any thread.
    pub seed: u64,
    /// How many streams have been started from it.
    pub started: u64,
}

pub(crate) fn streams() -> MutexGuard<'static, Streams> {
    static STREAMS: Mutex<Streams> = Mutex::new(Streams { seed: 0, started: 0 });
    STREAMS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Streams {
    /// The first stream is that of the seed itself.
    fn start(&mut self) -> Generator {
        /// The odd number nearest to 2^64 over the golden ratio. Its multiples lie far from each other, and from the
        /// small seeds that programs choose.
        const SPACING: u64 = 0x9e37_79b9_7f4a_7c15;
        let generator = Generator::new(self.seed.wrapping_add(self.started.wrapping_mul(SPACING)));
        self.started = self.started.wrapping_add(1);
        generator
    }
}

/// Restarts this thread's random numbers. A program begins as after `manual_seed(0)`.
///
/// Each thread that first draws later gets a stream of its own, which depends on `seed` and on how many did so before.
/// Threads that run at the same time therefore repeat their numbers only if each calls this with a seed of its own.
pub fn manual_seed(seed: u64) {
    let mut streams = streams();
    *streams = Streams { seed, started: 0 };
    GENERATOR.set(Some(streams.start()));
}

/// Lends out this thread's generator, whose state a checkpoint keeps.
pub fn with_generator<R>(draw: impl FnOnce(&mut Generator) -> R) -> R {
    let mut generator = GENERATOR.with_borrow_mut(|own| own.get_or_insert_with(|| streams().start()).clone());
    let result = draw(&mut generator);
    GENERATOR.set(Some(generator));
    result
}

/// The `i64` indices `0..count` in random order, `size` at a time, for `index_select`. The last batch may be shorter.
///
/// The order depends on `seed` alone. Pass the number of the epoch, and a resumed run can `skip` the batches that it
/// has already seen.
pub fn shuffled_batches(count: usize, size: usize, seed: u64) -> Result<impl ExactSizeIterator<Item = Tensor> + use<>> {
    if size == 0 {
        return Err(Error::Argument("a batch cannot be empty".into()));
    }
    let order = Generator::new(seed).permutation(count)?.to_vec::<i64>()?;
    Ok((0..count).step_by(size).map(move |start| Tensor::vector(&order[start..count.min(start.saturating_add(size))])))
}
