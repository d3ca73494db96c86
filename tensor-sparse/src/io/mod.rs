//! File formats, each behind its feature. What is read has its values on the host.

#[cfg(feature = "matrix-market")]
pub(crate) mod matrix_market;
#[cfg(feature = "npz")]
mod npz;
#[cfg(feature = "onnx")]
mod onnx;

/// Sizes as a file gives them.
#[cfg(any(feature = "npz", feature = "onnx"))]
fn checked_shape(sizes: &[i64]) -> tensor_core::Result<Vec<usize>> {
    let shape: Option<Vec<usize>> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    shape.ok_or_else(|| tensor_core::Error::Format(format!("{sizes:?} is not a valid shape")))
}
