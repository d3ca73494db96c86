//! The loop for each instruction on each type. [`Code`](super::Code) widens narrow types that have none of their own,
//! and the rest go through core's scalar definitions.

/// The loop for a comparison of two `$T`s. For any other op it returns `None`.
macro_rules! comparisons {
    ($op:ident, $T:ty $(, $wide:ident)?) => {
        match $op {
            Binary::Eq => each!($($wide)? |a, b: $T| a == b),
            Binary::Ne => each!($($wide)? |a, b: $T| a != b),
            Binary::Lt => each!($($wide)? |a, b: $T| a < b),
            Binary::Le => each!($($wide)? |a, b: $T| a <= b),
            _ => return None,
        }
    };
}

mod casts;
mod integers;
mod reals;

use tensor_core::op::{Binary, Instr, Unary};
use tensor_core::{DType, Scalar};

use super::loops::{Call, Function, Signature, each};
use crate::layout::by_size;

// What loops cost, roughly, in eighths of a cycle per element.
pub(super) const ARITHMETIC: usize = 2;
const POLYNOMIAL: usize = 12;
const DIVISION: usize = 80;
pub(super) const BY_DEFINITION: usize = 200;

/// The loop for an instruction, if it has one of its own, and its cost.
#[inline]
pub(super) fn choose(signature: &Signature) -> Option<(Function, usize)> {
    use Unary::{Abs, Ceil, Floor, IsInf, IsNan, Neg, Not, Round, Sign, Sqrt, Trunc};
    let &Signature { instr, operand, result, .. } = signature;
    let function = match instr {
        Instr::Unary(op, _) if operand.is_float() => reals::unary(op, operand),
        Instr::Unary(op, _) => integers::unary(op, operand),
        Instr::Binary(op, ..) if operand.is_float() => reals::binary(op, operand),
        Instr::Binary(op, ..) => integers::binary(op, operand),
        Instr::Select(..) => Some(select(result.size())),
        _ => casts::cast(operand, result),
    };
    let cost = match instr {
        Instr::Unary(Abs | Ceil | Floor | IsInf | IsNan | Neg | Not | Round | Sign | Sqrt | Trunc, _) => ARITHMETIC,
        Instr::Unary(..) if operand == DType::F32 => POLYNOMIAL,
        Instr::Unary(..) | Instr::Binary(Binary::Pow | Binary::Rem | Binary::Mod | Binary::Atan2, ..) => DIVISION,
        Instr::Binary(Binary::Div, ..) if !operand.is_float() => DIVISION,
        _ => ARITHMETIC,
    };
    Some((function?, cost))
}

fn select(size: usize) -> Function {
    macro_rules! blend {
        ($T:ty $(, $wide:ident)?) => {
            each!($($wide)? |condition ? a, b: $T| b ^ ((a ^ b) & <$T>::from(condition != 0).wrapping_neg()))
        };
    }
    match size {
        1 => blend!(u8),
        2 => blend!(u16),
        4 => blend!(u32, wide),
        _ => blend!(u64),
    }
}

/// # Safety
/// The call must be valid, with real types, and its instruction not be a `Select`.
pub(super) unsafe fn by_definition(call: &Call) {
    let &Signature { instr, operand, result, .. } = call.signature;
    for row in 0..call.rows {
        for col in 0..call.cols {
            // SAFETY: the row and column are within the call's size, and only operands that the instruction has are
            // read.
            unsafe {
                let read =
                    |index: usize| read_scalar(call.from[index].row::<u8>(row).add(col * operand.size()), operand);
                let value = match instr {
                    Instr::Unary(op, _) => op.eval(read(0)),
                    Instr::Binary(op, ..) => op.eval(read(0), read(1)),
                    _ => read(0),
                };
                write_scalar(value, call.to.row::<u8>(row).add(col * result.size()), result);
            }
        }
    }
}

/// # Safety
/// `from` must point to an element of `dtype`, a real type.
#[inline]
#[allow(clippy::useless_conversion)]
pub(crate) unsafe fn read_scalar(from: *const u8, dtype: DType) -> Scalar {
    // SAFETY: `T` has the element's size, and any bits are a `T`.
    Scalar::from_bits(dtype, by_size!(dtype.size(), T => unsafe { *from.cast::<T>() }.into()))
}

/// # Safety
/// `to` must have room for an element of `dtype`, a real type.
#[inline]
pub(crate) unsafe fn write_scalar(value: Scalar, to: *mut u8, dtype: DType) {
    let bits = value.to_bits(dtype);
    // SAFETY: `T` has the element's size.
    by_size!(dtype.size(), T => unsafe { to.cast::<T>().write(bits as T) })
}
