"""Steps that move, select and reshape elements."""

import math

import numpy as np
from onnx import numpy_helper

from .graph import DATA_SETS, Graph, Step, Value, fixed
from .oracle import Rejected

INT64_MAX = 2**63 - 1


def transpose(g: Graph) -> Value:
    x = g.pick(ranks=range(1, 6))
    return g.op("Transpose", x, perm=g.rng.sample(range(x.rank), x.rank) if g.chance(0.9) else None)


def reshape(g: Graph) -> Value:
    x = g.pick()
    kept = g.rng.randint(0, x.rank)
    rest = math.gcd(*(math.prod(array.shape[kept:]) for array in x.arrays)) or 1
    shape = [-1, g.rng.choice([n for n in range(1, rest + 1) if rest % n == 0])]
    return g.op(
        "Reshape", x, g.operand([0] * kept + g.rng.sample(shape, 2)[: 2 if shape[1] > 1 or g.chance(0.5) else 1])
    )


def size_of(g: Graph, x: Value, axis: int) -> Value:
    """One size as a one-element tensor, computed in one of the ways that exporters write."""
    if g.opset >= 15 and g.chance(0.3):
        return g.op("Shape", x, start=axis, end=axis + 1)
    shape = g.op("Shape", x)
    if g.chance(0.5):
        return g.op("Gather", shape, g.constant([axis]))
    return g.with_axes(
        "Unsqueeze", g.op("Gather", shape, g.constant(axis - x.rank if g.opset >= 11 else axis)), [0], 13
    )


def computed_reshape(g: Graph) -> Value:
    x = g.pick(ranks=range(2, 5))
    sizes = [size_of(g, x, axis) for axis in g.rng.sample(range(x.rank), x.rank)]
    if g.chance(0.5):
        sizes[:2] = [g.op("Mul", *sizes[:2])]
    if g.chance(0.3):
        sizes[-1] = g.constant([-1])
    shape = g.op("Concat", *sizes, axis=0)
    may_allow_zero = not any(0 in array and -1 in array for array in shape.arrays)
    return g.op("Reshape", x, shape, allowzero=g.since(14, g.maybe(1)) if may_allow_zero else None)


def size_arithmetic(g: Graph) -> Value:
    x = g.pick(ranks=range(1, 5))
    axis = g.rng.randrange(x.rank)
    size = size_of(g, x, axis)
    for _ in range(g.rng.randint(1, 3)):
        op = g.rng.choice(["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min"])
        size = g.op(op, size, g.constant([g.rng.choice([-3, -2, 1, 2, 3, 5])]))
    if g.chance(0.6):
        start, end = g.rng.sample([size, g.constant([g.rng.choice([0, 1, -1, INT64_MAX])])], 2)
        return g.op("Slice", x, start, end, g.constant([axis]), g.constant([g.rng.choice([1, 1, 2, -1])]))
    if g.chance(0.5):
        return g.op("ConstantOfShape", size, value=numpy_helper.from_array(np.array([1.5], np.float32)))
    return g.op("Range", g.constant(g.rng.randint(-2, 2)), g.op("Squeeze", size), g.constant(g.rng.choice([1, 2, -1])))


def flatten(g: Graph) -> Value:
    x = g.pick()
    return g.op("Flatten", x, axis=g.rng.randint(-x.rank if g.opset >= 11 else 0, x.rank))


def squeeze(g: Graph) -> Value:
    x = g.pick()
    ones = [axis for axis, size in enumerate(x.sizes) if set(size) == {1}]
    if ones and g.chance(0.7):
        return g.with_axes("Squeeze", x, g.maybe(g.rng.sample(ones, g.rng.randint(1, len(ones)))), 13)
    count = g.rng.randint(1, 2)
    return g.with_axes("Unsqueeze", x, g.axes(x.rank + count, count), 13)


