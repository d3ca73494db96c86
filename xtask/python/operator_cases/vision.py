"""Operators on images."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .case import Case, codes, floats, ints, normal, uniform

MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def resizes() -> Iterator[Case]:
    x = normal(2, 2, 5, 10)
    targets: list[list[np.ndarray | None]] = [[floats([1, 1, 2, 0.7])], [None, ints([2, 2, 1, 23])]]
    modes: list[dict[str, Any]] = [dict(nearest_mode=name) for name in ("round_prefer_floor", "floor", "ceil")]
    modes += [dict(mode="linear"), dict(mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)]
    for mapping, mode, target in product(MAPPINGS, modes, targets):
        yield Case("Resize", [x, None, *target], dict(coordinate_transformation_mode=mapping, **mode))
    for name, policy in product(("linear", "cubic"), ("not_larger", "not_smaller")):
        attributes = dict(mode=name, antialias=1, axes=[-1, 2], keep_aspect_ratio_policy=policy)
        yield Case("Resize", [x, None, None, ints([4, 3])], attributes, use_reference=True)
    crop = dict(mode="linear", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0)
    # ONNX Runtime ignores the region on an axis that keeps its size.
    yield Case(
        "Resize", [x, floats([0, 0, 0.2, -0.3, 1, 1, 0.7, 1.1]), None, ints([2, 2, 1, 10])], crop, use_reference=True
    )
    nearest = dict(coordinate_transformation_mode="tf_half_pixel_for_nn")
    yield Case("Resize", [x, floats([]), floats([1, 1, 0.6, 1.7])], nearest, opset=11)
    yield Case("Resize", [codes(np.uint8, 1, 2, 4, 4), None, floats([1, 1, 1.5, 3])])
    for dtype in (np.uint8, np.int8):
        yield Case("Resize", [codes(dtype, 1, 2, 4, 6), None, floats([1, 1, 2, 0.5])], dict(mode="linear"))
    for name, target in product(("floor", "ceil"), ([None, ints([6, 64])], [floats([0.3, 1.2])])):
        yield Case("Resize", [normal(20, 26), None, *target], dict(nearest_mode=f"round_prefer_{name}"))
    for op in ("AveragePool", "LpPool", "MaxPool"):
        yield Case(op, [normal(1, 2, 2, 5)], dict(kernel_shape=[3, 2], strides=[3, 2]))
    yield Case("Resize", [normal(2, 3, 4), None, None, ints([3, 2, 4])], dict(mode="linear"), use_reference=True)
    for name in ("nearest", "linear"):
        yield Case("Resize", [x, floats([1, 1, 0.6, 2.5])], dict(mode=name), opset=10)
        yield Case("Upsample", [x, floats([1, 1, 2, 2.5])], dict(mode=name), opset=9)
        yield Case("Upsample", [x], dict(mode=name, scales=[1, 1, 1.5, 3.0]), opset=7)


def cases() -> Iterator[Case]:
    yield from resizes()
    x = normal(2, 4, 6, 7)
    for mode, padding, aligned in product(("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)):
        attributes: dict[str, Any] = dict(mode=mode, padding_mode=padding, align_corners=aligned)
        yield Case("GridSample", [x, uniform(-3, 3, 2, 5, 4, 2)], attributes)
    yield Case("GridSample", [x, uniform(-1, 1, 2, 5, 4, 2)], dict(mode="bicubic"), opset=16)

    corners, images = floats([[1, 2, 9, 11], [-4, -3, 5, 4], [8, 6, 20, 30], [3, 3, 3, 3]]), ints([1, 0, 1, 0])
    for mode, ratio in product(("avg", "max"), (0, 2)):
        attributes = dict(mode=mode, sampling_ratio=ratio, output_height=2, output_width=3, spatial_scale=0.5)
        yield Case("RoiAlign", [x, corners, images], attributes, opset=10)
        yield Case("RoiAlign", [x, corners, images], attributes, opset=16)
    regions = np.hstack([floats(images)[:, None], corners])
    yield Case("MaxRoiPool", [x, regions], dict(pooled_shape=[2, 3], spatial_scale=0.5), opset=13)

    attributes = dict(group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 1, 2], dilations=[1, 2])
    yield Case("DeformConv", [x, normal(6, 2, 3, 2), normal(2, 24, 3, 7), normal(6), normal(2, 12, 3, 7)], attributes)
    attributes = dict(strides=[2, 1], pads=[1, 0, 1, 2], dilations=[1, 2])
    yield Case("Col2Im", [normal(2, 12, 21), ints([6, 7]), ints([3, 2])], attributes)
    windows: list[dict] = [dict(pads=[1, 2, 1, 0], strides=[2, 1]), dict(dilations=[2, 2], ceil_mode=1)]
    for order, attributes in product((0, 1), windows):
        ties = np.round(normal(2, 3, 6, 7))
        yield Case("MaxPool", [ties], dict(kernel_shape=[2, 3], storage_order=order, **attributes), outputs=(0, 1))
    yield Case("AveragePool", [x], dict(kernel_shape=[900, 900], strides=[900, 900], ceil_mode=1))
    yield Case("DeformConv", [normal(1, 9, 5, 5), normal(4, 9, 3, 3), normal(1, 18, 3, 3)])
    yield Case("GridSample", [normal(2, 1, 3, 4, 5), uniform(-1.2, 1.2, 2, 3, 2, 4, 3)])
    yield Case("NonMaxSuppression", [uniform(1, 40, 1, 200, 4), normal(1, 2, 200), ints([90]), floats([0.5])])
    yield Case("CenterCropPad", [x, ints([10, 3])], dict(axes=[-1, 2]))
    yield Case("MaxUnpool", [normal(1, 1, 3), ints([[[0, 3, 4]]])], dict(kernel_shape=[3], strides=[2], pads=[1, 1]))
    for centred in (0, 1):
        boxes = [uniform(1, 4, 2, 30, 4), normal(2, 3, 30), ints([6]), floats([0.3]), floats([-0.2])]
        yield Case("NonMaxSuppression", [*boxes], dict(center_point_box=centred))
