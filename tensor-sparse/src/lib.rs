//! N-dimensional sparse tensors, on any backend and with gradients.
//!
//! ```
//! use tensor_core::prelude::*;
//! use tensor_sparse::SparseTensor;
//!
//! // Entries come in any order, and those at one position are summed.
//! let (rows, columns) = (Tensor::vector([1, 0, 1]), Tensor::vector([2, 0, 2]));
//! let values = Tensor::vector([1.0f32, 5.0, 2.0]).to(&tensor_cpu::device())?;
//! let a = SparseTensor::from_triplets(&rows, &columns, &values, [2, 3])?;
//! assert_eq!(a.to_dense()?.to_vec::<f32>()?, [5.0, 0.0, 0.0, 0.0, 0.0, 3.0]);
//! assert_eq!(a.matmul(&Tensor::vector([1.0f32, 2.0, 3.0]))?.to_vec::<f32>()?, [5.0, 9.0]);
//! # Ok::<(), tensor_core::Error>(())
//! ```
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
//!
//! A method named like a dense one gives the mathematical result. One whose name ends in `_stored` sees only the
//! stored entries.
//!
//! | Feature | Reads and writes |
//! |---|---|
//! | `matrix-market` (default) | Matrix Market files |
//! | `npz` (default) | SciPy's `.npz` files |
//! | `onnx` | ONNX's `SparseTensorProto` |

#![forbid(unsafe_code)]

/// Returns an error of the given variant, with a formatted text, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($text:tt)+) => {
        if !$condition {
            return Err(tensor_core::Error::$variant(format!($($text)+)));
        }
    };
}

mod convert;
mod elementwise;
mod io;
mod joining;
mod pattern;
mod products;
mod reductions;
mod shape;
mod tensor;

pub use convert::Compressed;
pub use elementwise::Operand;
#[cfg(feature = "matrix-market")]
pub use io::matrix_market::{MatrixMarket, Symmetry};
pub use reductions::Statistic;
pub use tensor::SparseTensor;
