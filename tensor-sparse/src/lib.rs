#![doc = include_str!("../README.md")]
//!
//! The values may be any kind of tensor that core's ops apply to. With autograd's `Var`, every method is
//! differentiable, and no gradient goes through a dense form of the sparse tensor:
//!
//! ```
//! use tensor_autograd::prelude::*;
//! use tensor_sparse::SparseTensor;
//!
//! let weights = Var::parameter(Tensor::vector([2.0f32, 3.0]));
//! let a = SparseTensor::from_triplets(&Tensor::vector([0, 1]), &Tensor::vector([1, 0]), &weights, [2, 2])?;
//! let x = Var::parameter(Tensor::vector([10.0f32, 20.0]));
//! let gradients = a.matmul(&x)?.sum(.., false)?.backward()?;
//! assert_eq!(gradients.get(&weights).unwrap().to_vec::<f32>()?, [20.0, 10.0]);
//! assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [3.0, 2.0]);
//! # Ok::<(), tensor_core::Error>(())
//! ```

#![forbid(unsafe_code)]

mod convert;
mod elementwise;
mod io;
mod joining;
mod pattern;
mod products;
mod reductions;
mod shape;
mod tensor;

use tensor_core::internal::ensure;

pub use convert::Compressed;
pub use elementwise::Operand;
#[cfg(feature = "matrix-market")]
pub use io::matrix_market::{MatrixMarket, Symmetry};
pub use reductions::Statistic;
pub use tensor::SparseTensor;
#[doc(no_inline)]
pub use tensor_core::{self, Error, Result};

/// [`SparseTensor`], and everything in core's prelude.
pub mod prelude {
    #[doc(no_inline)]
    pub use tensor_core::prelude::*;

    pub use crate::SparseTensor;
}
