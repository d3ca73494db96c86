//! The record of how each value was computed, and the walk back along it.

mod backward;
mod gradients;
mod narrow;
mod node;
mod operators;
mod recompute;
mod rows;
mod var;

use std::cell::Cell;

pub use backward::Backward;
pub use gradients::{Gradient, Gradients};
pub use node::Function;
pub use recompute::recomputed;
pub(crate) use recompute::recomputed_every;
pub use var::{Var, trace};

thread_local!(static IS_RECORDING: Cell<bool> = const { Cell::new(true) });

/// Runs `body` without recording anything on this thread, as for evaluation.
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    recording(false, body)
}

/// Whether ops on this thread are recorded. In [`Function::backward`] it says whether the gradient will itself be
/// differentiated.
pub fn is_recording() -> bool {
    IS_RECORDING.get()
}

/// Turns this thread's recording on or off, for a language whose blocks are not closures.
#[doc(hidden)]
pub fn set_recording(is_on: bool) {
    IS_RECORDING.set(is_on);
}

fn recording<R>(is_on: bool, body: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_RECORDING.set(self.0);
        }
    }
    let _restore = Restore(IS_RECORDING.replace(is_on));
    body()
}
