//! The key/value cache that a decoder starts from.

use anyhow::{Result, bail};
use tensor_core::Tensor;
use tensor_onnx::{Size, ValueInfo};

/// GPT-2's and SmolLM2's, for exports that leave it open.
const HEAD_SIZE: usize = 64;

/// The value of an input `[batch, heads, past, size]` before the first token of one sequence.
pub fn empty(input: &ValueInfo) -> Result<Tensor> {
    let (Some(dtype), Some([_, Size::Fixed(heads), _, size])) = (input.dtype(), input.shape()) else {
        bail!("the input {input} is not a key/value cache");
    };
    Ok(Tensor::zeros(&[1, *heads, 0, size.fixed().unwrap_or(HEAD_SIZE)], dtype)?)
}
