//! Conversion between ONNX's messages and core's element types, tensors and values.

mod container;
mod dtype;
mod sparse;
mod tensor;
mod weights;

#[cfg(feature = "toolkit")]
pub(crate) use dtype::name_of;
pub(crate) use dtype::{code_of, dtype_named, dtype_of, zero};
pub(crate) use weights::{EXTERNAL, Weights, external_location};
