//! Functions of floats. Those of `f64` are the system's own, since its users want every bit.

use tensor_core::DType::{self, F32, F64};
use tensor_core::op::{Binary, Unary};

use crate::map::loops::{Call, Function, batched, each, guarded, lanes};
use crate::simd::{Batch, Vector, dispatch, math};

/// A [`Function`] from one of the system's on `f64`.
macro_rules! system {
    ($function:path) => {
        // SAFETY: a `Function` gets a valid call, and this one is chosen only from `f64` to `f64`.
        |call: &Call| unsafe { one_at_a_time(call, $function) }
    };
}

pub(super) fn unary(op: Unary, dtype: DType) -> Option<Function> {
    Some(match (dtype, op) {
        (F32, Unary::Neg) => lanes!(|x| x.xor(V::splat(-0.0))),
        (F32, Unary::Abs) => lanes!(|x| x.abs()),
        (F32, Unary::Sign) => lanes!(|x| {
            let unit = V::splat(1.0).xor(x.sign_bit());
            V::select(V::zero().lt(x.abs()), unit, x.abs())
        }),
        (F32, Unary::Sqrt) => lanes!(|x| x.sqrt()),
        (F32, Unary::Exp) => batched!(math::exp),
        (F32, Unary::Log) => batched!(math::log),
        (F32, Unary::Log2) => batched!(rare math::log2),
        (F32, Unary::Log10) => batched!(rare math::log10),
        (F32, Unary::Sin) => batched!(math::sin),
        (F32, Unary::Cos) => batched!(math::cos),
        (F32, Unary::Tanh) => batched!(math::tanh),
        (F32, Unary::Erf) => batched!(math::erf),
        (F32, Unary::Sigmoid) => batched!(math::sigmoid),
        (F32, Unary::Silu) => batched!(math::silu),
        (F32, Unary::Gelu) => batched!(math::gelu),
        (F32, Unary::GeluTanh) => batched!(math::gelu_tanh),
        (F32, Unary::Expm1) => batched!(math::expm1),
        (F32, Unary::Log1p) => batched!(math::log1p),
        (F32, Unary::Tan) => batched!(rare math::tan),
        (F32, Unary::Asin) => batched!(rare math::asin),
        (F32, Unary::Acos) => batched!(rare math::acos),
        (F32, Unary::Atan) => batched!(rare math::atan),
        (F32, Unary::Sinh) => batched!(rare math::sinh),
        (F32, Unary::Cosh) => batched!(rare math::cosh),
        (F32, Unary::Asinh) => batched!(rare math::asinh),
        (F32, Unary::Acosh) => batched!(rare math::acosh),
        (F32, Unary::Atanh) => batched!(rare math::atanh),
        (F32, Unary::Floor) => each!(wide |x: f32| x.floor()),
        (F32, Unary::Ceil) => each!(wide |x: f32| x.ceil()),
        (F32, Unary::Round) => each!(wide |x: f32| x.round_ties_even()),
        (F32, Unary::Trunc) => each!(wide |x: f32| x.trunc()),
        (F32, Unary::IsNan) => each!(|x: f32| x.is_nan()),
        (F32, Unary::IsInf) => each!(|x: f32| x.is_infinite()),
        (F64, Unary::Neg) => each!(|x: f64| -x),
        (F64, Unary::Abs) => each!(|x: f64| x.abs()),
        (F64, Unary::Sqrt) => each!(|x: f64| x.sqrt()),
        (F64, Unary::Floor) => each!(wide |x: f64| x.floor()),
        (F64, Unary::Exp) => system!(f64::exp),
        (F64, Unary::Log) => system!(f64::ln),
        (F64, Unary::Sin) => system!(f64::sin),
        (F64, Unary::Cos) => system!(f64::cos),
        (F64, Unary::Tanh) => system!(f64::tanh),
        _ => return None,
    })
}

/// # Safety
/// The call must be valid from `f64` to `f64`.
unsafe fn one_at_a_time(call: &Call, function: fn(f64) -> f64) {
    for row in 0..call.rows {
        let (from, to) = (call.from[0].row::<f64>(row), call.to.row::<f64>(row));
        // SAFETY: each row has `cols` elements.
        (0..call.cols).for_each(|col| unsafe { to.add(col).write(function(*from.add(col))) });
    }
}

pub(super) fn binary(op: Binary, dtype: DType) -> Option<Function> {
    Some(match (dtype, op) {
        (F32, Binary::Add) => lanes!(|a, b| a + b),
        (F32, Binary::Sub) => lanes!(|a, b| a - b),
        (F32, Binary::Mul) => lanes!(|a, b| a * b),
        (F32, Binary::Div) => lanes!(|a, b| a / b),
        (F32, Binary::Min) => lanes!(|a, b| a.min_or_nan(b)),
        (F32, Binary::Max) => lanes!(|a, b| a.max_or_nan(b)),
        (F32, Binary::Pow) => each!(wide |a, b: f32| math::pow(a, b)),
        (F32, Binary::Atan2) => lanes!(|y, x| math::atan2(Batch([y]), Batch([x])).0[0]),
        (F32, Binary::Rem) => remainders::<false>,
        (F32, Binary::Mod) => remainders::<true>,
        (F32, _) => comparisons!(op, f32, wide),
        (F64, Binary::Add) => each!(|a, b: f64| a + b),
        (F64, Binary::Sub) => each!(|a, b: f64| a - b),
        (F64, Binary::Mul) => each!(|a, b: f64| a * b),
        (F64, Binary::Div) => each!(|a, b: f64| a / b),
        (F64, Binary::Min) => each!(|a, b: f64| if a < b || a.is_nan() { a } else { b }),
        (F64, Binary::Max) => each!(|a, b: f64| if a > b || a.is_nan() { a } else { b }),
        (F64, _) => comparisons!(op, f64),
        _ => return None,
    })
}

/// What is left of a division, with the sign of the divisor if it is `FLOORED` and else of the dividend.
///
/// # Safety
/// The call must be valid from two `f32`s to `f32`.
unsafe fn remainders<const FLOORED: bool>(call: &Call) {
    /// Below this a quotient has 28 bits and the divisor 24, so an `f64` holds their product exactly.
    const MAX_QUOTIENT: f32 = (1 << 28) as f32;
    #[inline(always)]
    fn signed<const FLOORED: bool>(rest: f32, b: f32) -> f32 {
        let wraps = rest != 0.0 && (rest < 0.0) != (b < 0.0);
        if FLOORED { (rest + if wraps { b } else { 0.0 }).copysign(b) } else { rest }
    }
    // SAFETY: the closures take the call's types.
    dispatch!(call.isa, V => unsafe {
        guarded(
            call,
            #[inline(always)] |a: f32, b: f32| (a.abs() < b.abs() * MAX_QUOTIENT) & b.is_finite(),
            #[inline(always)] |a, b| {
                let (dividend, divisor) = (f64::from(a), f64::from(b));
                signed::<FLOORED>(((dividend - (dividend / divisor).trunc() * divisor) as f32).copysign(a), b)
            },
            |a, b| signed::<FLOORED>(a % b, b),
        )
    })
}
