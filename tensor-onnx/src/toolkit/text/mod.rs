//! ONNX's textual syntax, as the onnx package's parser and printer have it.

mod cursor;
mod parse;
mod print;

pub use parse::parse;
pub use print::print;

use tensor_core::DType;

use crate::data::{code_of, dtype_named};

/// The code of the element type that a word names.
fn element_code(word: &str) -> Option<i32> {
    let is_lower = !word.bytes().any(|byte| byte.is_ascii_uppercase());
    if word == "undefined" { Some(0) } else { code_of(dtype_named(word).ok().filter(|_| is_lower)?).ok() }
}

fn starts_type(word: &str) -> bool {
    element_code(word).is_some() || matches!(word, "seq" | "map" | "optional" | "sparse_tensor" | "opaque")
}

fn is_float_word(word: &str) -> bool {
    ["inf", "infinity", "nan"].iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// The field of a tensor's message that holds elements of one type. The text lists that field's entries, so a narrow
/// float is written as its bits, and packed integers as bytes.
enum Field {
    Float,
    Double,
    Int32,
    Int64,
    Uint64,
    String,
}

impl Field {
    fn of(dtype: DType) -> Self {
        match dtype {
            DType::F32 | DType::Complex64 => Self::Float,
            DType::F64 | DType::Complex128 => Self::Double,
            DType::I64 => Self::Int64,
            DType::U32 | DType::U64 => Self::Uint64,
            DType::String => Self::String,
            _ => Self::Int32,
        }
    }
}
