"""Steps that add what the compiler fuses, near misses of it, and control flow."""

import math

import numpy as np
import onnx
from onnx import helper

from .graph import Graph, Step, Value, declare, fixed
from .oracle import Rejected
from .steps_math import batch_norm, conv, matmul


def either_order(g: Graph, op: str, a: Value, b: Value) -> Value:
    return g.op(op, *g.rng.sample([a, b], 2))


def written_out_norm(g: Graph) -> Value:
    x = g.pick("f", range(1, 5))
    if any(array.size == 0 for array in x.arrays):
        raise Rejected("the mean of nothing is undefined")
    axes = [x.rank - 1] if g.chance(0.7) else g.axes(x.rank)
    centred = g.op("Sub", x, g.with_axes("ReduceMean", x, axes, 18)) if g.chance(0.7) else x
    squares = g.op("Pow", centred, g.constant(2, x.dtype)) if g.chance(0.6) else g.op("Mul", centred, centred)
    variance = g.with_axes("ReduceMean", squares, axes if g.chance(0.85) else g.axes(x.rank), 18)
    deviation = g.op("Sqrt", either_order(g, "Add", variance, g.constant(0.25, x.dtype)))
    y = g.op("Div", centred, deviation) if g.chance(0.7) else g.op("Mul", centred, g.op("Reciprocal", deviation))
    for op in ("Mul", "Add"):
        y = either_order(g, op, y, g.fresh(x.sizes[-1:], x.dtype) if g.chance(0.7) else g.partner(y))
    return y


def written_out_activation(g: Graph) -> Value:
    x = g.pick("f")
    if g.chance(0.3):
        return either_order(g, "Mul", x, g.op("Sigmoid", x))
    root, one, half = (g.constant(n if g.chance(0.9) else 1.5, x.dtype) for n in (math.sqrt(2), 1, 0.5))
    gate = either_order(g, "Add", g.op("Erf", g.op("Div", x, root)), one)
    first, second, third = g.rng.sample([x, gate, half], 3)
    return g.op("Mul", g.op("Mul", first, second), third)


def attention(g: Graph) -> Value:
    q = g.pick("f", [3, 4, 4])
    batch, length = q.sizes[:-2], g.size()
    shared = [fixed(1)[0] if g.chance(0.15) else size for size in batch]
    k = g.fresh([*shared, length, q.sizes[-1]], q.dtype, -1, 1, weight=0.1)
    v = g.fresh([*shared, length, g.size()], q.dtype, weight=0.1)
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[*range(q.rank - 2), q.rank - 1, q.rank - 2]))
    if g.chance(0.8):
        scores = g.op(g.rng.choice(["Mul", "Div"]), scores, g.constant(g.rng.choice([0.5, 2, -1]), q.dtype))
    if g.chance(0.4):
        scores = either_order(g, "Add", scores, g.partner(scores))
    elif g.chance(0.5):
        scores = g.op("Where", g.partner(scores, np.bool_), scores, g.constant(-64, q.dtype))
    return g.op("MatMul", g.op("Softmax", scores, axis=q.rank - g.rng.choice([1, 1, 1, 1, 2])), v)


def layer(g: Graph) -> Value:
    y = g.rng.choice([conv, matmul])(g)
    if y.rank > 1 and y.is_float and g.chance(0.4):
        y = batch_norm(g, y)
    for _ in range(g.rng.randint(0, 2)):
        y = either_order(g, g.rng.choice(["Add", "Add", "Mul", "Sub"]), y, g.partner(y))
    return g.op(g.rng.choice(["Relu", "Sigmoid", "Tanh", "Neg"]), y)


def written_out_softmax(g: Graph) -> Value:
    x = g.pick("f", range(1, 5))
    axis = g.axis(x.rank)
    shifted = g.op("Sub", x, g.with_axes("ReduceMax", x, [axis], 18))
    powers = g.op("Exp", shifted)
    total = g.with_axes("ReduceSum", powers, [axis if g.chance(0.8) else g.axis(x.rank)], 13)
    return g.op("Div", powers, total) if g.chance(0.5) else g.op("Sub", shifted, g.op("Log", total))


