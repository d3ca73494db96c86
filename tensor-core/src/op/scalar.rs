//! What each scalar function means. Every backend is held to these definitions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::{Binary, Reduction, Unary};
use crate::{DType, Scalar};

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Unary {
    /// Applies the function to a value of a type that it accepts. The caller casts the result to its type.
    pub fn eval(self, x: Scalar) -> Scalar {
        match (self, x) {
            (_, Scalar::Float(x)) => self.eval_float(x),
            (Self::Not, Scalar::Bool(x)) => Scalar::Bool(!x),
            (Self::Not, _) => Scalar::Int(!x.to_i64()),
            (Self::Neg, _) => Scalar::Int(x.to_i64().wrapping_neg()),
            (Self::Abs, Scalar::Int(x)) => Scalar::Int(x.wrapping_abs()),
            (Self::Sign, Scalar::Int(x)) => Scalar::Int(x.signum()),
            (Self::Sign, Scalar::UInt(x)) => Scalar::UInt(x.min(1)),
            _ => x,
        }
    }

    fn eval_float(self, x: f64) -> Scalar {
        Scalar::Float(match self {
            Self::IsNan => return Scalar::Bool(x.is_nan()),
            Self::IsInf => return Scalar::Bool(x.is_infinite()),
            Self::Not => return Scalar::Bool(x == 0.0),
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 => 0.0,
            Self::Sign => x.signum(),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round_ties_even(),
            Self::Trunc => x.trunc(),
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Expm1 => x.exp_m1(),
            Self::Log => x.ln(),
            Self::Log1p => x.ln_1p(),
            Self::Log2 => x.log2(),
            Self::Log10 => x.log10(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            Self::Asinh => libm::asinh(x),
            // libm gives a number for some large negative arguments.
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
            Self::Erf => libm::erf(x),
            Self::Sigmoid => sigmoid(x),
            Self::Silu => x * sigmoid(x),
            Self::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
            Self::GeluTanh => x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)),
        })
    }
}

impl Binary {
    /// Applies the function to two values of one type that it accepts. The caller casts the result to its type.
    pub fn eval(self, a: Scalar, b: Scalar) -> Scalar {
        match (self, a) {
            (Self::Eq, _) => Scalar::Bool(a == b),
            (Self::Ne, _) => Scalar::Bool(a != b),
            (Self::Lt, _) => Scalar::Bool(a < b),
            (Self::Le, _) => Scalar::Bool(a <= b),
            (_, Scalar::Float(a)) => Scalar::Float(self.eval_float(a, b.to_f64())),
            _ => Scalar::Int(self.eval_integer(a.to_i128(), b.to_i128()) as i64),
        }
    }

    fn eval_float(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Mod => match a % b {
                0.0 => 0f64.copysign(b),
                rest if (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Self::Pow => a.powf(b),
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Atan2 => a.atan2(b),
            _ => f64::NAN,
        }
    }

    /// Only the low 64 bits of the result matter.
    fn eval_integer(self, a: i128, b: i128) -> i128 {
        let shift = if (0..64).contains(&b) { b } else { 64 };
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a.wrapping_mul(b),
            Self::Div | Self::Rem | Self::Mod if b == 0 => 0,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Mod => (a % b + b) % b,
            Self::Pow if b < 0 && a.abs() != 1 => 0,
            Self::Pow => {
                let exponent = b.unsigned_abs();
                (0..u128::BITS - exponent.leading_zeros()).rev().fold(1i128, |power, bit| {
                    power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { a } else { 1 })
                })
            }
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << shift,
            Self::Shr => a >> shift,
            _ => 0,
        }
    }
}

impl Reduction {
    /// The function that combines two elements.
    pub fn binary(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Product => Binary::Mul,
            Self::Min => Binary::Min,
            Self::Max => Binary::Max,
        }
    }

    /// The result for no elements of type `dtype`.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Self::Sum => Scalar::Int(0).cast(dtype),
            Self::Product => Scalar::Int(1).cast(dtype),
            Self::Min if dtype.is_float() => Scalar::Float(f64::INFINITY),
            Self::Max if dtype.is_float() => Scalar::Float(f64::NEG_INFINITY),
            Self::Min => dtype.limits().1,
            Self::Max => dtype.limits().0,
        }
    }
}
