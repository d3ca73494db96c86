#![doc = include_str!("../README.md")]
//!
//! Start at [`Tensor`], whose methods are those of the traits in [`ops`]. To write a backend, start at [`backend`].

pub mod backend;
mod compiler;
mod composite;
mod dim;
mod dtype;
mod error;
pub mod grad;
mod graph;
mod host;
#[doc(hidden)]
pub mod internal;
pub mod io;
mod key;
#[cfg(feature = "kit")]
pub mod kit;
pub mod limits;
pub mod op;
pub mod ops;
mod plan;
mod random;
mod routines;
mod sequence;
#[cfg(feature = "signal")]
mod signal;
pub mod storage;
mod tensor;
mod trace;
mod value;

#[doc(no_inline)]
pub use half::{bf16, f16};

pub use backend::Device;
pub use compiler::Compiler;
pub use dim::{Dim, Dims};
pub use dtype::{DType, Element, Scalar};
pub use error::{Error, Result};
pub use graph::{Constant, Expr, ExprId, Graph, TrainableGraph, Uses};
pub use limits::Limits;
pub use plan::{Plan, StepProfile};
pub use random::Generator;
pub use sequence::Sequence;
pub use tensor::{Layout, Tensor, TensorMut};
pub use value::{MapKey, TensorType, Type, Value};

/// The main types, and the traits that hold the operator methods.
pub mod prelude {
    #[cfg(feature = "signal")]
    pub use crate::ops::Fourier;
    pub use crate::ops::{
        Elementwise, Fusing, Indexing, Joining, Layers, Ops, Products, Reductions, Resampling, Searching, Statistics,
        Views, Vision,
    };
    pub use crate::{DType, Device, Expr, Tensor, idx};
}
