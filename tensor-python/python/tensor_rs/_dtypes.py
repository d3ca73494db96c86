"""Between NumPy's element types and tensor's names for them."""

import importlib
from typing import Any

import numpy as np
import numpy.typing as npt

DType = npt.DTypeLike

# In the order of ONNX's numbers for them, from 1.
NUMPY_NAMES = {
    "f32": "float32",
    "u8": "uint8",
    "i8": "int8",
    "u16": "uint16",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "string": "object",
    "bool": "bool",
    "f16": "float16",
    "f64": "float64",
    "u32": "uint32",
    "u64": "uint64",
    "complex64": "complex64",
    "complex128": "complex128",
    "bf16": "bfloat16",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "u4": "uint4",
    "i4": "int4",
    "f4e2m1": "float4_e2m1fn",
    "f8e8m0": "float8_e8m0fnu",
    "u2": "uint2",
    "i2": "int2",
    "f6e2m3": "float6_e2m3fn",
    "f6e3m2": "float6_e3m2fn",
}
_OWN_NAMES = {theirs: ours for ours, theirs in NUMPY_NAMES.items()}
_FROM_ML_DTYPES = list(NUMPY_NAMES)[list(NUMPY_NAMES).index("bf16") :]


def name_of(dtype: DType) -> str:
    """tensor's name for anything that NumPy takes for a type. So "i4" is NumPy's: an integer of four bytes."""
    if isinstance(dtype, str) and dtype in _OWN_NAMES:
        return _OWN_NAMES[dtype]
    described = np.dtype(dtype)
    if described.kind in "OUST":
        return "string"
    if described.name not in _OWN_NAMES:
        raise TypeError(f"tensor has no element type like NumPy's {described}")
    return _OWN_NAMES[described.name]


def numpy_type(name: str) -> np.dtype[Any]:
    if name not in _FROM_ML_DTYPES:
        return np.dtype(NUMPY_NAMES[name])
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), NUMPY_NAMES[name]))
    except ImportError:
        raise TypeError(f"NumPy has no {NUMPY_NAMES[name]}: install ml_dtypes, or cast to another type") from None


def as_array(value: object, name: str | None) -> npt.NDArray[Any]:
    """An array of the type called `name`, or else of the type that NumPy sees in `value`."""
    array = np.asarray(value, None if name is None else numpy_type(name))
    if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
        raise TypeError(f"this {type(value).__name__} is not made of numbers or of strings, in rows of equal length")
    return array
