//! Quantised ops on codes that are carried in `f32`, through which gradients pass as if nothing were rounded.

use tensor_core::Result;
use tensor_core::op::{Conv, Op};

use super::carried::Carried;
use crate::prelude::*;
use crate::{Function, is_recording};

/// The codes of `x`: in `f32` if a gradient will pass through them, and else as integers.
pub(super) fn quantize(x: &Carried, scale: &Carried, zero: &Carried) -> Result<Var> {
    let wide = x.dtype.accumulator();
    let (values, step) = (x.value.cast(wide)?, scale.value.cast(wide)?);
    let codes = Var::apply(Op::Quantize, &[&values, &step, &zero.declared()?])?;
    if !is_recording() || !(values.requires_grad() || step.requires_grad()) {
        return Ok(codes);
    }
    let spread = |operand: &Var| operand.cast(DType::F32)?.broadcast_to(codes.dims()?);
    let operands = [&spread(&values)?, &spread(&step)?];
    Var::call(
        StraightThrough { codes, zero: zero.value.detach().cast(DType::F32)?, is_dynamic: scale.is_data },
        &operands,
    )
}

/// Takes `(x, scale)` to their codes, with the gradient of `x / scale` wherever that is not saturated.
struct StraightThrough {
    codes: Var,
    zero: Var,
    /// Whether the scale was measured on the data, as DynamicQuantizeLinear does, rather than fixed or learnt.
    is_dynamic: bool,
}

impl Function for StraightThrough {
    fn forward(&self, _: &[Var]) -> Result<Var> {
        self.codes.cast(DType::F32)
    }

    fn backward(&self, inputs: &[Var], _: &Var, grad: &Var) -> Result<Vec<Option<Var>>> {
        let (x, scale, (low, high)) = (&inputs[0], &inputs[1], self.codes.element_type()?.limits());
        let of_x = Var::fuse([grad, x, scale, &self.zero], |[grad, x, scale, zero]| {
            let code = (x / &scale).round()? + zero;
            code.ge(low)?.and(code.le(high))?.where_(grad / scale, 0)
        })?;
        let of_scale = match (scale.requires_grad(), self.is_dynamic) {
            (false, _) => None,
            (true, false) => Some(Var::fuse([&of_x, x, scale], |[of_x, x, scale]| -(of_x * x / scale))?),
            // This cancels the gradient that the scale gets where the codes are multiplied by it again. Otherwise the
            // rounding errors of a whole tensor would fall on its smallest and largest elements.
            (true, true) => Some(Var::fuse([grad, &self.codes, &self.zero, scale], |[grad, code, zero, scale]| {
                -(grad * (Expr::from(code.cast(DType::F32)) - zero) / scale)
            })?),
        };
        Ok(vec![Some(of_x), of_scale])
    }

    fn reads_output(&self) -> bool {
        false
    }
}

/// `codes - zero` in `f32`, on the device of `beside`.
fn centred(codes: &Carried, zero: &Var, beside: &Carried) -> Result<Var> {
    let codes = if codes.is_widened() { codes.value.clone() } else { codes.value.clone().beside(&beside.value)? };
    Var::fuse([&codes, zero], |[code, zero]| code.cast(DType::F32)?.sub(zero.cast(DType::F32)))
}

pub(super) fn dequantize(codes: &Carried, scale: &Carried, zero: &Carried) -> Result<Var> {
    let wide = scale.dtype.accumulator();
    centred(codes, &zero.value, codes)?.cast(wide)?.mul(scale.value.cast(wide))
}

pub(super) fn matmul([a, b, a_zero, b_zero]: [&Carried; 4]) -> Result<Var> {
    centred(a, &a_zero.value, b)?.matmul(&centred(b, &b_zero.value, a)?)
}

pub(super) fn conv(conv: &Conv, [x, w, x_zero, w_zero]: [&Carried; 4]) -> Result<Var> {
    let weights = centred(w, &w_zero.value.along(0, w.ndim()?)?, x)?;
    centred(x, &x_zero.value.reshape([1])?, w)?.conv(&weights, None, conv)
}
