"""Quantised operators. Weights keep to 7 bits where ONNX Runtime's sums would saturate on some processors."""

from collections.abc import Iterator
from itertools import product

import ml_dtypes
import numpy as np
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from .case import MS, Case, codes, floats, ints, normal, rng, uniform

u8, i8 = np.uint8, np.int8


def scale(*shape: int) -> np.ndarray:
    return uniform(0.02, 0.06, *shape)


def weights(*shape: int) -> np.ndarray:
    return np.asarray(codes(i8, *shape) // 2)


def operand(dtype: type, *shape: int) -> list[np.ndarray | None]:
    return [codes(dtype, *shape), scale(), codes(dtype)]


def products() -> Iterator[Case]:
    for columns in [(), (5,)]:
        b, b_scale, b_zero = weights(7, 5), scale(*columns), weights(*columns)
        a, a_scale, a_zero = operand(u8, 2, 3, 7)
        yield Case("MatMulInteger", [a, b, a_zero, b_zero])
        yield Case("QLinearMatMul", [a, a_scale, a_zero, b, b_scale, b_zero, floats(0.4), codes(u8)])
        yield Case("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, normal(5)], domain=MS)
        yield Case("DynamicQuantizeMatMul", [normal(2, 3, 7), b, b_scale, b_zero, normal(5)], domain=MS)
        gemm = [*operand(u8, 7, 3), b.T, b_scale, b_zero, codes(np.int16, 5).astype(np.int32)]
        yield Case("QGemm", gemm, dict(transA=1, transB=1, alpha=0.5), MS)
        yield Case("QGemm", [*gemm, floats(0.7), codes(u8)], dict(transA=1, transB=1), MS)
    yield Case("MatMulInteger", [codes(u8, 7), weights(7, 5)])
    for spatial in (1, 2):
        window = dict(group=2, strides=[2] * spatial, pads=[1] * spatial + [2] * spatial)
        x, w = operand(u8, 2, 4, *[6] * spatial), weights(6, 2, *[3] * spatial)
        yield Case("ConvInteger", [x[0], w, x[2], weights()], window)
        bias = codes(np.int16, 6).astype(np.int32)
        yield Case("QLinearConv", [*x, w, scale(6), np.zeros(6, i8), floats(0.9), codes(u8), bias], window)


def elementwise() -> Iterator[Case]:
    for dtype in (u8, i8):
        output: list[np.ndarray | None] = [floats(0.11), codes(dtype)]
        for op in ("QLinearAdd", "QLinearMul"):
            yield Case(op, operand(dtype, 2, 3, 4) + operand(dtype, 3, 1) + output, domain=MS)
        yield Case("QLinearLeakyRelu", operand(dtype, 9) + output, dict(alpha=0.3), MS)
        unit: list[np.ndarray | None] = [floats(1 / 256), ints(np.iinfo(dtype).min, dtype)]
        yield Case("QLinearSigmoid", operand(dtype, 9) + unit, domain=MS)
        for opset in (12, 13):
            yield Case("QLinearSoftmax", operand(dtype, 2, 3, 4) + unit, dict(axis=1, opset=opset), MS)
        yield Case("QLinearConcat", output + operand(dtype, 2, 3) + operand(dtype, 2, 1), dict(axis=-1), MS)
        for last in (0, 1):
            image = operand(dtype, 2, 5, 5, 5) + output
            yield Case("QLinearGlobalAveragePool", image, dict(channels_last=last), MS)
            window = dict(kernel_shape=[3, 2], pads=[1, 0, 1, 1], channels_last=last, count_include_pad=last)
            yield Case("QLinearAveragePool", image, window, MS)
    for opset, domain in [(10, ""), (13, ""), (1, MS)]:
        yield Case("QuantizeLinear", [normal(2, 3), scale(), codes(i8)], {}, domain, opset)
        yield Case("DequantizeLinear", operand(u8, 2, 3), {}, domain, opset)
    yield Case("QuantizeLinear", [normal(3, 7), scale(3, 3), codes(u8, 3, 3)], dict(axis=-1, block_size=3))
    yield Case("DequantizeLinear", [codes(i8, 7, 3), scale(3, 3)], dict(axis=0, block_size=3))
    yield Case("DequantizeLinear", [codes(np.int32, 4), scale(4)], dict(axis=0))
    for x in (uniform(1, 2, 9), uniform(-2, -1, 9), floats([0, 0])):
        yield Case("DynamicQuantizeLinear", [x], outputs=(0, 1, 2))


def blocked() -> Iterator[Case]:
    for bits, inner in product((2, 4, 8), (96, 70)):
        attributes = dict(K=inner, N=5, bits=bits, block_size=32)
        common = [normal(2, 3, inner), codes(u8, 5, 3, 4 * bits), scale(5, 3)]
        yield Case("MatMulNBits", [*common], attributes, MS, atol=1e-4)
        yield Case(
            "MatMulNBits", [*common, codes(u8, 5, -(-3 * bits // 8)), None, normal(5)], attributes, MS, atol=1e-4
        )
        if bits == 4:
            yield Case("MatMulNBits", [*common, uniform(0, 15, 5, 3)], attributes, MS)
        table = [codes(u8, 6, 6 * bits), ints([[5, 0], [-2, 6]]), scale(6, 3)]
        yield Case("GatherBlockQuantized", [*table], dict(bits=bits, block_size=16), MS)
        yield Case(
            "GatherBlockQuantized", [*table, codes(u8, 6, -(-3 * bits // 8))], dict(bits=bits, block_size=16), MS
        )
    # With g_idx, ONNX Runtime ignores packed zero points, against its own schema.
    groups = rng.integers(0, 2, 64).astype(np.int32)
    inputs: list[np.ndarray | None] = [normal(3, 64), codes(u8, 5, 2, 16), scale(5, 2), None, groups]
    yield Case("MatMulNBits", inputs, dict(K=64, N=5, bits=4, block_size=32), MS)
    for gathered, quantised in product((0, 1), (0, 1)):
        shape = (2, 20) if quantised == 0 else (20, 2)
        table4, zeros = (rng.integers(-8, 8, size).astype(ml_dtypes.int4) for size in ((20, 20), shape))
        attributes = dict(gather_axis=gathered, quantize_axis=quantised, block_size=16)
        inputs = [table4, ints([19, 3, -1]), scale(*shape), zeros]
        yield Case("GatherBlockQuantized", inputs, attributes, MS)

    for name, kind in GGUF_FORMATS.items():
        elements, size = GGUF_BLOCK_SIZES[kind]
        attributes4 = dict(format=name, shape=[4, elements])
        yield Case("DequantizePacked", [codes(u8, 4 * size)], attributes4, opset=29, use_reference=True, atol=0)


def by_table() -> Iterator[Case]:
    for kind, (inner, transposed) in product((0, 1), [(64, 1), (40, 1), (6, 1), (7, 1), (48, 0)]):
        count, attributes = 5 * inner, dict(K=inner, N=5, block_size=16, quant_type=kind, transB=transposed)
        inputs = [normal(2, 3, inner if transposed else 5), codes(u8, -(-count // 2)), uniform(1, 2, -(-count // 16))]
        # ONNX Runtime's CPU kernel transposes whatever it is told, so it is only asked for the weights.
        identity = [np.eye(inner, dtype=np.float32), *inputs[1:]]
        [matrix] = Case("MatMulBnb4", [*identity], attributes | dict(transB=1), MS).expected()
        yield Case("MatMulBnb4", [*inputs], attributes, MS, results=None if transposed else [inputs[0] @ matrix.T])


def layers() -> Iterator[Case]:
    """What `quantize_dynamic` makes of recurrent layers and of an optimised transformer."""
    for columns, has_extras in product([(), (16,)], (False, True)):
        inputs: list[np.ndarray | None] = [normal(5, 3, 6), weights(2, 6, 16), weights(2, 4, 16), normal(2, 32)]
        extras = [ints([5, 2, 5], np.int32), normal(2, 3, 4), normal(2, 3, 4), normal(2, 12)]
        inputs += [extra if has_extras else None for extra in extras]
        inputs += [part for _ in range(2) for part in (scale(2, *columns) / 4, np.zeros((2, *columns), i8))]
        attributes = dict(hidden_size=4, direction="bidirectional")
        # Which rows share a scale is left open, and ONNX Runtime leaves out those of sequences that have ended.
        yield Case("DynamicQuantizeLSTM", inputs, attributes, MS, outputs=(0, 1, 2), atol=0.02 if has_extras else 1e-4)
    for columns, past in product([(), (24,)], (None, normal(2, 2, 2, 2, 4))):
        x, x_scale, x_zero = operand(u8, 2, 3, 6)
        inputs = [x, weights(6, 24), normal(24), x_scale, scale(*columns) / 20]
        inputs += [ints([3, 2], np.int32), x_zero, weights(*columns), past]
        outputs = (0,) if past is None else (0, 1)
        yield Case("QAttention", inputs, dict(num_heads=2, unidirectional=len(outputs) - 1), MS, outputs=outputs)
    ids, mask = rng.integers(0, 2, (2, 2, 3)).astype(np.int32), ints([[1, 1, 0], [1, 1, 1]], np.int32)
    inputs = [*ids, codes(u8, 7, 8), codes(u8, 4, 8), codes(u8, 2, 8), codes(u8, 8), codes(u8, 8), mask]
    inputs += [*(scale() for _ in range(5)), *(codes(u8) for _ in range(5))]
    yield Case("QEmbedLayerNormalization", inputs, {}, MS, outputs=(0, 1))

    output: list[np.ndarray | None] = [floats(0.9), codes(u8)]
    inputs = [*operand(u8, 2, 5, 6, 4), weights(6, 2, 3, 3), scale(6), np.zeros(6, i8), *output]
    yield Case("QLinearConv", inputs, dict(channels_last=1, group=2, pads=[1, 0, 1, 2]), MS)
    inputs = [normal(2, 3) > 0, *operand(u8, 2, 3), *operand(u8, 3), floats(0.07), codes(u8)]
    yield Case("QLinearWhere", inputs, domain=MS)
    inputs = [ints([[1, 2, 9], [0, 0, 3]], u8), floats(0.5), ints(1, u8), floats(0.25), ints(3, u8)]
    yield Case("QLinearReduceMean", inputs, dict(axes=[1], keepdims=0), MS, results=[ints([9, 3], u8)])


def cases() -> Iterator[Case]:
    yield from products()
    yield from elementwise()
    yield from blocked()
    yield from by_table()
    yield from layers()
