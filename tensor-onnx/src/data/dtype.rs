//! ONNX's numbers and names for element types.

use tensor_core::{DType, Tensor};

use crate::{Error, Result};

/// `TensorProto.DataType`, in order from 1.
const TYPES: [(&str, DType); 28] = [
    ("FLOAT", DType::F32),
    ("UINT8", DType::U8),
    ("INT8", DType::I8),
    ("UINT16", DType::U16),
    ("INT16", DType::I16),
    ("INT32", DType::I32),
    ("INT64", DType::I64),
    ("STRING", DType::String),
    ("BOOL", DType::Bool),
    ("FLOAT16", DType::F16),
    ("DOUBLE", DType::F64),
    ("UINT32", DType::U32),
    ("UINT64", DType::U64),
    ("COMPLEX64", DType::Complex64),
    ("COMPLEX128", DType::Complex128),
    ("BFLOAT16", DType::BF16),
    ("FLOAT8E4M3FN", DType::F8E4M3FN),
    ("FLOAT8E4M3FNUZ", DType::F8E4M3FNUZ),
    ("FLOAT8E5M2", DType::F8E5M2),
    ("FLOAT8E5M2FNUZ", DType::F8E5M2FNUZ),
    ("UINT4", DType::U4),
    ("INT4", DType::I4),
    ("FLOAT4E2M1", DType::F4E2M1),
    ("FLOAT8E8M0", DType::F8E8M0),
    ("UINT2", DType::U2),
    ("INT2", DType::I2),
    ("FLOAT6E2M3", DType::F6E2M3),
    ("FLOAT6E3M2", DType::F6E3M2),
];

/// The type with a number of `TensorProto.DataType`.
pub fn dtype_of(code: i64) -> Result<DType> {
    let entry = (1..).zip(TYPES).find(|(number, _)| *number == code);
    entry.map(|(_, (_, dtype))| dtype).ok_or_else(|| Error::DType(format!("{code} is not an ONNX element type")))
}

pub(crate) fn dtype_named(name: &str) -> Result<DType> {
    let entry = TYPES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    entry.map(|(_, dtype)| dtype).ok_or_else(|| Error::DType(format!("{name:?} is not an ONNX element type")))
}

/// A type's number in `TensorProto.DataType`.
pub fn code_of(dtype: DType) -> Result<i32> {
    let entry = (1..).zip(TYPES).find(|(_, (_, known))| *known == dtype);
    entry.map(|(code, _)| code).ok_or_else(|| Error::DType(format!("ONNX has no element type for {dtype}")))
}

/// The name that schemas and the textual syntax use.
pub fn name_of(dtype: DType) -> String {
    TYPES.into_iter().find(|(_, known)| *known == dtype).map_or(dtype.name(), |(name, _)| name).to_ascii_lowercase()
}

/// The default element of any type, with rank 0: zero, false or the empty string.
pub(crate) fn zero(dtype: DType) -> Result<Tensor> {
    match dtype {
        DType::String => Tensor::from_strings(vec![String::new()], &[]),
        _ => Tensor::from_bytes(&vec![0; dtype.size()], dtype, &[]),
    }
}
