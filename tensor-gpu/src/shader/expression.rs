//! Element types and scalar instructions as WGSL expressions.
//!
//! Narrow numbers are held in 32 bits, and 64-bit integers as two words, the low one first.

use tensor_core::DType::{self, *};
use tensor_core::op::{Binary, Instr, Program, Unary};

use super::recipe::Slot;
use crate::adapter::Abilities;

/// The type that holds one element.
pub(super) fn register(dtype: DType) -> &'static str {
    match dtype {
        F64 => "f64",
        Bool => "bool",
        Complex128 => "vec4u",
        _ if dtype.size() == 8 => "vec2u",
        _ if dtype.is_float() => "f32",
        _ if dtype.is_unsigned() => "u32",
        _ => "i32",
    }
}

/// The type that holds four.
pub(super) fn quad(dtype: DType) -> std::string::String {
    if dtype.size() > 4 { format!("array<{}, 4>", register(dtype)) } else { format!("vec4<{}>", register(dtype)) }
}

/// The suffix of the library's functions for a type.
fn family(dtype: DType) -> &'static str {
    if matches!(dtype, I64 | U64) { dtype.name() } else { register(dtype) }
}

/// Whether shaders can do arithmetic on a type, and not only move it.
pub(crate) fn is_computable(dtype: DType, abilities: &Abilities) -> bool {
    dtype.is_integer() || matches!(dtype, F32 | F16 | BF16 | Bool) || (dtype == F64 && abilities.f64)
}

/// Whether shaders have every step of a program whose registers have `types`.
pub(crate) fn computes(program: &Program, types: &[DType], abilities: &Abilities) -> bool {
    use Unary::*;
    let has_in_f64 = |instr: &Instr| match *instr {
        Instr::Unary(op, a) if types[a] == F64 => {
            matches!(
                op,
                Neg | Abs
                    | Sign
                    | Floor
                    | Ceil
                    | Round
                    | Trunc
                    | Sqrt
                    | Exp
                    | Expm1
                    | Log
                    | Log1p
                    | Tanh
                    | IsNan
                    | IsInf
            )
        }
        Instr::Binary(op, a, _) if types[a] == F64 => !matches!(op, Binary::Rem | Binary::Mod | Binary::Atan2),
        _ => true,
    };
    types.iter().all(|&dtype| is_computable(dtype, abilities)) && program.instrs().iter().all(has_in_f64)
}

type Text = std::string::String;

/// The element in the low bits of `word`.
pub(super) fn decode(dtype: DType, word: &str) -> Text {
    match dtype {
        F64 => format!("double_from({word})"),
        F32 => format!("bitcast<f32>({word})"),
        F16 => format!("unpack2x16float({word}).x"),
        BF16 => format!("bitcast<f32>({word} << 16u)"),
        Bool => format!("(({word} & 255u) != 0u)"),
        _ if register(dtype) == "i32" => wrapped(dtype, format!("bitcast<i32>({word})")),
        _ => wrapped(dtype, word.into()),
    }
}

/// The bits of an element, with zeros above them.
pub(super) fn encode(dtype: DType, value: &str) -> Text {
    match dtype {
        F64 => format!("double_bits({value})"),
        F16 | BF16 => format!("{dtype}_bits({value})"),
        Bool => format!("u32({value})"),
        _ if register(dtype) == "u32" || dtype.size() > 4 => value.into(),
        _ => wrapped(dtype, format!("bitcast<u32>({value})")),
    }
}

/// The element whose bits are among the parameters.
pub(super) fn from_slot(dtype: DType, slot: Slot) -> Text {
    decode(dtype, &if dtype.size() == 8 { format!("vec2u(p.w{slot}, p.w{})", slot + 1) } else { format!("p.w{slot}") })
}

/// A 32-bit integer cut to the width of `dtype`.
fn wrapped(dtype: DType, value: Text) -> Text {
    if dtype.is_integer() && dtype.bits() < 32 { format!("extractBits({value}, 0u, {}u)", dtype.bits()) } else { value }
}

fn call(op: impl std::fmt::Debug, family: &str, arguments: &str) -> Text {
    format!("{}_{family}({arguments})", format!("{op:?}").to_lowercase())
}

