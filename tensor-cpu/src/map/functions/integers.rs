//! Functions of integers and truth values. Where the sign makes no difference, both types of a size share a loop.

use tensor_core::DType::{self, Bool, I8, I32, I64, U8, U32, U64};
use tensor_core::op::{Binary, Unary};

use crate::map::loops::{Function, each};

pub(super) fn unary(op: Unary, dtype: DType) -> Option<Function> {
    Some(match (dtype, op) {
        (Bool, Unary::Not) => each!(|x: u8| x == 0),
        (I64 | U64, Unary::Not) => each!(|x: i64| !x),
        (I64 | U64, Unary::Neg) => each!(|x: i64| x.wrapping_neg()),
        (I64, Unary::Abs) => each!(|x: i64| x.wrapping_abs()),
        (I64, Unary::Sign) => each!(|x: i64| x.signum()),
        _ => return None,
    })
}

pub(super) fn binary(op: Binary, dtype: DType) -> Option<Function> {
    macro_rules! of_any_sign {
        ($T:ty) => {
            match op {
                Binary::Add => each!(|a, b: $T| a.wrapping_add(b)),
                Binary::Sub => each!(|a, b: $T| a.wrapping_sub(b)),
                Binary::Mul => each!(|a, b: $T| a.wrapping_mul(b)),
                Binary::And => each!(|a, b: $T| a & b),
                Binary::Or => each!(|a, b: $T| a | b),
                _ => each!(|a, b: $T| a ^ b),
            }
        };
    }
    macro_rules! ordering {
        ($T:ty $(, $wide:ident)?) => {
            match op {
                Binary::Min => each!($($wide)? |a, b: $T| a.min(b)),
                Binary::Max => each!($($wide)? |a, b: $T| a.max(b)),
                _ => comparisons!(op, $T $(, $wide)?),
            }
        };
    }
    let ignores_sign = matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::And | Binary::Or | Binary::Xor);
    Some(match (dtype, op) {
        (I64 | U64, _) if ignores_sign => of_any_sign!(i64),
        (I32 | U32, _) if ignores_sign => of_any_sign!(i32),
        (I8 | U8 | Bool, _) if ignores_sign => of_any_sign!(u8),

        (I64, Binary::Div) => each!(|a, b: i64| if b == 0 { 0 } else { a.wrapping_div(b) }),
        (I64, Binary::Rem) => each!(|a, b: i64| a.checked_rem(b).unwrap_or(0)),
        (I64, Binary::Mod) => each!(|a, b: i64| {
            let rest = a.checked_rem(b).unwrap_or(0);
            if (rest != 0) & (rest ^ b < 0) { rest + b } else { rest }
        }),
        (U64, Binary::Div) => each!(|a, b: u64| a.checked_div(b).unwrap_or(0)),
        (U64, Binary::Rem | Binary::Mod) => each!(|a, b: u64| a.checked_rem(b).unwrap_or(0)),
        (I32, Binary::Div) => each!(wide |a, b: i32| if b == 0 { 0 } else { divide(a, b).0 }),
        (I32, Binary::Rem) => each!(wide |a, b: i32| divide(a, b).1),
        (I32, Binary::Mod) => each!(wide |a, b: i32| {
            let rest = divide(a, b).1;
            rest + if (rest != 0) & (rest ^ b < 0) { b } else { 0 }
        }),

        // As an unsigned number, a negative shift is too long as well.
        (I64 | U64, Binary::Shl) => each!(wide |a, b: u64| if b < 64 { a << b } else { 0 }),
        (U64, Binary::Shr) => each!(wide |a, b: u64| if b < 64 { a >> b } else { 0 }),
        (I64, Binary::Shr) => each!(|a, b: i64| a >> (b as u64).min(63)),
        (I32 | U32, Binary::Shl) => each!(wide |a, b: u32| a.checked_shl(b).unwrap_or(0)),
        (U32, Binary::Shr) => each!(wide |a, b: u32| a.checked_shr(b).unwrap_or(0)),
        (I32, Binary::Shr) => each!(wide |a, b: i32| a >> (b as u32).min(31)),

        (I64, _) => ordering!(i64, wide),
        (U64, _) => ordering!(u64),
        (I32, _) => ordering!(i32),
        (I8, _) => ordering!(i8),
        (U8 | Bool, _) => ordering!(u8),
        _ => return None,
    })
}

/// The quotient, rounded towards zero, and the remainder. No vector unit divides integers, but an `f64` has the bits to do
/// it exactly.
#[inline(always)]
fn divide(a: i32, b: i32) -> (i32, i32) {
    // Dividing by 1 instead leaves no remainder, and wraps the one quotient that is too large.
    let b = if (b == 0) | ((a == i32::MIN) & (b == -1)) { 1 } else { b };
    // SAFETY: with that divisor the quotient is finite, and within the range of `i32`.
    let quotient: i32 = unsafe { (f64::from(a) / f64::from(b)).to_int_unchecked() };
    (quotient, a.wrapping_sub(quotient.wrapping_mul(b)))
}
