"""ONNX Runtime's attention operators."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .case import MS, Case, ints, normal, rng


def grouped_query(
    length: int, past: int, totals: list[int], packed: bool = True, extra: dict | None = None, **attributes: Any
) -> Case:
    batch, pairs = len(totals), attributes.pop("pairs", 16)
    inputs: list[np.ndarray | None] = [None] * 12
    added = 0 if attributes.pop("borrows", False) else length
    if packed:
        inputs[0] = normal(batch, length, 8 * 32)
    else:
        inputs[:3] = [normal(batch, length, 4 * 32), normal(batch, added, 2 * 32), normal(batch, added, 2 * 32)]
    if past:
        inputs[3:5] = [normal(batch, 2, past, 32), normal(batch, 2, past, 32)]
    inputs[5:7] = [ints(totals, np.int32) - 1, ints(max(totals), np.int32)]
    if attributes.get("do_rotary"):
        angles = normal(16, pairs)
        inputs[7:9] = [np.cos(angles), np.sin(angles)]
    for index, value in (extra or {}).items():
        inputs[index] = value
    outputs = (0, 1, 2, 3) if "qk_output" in attributes else (0, 1, 2)
    return Case("GroupQueryAttention", inputs, dict(num_heads=4, kv_num_heads=2, **attributes), MS, outputs=outputs)


def grouped_queries() -> Iterator[Case]:
    # A prompt, a token, a later prompt; then entries of unequal length, and buffers with room to spare.
    steps = [(3, 0, [3, 3]), (1, 4, [5, 5]), (3, 4, [7]), (1, 4, [5, 3]), (1, 9, [5, 2]), (3, 9, [3]), (2, 9, [6])]
    for length, past, totals in steps:
        yield grouped_query(length, past, totals, packed=False, scale=0.3)
        yield grouped_query(length, past, totals, do_rotary=1)
        yield grouped_query(length, past, totals, packed=False, do_rotary=1, rotary_interleaved=1, pairs=8)
        yield grouped_query(length, past, totals, local_window_size=2, softcap=1.5)
        yield grouped_query(length, past, totals, smooth_softmax=1)
        yield grouped_query(length, past, totals, extra={10: normal(1, 4, length, max(totals)), 11: normal(4)})
        yield grouped_query(length, past, totals, causal=0)
    # First prompts that are padded on the right. ONNX Runtime's kernels disagree on the padding's rows under a window
    # with a soft cap, so those two are kept apart.
    variants: list[dict[str, Any]] = [dict(do_rotary=1), dict(local_window_size=2), dict(softcap=1.5), dict(causal=0)]
    for (length, past, totals), attributes in product([(4, 0, [4, 1]), (3, 9, [2, 3])], variants):
        yield grouped_query(length, past, totals, **attributes)
    # Another layer's cache, with no keys of the step's own.
    steps = [(3, 3, [3, 3]), (1, 5, [5, 5]), (2, 5, [5]), (1, 5, [5, 3]), (3, 9, [3, 2]), (2, 9, [6])]
    for length, past, totals in steps:
        yield grouped_query(length, past, totals, packed=False, borrows=True, do_rotary=1)
        yield grouped_query(length, past, totals, packed=False, borrows=True, local_window_size=2)
    yield grouped_query(3, 0, [3, 3], extra={9: ints([[5, 9, 2], [7, 3, 4]])}, do_rotary=1)
    yield grouped_query(2, 4, [6], extra={9: ints([[5, 9]])}, do_rotary=1)
    yield grouped_query(1, 4, [5, 5], extra={9: ints([[7], [2]])}, do_rotary=1)
    yield grouped_query(3, 4, [7], qk_output=1)
    yield grouped_query(3, 4, [7], qk_output=2)


def padding_masks(length: int, total: int) -> list[np.ndarray | None]:
    raw = [rng.integers(0, 2, shape).astype(np.int32) for shape in ((2, total), (2, length, total))]
    for mask in raw:
        mask[..., 0] = 1
    return [None, ints([total, 2], np.int32), *raw]


def cases() -> Iterator[Case]:
    yield from grouped_queries()
    for past, causal in product((0, 2), (0, 1)):
        attributes = dict(num_heads=2, unidirectional=causal)
        for mask in padding_masks(3, 3 + past):
            bias, cache = normal(1, 2, 3, 3 + past), normal(2, 2, 2, past, 4) if past else None
            inputs = [normal(2, 3, 6), normal(6, 24), normal(24), mask, cache, None if past else bias]
            yield Case("Attention", inputs, attributes, MS, outputs=(0, 1) if past else (0,))
            caches = list(cache) if cache is not None else []
            inputs = [normal(2, 3, 8), normal(2, 3, 8), normal(2, 3, 8), normal(24), mask, bias, *caches]
            yield Case("MultiHeadAttention", inputs, attributes, MS, outputs=(0, 1, 2))
    inputs = [normal(2, 4, 6), normal(6, 28), normal(28), ints([4, 3, 1, 0], np.int32)]
    yield Case("Attention", inputs, dict(num_heads=2, qkv_hidden_sizes=[8, 8, 12], scale=0.2), MS)
    yield Case("MultiHeadAttention", [normal(2, 3, 8), normal(2, 5, 8), normal(2, 5, 12)], dict(num_heads=2), MS)
    inputs = [normal(2, 3, 8), normal(2, 2, 5, 4), normal(2, 2, 5, 4), normal(24)]
    yield Case("MultiHeadAttention", inputs, dict(num_heads=2), MS)

    for shape, positions, interleaved in product([(2, 3, 16), (2, 2, 3, 8)], [[2], [[0, 1, 2], [5, 3, 4]]], (0, 1)):
        inputs = [normal(*shape), ints(positions), normal(8, 4), normal(8, 4)]
        yield Case("RotaryEmbedding", inputs, dict(interleaved=interleaved), MS)
        inputs = [normal(*shape), ints(positions), normal(8, 2), normal(8, 2)]
        yield Case("RotaryEmbedding", inputs, dict(interleaved=interleaved, rotary_embedding_dim=4, num_heads=2), MS)
