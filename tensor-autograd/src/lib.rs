//! Reverse-mode differentiation, neural network modules and optimisers, on any backend.
//!
//! ```
//! use tensor_autograd::{loss, nn, optim::{Adam, Optimizer}, prelude::*};
//!
//! let x = Var::from(Tensor::from_slice(&[0.0f32, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], &[4, 2])?);
//! let labels = Tensor::vector([0i64, 1, 1, 0]);
//! let mut net = nn::Sequential::new().then(nn::Linear::new(2, 8)?).then(nn::Activation::Tanh).then(nn::Linear::new(8, 2)?);
//! let mut adam = Optimizer::new(Adam::new(0.05));
//! for _ in 0..100 {
//!     let loss = loss::cross_entropy(&net.forward(&x)?, &labels)?;
//!     adam.step(&mut net, &loss.backward()?)?;
//! }
//! assert_eq!(net.forward(&x)?.argmax(1, false)?.tensor()?.to_vec::<i64>()?, [0, 1, 1, 0]);
//! # Ok::<(), tensor_core::Error>(())
//! ```

#![forbid(unsafe_code)]

#[cfg(feature = "checkpoints")]
pub mod checkpoint;
pub mod loss;
mod module;
pub mod nn;
pub mod optim;
mod random;
mod tape;

pub use module::{Buffer, Layer, Leaf, LeafMut, Module};
pub use random::{manual_seed, shuffled_batches, with_generator};
pub use tape::{Backward, Function, Gradients, Var, is_recording, no_grad, trace};

/// [`Var`], the module traits, and everything in core's prelude.
pub mod prelude {
    pub use tensor_core::prelude::*;

    pub use crate::{Layer, Module, Var};
}
