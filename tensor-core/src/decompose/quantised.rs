//! Quantised arithmetic, spelled out in wide types.

use crate::Result;
use crate::op::{BlockFormat, Conv};
use crate::prelude::*;

pub(super) fn quantize<T: Ops>(x: &T, scale: &T, zero: &T) -> Result<T> {
    let dtype = zero.element_type()?;
    let wide = if dtype.bits() > 16 { DType::F64 } else { x.element_type()?.accumulator() };
    let shifted = x.div(scale)?.round()?.cast(wide)?.add(zero.cast(wide))?;
    // A cast saturates by itself, except into the types narrower than a byte.
    let (low, high) = dtype.limits();
    if dtype.bits() < 8 { shifted.clamp(low, high)? } else { shifted }.cast(dtype)
}

pub(super) fn dequantize<T: Ops>(q: &T, scale: &T, zero: &T) -> Result<T> {
    let dtype = scale.element_type()?;
    let wide = dtype.accumulator();
    let exact = if q.element_type()?.bits() > 16 { DType::I64 } else { wide };
    q.cast(exact)?.sub(zero.cast(exact))?.cast(wide)?.mul(scale.cast(wide))?.cast(dtype)
}

fn centred<T: Ops>(x: &T, zero: &T) -> Result<T> {
    x.cast(DType::I32)?.sub(zero.cast(DType::I32))
}

pub(super) fn int_matmul<T: Ops>([a, b, a_zero, b_zero]: [&T; 4]) -> Result<T> {
    centred(a, a_zero)?.matmul(&centred(b, b_zero)?)
}

pub(super) fn int_conv<T: Ops>(conv: &Conv, [x, w, x_zero, w_zero]: [&T; 4]) -> Result<T> {
    let x = centred(x, &x_zero.reshape([1])?)?;
    super::conv::conv(conv, &x, &centred(w, &w_zero.along(0, w.ndim()?)?)?)
}

pub(super) fn block_matmul<T: Ops>(format: &BlockFormat, [a, codes, scales]: [&T; 3], zeros: Option<&T>) -> Result<T> {
    let shifts = T::lift(Tensor::arange(0, 8, format.bits as u8)?);
    let codes = codes.unsqueeze(3)?.shr(shifts)?.and((1 << format.bits) - 1)?.flatten(2, 3)?.cast(a.element_type()?)?;
    let steps = match zeros {
        Some(zeros) => codes.sub(zeros.unsqueeze(2))?,
        None => codes.sub(1 << (format.bits - 1))?,
    };
    a.matmul(&steps.mul(scales.unsqueeze(2))?.flatten(1, 2)?.narrow(1, 0, a.dim(-1)?)?.t()?)
}