pub(super) fn unary(op: Unary, dtype: DType, a: &str) -> Text {
    use Unary::*;
    let value = match (op, family(dtype)) {
        (Not, "bool") => format!("!{a}"),
        (Not, _) => format!("~{a}"),
        (Floor | Ceil | Round | Trunc, _) if dtype.is_integer() => a.into(),
        (Abs, "u32" | "u64") => a.into(),
        (Floor | Ceil | Round | Trunc | Abs, "f32" | "f64" | "i32") | (Sign, "i32") => {
            format!("{}({a})", format!("{op:?}").to_lowercase())
        }
        (Neg, "u32") => format!("0u - {a}"),
        (Neg, "i64" | "u64") => format!("neg_u64({a})"),
        (Neg, _) => format!("-{a}"),
        (_, family) => call(op, family, a),
    };
    wrapped(dtype, value)
}

pub(super) fn binary(op: Binary, dtype: DType, a: &str, b: &str) -> Text {
    use Binary::*;
    let infix = |sign| format!("{a} {sign} {b}");
    let both = &format!("{a}, {b}");
    let value = match (op, family(dtype)) {
        (Ne, _) => format!("!({})", binary(Eq, dtype, a, b)),
        (And, _) | (Min, "bool") => infix("&"),
        (Or, _) | (Max, "bool") => infix("|"),
        (Xor, "bool") => infix("!="),
        (Xor, _) => infix("^"),
        (Lt | Le, "bool") => binary(op, U32, &format!("u32({a})"), &format!("u32({b})")),
        (Add | Sub | Mul | Shl | Eq, "i64" | "u64") => call(op, "u64", both),
        (Mod, family @ ("u32" | "u64")) => call(Rem, family, both),
        (Add, _) => infix("+"),
        (Sub, _) => infix("-"),
        (Mul, _) => infix("*"),
        (Div, "f64") => infix("/"),
        (Eq, "i32" | "u32" | "bool") => infix("=="),
        (Lt, "i32" | "u32") => format!("({a} < {b})"),
        (Le, "i32" | "u32") => infix("<="),
        (Min, "i32" | "u32") => format!("min({both})"),
        (Max, "i32" | "u32") => format!("max({both})"),
        (Le, "i64" | "u64") => format!("!{}", binary(Lt, dtype, b, a)),
        (Min, "i64" | "u64") => format!("select({both}, {})", binary(Lt, dtype, b, a)),
        (Max, "i64" | "u64") => format!("select({both}, {})", binary(Lt, dtype, a, b)),
        (_, family) => call(op, family, both),
    };
    if op.is_comparison() { value } else { wrapped(dtype, value) }
}

/// A conversion by the rules of `Scalar::to_bits`.
pub(super) fn cast(from: DType, to: DType, a: &str) -> Text {
    let value = match (family(from), family(to)) {
        _ if from == to && !from.is_float() => return a.into(),
        ("bool", _) => return cast(U32, to, &format!("u32({a})")),
        (_, "bool") => return binary(Binary::Ne, from, a, &format!("{}()", register(from))),
        ("i64" | "u64", "i64" | "u64") => a.into(),
        ("i64" | "u64", target @ ("i32" | "u32")) => format!("bitcast<{target}>({a}.x)"),
        ("i32", "i64" | "u64") => format!("i64_of_i32({a})"),
        ("u32", "i64" | "u64") => format!("vec2u({a}, 0u)"),
        (source @ ("f32" | "f64"), target @ ("i32" | "u32" | "i64" | "u64")) => {
            let [low, high] = <[_; 2]>::from(to.limits()).map(|limit| limit.to_i64());
            return match to.bits() {
                32.. => format!("{target}_of_{source}({a})"),
                8.. => format!("{target}(clamp(i32_of_{source}({a}), {low}, {high}))"),
                _ => format!("{target}(zero_outside(i32_of_{source}({a}), {low}, {high}))"),
            };
        }
        (source @ ("i64" | "u64"), target) => format!("{target}_of_{source}({a})"),
        (_, target) => format!("{target}({a})"),
    };
    if matches!(to, F16 | BF16) { decode(to, &encode(to, &value)) } else { wrapped(to, value) }
}
