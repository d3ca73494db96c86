"""Convolutional networks. An `Image` is a value and its count of channels."""

from typing import Any

import numpy as np

from ..graph import Graph, floats, ints

Image = tuple[str, int]


def conv(g: Graph, x: Image, outputs: int, size: int = 1, then: str = "Relu", **options: Any) -> Image:
    """A convolution that keeps the size, but for its stride, and its activation."""
    stride, dilation, groups = (options.get(name, 1) for name in ("stride", "dilation", "groups"))
    pads = [options.get("padding", dilation * (size // 2))] * 4
    filters = g.weights(outputs, x[1] // groups, size, size)
    y = g(
        "Conv",
        x[0],
        filters,
        g.values(outputs),
        strides=[stride] * 2,
        dilations=[dilation] * 2,
        pads=pads,
        group=groups,
    )
    return g(then, y) if then else y, outputs


def joined(g: Graph, *parts: Image) -> Image:
    return g("Concat", *(value for value, _ in parts), axis=1), sum(channels for _, channels in parts)


def scaled(g: Graph, x: Image, factor: int, mode: str) -> Image:
    return g("Resize", x[0], None, floats(1, 1, factor, factor), mode=mode), x[1]


def squeeze_and_excite(g: Graph, x: Image) -> Image:
    squeezed = conv(g, (g("GlobalAveragePool", x[0]), x[1]), x[1] // 4)
    return g("Mul", x[0], conv(g, squeezed, x[1], then="HardSigmoid")[0]), x[1]


def inverted_residual(g: Graph, x: Image, outputs: int, size: int, **options: int) -> Image:
    wide = conv(g, x, 4 * x[1], then="HardSwish")
    wide = conv(g, wide, wide[1], size, "HardSwish", groups=wide[1], **options)
    y = conv(g, squeeze_and_excite(g, wide), outputs, then="")
    return (g("Add", x[0], y[0]), outputs) if outputs == x[1] else y


def mobile_backbone(g: Graph, side: int) -> tuple[Image, Image]:
    """Features at an eighth and at a sixteenth of the picture's side."""
    x = conv(g, (g.input(1, 3, side, side), 3), 16, 3, "HardSwish", stride=2)
    x = inverted_residual(g, x, 24, 3, stride=2)
    fine = inverted_residual(g, inverted_residual(g, x, 40, 5, stride=2), 40, 5)
    coarse = inverted_residual(g, inverted_residual(g, fine, 80, 3, stride=2), 80, 5)
    return fine, coarse


def detector(g: Graph) -> list[str]:
    """A feature pyramid, then the best of all its class scores."""
    fine, coarse = mobile_backbone(g, 512)
    scores, _ = conv(g, joined(g, fine, scaled(g, coarse, 2, "nearest")), 80, 3, "Sigmoid")
    return g.many(2, "TopK", g("Flatten", g("Transpose", scores, perm=[0, 2, 3, 1])), ints(200))


def segmenter(g: Graph) -> str:
    """Dilated convolutions side by side, then class scores at the picture's size."""
    _, x = mobile_backbone(g, 448)
    x = conv(g, inverted_residual(g, x, 80, 5, dilation=2), 480)
    branches = [conv(g, x, 192), *(conv(g, x, 192, 3, dilation=dilation) for dilation in (6, 12, 18))]
    whole = scaled(g, conv(g, (g("GlobalAveragePool", x[0]), x[1]), 192), 28, "linear")
    x = conv(g, conv(g, joined(g, *branches, whole), 192), 192, 3)
    return scaled(g, conv(g, x, 21, then=""), 16, "linear")[0]


def stem(g: Graph, channels: int, size: int) -> Image:
    x, _ = conv(g, (g.input(1, 3, 224, 224), 3), channels, size, stride=2)
    return g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), channels


def classified(g: Graph, x: Image) -> str:
    return g("Gemm", g("Flatten", g("GlobalAveragePool", x[0])), g.weights(1000, x[1]), g.values(1000), transB=1)


def shuffled_blocks(g: Graph) -> str:
    """Blocks that work on half of their channels, and then interleave the halves."""

    def separable(x: Image, outputs: int, stride: int = 1) -> Image:
        return conv(g, conv(g, x, x[1], 3, "", groups=x[1], stride=stride), outputs)

    x = stem(g, 24, 3)
    for half, side, blocks in [(58, 28, 4), (116, 14, 8), (232, 7, 4)]:
        for block in range(blocks):
            if block == 0:
                halves = separable(x, half, 2), separable(conv(g, x, half), half, 2)
            else:
                kept, changed = g.many(2, "Split", x[0], axis=1, num_outputs=2)
                halves = (kept, half), separable(conv(g, (changed, half), half), half)
            pairs = g("Reshape", joined(g, *halves)[0], ints(1, 2, half, side, side))
            x = g("Reshape", g("Transpose", pairs, perm=[0, 2, 1, 3, 4]), ints(1, 2 * half, side, side)), 2 * half
    return classified(g, conv(g, x, 1024))


def dense_blocks(g: Graph) -> str:
    """Each layer norms and reads all the layers before it."""

    def normed(x: Image) -> Image:
        scale, variance = (g.values(x[1], low=0.5, high=1.5) for _ in range(2))
        return g("Relu", g("BatchNormalization", x[0], scale, g.values(x[1]), g.values(x[1]), variance)), x[1]

    x = stem(g, 64, 7)
    for stage, layers in enumerate([4, 8, 12, 8]):
        if stage:
            narrow, channels = conv(g, normed(x), x[1] // 2, then="")
            x = g("AveragePool", narrow, kernel_shape=[2, 2], strides=[2, 2]), channels
        for _ in range(layers):
            x = joined(g, x, conv(g, conv(g, normed(x), 128), 32, 3, ""))
    return classified(g, normed(x))


def instance_normed(g: Graph, x: Image) -> Image:
    return g("Relu", g("InstanceNormalization", x[0], g.values(x[1]), g.values(x[1]))), x[1]


def style_transfer(g: Graph) -> str:
    """Reflecting pads and instance norms, down to a quarter of the picture's side and up again."""

    def block(x: Image, outputs: int, size: int = 3, stride: int = 1) -> Image:
        padded = g("Pad", x[0], ints(*[0, 0, size // 2, size // 2] * 2), mode="reflect")
        return instance_normed(g, conv(g, (padded, x[1]), outputs, size, "", stride=stride, padding=0))

    x = block(block(block((g.input(1, 3, 224, 224), 3), 24, 9), 48, stride=2), 96, stride=2)
    for _ in range(4):
        x = g("Add", x[0], block(x, 96)[0]), 96
    for outputs in (48, 24):
        x = block(scaled(g, x, 2, "nearest"), outputs)
    return conv(g, x, 3, 9, "Tanh")[0]


def optical_flow(g: Graph, side: int = 24, reach: int = 3) -> str:
    """Correlates all the places of two frames, and refines a flow by sampling the correlations around it."""
    places, around = side * side, 2 * reach + 1
    x = g.input(2, 3, 8 * side, 8 * side), 3
    for outputs, size in [(32, 7), (64, 3), (96, 3)]:
        x = instance_normed(g, conv(g, x, outputs, size, "", stride=2))
    before, after = g.many(2, "Split", x[0], axis=0, num_outputs=2)
    rows, columns = (g("Reshape", frame, ints(96, places)) for frame in (before, after))
    products = g("Div", g("MatMul", g("Transpose", rows), columns), np.float32(96))
    correlations = g("Reshape", products, ints(places, 1, side, side))
    offsets = (np.indices((around, around)).T - reach).astype(np.float32) / side
    flow, state = g.input(1, 2, side, side), (g("Tanh", before), 96)
    for _ in range(4):
        centres = g("Reshape", g("Transpose", flow, perm=[0, 2, 3, 1]), ints(places, 1, 1, 2))
        samples = g("GridSample", correlations, g("Add", centres, offsets), align_corners=1)
        samples = g("Transpose", g("Reshape", samples, ints(1, side, side, around**2)), perm=[0, 3, 1, 2])
        motion = joined(g, conv(g, (samples, around**2), 64), conv(g, (flow, 2), 32, 7))
        update, reset = (conv(g, joined(g, state, motion), 96, 3, "Sigmoid")[0] for _ in range(2))
        new, _ = conv(g, joined(g, (g("Mul", reset, state[0]), 96), motion), 96, 3, "Tanh")
        state = g("Add", state[0], g("Mul", update, g("Sub", new, state[0]))), 96
        flow = g("Add", flow, g("Div", conv(g, state, 2, 3, "")[0], np.float32(side)))
    return scaled(g, (flow, 2), 8, "linear")[0]
