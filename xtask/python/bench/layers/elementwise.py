"""Functions of each element."""

from typing import Any

import numpy as np
from onnx import TensorProto

from ..graph import Graph
from .case import BYTES, POSITIVE, SCALE, ZERO, Build, Cases

SHAPE = (1, 48, 96, 96)
OF_ANY_FLOAT = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh
ThresholdedRelu"""
INTEGERS: dict[str, Any] = {"low": 1, "high": 1e9}


def on(op: str, count: int, attributes: dict | None = None, **options: object) -> Build:
    return lambda g: g(op, *(g.input(*SHAPE, **options) for _ in range(count)), **(attributes or {}))


def cases() -> Cases:
    for op in OF_ANY_FLOAT.split():
        yield op.lower(), on(op, 1)
    for op in ["Acosh", "Log", "Sqrt"]:
        yield op.lower(), on(op, 1, low=1, high=100)
    for op in ["Add", "Div", "Equal", "Greater", "Max", "Mul", "Pow"]:
        yield op.lower(), on(op, 2, **POSITIVE)
    for op in ["Exp", "Sqrt", "Tanh"]:
        yield f"{op.lower()}_f64", on(op, 1, dtype=np.float64, **POSITIVE)
    for op in ["Add", "BitwiseXor", "Div", "Less", "Mod", "Mul"]:
        yield f"{op.lower()}_i64", on(op, 2, dtype=np.int64, **INTEGERS)
        yield f"{op.lower()}_i32", on(op, 2, dtype=np.int32, **INTEGERS)
    yield "fmod", on("Mod", 2, {"fmod": 1}, **POSITIVE)
    yield "sum_of_four", on("Sum", 4)
    yield "and", on("And", 2, dtype=bool)
    yield "add_f16", on("Add", 2, dtype=np.float16)
    seven, multiplier, buckets = np.uint64(7), np.int64(2654435761), np.int64(1000003)
    yield "shift_u64", lambda g: g("BitShift", g.input(*SHAPE, dtype=np.uint64, **INTEGERS), seven, direction="RIGHT")
    yield "hash_i64", lambda g: g("Mod", g("Mul", g.indices(4096, 64, below=10**9), multiplier), buckets)
    yield "clip", lambda g: g("Clip", g.input(*SHAPE), np.float32(0), np.float32(0.5))
    yield "where", lambda g: g("Where", g.input(*SHAPE, dtype=bool), g.input(*SHAPE), g.input(*SHAPE))
    yield "add_per_channel", lambda g: g("Add", g.input(*SHAPE), g.values(48, 1, 1))
    yield "add_per_short_row", lambda g: g("Add", g.input(100_000, 4), g.input(100_000, 1))
    yield "normalise_pixels", lambda g: g("Div", g("Sub", g.input(480, 640, 3), g.values(3)), g.values(3, **POSITIVE))
    yield "outer_difference", lambda g: g("Sub", g.input(600, 1, 2), g.input(1, 600, 2))

    casts = "float32:FLOAT16 float16:FLOAT float32:INT64 float32:INT32 float32:UINT8 int64:FLOAT int16:FLOAT"
    for cast in [*casts.split(), "float64:INT64", "int32:DOUBLE"]:
        source, to = cast.split(":")
        name = f"cast_{source}_to_{to.lower()}"
        yield name, on("Cast", 1, {"to": getattr(TensorProto, to)}, dtype=source, low=0, high=200)

    yield "quantize", lambda g: g("QuantizeLinear", g.input(*SHAPE), SCALE, ZERO)
    yield "dequantize", lambda g: g("DequantizeLinear", g.input(*SHAPE, **BYTES), SCALE, ZERO)
    yield "dynamic_quantize", lambda g: g.many(3, "DynamicQuantizeLinear", g.input(*SHAPE))

    def quantised(op: str, count: int) -> Build:
        def build(g: Graph) -> str:
            operands = [part for _ in range(count) for part in (g.input(*SHAPE, **BYTES), SCALE, ZERO)]
            return g(f"com.microsoft:QLinear{op}", *operands, np.float32(0.03), ZERO)

        return build

    for op, count in [("Add", 2), ("Mul", 2), ("Sigmoid", 1), ("LeakyRelu", 1)]:
        yield f"qlinear_{op.lower()}", quantised(op, count)
