//! One real value, and its conversion to the bits of each element type.

use std::hash::{Hash, Hasher};

use half::{bf16, f16};

use super::DType;
use super::minifloat::{self, Format};

/// A single number or truth value, held in the widest type of its kind.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    UInt(u64),
    /// A floating-point number.
    Float(f64),
}

impl Scalar {
    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Int(value) => value as f64,
            Self::UInt(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value as Rust's `as i64` gives it.
    #[inline]
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value,
            Self::UInt(value) => value as i64,
            Self::Float(value) => value as i64,
        }
    }

    /// An integer's exact value.
    pub(crate) fn to_i128(self) -> i128 {
        match self {
            Self::UInt(value) => value.into(),
            other => other.to_i64().into(),
        }
    }

    /// Whether the value is other than zero.
    #[inline]
    pub fn to_bool(self) -> bool {
        self.to_f64() != 0.0
    }

    /// The value after a cast to `dtype`, by the rules of [`Scalar::to_bits`].
    #[inline]
    pub fn cast(self, dtype: DType) -> Self {
        Self::from_bits(dtype, self.to_bits(dtype))
    }

    /// Decodes one element from the low bits of `bits`.
    #[inline]
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        match dtype {
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::F32 => f32::from_bits(bits as u32).into(),
            DType::F16 => f16::from_bits(bits as u16).into(),
            DType::BF16 => bf16::from_bits(bits as u16).into(),
            DType::F8E8M0 => Self::Float(minifloat::decode_e8m0(bits as u8)),
            _ if dtype.is_float() => Self::Float(Format::of(dtype).decode(bits as u8)),
            _ if dtype.is_integer() => {
                let spare = 64 - dtype.bits();
                let top = bits << spare;
                if dtype.is_unsigned() { Self::UInt(top >> spare) } else { Self::Int(top as i64 >> spare) }
            }
            _ => Self::Bool(bits as u8 != 0),
        }
    }

    /// Encodes the value as an element of `dtype`.
    ///
    /// Floats round to nearest even, and overflow to infinity (or to NaN, or the largest value, in a format
    /// that lacks it). Integers wrap. A float becomes an integer by truncation and saturates, NaN giving 0;
    /// a type narrower than a byte takes 0 for what is out of its range, as in ONNX's test cases.
    #[inline]
    pub fn to_bits(self, dtype: DType) -> u64 {
        match (dtype, self) {
            (DType::F64, _) => self.to_f64().to_bits(),
            (DType::F32, Self::Int(value)) => (value as f32).to_bits().into(),
            (DType::F32, Self::UInt(value)) => (value as f32).to_bits().into(),
            (DType::F32, _) => (self.to_f64() as f32).to_bits().into(),
            (DType::F16, _) => f16::from_f32(self.to_f64() as f32).to_bits().into(),
            (DType::BF16, _) => bf16::from_f32(self.to_f64() as f32).to_bits().into(),
            (DType::F8E8M0, _) => minifloat::encode_e8m0(self.to_f64()).into(),
            _ if dtype.is_float() => Format::of(dtype).encode(self.to_f64()).into(),
            _ if dtype.is_integer() => {
                let spare = 64 - dtype.bits();
                let mask = u64::MAX >> spare;
                match self {
                    Self::Float(value) if dtype.bits() >= 8 && dtype.is_unsigned() => (value as u64).min(mask),
                    Self::Float(value) if dtype.bits() >= 8 => {
                        (value as i64).clamp(i64::MIN >> spare, i64::MAX >> spare) as u64 & mask
                    }
                    Self::Float(value) => {
                        let (low, high) = dtype.limits();
                        if (low.to_f64()..=high.to_f64()).contains(&value.trunc()) {
                            value as i64 as u64 & mask
                        } else {
                            0
                        }
                    }
                    _ => self.to_i64() as u64 & mask,
                }
            }
            _ => self.to_bool().into(),
        }
    }
}

impl From<usize> for Scalar {
    fn from(value: usize) -> Self {
        Self::UInt(value as u64)
    }
}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match *self {
            Self::Float(value) => (true, value.to_bits()).hash(state),
            other => (false, other.to_i64() as u64).hash(state),
        }
    }
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::UInt(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
        }
    }
}
