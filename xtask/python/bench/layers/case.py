"""What the lists of layers share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..graph import Graph

Build = Callable[[Graph], str | list[str]]
Cases = Iterator[tuple[str, Build]]

BYTES: dict[str, Any] = {"dtype": np.uint8, "low": 0, "high": 256}
SIGNED_BYTES: dict[str, Any] = {"dtype": np.int8, "low": -64, "high": 64}
POSITIVE: dict[str, Any] = {"low": 0.5, "high": 2}
SCALE, ZERO, SIGNED_ZERO = np.float32(0.02), np.uint8(128), np.int8(0)

# Their operators came with opset 23, in which ONNX Runtime lacks some older ones.
NEWEST_OPSET_CASES = {"attention", "rms_norm", "rotary_embedding"}


def in_both_orders(name: str, shape: tuple[int, ...], layer: Callable[[Graph, str], str], **options: Any) -> Cases:
    """A layer on images of `shape` that come and go channels-first, and on ones that come and go channels-last."""
    spatial = range(2, len(shape))

    def channels_last(g: Graph) -> str:
        x = g.input(shape[0], *shape[2:], shape[1], **options)
        x = g("Transpose", x, perm=[0, len(shape) - 1, *(axis - 1 for axis in spatial)])
        return g("Transpose", layer(g, x), perm=[0, *spatial, 1])

    yield name, lambda g: layer(g, g.input(*shape, **options))
    yield f"{name}_channels_last", channels_last
