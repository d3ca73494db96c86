//! Core's ops on views of tensors, carried out with the kernels of this crate.

pub(crate) mod attention;
pub(crate) mod index;
pub(crate) mod matmul;
pub(crate) mod normalise;
pub(crate) mod reduce;
pub(crate) mod scan;
pub(crate) mod wide_matmul;
pub(crate) mod window;

use tensor_core::DType;

use crate::gemm::Float;

/// Whether the `f32` kernels serve this type.
pub(crate) fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// The packed form of a type that [`is_float`].
fn float(dtype: DType) -> Float {
    match dtype {
        DType::F16 => Float::F16,
        DType::BF16 => Float::BF16,
        _ => Float::F32,
    }
}