def requantise(g: Graph, x: Value) -> Value:
    """Scales are powers of two, so that ties are common and have one right answer."""
    dtype = g.rng.choice([np.uint8, np.int8])
    scale = g.operand(g.rng.choice([1 / 64, 0.25, 0.5]), np.float32)
    zero = g.operand(g.rng.choice([0, 3, 127]), dtype)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)


def quantised_layer(g: Graph) -> Value:
    x = requantise(g, g.pick("f", [2, 3, 4, 4]))
    is_conv, outputs = x.rank > 2 and g.chance(0.6), g.rng.choice([1, 3, 16, 19])
    if is_conv and any(0 in size for size in x.sizes[1:]):
        raise Rejected("windows over nothing are undefined")
    kernel = [g.rng.choice([1, 3]) for _ in range(x.rank - 2)]
    shape = [outputs, x.fixed(1), *kernel] if is_conv else [x.fixed(-1), outputs]
    each = [outputs] if g.opset >= 13 and g.chance(0.5) else []
    scale = g.constant(2.0 ** g.numbers.integers(-5, -2, each), np.float32)
    zero = g.fresh(fixed(*each), np.int8, 0, g.rng.choice([0, 2]), 1)
    codes = g.fresh(fixed(*shape), np.int8, -8, 8, 0.9)
    weights = g.op("DequantizeLinear", codes, scale, zero, axis=g.since(13, 0 if is_conv else 1))
    if is_conv:
        bias = g.maybe(g.fresh(fixed(outputs), np.float32))
        y = g.op("Conv", x, weights, bias, pads=[size // 2 for size in kernel * 2], strides=g.maybe([2] * len(kernel)))
    else:
        y = g.op("MatMul", x, weights)
    return requantise(g, g.op("Relu", y) if g.chance(0.4) else y)


def branch(g: Graph, x: Value) -> onnx.GraphProto:
    result = Value(g.name(), x.arrays)
    op = g.rng.choice(["Add", "Mul", "Neg", "Identity", "Concat", "Transpose"])
    operands = [x.name] * (2 if op in ("Add", "Mul", "Concat") else 1)
    node = helper.make_node(op, operands, [result.name], axis=0 if op == "Concat" else None)
    return helper.make_graph([node], "branch", [], [declare(result)])


def condition(g: Graph) -> list[Value]:
    x = g.pick("fi")
    if x.rank and g.chance(0.4):
        test = g.op("Greater", g.op("Cast", g.op("Size", x), to=onnx.TensorProto.FLOAT), g.constant(8, np.float32))
    else:
        test = g.fresh([], np.bool_, weight=0.2)
    return g.add("If", [test], 1, [x], then_branch=branch(g, x), else_branch=branch(g, x))


def loop(g: Graph) -> list[Value]:
    """A state that is added to or grows each turn, by a value from outside the body."""
    x, grows = g.pick("fi", range(1, 4)), g.chance(0.4)
    turn, going = Value(g.name(), [np.array(0)]), Value(g.name(), [np.array(True)])
    still, state, updated, emitted = (Value(g.name(), like.arrays) for like in (going, x, x, x))
    nodes = [
        helper.make_node("Identity", [going.name], [still.name]),
        helper.make_node("Concat" if grows else "Add", [state.name, x.name], [updated.name], axis=0 if grows else None),
        helper.make_node("Neg", [x.name if grows else state.name], [emitted.name]),
    ]
    inputs = [declare(turn, []), declare(going, []), declare(state)]
    body = helper.make_graph(nodes, "body", inputs, [declare(value) for value in (still, updated, emitted)])
    return g.add("Loop", [g.fresh([], np.int64, 1, 3, 0.4), g.constant(True, np.bool_), x], 2, body=body)


STEPS: list[Step] = [written_out_norm, written_out_activation, attention, layer, layer, condition, loop]
STEPS += [written_out_softmax, quantised_layer]
