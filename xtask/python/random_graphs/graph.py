"""A graph under construction, which knows every value's contents in every data set."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .oracle import Rejected, evaluate

T = TypeVar("T")

DATA_SETS = 3
# Bounds that keep a case quick, and its rounding errors under the absolute tolerance.
MAX_ELEMENTS = 20_000
MAX_MAGNITUDE = 100

# Operators whose result may be rounded even when it lands on a round number.
ROUNDING = set(
    """Acos Acosh Asin Asinh Atan Atanh AveragePool BatchNormalization Celu Cos Cosh Div Elu Erf Exp Gelu
    GlobalAveragePool GlobalLpPool GroupNormalization HardSigmoid HardSwish InstanceNormalization LRN
    LayerNormalization Log LogSoftmax LpNormalization LpPool Mean MeanVarianceNormalization Mish Pow Reciprocal
    ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean Resize RMSNormalization Selu Sigmoid Sin Sinh Softmax Softplus
    Softsign Sqrt Swish Tan Tanh""".split()
)


@dataclass
class Value:
    name: str
    arrays: list[np.ndarray]
    exact: bool = True

    @property
    def dtype(self) -> np.dtype:
        return self.arrays[0].dtype

    @property
    def rank(self) -> int:
        return self.arrays[0].ndim

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def sizes(self) -> list[tuple[int, ...]]:
        """For each axis, its size in each data set."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    def fixed(self, axis: int) -> int:
        if len(set(self.sizes[axis])) > 1:
            raise Rejected("needs a fixed size")
        return self.sizes[axis][0]


def fixed(*shape: int) -> list[tuple[int, ...]]:
    return [(size,) * DATA_SETS for size in shape]