def slice_(g: Graph) -> Value:
    x = g.pick()
    axes = g.axes(x.rank)
    bounds = [0, 0, 1, 2, 5, -1, -2, -7, INT64_MAX, -INT64_MAX - 1]
    steps = [g.rng.choice([1, 1, 1, 2, 3, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    starts = [g.rng.choice(bounds) if g.chance(0.5) else min(step, 0) for step in steps]
    ends = [g.rng.choice(bounds) if g.chance(0.5) else INT64_MAX * (1 if step > 0 else -1) for step in steps]
    if g.opset < 10:
        return g.op("Slice", x, starts=starts, ends=ends, axes=axes)
    return g.op("Slice", x, *map(g.operand, (starts, ends, axes, steps)))


def concat(g: Graph) -> Value:
    x = g.pick()
    axis = g.axis(x.rank)
    parts = [x]
    for _ in range(g.rng.randint(0, 2)):
        sizes = x.sizes
        sizes[axis] = g.size()
        parts.insert(g.rng.randint(0, len(parts)), g.fresh(sizes, x.dtype, 0) if g.chance(0.7) else x)
    return g.op("Concat", *parts, axis=axis)


def split(g: Graph) -> list[Value]:
    x = g.pick()
    axis, count = g.axis(x.rank), g.rng.randint(1, 3)
    if g.chance(0.5):
        return g.add("Split", [x], count, axis=axis, num_outputs=g.since(18, count))
    total = x.fixed(axis)
    lengths = np.diff([0, *sorted(g.rng.randint(0, total) for _ in range(count - 1)), total]).tolist()
    if g.opset < 13:
        return g.add("Split", [x], count, axis=axis, split=lengths)
    return g.add("Split", [x, g.operand(lengths)], count, axis=axis)


def expand(g: Graph) -> Value:
    x = g.pick(ranks=range(4))
    if g.chance(0.3):
        return g.op("Tile", x, g.operand([g.rng.choice([0, 1, 1, 1, 2, 2, 3]) for _ in range(x.rank)]))
    return g.op("Expand", x, g.op("Shape", g.partner(x)) if g.chance(0.5) else g.operand([2] + [1] * x.rank))


def pad(g: Graph) -> Value:
    x = g.pick("fi", range(1, 5))
    mode = g.rng.choice(["constant", "constant", "edge", "reflect", "wrap"])
    axes = g.since(18, g.maybe(g.axes(x.rank)))
    smallest = [min(x.sizes[axis]) for axis in axes or range(x.rank)]
    if mode != "constant" and any(array.size == 0 for array in x.arrays):
        raise Rejected("nothing to repeat")
    if mode == "constant":
        pads = [g.rng.randint(-1 if size > 1 else 0, 2) for size in smallest * 2]
    else:
        pads = [g.rng.randint(0, min(2, size - 1)) for size in smallest * 2]
    if g.opset < 11:
        return g.op("Pad", x, pads=pads, mode=mode, value=g.maybe(1.5))
    return g.op("Pad", x, g.operand(pads), g.maybe(g.operand(2, x.dtype)), g.operand(axes) if axes else None, mode=mode)


def indices(g: Graph, sizes: list[tuple[int, ...]], extent: tuple[int, ...]) -> Value:
    if min(extent) == 0:
        raise Rejected("nothing to select")
    return g.fresh(sizes, g.rng.choice([np.int64, np.int32]), -min(extent) if g.opset >= 11 else 0, min(extent) - 1)


def gather(g: Graph) -> Value:
    x = g.pick(ranks=range(1, 5))
    axis = g.axis(x.rank)
    if g.chance(0.6):
        return g.op("Gather", x, indices(g, [g.size() for _ in range(g.rng.randint(0, 2))], x.sizes[axis]), axis=axis)
    sizes = [size if g.chance(0.8) else tuple(n // 2 for n in size) for size in x.sizes]
    sizes[axis] = g.size()
    return g.op("GatherElements", x, indices(g, sizes, x.sizes[axis]), axis=axis)


def gather_nd(g: Graph) -> Value:
    x = g.pick(ranks=range(1, 5))
    batch = g.rng.randrange(x.rank) if g.opset >= 12 else 0
    depth = g.rng.randint(1, x.rank - batch)
    extent = min(x.sizes[batch : batch + depth], key=min)
    chosen = indices(g, [*x.sizes[:batch], g.size(), *fixed(depth)], extent)
    return g.op("GatherND", x, chosen, batch_dims=batch or None)


def scatter(g: Graph) -> Value:
    """Indices repeat only under a reduction, since otherwise the winner is unspecified."""
    x = g.pick("fi", range(1, 4))
    reduction = g.since(16, g.maybe(g.rng.choice(["add", "mul", "max", "min"])))
    count = fixed(3 if reduction else 1)[0]
    if g.chance(0.5):
        depth = g.rng.randint(1, x.rank)
        chosen = indices(g, [count, *fixed(depth)], min(x.sizes[:depth], key=min))
        return g.op("ScatterND", x, chosen, g.fresh([count, *x.sizes[depth:]], x.dtype), reduction=reduction)
    axis, sizes = g.axis(x.rank), x.sizes
    sizes[axis] = count
    op = "ScatterElements" if g.opset >= 11 else "Scatter"
    return g.op(op, x, indices(g, sizes, x.sizes[axis]), g.fresh(sizes, x.dtype), axis=axis, reduction=reduction)


def data_dependent(g: Graph) -> Value:
    x = g.pick(ranks=range(1, 4))
    if g.chance(0.5):
        return g.op("NonZero", x)
    axis = g.axis(x.rank)
    return g.op("Compress", x, g.fresh([x.sizes[axis]], np.bool_), axis=g.maybe(axis))


def blocks(g: Graph) -> Value:
    x = g.pick("f", [4])
    if g.chance(0.5):
        return g.op("SpaceToDepth", x, blocksize=2)
    return g.op("DepthToSpace", x, blocksize=2, mode=g.since(11, g.maybe("CRD")))


def trilu(g: Graph) -> Value:
    return g.op("Trilu", g.pick(ranks=range(2, 5)), g.maybe(g.operand(g.rng.randint(-3, 3))), upper=g.maybe(0))


def one_hot(g: Graph) -> Value:
    x = g.pick("i", range(3))
    if g.opset < 11 and any((array < 0).any() for array in x.arrays):
        raise Rejected("negative indices came with opset 11")
    return g.op("OneHot", x, g.operand(g.rng.randint(1, 4)), g.operand([-1, 2], np.float32), axis=g.axis(x.rank + 1))


def reverse_sequence(g: Graph) -> Value:
    x, time = g.pick(ranks=range(2, 5)), g.rng.randint(0, 1)
    lengths = g.fresh([x.sizes[1 - time]], np.int64, 0, min(x.sizes[time]))
    return g.op("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)


def resize(g: Graph) -> Value:
    x = g.pick("f", [4])
    if any(x.arrays[k].size == 0 for k in range(DATA_SETS)):
        raise Rejected("nothing to sample")
    scales = g.operand([1, 1, g.rng.choice([1, 2, 1.5]), g.rng.choice([0.5, 2, 3])], np.float32)
    transform = g.maybe(g.rng.choice(["asymmetric", "align_corners", "pytorch_half_pixel"]))
    mode = g.rng.choice(["nearest", "linear", "cubic"])
    return g.op("Resize", x, g.constant([], np.float32), scales, mode=mode, coordinate_transformation_mode=transform)


STEPS: list[Step] = [transpose, transpose, reshape, reshape, computed_reshape, size_arithmetic, flatten, squeeze]
STEPS += [slice_, slice_, concat, concat, split, expand, pad, gather, gather, gather_nd, scatter, data_dependent]
STEPS += [blocks, trilu, one_hot, reverse_sequence, resize]
