"""Reductions, selection and moving elements about."""

from typing import Any

import numpy as np

from ..graph import Graph, floats, ints
from .case import BYTES, Build, Cases

# Each axis of a block, and then the extremes: many short rows, and a few long columns.
AXES = {
    "outer": ((64, 96, 128), 0),
    "middle": ((64, 96, 128), 1),
    "inner": ((64, 96, 128), 2),
    "short_rows": ((100_000, 5), 1),
    "narrow_columns": ((100_000, 5), 0),
}
REDUCTIONS = ["ReduceSum", "ReduceMax", "ReduceProd", "ReduceL2", "ReduceLogSumExp"]
WITH_AXIS = ["Softmax", "LogSoftmax", "ArgMax", "LpNormalization"]


def along(op: str, shape: tuple[int, ...], axis: int, **options: Any) -> Build:
    def build(g: Graph) -> str | list[str]:
        x = g.input(*shape, **({"low": 0.99, "high": 1.01} | options))
        match op:
            case "CumSum":
                return g(op, x, np.int64(axis))
            case "TopK":
                return g.many(2, op, x, ints(3), axis=axis)
            case "Gather":
                return g(op, x, g.indices(shape[axis], below=shape[axis]), axis=axis)
            case "GatherElements":
                return g(op, x, g.indices(*shape, below=shape[axis]), axis=axis)
            case "Concat":
                return g(op, x, g.input(*shape), axis=axis)
            case "Split":
                return g.many(2, op, x, axis=axis, num_outputs=2)
        return g(op, x, ints(axis)) if op.startswith("Reduce") else g(op, x, axis=axis)

    return build


def transposed(shape: tuple[int, ...], order: list[int], **options: Any) -> Build:
    return lambda g: g("Transpose", g.input(*shape, **options), perm=order)


def trees(g: Graph, count: int, depth: int, rows: int) -> str:
    size = 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(count * size), size)
    is_leaf = node >= size // 2
    nodes = dict(treeids=tree, nodeids=node, featureids=g.random.integers(0, 40, len(node)), values=g.values(len(node)))
    nodes |= dict(truenodeids=~is_leaf * (2 * node + 1), falsenodeids=~is_leaf * (2 * node + 2))
    nodes |= dict(modes=np.where(is_leaf, "LEAF", "BRANCH_LT"))
    leaves = dict(treeids=tree[is_leaf], nodeids=node[is_leaf], ids=0 * node[is_leaf], weights=g.values(is_leaf.sum()))
    attributes = {f"nodes_{key}": value.tolist() for key, value in nodes.items()}
    attributes |= {f"target_{key}": value.tolist() for key, value in leaves.items()}
    return g("ai.onnx.ml:TreeEnsembleRegressor", g.input(rows, 40), n_targets=1, **attributes)


def cases() -> Cases:
    for op in [*REDUCTIONS, *WITH_AXIS, "CumSum", "TopK", "Gather", "GatherElements", "Concat", "Split"]:
        for name, (shape, axis) in AXES.items():
            yield f"{op.lower()}_{name}", along(op, shape, axis)
    for op in ["ReduceSum", "ReduceMax", "ArgMax", "CumSum"]:
        yield f"{op.lower()}_i64", along(op, (512, 1024), 1, dtype=np.int64, low=0, high=1000)
    yield "reducemean_all", lambda g: g("ReduceMean", g.input(1024, 1024))
    yield "reducemean_two_axes", lambda g: g("ReduceMean", g.input(16, 64, 28, 28), ints(0, 2, 3))
    yield "hardmax", along("Hardmax", (2048, 256), 1)
    yield "sort", lambda g: g.many(2, "TopK", g.input(16, 8192), ints(8192))
    yield "top_p_of_vocabulary", lambda g: g.many(2, "TopK", g.input(1, 150_000), ints(1000))
    yield "layer_norm", lambda g: g("LayerNormalization", g.input(512, 768), g.values(768), g.values(768))
    yield "layer_norm_short_rows", lambda g: g("LayerNormalization", g.input(30_000, 12), g.values(12), g.values(12))
    yield "rms_norm", lambda g: g("RMSNormalization", g.input(512, 768), g.values(768))

    yield "transpose_matrix", transposed((1000, 1000), [1, 0])
    yield "transpose_heads", transposed((4, 256, 12, 64), [0, 2, 1, 3])
    yield "transpose_keys", transposed((4, 256, 12, 64), [0, 2, 3, 1])
    yield "transpose_to_pixels", transposed((3, 512, 512), [1, 2, 0])
    yield "transpose_bytes", transposed((64, 128, 128), [1, 2, 0], **BYTES)
    yield "transpose_f16", transposed((64, 128, 128), [1, 2, 0], dtype=np.float16)
    yield "transpose_i64", transposed((512, 512), [1, 0], dtype=np.int64)
    yield "expand", lambda g: g("Expand", g.input(64, 1, 128), ints(64, 96, 128))
    yield "expand_inner", lambda g: g("Expand", g.input(100_000, 1), ints(100_000, 4))
    yield "tile_short_rows", lambda g: g("Tile", g.input(20_000, 4), ints(2, 3))
    yield "slice_reversed", lambda g: g("Slice", g.input(1024, 512), ints(-1), ints(-(2**62)), ints(1), ints(-1))
    yield "slice_columns", lambda g: g("Slice", g.input(25_200, 85), ints(0), ints(4), ints(1))
    yield "trilu", lambda g: g("Trilu", g.input(8, 256, 256), upper=0)
    yield "one_hot", lambda g: g("OneHot", g.indices(8192, below=100), np.int64(100), floats(0, 1))
    yield "range", lambda g: g("Range", np.int64(0), g.given(np.array(500_000)), np.int64(1))
    yield "constant_of_shape", lambda g: g("ConstantOfShape", g.given(ints(1024, 512)))
    yield "reverse_sequence", lambda g: g("ReverseSequence", g.input(128, 32, 128), g.indices(32, below=128))

    yield "gather_embeddings", lambda g: g("Gather", g.values(100_000, 16), g.indices(1024, 26, below=100_000))
    yield "gather_nd", lambda g: g("GatherND", g.input(64, 64, 64), g.indices(50_000, 3, below=64))
    yield (
        "scatter_nd",
        lambda g: g(
            "ScatterND", g.input(256, 256, 8), g.indices(5000, 2, below=256), g.input(5000, 8), reduction="add"
        ),
    )
    yield (
        "scatter_max",
        lambda g: g(
            "ScatterElements",
            g.input(2000, 32),
            g.indices(10_000, 32, below=2000),
            g.input(10_000, 32),
            reduction="max",
        ),
    )
    yield "non_zero_sparse", lambda g: g("NonZero", g.input(4, 400, 400, dtype=bool, low=-99, high=1))
    yield "non_zero_dense", lambda g: g("NonZero", g.input(300_000, dtype=bool))
    yield "compress", lambda g: g("Compress", g.input(25_200, 16), g.input(25_200, dtype=bool), axis=0)
    yield "unique", lambda g: g.many(4, "Unique", g.indices(50_000, below=5000))

    yield "trees_one_row", lambda g: trees(g, 300, 8, 1)
    yield "trees_deep", lambda g: trees(g, 100, 10, 2000)
    yield "trees_many", lambda g: trees(g, 10_000, 4, 100)
