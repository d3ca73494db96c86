//! Rounding floats to integer codes, and back.

use super::{Composite, one};
use crate::error::ensure;
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Result, TensorType};

/// [`Op::Quantize`](crate::op::Op::Quantize).
pub(crate) struct Quantize;

/// [`Op::Dequantize`](crate::op::Op::Dequantize).
pub(crate) struct Dequantize;

impl Composite for Quantize {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [x, scale, zero] = exactly("Quantize", inputs)?;
        float("Quantize", [x, scale])?;
        ensure!(zero.dtype.is_integer(), DType, "cannot quantise to {}", zero.dtype);
        typed(zero.dtype, broadcast_all(inputs)?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let &[x, scale, zero] = exactly("Quantize", inputs)?;
        let dtype = zero.element_type()?;
        let wide = if dtype.bits() > 16 { DType::F64 } else { x.element_type()?.accumulator() };
        let shifted = x.div(scale)?.round()?.cast(wide)?.add(zero.cast(wide))?;
        // A cast saturates by itself, except into the types narrower than a byte.
        let (low, high) = dtype.limits();
        one(if dtype.bits() < 8 { shifted.clamp(low, high)? } else { shifted }.cast(dtype))
    }
}

impl Composite for Dequantize {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [q, scale, zero] = exactly("Dequantize", inputs)?;
        ensure!(same_dtype("Dequantize", [q, zero])?.is_integer(), DType, "cannot dequantise {}", q.dtype);
        typed(float("Dequantize", [scale])?, broadcast_all(inputs)?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let &[q, scale, zero] = exactly("Dequantize", inputs)?;
        let dtype = scale.element_type()?;
        let wide = dtype.accumulator();
        let exact = if q.element_type()?.bits() > 16 { DType::I64 } else { wide };
        one(q.cast(exact)?.sub(zero.cast(exact))?.cast(wide)?.mul(scale.cast(wide))?.cast(dtype))
    }
}
