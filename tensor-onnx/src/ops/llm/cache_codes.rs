//! Keys and values that a cache holds as 8-bit or 4-bit codes.

use tensor_core::op::Op;
use tensor_core::prelude::*;

use crate::error::bail;
use crate::ops::cast::saturating_cast;
use crate::ops::quant::blocked::unpack;
use crate::{Node, Result};

/// The code of 0 among 4-bit ones, two of which share a byte.
const NIBBLE_ZERO: i32 = 8;

/// The type of a quantised cache that starts empty.
pub(super) fn default_type(node: &Node) -> Result<DType> {
    Ok(if node.attr_or("kv_cache_bit_width", 8)? == 4 { DType::U8 } else { DType::I8 })
}

/// One scale, or one for each feature of each of the `heads`, shaped to broadcast against them.
pub(super) fn fitted_scale(scale: &Expr, heads: &Expr) -> Result<Expr> {
    let is_single = tensor_core::Dim::product(&scale.dims()?).size()? == 1;
    if is_single { scale.reshape([0; 0]) } else { scale.reshape([heads.dim(1)?, 1.into(), heads.dim(3)?]) }
}

pub(super) fn encode(x: &Expr, scale: &Expr, dtype: DType) -> Result<Expr> {
    let x = x.cast(scale.element_type()?)?;
    match dtype {
        DType::I8 => Expr::apply(Op::Quantize, &[&x, scale, &Tensor::scalar(0i8).into()]),
        DType::U8 => {
            let codes =
                ((x / scale).round()? + NIBBLE_ZERO).clamp(0, 15)?.cast(DType::U8)?.reshape_axes(3..4, [-1, 2])?;
            codes.select(4, 0)?.or(codes.select(4, 1)?.shl(4))
        }
        DType::F8E4M3FN => saturating_cast(&(x / scale), dtype),
        _ => bail!(DType, "a cache with a scale cannot be of {dtype}"),
    }
}

pub(super) fn decode(codes: &Expr, scale: &Expr, dtype: DType) -> Result<Expr> {
    let steps = match codes.element_type()? {
        DType::U8 => unpack(codes, 4)?.cast(scale.element_type()?)? - NIBBLE_ZERO,
        _ => codes.cast(scale.element_type()?)?,
    };
    steps.mul(scale)?.cast(dtype)
}
