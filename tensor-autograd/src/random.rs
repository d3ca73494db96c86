//! The random numbers behind initialisation, dropout and shuffling.

use std::cell::RefCell;

use tensor_core::prelude::*;
use tensor_core::{Error, Generator, Result};

thread_local!(static GENERATOR: RefCell<Generator> = RefCell::new(Generator::new(0)));

/// Restarts this thread's random numbers. Each thread begins as after `manual_seed(0)`.
pub fn manual_seed(seed: u64) {
    GENERATOR.set(Generator::new(seed));
}

/// Lends out this thread's generator, whose state a checkpoint keeps.
pub fn with_generator<R>(draw: impl FnOnce(&mut Generator) -> R) -> R {
    let mut generator = GENERATOR.with_borrow(Clone::clone);
    let result = draw(&mut generator);
    GENERATOR.set(generator);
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
