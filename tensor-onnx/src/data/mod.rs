//! Conversion between ONNX's messages and core's element types, tensors and values.

mod container;
mod dtype;
mod sparse;
mod tensor;
mod weights;

pub(crate) use dtype::{code_of, dtype_named, dtype_of, zero};
pub(crate) use weights::{Weights, external_location};
