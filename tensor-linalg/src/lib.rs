#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batch;
mod gradients;
mod methods;
mod orthogonal;
mod routine;
mod small;
mod triangular;

pub use methods::{Linalg, MatrixNorm};
#[doc(no_inline)]
pub use tensor_core::{self, Error, Result};

/// [`Linalg`], and everything in core's prelude.
pub mod prelude {
    #[doc(no_inline)]
    pub use tensor_core::prelude::*;

    pub use crate::Linalg;
}
