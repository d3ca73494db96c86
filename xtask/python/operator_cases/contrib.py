"""ONNX Runtime's older spellings, the retired operators, and those of diffusion models and text pipelines."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.special import erf, expit, softmax

from .case import MS, Case, codes, floats, ints, normal, rng, texts, uniform

Attributes = list[dict[str, Any]]


def retired() -> Iterator[Case]:
    x = normal(2, 3, 5, 6)
    for op in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        yield Case(op, [x], dict(alpha=0.7, beta=-1.5), opset=7)
    yield Case("Scale", [x], dict(scale=0.3), opset=7)
    yield Case("ImageScaler", [x], dict(scale=0.3, bias=[1.0, 2.0, -1.0]), opset=7)
    yield Case("Crop", [x], dict(border=[1, 2, 2, 0]), opset=7)
    yield Case("Crop", [x], dict(border=[1, 2, 0, 0], scale=[2, 3]), opset=7)
    yield Case("DynamicSlice", [x, ints([1, -4]), ints([9, -1]), ints([1, 3])], opset=7)
    for across, scales in product((0, 1), (0, 1)):
        yield Case("MeanVarianceNormalization", [x], dict(across_channels=across, normalize_variance=scales), opset=7)


def arrays() -> Iterator[Case]:
    x = normal(2, 3, 5, 6)
    for metric in ("euclidean", "sqeuclidean"):
        yield Case("CDist", [normal(4, 5), normal(3, 5)], dict(metric=metric), MS)
    yield Case("ExpandDims", [x, ints(-2, np.int32)], domain=MS)
    yield Case("GatherND", [x, ints([[1, 2], [0, 1]], np.int32)], domain=MS)
    yield Case("MatMulInteger16", [codes(np.int16, 3, 2), codes(np.int16, 2, 4)], domain=MS)
    yield Case("Pad", [normal(2, 3), ints([1, 0, 2, 1]), floats([7])], domain=MS)
    yield Case("Pad", [normal(3, 3), ints([1, 0, 2, 1])], dict(mode="reflect"), MS)
    yield Case("Range", [ints(2), ints(7)], domain=MS)
    yield Case("Range", [floats(2), floats(-1), floats(-0.7)], domain=MS)
    yield Case("Trilu", [x, ints(1)], dict(upper=0), MS)
    yield Case("UnfoldTensor", [x], dict(dim=2, size=2, step=2), MS)
    yield Case("Unique", [floats([2, 1, 1, 3, 4, 3])], domain=MS, outputs=(0, 1, 2))
    yield Case("Inverse", [normal(2, 4, 4) + 3 * np.eye(4, dtype=np.float32)[::-1]], domain=MS)
    yield Case("TransposeMatMul", [normal(2, 4, 3), normal(4, 5)], dict(transA=1, alpha=0.5), MS)
    yield Case("GridSample", [x, uniform(-1.2, 1.2, 2, 3, 4, 2)], dict(mode="bilinear", align_corners=1), MS)
    transposed: list[np.ndarray | None] = [x, normal(3, 2, 3, 3), ints([1, 0, 2, 1]), normal(2)]
    yield Case("ConvTransposeWithDynamicPads", transposed, dict(strides=[2, 1]), MS)
    boxes = floats([[0, 0, 1, 1], [0.7, 0.2, 0.1, 0.9], [-0.3, 0.4, 0.8, 1.3]])
    for mode, size in product(("bilinear", "nearest"), ([3, 4], [1, 2])):
        inputs: list[np.ndarray | None] = [x, boxes, ints([1, 0, 1], np.int32), ints(size, np.int32)]
        yield Case("CropAndResize", inputs, dict(mode=mode, extrapolation_value=9.0), MS)
    for costs in (normal(5, 9), np.round(normal(1, 6, 4)), normal(1, 3)):
        yield Case("DynamicTimeWarping", [costs], domain=MS)
    for run, length in [(1, 4), (2, 9), (3, 20), (3, 2), (4, 1)]:
        yield Case("NGramRepeatBlock", [rng.integers(0, 3, (3, length)), normal(3, 5)], dict(ngram_size=run), MS)


def activations() -> Iterator[Case]:
    forms: Attributes = [dict(activation=name) for name in ("Softplus", "Softsign", "Tanh", "Sigmoid")]
    forms += [dict(activation=name, activation_alpha=0.4) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")]
    for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus"):
        forms.append(dict(activation=name, activation_alpha=0.4, activation_beta=0.3))
    forms.append(dict(activation="Selu", activation_alpha=1.2, activation_gamma=0.8))
    for attributes in forms:
        yield Case("FusedGemm", [normal(3, 4), normal(4, 5), normal(5)], attributes, MS)
    a, b, bias = normal(2, 3, 4), normal(4, 6), normal(6)
    yield Case("GemmFastGelu", [a, b, bias], domain=MS, results=Case("FastGelu", [a @ b, bias], domain=MS).expected())
    yield Case("FusedMatMulActivation", [a, b], dict(activation="Softmax"), MS, results=[softmax(a @ b, -1)])
    x, skip = normal(2, 3, 6), normal(2, 3, 6)
    weights = softmax(x + bias, (1, 2))
    yield Case("BiasSoftmax", [x, bias], dict(axis=1, is_inner_broadcast=0), MS, results=[weights])
    yield Case("BiasAdd", [x, bias, skip], domain=MS, results=[x + bias + skip])
    left, right = np.split(x + bias, 2, -1)
    yield Case("BiasSplitGelu", [x, bias], domain=MS, results=[left * right * (1 + erf(right * 0.5**0.5)) / 2])


def channels_last() -> Iterator[Case]:
    def last(x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(x, 1, -1))

    x, filters, bias, scale = normal(2, 6, 5, 4), normal(6, 3, 3, 2), normal(6), normal(6)
    window: dict[str, Any] = dict(group=2, pads=[1, 0, 1, 1])
    [y] = Case("Conv", [x, filters, bias], window).expected()
    yield Case("NhwcConv", [last(x), last(filters), bias], window, MS, results=[last(y)])
    fused, result = window | dict(activation="Relu"), last(np.maximum(x + y, 0))
    yield Case("NhwcFusedConv", [last(x), last(filters), bias, last(x)], fused, MS, results=[result])
    yield Case("NhwcMaxPool", [codes(np.uint8, 2, 5, 6, 3)], dict(kernel_shape=[3, 2], pads=[1, 0, 1, 1]), MS)

    for skip, silu, is_last in product((normal(2, 6, 5, 4), normal(2, 6, 1, 1)), (0, 1), (0, 1)):
        total, order = x + skip + bias[:, None, None], last if is_last else np.asarray
        [y] = Case("GroupNormalization", [total, scale, bias], dict(num_groups=3)).expected()
        results = [order(y * expit(y) if silu else y), order(total)]
        attributes = dict(groups=3, activation=silu, channels_last=is_last)
        yield Case("GroupNorm", [order(total), scale, bias], attributes, MS, results=results[:1])
        inputs = [order(x), scale, bias, order(skip) if skip.shape == x.shape else skip[..., 0, 0], bias]
        yield Case("SkipGroupNorm", [*inputs], attributes, MS, outputs=(0, 1), results=results)


def text() -> Iterator[Case]:
    lines = texts([["It's a naïve café, isn't it?", "a;b  cc;;ddd e"], ["", "ab abc 12 [x] a&b"]])
    patterns = [r"\b\w\w+\b", "[a-zA-Z0-9_]+", "a|ab|abc", r"[^\s;]+", r"[][&]|\Q, \E", "[[:alpha:]]*", "."]
    rules: Attributes = [dict(tokenexp=pattern) for pattern in patterns]
    rules += [dict(separators=separators) for separators in ([" ", ";"], [r"\W+"], [""])]
    for rule, (mark, shortest) in product(rules, [(0, 1), (1, 2)]):
        is_by_characters = rule in (dict(tokenexp="."), dict(separators=[""]))
        attributes = rule | dict(mark=mark, mincharnum=1 if is_by_characters else shortest, pad_value="#")
        yield Case("Tokenizer", [lines], attributes, MS)
    yield Case("Tokenizer", [texts(["", ";"])], dict(separators=[";"], mark=1, mincharnum=1, pad_value="#"), MS)
    for pattern in (r"\w+", "a|ab"):
        yield Case("RegexFullMatch", [texts(["café", "ab", "a", ""])], dict(pattern=pattern))
    for x, positive in product((lines, codes(np.int32, 5), codes(np.int64, 2, 2), normal(3)), (0, 1)):
        yield Case("MurmurHash3", [x], dict(seed=42 * positive, positive=positive), MS)


def positions() -> Iterator[Case]:
    for both_ways in (0, 1):
        ahead, table = np.arange(40) - np.arange(40)[:, None], normal(2, 16)
        buckets = 8 if both_ways else 16
        distance = np.abs(ahead) if both_ways else np.maximum(-ahead, 0)
        grown = np.log(np.maximum(distance, 1) / (buckets / 2)) / np.log(30 / (buckets / 2)) * (buckets / 2)
        bucket = np.where(distance < buckets // 2, distance, np.minimum(buckets // 2 + grown.astype(int), buckets - 1))
        result = table[None, :, bucket + both_ways * buckets * (ahead > 0)]
        attributes = dict(is_bidirectional=both_ways, max_distance=30)
        yield Case("RelativePositionBias", [table.reshape(16, 2), ints(40), ints(40)], attributes, MS, results=[result])
    inputs = [normal(2, 3, 8), normal(8), normal(1, 2, 3, 3), normal(4, 6), normal(6), normal(1, 2, 1, 1)]
    queries, bias, relative, weights, gate_bias, scale = inputs
    sums = (queries + bias).reshape(2, 3, 2, 4).transpose(0, 2, 1, 3) @ weights + gate_bias
    update, reset = np.split(expit(sums.reshape(2, 2, 3, 2, 3).sum(-1)), 2, -1)
    result = (update * (reset * scale - 1) + 2) * relative
    yield Case("GatedRelativePositionBias", [*inputs], dict(num_heads=2), MS, results=[result])


def cases() -> Iterator[Case]:
    for family in (retired, arrays, activations, channels_last, text, positions):
        yield from family()