def declare(value: Value, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


class Graph:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.rng.choice([7, 9, 10, 11, 11, 12, 13, 13, 14, 16, 17, 18, 18, 19, 20, 20, 21, 22, 23, 24])
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[Value] = []
        self.initializers: list[Value] = []
        self.results: list[Value] = []
        self.count = 0

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def maybe(self, value: T) -> T | None:
        return value if self.chance(0.6) else None

    def size(self) -> tuple[int, ...]:
        """One axis's size in each data set: fixed or changing, and now and then empty or past a vector's width."""
        sizes = [1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 17, 33]
        if self.chance(0.65):
            return fixed(0 if self.chance(0.02) else self.rng.choice(sizes))[0]
        return tuple(0 if self.chance(0.06) else self.rng.choice(sizes) for _ in range(DATA_SETS))

    def fill(self, shape: Sequence[int], dtype: Any, low: int, high: int) -> np.ndarray:
        """Floats are quarters, so that sums and products of them are exact."""
        if np.prod(shape) > MAX_ELEMENTS:
            raise Rejected("too large")
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.numbers.integers(4 * low, 4 * high + 1, shape) / 4, dtype)
        if np.dtype(dtype).kind == "b":
            return np.asarray(self.numbers.random(shape) < 0.5)
        return np.asarray(self.numbers.integers(low, high + 1, shape)).astype(dtype)

    def feed(self, arrays: list[np.ndarray]) -> Value:
        self.inputs.append(Value(self.name(), arrays))
        return self.inputs[-1]

    def constant(self, contents: Any, dtype: Any = np.int64) -> Value:
        self.initializers.append(Value(self.name(), [np.asarray(contents, dtype)] * DATA_SETS))
        return self.initializers[-1]

    def operand(self, contents: Any, dtype: Any = np.int64) -> Value:
        """Axes, bounds and the like: mostly a constant, sometimes known only at run time."""
        if self.chance(0.2):
            return self.feed([np.asarray(contents, dtype)] * DATA_SETS)
        return self.constant(contents, dtype)

    def fresh(
        self, sizes: list[tuple[int, ...]], dtype: Any, low: int = -2, high: int = 2, weight: float = 0.7
    ) -> Value:
        """A new random tensor; where its shape is fixed, an initialiser with probability `weight`."""
        shapes = [[size[k] for size in sizes] for k in range(DATA_SETS)]
        if all(shape == shapes[0] for shape in shapes) and self.chance(weight):
            return self.constant(self.fill(shapes[0], dtype, low, high), dtype)
        return self.feed([self.fill(shape, dtype, low, high) for shape in shapes])

    def pick(self, kinds: str = "fiub", ranks: Sequence[int] = range(6)) -> Value:
        """A value to build on: most often a recent result, so that chains form."""
        usable = [
            value
            for value in self.results
            if value.dtype.kind in kinds
            and value.rank in ranks
            and all(np.all(np.abs(array.astype(float)) <= MAX_MAGNITUDE) for array in value.arrays)
        ]
        if usable and self.chance(0.92):
            return usable[-1] if self.chance(0.6) else self.rng.choice(usable)
        types = [np.float32] * 10 + [np.float64, np.int64, np.int64, np.int32, np.uint8, np.int8, np.bool_]
        dtype = self.rng.choice([t for t in types if np.dtype(t).kind in kinds])
        low = 0 if dtype == np.uint8 else -3
        return self.fresh([self.size() for _ in range(self.rng.choice(ranks))], dtype, low, 3, weight=0.1)

    def partner(self, value: Value, dtype: Any = None, grow: bool = True) -> Value:
        """A value that broadcasts with `value`, and with `grow` off only towards it."""
        dtype = dtype or value.dtype
        twins = [other for other in self.results if other.dtype == dtype and other.sizes == value.sizes]
        if twins and self.chance(0.4):
            return self.rng.choice(twins)
        sizes = [fixed(1)[0] if self.chance(0.3) else size for size in value.sizes]
        if grow and self.chance(0.2):
            sizes = [self.size() if set(own) == {1} else size for own, size in zip(value.sizes, sizes, strict=True)]
        return self.fresh(sizes[self.rng.randint(0, value.rank) :], dtype, 0 if dtype == np.uint8 else -2)

    def axis(self, rank: int) -> int:
        return self.axes(rank, 1)[0]

    def axes(self, rank: int, count: int | None = None) -> list[int]:
        if rank == 0:
            raise Rejected("needs an axis")
        chosen = self.rng.sample(range(rank), count or self.rng.randint(1, rank))
        return [axis - rank if self.opset >= 11 and self.chance(0.4) else axis for axis in chosen]

    def since(self, opset: int, value: T) -> T | None:
        return value if self.opset >= opset else None

    def model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def add(
        self, op: str, inputs: Sequence[Value | None], count: int, captured: Sequence[Value] = (), **attributes: Any
    ) -> list[Value]:
        """Adds a node with `count` outputs, if the oracle accepts it. Attributes that are None are left out."""
        if not onnx.defs.has(op, self.opset):
            raise Rejected("not in this opset")
        names = [self.name() for _ in range(count)]
        operands = " ".join(value.name if value else "" for value in inputs).rstrip().split(" ")
        node = helper.make_node(op, operands, names)
        for key, value in attributes.items():
            if value is not None:
                node.attribute.append(helper.make_attribute(key, value, attr_type=7 if value == [] else None))
        used = {value.name: value for value in [*inputs, *captured] if value}
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        model = self.model(helper.make_graph([node], "node", [declare(value) for value in used.values()], outputs))
        feeds = [{name: value.arrays[k] for name, value in used.items()} for k in range(DATA_SETS)]
        inexact = {name for name, value in used.items() if not value.exact}
        values = []
        for name, arrays in zip(names, zip(*evaluate(model, feeds, inexact), strict=True), strict=True):
            if len({array.ndim for array in arrays}) > 1 or any(array.size > MAX_ELEMENTS for array in arrays):
                raise Rejected("unwieldy")
            value = Value(name, list(arrays))
            if value.is_float:
                on_grid = all(np.all(array * 256 == np.round(array * 256)) for array in arrays)
                value.exact = on_grid and not inexact and op not in ROUNDING
            values.append(value)
        self.nodes.append(node)
        self.results += values
        return values

    def op(self, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        return self.add(op, inputs, 1, **attributes)[0]

    def with_axes(self, op: str, x: Value, axes: list[int] | None, input_since: int, **attributes: Any) -> Value:
        """A node whose `axes` attribute became an input."""
        if self.opset < input_since:
            return self.op(op, x, axes=axes, **attributes)
        return self.op(op, x, None if axes is None else self.operand(axes), **attributes)

    def declare_input(self, value: Value) -> onnx.ValueInfoProto:
        """Changing sizes get a name shared by equal sizes, no name, or a name that is a false hint."""
        if self.chance(0.03):
            return declare(value)
        names = [self.rng.choice([f"n{size}", f"n{size}", f"n{size}", None, "any"]) for size in value.sizes]
        pairs = zip(value.sizes, names, strict=True)
        return declare(value, [size[0] if len(set(size)) == 1 and self.chance(0.9) else n for size, n in pairs])

    def finish(self) -> tuple[onnx.ModelProto, list[Value], list[Value]]:
        """The model, its inputs and its outputs: every unused result, and a few that are used too."""
        read = {name for node in self.nodes for name in names_read(node)}
        inputs = [value for value in self.inputs if value.name in read]
        outputs = [value for value in self.results if value.name not in read or self.chance(0.12)]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [self.declare_input(value) for value in inputs],
            [declare(value) for value in outputs],
            [numpy_helper.from_array(value.arrays[0], value.name) for value in self.initializers if value.name in read],
        )
        return self.model(graph), inputs, outputs


def names_read(node: onnx.NodeProto) -> list[str]:
    inner = [name for attribute in node.attribute for child in attribute.g.node for name in names_read(child)]
    return [*node.input, *inner]


Step = Callable[[Graph], object]
