//! Conversion between ONNX's messages and core's element types, tensors and values.

mod container;
mod dtype;
mod outline;
mod sparse;
mod tensor;
mod weights;

#[cfg(feature = "toolkit")]
pub(crate) use dtype::name_of;
pub(crate) use dtype::{code_of, dtype_named, dtype_of, zero};
pub(crate) use weights::{EXTERNAL, Weights, data_paths, external_location, resolve};
