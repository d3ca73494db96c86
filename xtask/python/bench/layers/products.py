"""Matrix products, and the layers that are made of them."""

from typing import Any

import numpy as np

from ..graph import Graph
from .case import BYTES, SCALE, SIGNED_BYTES, SIGNED_ZERO, ZERO, Build, Cases


def product(left: tuple[int, ...], right: tuple[int, ...], is_constant: bool, **options: Any) -> Build:
    return lambda g: g("MatMul", g.input(*left, **options), (g.values if is_constant else g.input)(*right, **options))


def four_bits(rows: int, accuracy: int) -> Build:
    attributes = dict(K=768, N=1536, bits=4, block_size=32, accuracy_level=accuracy)
    return lambda g: g(
        "com.microsoft:MatMulNBits",
        g.input(rows, 768),
        g.values(1536, 24, 16, **BYTES),
        g.values(1536 * 24),
        **attributes,
    )


def recurrent(op: str, gates: int, steps: int, batch: int, size: int) -> Build:
    def build(g: Graph) -> str:
        weights = [g.weights(gates * size, size)[None] for _ in range(2)]
        return g(op, g.input(steps, batch, size), *weights, g.values(1, 2 * gates * size), hidden_size=size)

    return build


def cases() -> Cases:
    yield "matmul", product((256, 768), (768, 768), True)
    yield "matmul_one_row", product((1, 768), (768, 3072), True)
    yield "matmul_to_one_column", product((8192, 128), (128, 1), True)
    yield "matmul_to_10_columns", product((4096, 128), (128, 10), True)
    yield "matmul_of_points", product((100_000, 3), (3, 3), True)
    yield "matmul_of_inputs", product((1024, 1024), (1024, 1024), False)
    yield "matmul_of_tiny_matrices", product((10_000, 4, 4), (10_000, 4, 4), False)
    yield "matmul_batch_of_vectors", product((512, 64, 64), (512, 64, 1), False)
    yield "matmul_outer", product((64, 128, 1), (64, 1, 128), False)
    yield "matmul_f16", product((128, 384), (384, 1536), True, dtype=np.float16)
    yield "matmul_f64", product((384, 384), (384, 384), False, dtype=np.float64)
    yield "matmul_i32", product((128, 256), (256, 256), True, dtype=np.int32, low=0, high=99)
    yield (
        "gemm_transposed",
        lambda g: g("Gemm", g.input(512, 128), g.input(256, 512), g.values(256), transA=1, transB=1),
    )
    yield (
        "einsum_of_three",
        lambda g: g("Einsum", g.input(64, 128), g.values(32, 128, 128), g.input(64, 128), equation="bi,oij,bj->bo"),
    )
    yield (
        "qlinear_matmul",
        lambda g: g(
            "QLinearMatMul",
            g.input(128, 768, **BYTES),
            SCALE,
            ZERO,
            g.values(768, 768, **SIGNED_BYTES),
            SCALE,
            SIGNED_ZERO,
            np.float32(2),
            ZERO,
        ),
    )
    yield (
        "matmul_integer_unsigned",
        lambda g: g("MatMulInteger", g.input(128, 768, **BYTES), g.values(768, 768, **BYTES), ZERO, ZERO),
    )
    for rows, name in [(1, "one_row"), (128, "prompt")]:
        yield f"matmul_4_bits_{name}", four_bits(rows, 0)
        yield f"matmul_4_bits_{name}_bytes", four_bits(rows, 4)
    yield "attention", lambda g: g("Attention", *(g.input(1, 8, 512, 64) for _ in range(3)), is_causal=1)
    yield (
        "rotary_embedding",
        lambda g: g("RotaryEmbedding", g.input(1, 8, 512, 64), g.input(1, 512, 32), g.input(1, 512, 32)),
    )
    yield "rnn", recurrent("RNN", 1, 200, 4, 128)
    yield "gru_one_step", recurrent("GRU", 3, 1, 1, 256)
    yield "gru_small", recurrent("GRU", 3, 1000, 1, 24)
    yield "lstm_batch", recurrent("LSTM", 4, 50, 32, 256)
    yield "dft_inverse", lambda g: g("DFT", g.input(128, 512, 2), inverse=1)
    yield "stft", lambda g: g("STFT", g.input(1, 64_000, 1), np.int64(256), g.values(1024), np.int64(1024))
    yield "determinant", lambda g: g("Det", g.input(10_000, 3, 3))
