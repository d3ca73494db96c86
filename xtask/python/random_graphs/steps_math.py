"""Steps that add arithmetic, reductions and network layers."""

from typing import Any

import numpy as np
from onnx import helper

from .graph import Graph, Step, Value, fixed
from .oracle import Rejected

PLAIN = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsInf IsNaN Log Mish
Neg Reciprocal Relu Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh""".split()
WITH_ATTRIBUTES = {
    "Celu": ["alpha"],
    "Elu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
    "LeakyRelu": ["alpha"],
    "Selu": ["alpha", "gamma"],
    "Shrink": ["bias", "lambd"],
    "Swish": ["alpha"],
    "ThresholdedRelu": ["alpha"],
}
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()


def unary(g: Graph) -> Value:
    op = g.rng.choice([*PLAIN, *WITH_ATTRIBUTES, "Gelu"])
    attributes: dict[str, Any] = {key: g.maybe(g.rng.randint(1, 8) / 4) for key in WITH_ATTRIBUTES.get(op, [])}
    if op == "Gelu":
        attributes["approximate"] = g.maybe("tanh")
    return g.op(op, g.pick("fi" if op in ("Abs", "Neg", "Sign", "Relu") else "f"), **attributes)


def binary(g: Graph) -> Value:
    op = g.rng.choice("Add Add Add Sub Mul Mul Div Pow Mod Equal Less Greater LessOrEqual GreaterOrEqual".split())
    x = g.pick("f" if op == "Pow" else "fiu")
    if op == "Pow":
        return g.op(op, x, g.operand(g.rng.choice([2, 3, 0.5, -1, 1, 0]), x.dtype))
    a, b = g.rng.sample([x, g.partner(x)], 2)
    if op in ("Div", "Mod") and not all(array.all() for array in b.arrays):
        a, b = x, g.operand(g.rng.choice([2, 3] if x.dtype.kind == "u" else [-3, -2, 2, 3]), x.dtype)
    return g.op(op, a, b, fmod=int(x.is_float or g.chance(0.5)) if op == "Mod" else None)


def variadic(g: Graph) -> Value:
    x = g.pick("fi")
    return g.op(g.rng.choice(["Max", "Min", "Sum", "Mean"]), x, *(g.partner(x) for _ in range(g.rng.randint(0, 2))))


def logical(g: Graph) -> Value:
    x = g.pick("biu")
    op = g.rng.choice(["And", "Or", "Xor", "Not"])
    return g.op(op if x.dtype == bool else f"Bitwise{op}", x, None if op == "Not" else g.partner(x))


def where(g: Graph) -> Value:
    x = g.pick()
    return g.op("Where", g.partner(x, np.bool_), *g.rng.sample([x, g.partner(x)], 2))


def clip(g: Graph) -> Value:
    x = g.pick("fi")
    low, high = g.maybe(float(g.rng.randint(-2, 1))), g.maybe(float(g.rng.randint(0, 6)))
    if g.opset < 11:
        return g.op("Clip", x, min=low, max=high)
    return g.op("Clip", x, *(None if bound is None else g.operand(bound, x.dtype) for bound in (low, high)))


def cast(g: Graph) -> Value:
    to = np.dtype(g.rng.choice(["float32", "float32", "float64", "int64", "int32", "int8", "bool"]))
    return g.op("Cast", g.pick(), to=helper.np_dtype_to_tensor_dtype(to))


def reduce(g: Graph) -> Value:
    op = "Reduce" + g.rng.choice(REDUCTIONS)
    x = g.pick("fi" if op in ("ReduceMax", "ReduceMin", "ReduceSum", "ReduceL1") else "f")
    since = 13 if op == "ReduceSum" else 18
    axes = g.axes(x.rank) if g.chance(0.85) else None
    if op == "ReduceMean" and any(array.size == 0 for array in x.arrays):
        raise Rejected("the mean of nothing is undefined")
    return g.with_axes(op, x, axes, since, keepdims=g.maybe(0), noop_with_empty_axes=g.since(since, g.maybe(1)))


def arg_reduce(g: Graph) -> Value:
    x = g.pick("fi")
    axis = g.axis(x.rank)
    if 0 in x.sizes[axis]:
        raise Rejected("an empty axis has no extreme")
    last = g.since(12, g.maybe(1))
    return g.op(g.rng.choice(["ArgMax", "ArgMin"]), x, axis=axis, keepdims=g.maybe(0), select_last_index=last)


def cumsum(g: Graph) -> Value:
    x = g.pick("fi")
    return g.op("CumSum", x, g.operand(g.axis(x.rank)), exclusive=g.maybe(1), reverse=g.maybe(1))


def top_k(g: Graph) -> list[Value]:
    x = g.pick("fi")
    axis = g.axis(x.rank)
    k = g.rng.randint(0, min(x.sizes[axis]))
    if g.opset < 10:
        return g.add("TopK", [x], 2, axis=axis, k=k)
    return g.add("TopK", [x, g.operand([k])], 2, axis=axis, largest=g.since(11, g.maybe(0)))


def softmax(g: Graph) -> Value:
    x = g.pick("f")
    return g.op(g.rng.choice(["Softmax", "Softmax", "LogSoftmax", "Hardmax"]), x, axis=g.maybe(g.axis(x.rank)))


def matmul(g: Graph) -> Value:
    x = g.pick("fi", range(1, 5))
    batch = [fixed(1)[0] if g.chance(0.3) else size for size in x.sizes[:-2]] if g.chance(0.4) else []
    if x.rank > 1 and g.chance(0.2):
        return g.op("MatMul", g.fresh([*batch, g.size(), x.sizes[-2]], x.dtype, -1, 1), x)
    return g.op(
        "MatMul", x, g.fresh([x.sizes[-1]] if g.chance(0.1) else [*batch, x.sizes[-1], g.size()], x.dtype, -1, 1)
    )


def gemm(g: Graph) -> Value:
    a, flip_a, flip_b = g.pick("f", [2]), g.rng.randint(0, 1), g.rng.randint(0, 1)
    rows, inner = a.sizes[:: -1 if flip_a else 1]
    columns = g.size()
    b = g.fresh([inner, columns][:: -1 if flip_b else 1], a.dtype, -1, 1)
    c = g.fresh(g.rng.choice([[columns], [rows, columns], [rows, *fixed(1)], []]), a.dtype)
    return g.op("Gemm", a, b, g.maybe(c), transA=flip_a, transB=flip_b, alpha=g.maybe(0.5), beta=g.maybe(-2.0))


def window(g: Graph, kernel: list[int], dilate: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {"strides": g.maybe([g.rng.randint(1, 3) for _ in kernel])}
    # Under SAME, a stride above the kernel's size makes ONNX Runtime crop where the specification only pads.
    if g.chance(0.3) and all(np.less_equal(attributes["strides"] or 1, kernel)):
        return attributes | {"auto_pad": g.rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    attributes["pads"] = g.maybe([g.rng.randint(0, size - 1) for size in kernel * 2])
    return attributes | {"dilations": [g.rng.randint(1, 2) for _ in kernel] if dilate and g.chance(0.3) else None}


def image(g: Graph) -> Value:
    x = g.pick("f", [3, 4, 4, 4, 5])
    if any(0 in size for size in x.sizes[1:]):
        raise Rejected("windows over nothing are undefined")
    return x


def conv(g: Graph, op: str = "Conv") -> Value:
    x = image(g)
    channels = x.fixed(1)
    group = g.rng.choice([1, 1, channels, 2 if channels % 2 == 0 else 1])
    each = g.rng.choice([1, 1, 2, 3, 16, 19] if group < 3 else [1, 1, 2])
    kernel = [g.rng.randint(1, 3) for _ in range(x.rank - 2)]
    attributes = window(g, kernel, True)
    shape = [each * group, channels // group] if op == "Conv" else [channels, each]
    weights, bias = g.fresh(fixed(*shape, *kernel), x.dtype, -1, 1, 0.9), g.fresh(fixed(each * group), x.dtype)
    if op == "ConvTranspose" and isinstance(strides := attributes["strides"], list) and "pads" in attributes:
        attributes["output_padding"] = g.maybe([g.rng.randrange(stride) for stride in strides])
    return g.op(op, x, weights, g.maybe(bias), group=group, kernel_shape=g.maybe(kernel), **attributes)


def conv_transpose(g: Graph) -> Value:
    return conv(g, "ConvTranspose")


def pool(g: Graph) -> object:
    x, op = image(g), g.rng.choice(["MaxPool", "AveragePool", "LpPool"])
    if g.chance(0.2):
        return g.op(f"Global{op}", x)
    dilate = g.opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[op]
    kernel = [g.rng.randint(1, min(3, (min(size) + 1) // 2 if dilate else min(size))) for size in x.sizes[2:]]
    attributes = window(g, kernel, dilate)
    if "pads" in attributes:
        attributes["ceil_mode"] = g.since(18 if op == "LpPool" else 10, g.maybe(1))
    if op == "AveragePool":
        attributes["count_include_pad"] = g.maybe(1)
    return g.add(op, [x], 2 if op == "MaxPool" and g.chance(0.2) else 1, kernel_shape=kernel, **attributes)


def batch_norm(g: Graph, x: Value | None = None) -> Value:
    x = x or g.pick("f", [2, 3, 4])
    scale, bias, mean = (g.fresh([x.sizes[1]], x.dtype, weight=0.95) for _ in range(3))
    return g.op("BatchNormalization", x, scale, bias, mean, g.fresh([x.sizes[1]], x.dtype, 1, 3, 0.95))


def norm(g: Graph) -> object:
    x = g.pick("f", range(1, 5))
    if any(0 in size for size in x.sizes[1:]) or (x.rank == 1 and 0 in x.sizes[0]):
        raise Rejected("the mean of nothing is undefined")
    op = g.rng.choice(["Layer", "Layer", "RMS", "Instance", "Lp", "LRN"])
    axis = g.axis(x.rank) if 0 not in x.sizes[0] else -1
    if op == "LRN":
        return g.op(op, x, size=g.rng.choice([1, 3, 5]), alpha=g.maybe(0.5), beta=g.maybe(0.5), bias=g.maybe(2.0))
    if op == "Lp":
        return g.op("LpNormalization", x, axis=axis, p=g.maybe(1))
    scale, bias = (g.fresh(x.sizes[1:2] if op == "Instance" else x.sizes[axis:], x.dtype) for _ in range(2))
    if op == "Instance":
        return g.op("InstanceNormalization", x, scale, bias, epsilon=0.25)
    count = g.rng.choice([1, 1, 3]) if op == "Layer" else 1
    return g.add(
        f"{op}Normalization", [x, scale, g.maybe(bias) if op == "Layer" else None], count, axis=axis, epsilon=0.25
    )


def prelu(g: Graph) -> Value:
    x = g.pick("f")
    return g.op("PRelu", x, g.partner(x, grow=False))


# A step listed twice is drawn twice as often.
STEPS: list[Step] = [unary, unary, unary, binary, binary, binary, binary, variadic, logical, where, clip, cast]
STEPS += [reduce, reduce, arg_reduce, cumsum, top_k, softmax, batch_norm, norm, prelu]
STEPS += [matmul, matmul, gemm, conv, conv, conv_transpose, pool, pool]
