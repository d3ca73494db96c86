//! Running a model's graphs, whose inputs are worked out from their names and shapes.

mod cache;
mod decoder;
mod encoder;
mod rewrite;
mod states;
mod step;

use tensor_core::prelude::*;
use tensor_onnx::ValueInfo;

pub(crate) use self::cache::Cache;
pub(crate) use self::decoder::{Decoder, Logits};
pub(crate) use self::encoder::Encoder;
pub use self::encoder::token_input;
use crate::Result;

/// Named values that a decoder may take as inputs.
pub(crate) type Values = Vec<(String, Tensor)>;

fn ids(tokens: &[u32], sequences: usize) -> Result<Tensor> {
    Tensor::from_vec(tokens.iter().copied().map(i64::from).collect(), &[sequences, tokens.len() / sequences])
}

/// `value` in the type that an input declares, and repeated along any leading axes that it lacks.
fn fitted(input: &ValueInfo, value: Tensor) -> Result<Tensor> {
    let declared = input.shape().unwrap_or_default();
    let leading = declared[..declared.len().saturating_sub(value.rank())].iter().map(|size| size.fixed().unwrap_or(1));
    let shape = Vec::from_iter(leading.chain(value.shape().iter().copied()));
    value.cast(input.dtype().unwrap_or(value.dtype()))?.broadcast_to(shape)
}

/// Zeros for an input, with `open(axis)` for each size that it does not fix. They take no memory.
fn zeros(input: &ValueInfo, open: impl Fn(usize) -> usize) -> Result<Tensor> {
    let sizes = input
        .shape()
        .unwrap_or_default()
        .iter()
        .enumerate()
        .map(|(axis, size)| size.fixed().unwrap_or_else(|| open(axis)));
    Tensor::zeros(&[], input.dtype().unwrap_or(DType::F32))?.broadcast_to(Vec::from_iter(sizes))
}
