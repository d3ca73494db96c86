//! Strided tensors, lazy expressions, a graph compiler, and the trait that backends implement.
//!
//! ```
//! use tensor_core::prelude::*;
//!
//! let x = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let y = x.matmul(&x.t()?)?.sub(10.0)?.relu()?;
//! assert_eq!(y.to_vec::<f32>()?, [0.0, 1.0, 1.0, 15.0]);
//!
//! // The same methods build a lazy expression, which runs as one pass.
//! let z = (x.lazy() * 2.0 + y.lazy().sqrt()).eval()?;
//! assert_eq!(z.get::<f32>(&[0, 1])?, 5.0);
//! # Ok::<(), tensor_core::Error>(())
//! ```
//!
//! New tensors are on [`Host`](backend::Host), a plain scalar backend. For speed, move them to another
//! [`Device`], such as `tensor_cpu::device()`, with [`Tensor::to`].

pub mod backend;
mod compiler;
mod decompose;
mod dim;
mod dtype;
mod error;
pub mod grad;
mod graph;
mod host;
pub mod io;
mod key;
#[cfg(feature = "kit")]
pub mod kit;
pub mod limits;
pub mod op;
pub mod ops;
mod plan;
mod random;
pub mod storage;
mod tensor;
mod value;

pub use half::{bf16, f16};

pub use backend::Device;
pub use compiler::Compiler;
pub use dim::{Dim, DimForm, Dims};
pub use dtype::{DType, Element, Scalar};
pub use error::{Error, Result};
pub use graph::{Constant, Expr, ExprId, Graph, TrainableGraph, Uses, Weight};
pub use limits::Limits;
pub use plan::{Plan, StepProfile};
pub use random::Generator;
pub use tensor::{Layout, Tensor, TensorMut};
pub use value::{MapKey, TensorType, Type, Value};

/// The main types, and the traits that hold the operator methods.
pub mod prelude {
    pub use crate::ops::{Elementwise, Fusing, Indexing, Joining, Layers, Ops, Reductions, Resampling, Views};
    pub use crate::{DType, Device, Expr, Tensor};
}
