#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "checkpoints")]
pub mod checkpoint;
pub mod loss;
mod module;
pub mod nn;
pub mod optim;
mod random;
mod tape;

pub use module::{Buffer, Layer, Leaf, LeafMut, Module, Unmatched};
pub use random::{manual_seed, shuffled_batches, with_generator};
#[doc(hidden)]
pub use tape::set_recording;
pub use tape::{Backward, Function, Gradient, Gradients, Var, is_recording, no_grad, recomputed, trace};
#[doc(no_inline)]
pub use tensor_core::{self, Error, Result};

/// [`Var`], the module traits, and everything in core's prelude.
pub mod prelude {
    #[doc(no_inline)]
    pub use tensor_core::prelude::*;

    pub use crate::{Layer, Module, Var};
}
