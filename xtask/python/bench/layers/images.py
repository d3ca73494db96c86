"""Layers on images and signals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import Graph, floats, ints
from .case import BYTES, POSITIVE, SCALE, SIGNED_BYTES, SIGNED_ZERO, ZERO, Cases, in_both_orders

Layer = Callable[[Graph, str], str]
MAP = (1, 96, 64, 64)

# The input's shape, the output's channels, the window's side, and the attributes.
CONVOLUTIONS: dict[str, tuple[tuple[int, ...], int, int, dict[str, Any]]] = {
    "1x1": ((1, 256, 28, 28), 128, 1, {}),
    "1x1_to_1_channel": ((1, 32, 256, 256), 1, 1, {}),
    "1x1_to_21_channels": ((1, 256, 64, 64), 21, 1, {}),
    "3x3": ((1, 64, 56, 56), 64, 3, {}),
    "3x3_stride_2": ((1, 64, 56, 56), 128, 3, {"strides": [2, 2]}),
    "3x3_8_channels": ((1, 8, 192, 192), 8, 3, {}),
    "3x3_from_1_channel": ((1, 1, 256, 256), 32, 3, {}),
    "3x3_to_2_channels": ((1, 32, 192, 192), 2, 3, {}),
    "3x3_to_4_channels": ((1, 64, 96, 96), 4, 3, {}),
    "3x3_dilation_24": ((1, 256, 32, 32), 128, 3, {"dilations": [24, 24]}),
    "3x3_groups_of_4": ((1, 128, 56, 56), 128, 3, {"group": 32}),
    "3x3_groups_of_16": ((1, 256, 28, 28), 256, 3, {"group": 16}),
    "5x5_one_channel": ((1, 1, 512, 512), 1, 5, {}),
    "7x7_stem": ((1, 3, 224, 224), 64, 7, {"strides": [2, 2]}),
    "9x9_to_3_channels": ((1, 32, 128, 128), 3, 9, {}),
    "patches": ((1, 3, 224, 224), 192, 16, {"strides": [16, 16], "pads": [0] * 4}),
    "depthwise_3x3": ((1, 144, 56, 56), 144, 3, {"group": 144}),
    "depthwise_5x5_stride_2": ((1, 240, 28, 28), 240, 5, {"group": 240, "strides": [2, 2]}),
    "depthwise_7x7": ((1, 192, 28, 28), 192, 7, {"group": 192}),
    "depthwise_multiplier": ((1, 32, 64, 64), 128, 3, {"group": 32}),
    "depthwise_blur": ((1, 3, 256, 256), 3, 11, {"group": 3}),
    "1d": ((1, 128, 2000), 128, 5, {}),
    "1d_filter_bank": ((1, 1, 32_000), 80, 251, {"strides": [10]}),
    "1d_depthwise": ((1, 512, 500), 512, 15, {"group": 512}),
    "3d_from_1_channel": ((1, 1, 32, 48, 48), 16, 3, {}),
}


def convolution(channels: int, outputs: int, side: int, spatial: int, attributes: dict[str, Any]) -> Layer:
    reach = side // 2 * attributes.get("dilations", [1])[0]
    shape = (outputs, channels // attributes.get("group", 1), *[side] * spatial)
    attributes = {"pads": [reach] * 2 * spatial} | attributes
    return lambda g, x: g("Conv", x, g.weights(*shape), g.values(outputs), **attributes)


def quantised(shape: tuple[int, ...], **attributes: Any) -> Layer:
    return lambda g, x: g(
        "QLinearConv",
        x,
        SCALE,
        ZERO,
        g.values(*shape, **SIGNED_BYTES),
        SCALE,
        SIGNED_ZERO,
        np.float32(0.5),
        ZERO,
        **attributes,
    )


def node(op: str, *operands: Any, **attributes: Any) -> Layer:
    return lambda g, x: g(op, x, *operands, **attributes)


def regions(g: Graph, count: int, side: int) -> np.ndarray:
    starts = g.values(count, 2, low=0, high=side / 2)
    return np.hstack([starts, starts + g.values(count, 2, low=2, high=side / 2)])


def cases() -> Cases:
    for name, (shape, outputs, side, attributes) in CONVOLUTIONS.items():
        yield from in_both_orders(
            f"conv_{name}", shape, convolution(shape[1], outputs, side, len(shape) - 2, attributes)
        )
    same = {"pads": [1] * 4}
    yield from in_both_orders("qlinear_conv", (1, 64, 56, 56), quantised((64, 64, 3, 3), **same), **BYTES)
    yield from in_both_orders("qlinear_conv_1x1", (1, 144, 56, 56), quantised((24, 144, 1, 1)), **BYTES)
    yield from in_both_orders("qlinear_depthwise", (1, 240, 28, 28), quantised((240, 1, 5, 5), group=240), **BYTES)
    yield from in_both_orders("max_pool_bytes", MAP, node("MaxPool", kernel_shape=[3, 3], strides=[2, 2]), **BYTES)

    layers: dict[str, tuple[tuple[int, ...], Layer]] = {
        "conv_transpose": (
            (1, 64, 32, 32),
            lambda g, x: g("ConvTranspose", x, g.weights(64, 32, 4, 4), strides=[2, 2], **same),
        ),
        "conv_transpose_to_3_channels": (
            (1, 32, 96, 96),
            lambda g, x: g("ConvTranspose", x, g.weights(32, 3, 4, 4), strides=[2, 2], **same),
        ),
        "conv_transpose_1d": (
            (1, 128, 400),
            lambda g, x: g("ConvTranspose", x, g.weights(128, 64, 16), strides=[8], pads=[4, 4]),
        ),
        "conv_transpose_as_istft": (
            (1, 258, 200),
            lambda g, x: g("ConvTranspose", x, g.weights(258, 1, 256), strides=[64]),
        ),
        "deform_conv": (
            (1, 64, 32, 32),
            lambda g, x: g("DeformConv", x, g.weights(64, 64, 3, 3), g.input(1, 18, 32, 32), **same),
        ),
        "max_pool_2x2": (MAP, node("MaxPool", kernel_shape=[2, 2], strides=[2, 2])),
        "max_pool_3x3_stride_2": ((1, 64, 112, 112), node("MaxPool", kernel_shape=[3, 3], strides=[2, 2], **same)),
        "max_pool_13x13": ((1, 256, 20, 20), node("MaxPool", kernel_shape=[13, 13], pads=[6] * 4)),
        "max_pool_one_channel": ((1, 1, 480, 640), node("MaxPool", kernel_shape=[9, 9], pads=[4] * 4)),
        "max_pool_1d": ((8, 64, 1000), node("MaxPool", kernel_shape=[3], strides=[2])),
        "max_pool_indices": (MAP, lambda g, x: g.many(2, "MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], **same)[1]),
        "average_pool_2x2": (MAP, node("AveragePool", kernel_shape=[2, 2], strides=[2, 2])),
        "average_pool_3x3": (MAP, node("AveragePool", kernel_shape=[3, 3], **same)),
        "average_pool_7x7": ((1, 1024, 7, 7), node("AveragePool", kernel_shape=[7, 7])),
        "average_pool_one_channel": ((768, 1, 24, 32), node("AveragePool", kernel_shape=[2, 2], strides=[2, 2])),
        "average_pool_3d": ((1, 16, 16, 48, 48), node("AveragePool", kernel_shape=[2] * 3, strides=[2] * 3)),
        "lp_pool": (MAP, node("LpPool", kernel_shape=[2, 2], strides=[2, 2])),
        "global_average_pool": ((1, 1280, 7, 7), node("GlobalAveragePool")),
        "global_max_pool": (MAP, node("GlobalMaxPool")),
        "instance_norm": (MAP, lambda g, x: g("InstanceNormalization", x, g.values(96), g.values(96))),
        "group_norm": (MAP, lambda g, x: g("GroupNormalization", x, g.values(96), g.values(96), num_groups=8)),
        "batch_norm": (MAP, lambda g, x: g("BatchNormalization", x, *(g.values(96, **POSITIVE) for _ in range(4)))),
        "lrn": (MAP, node("LRN", size=5)),
        "prelu": (MAP, lambda g, x: g("PRelu", x, g.values(96, 1, 1))),
        "resize_nearest": (MAP, node("Resize", None, floats(1, 1, 2, 2))),
        "resize_nearest_uneven": (MAP, node("Resize", None, None, ints(1, 96, 100, 75))),
        "resize_linear": (MAP, node("Resize", None, floats(1, 1, 2, 2), mode="linear")),
        "resize_linear_picture": ((1, 3, 480, 640), node("Resize", None, None, ints(1, 3, 320, 320), mode="linear")),
        "resize_cubic": ((1, 8, 64, 64), node("Resize", None, floats(1, 1, 4, 4), mode="cubic")),
        "pad_edge": (MAP, node("Pad", ints(0, 0, 2, 2, 0, 0, 2, 2), mode="edge")),
        "pad_zeros": ((1, 512, 14, 14), node("Pad", ints(0, 0, 0, 0, 0, 0, 1, 1))),
        "depth_to_space": (MAP, node("DepthToSpace", blocksize=2)),
        "space_to_depth": ((1, 3, 512, 512), node("SpaceToDepth", blocksize=2)),
        "grid_sample": (MAP, lambda g, x: g("GridSample", x, g.input(1, 64, 64, 2))),
        "grid_sample_picture": (
            (1, 3, 256, 256),
            lambda g, x: g("GridSample", x, g.input(1, 256, 256, 2), padding_mode="border"),
        ),
        "grid_sample_nearest": (MAP, lambda g, x: g("GridSample", x, g.input(1, 64, 64, 2), mode="nearest")),
        "roi_align": (
            MAP,
            lambda g, x: g(
                "RoiAlign", x, g.given(regions(g, 100, 64)), ints(*[0] * 100), output_height=7, output_width=7
            ),
        ),
        "max_roi_pool": (
            MAP,
            lambda g, x: g(
                "MaxRoiPool", x, g.given(np.pad(regions(g, 100, 64), [(0, 0), (1, 0)])), pooled_shape=[7, 7]
            ),
        ),
    }
    for name, (shape, layer) in layers.items():
        yield from in_both_orders(name, shape, layer)

    yield "col2im", lambda g: g("Col2Im", g.input(1, 32 * 9, 4096), ints(64, 64), ints(3, 3), pads=[1] * 4)
    yield (
        "max_unpool",
        lambda g: g(
            "MaxUnpool",
            g.input(1, 64, 32, 32),
            g.given(4 * np.arange(65536).reshape(1, 64, 32, 32)),
            kernel_shape=[2, 2],
            strides=[2, 2],
        ),
    )
    yield "affine_grid", lambda g: g("AffineGrid", g.input(4, 2, 3), ints(4, 3, 256, 256))
    yield (
        "non_max_suppression",
        lambda g: g(
            "NonMaxSuppression", g.given(regions(g, 3000, 600)[None]), g.input(1, 1, 3000), ints(1000), floats(0.6)
        ),
    )
