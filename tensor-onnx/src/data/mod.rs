//! Conversion between ONNX's messages and core's element types, tensors and values.

mod container;
mod dtype;
mod outline;
mod sparse;
mod tensor;
mod weights;

pub use dtype::{code_of, dtype_of, name_of};
pub(crate) use dtype::{dtype_named, zero};
pub(crate) use weights::{EXTERNAL, Weights, data_paths, external_location, resolve};
