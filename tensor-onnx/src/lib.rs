//! Loads ONNX models and runs them on any backend.
//!
//! ```no_run
//! use tensor_core::prelude::*;
//! use tensor_onnx::Model;
//!
//! // For speed, pass `tensor_cpu::device()`.
//! let model = Model::load("resnet50.onnx", &Device::host())?;
//! let image = Tensor::zeros(&[1, 3, 224, 224], DType::F32)?;
//! let outputs = model.run([("image", image)])?;
//! let class = outputs.tensor("logits")?.argmax(-1, false)?.item::<i64>()?;
//! # Ok::<(), tensor_core::Error>(())
//! ```
//!
//! A [`ModelFile`] is the parsed file. Making a [`Model`] of it resolves its operators and sorts its nodes. Each
//! operator is then one function from a [`Node`] to [`Expr`](tensor_core::Expr)s, and core compiles the result.

#![forbid(unsafe_code)]

#[cfg(feature = "cases")]
pub mod cases;
mod data;
mod error;
mod export;
mod file;
mod ir;
mod lower;
mod model;
mod ops;
pub mod proto;
mod save;
#[cfg(feature = "toolkit")]
pub mod toolkit;

pub use export::export;
pub use file::ModelFile;
pub use ir::{FromAttribute, Size, ValueInfo, ValueType};
pub use lower::Node;
pub use model::{Model, Options, Outputs};
pub use ops::{Operator, operators};
pub use tensor_core::{Error, Result};
