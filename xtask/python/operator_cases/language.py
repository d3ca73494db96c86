"""What onnxruntime-genai writes besides plain attention: experts, linear attention, and the forms of caches."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from .attention import grouped_query
from .case import MS, Case, codes, ints, normal, rng, uniform

Inputs = list[np.ndarray | None]
EXPERTS, HIDDEN, INNER = 5, 32, 64


def experts() -> Iterator[Case]:
    glu: dict[str, Any] = dict(activation_type="swiglu", swiglu_fusion=1, swiglu_limit=0.8)
    glu |= dict(activation_alpha=1.7, activation_beta=1.0)
    plain = [dict(activation_type=name) for name in ("relu", "gelu", "silu", "identity")]
    for activation, normalises in product([glu, *plain], (0, 1)):
        width = INNER * (1 + (activation is glu))
        inputs: Inputs = [normal(2, 3, HIDDEN), normal(6, EXPERTS), normal(EXPERTS, width, HIDDEN) / 6]
        inputs += [normal(EXPERTS, width), normal(EXPERTS, HIDDEN, INNER) / 8, normal(EXPERTS, HIDDEN)]
        yield Case("MoE", inputs, activation | dict(k=2, normalize_routing_weights=normalises), MS, atol=1e-4)
    for bits, block, variant in product((2, 4, 8), (0, 16), range(3)):
        inputs, zeros = [normal(1 + 6 * variant, HIDDEN), normal(1 + 6 * variant, EXPERTS)], []
        for columns, depth in [(2 * INNER, HIDDEN), (HIDDEN, INNER)]:
            shape = (columns, depth // block) if block else (columns,)
            inputs += [codes(np.uint8, EXPERTS, columns, depth * bits // 8)]
            inputs += [uniform(0.3, 0.6, EXPERTS, *shape) / 2**bits, normal(EXPERTS, columns)]
            zeros.append(codes(np.uint8, EXPERTS, *shape[:-1], -(-shape[-1] * bits // 8)))
        extras: list[Inputs] = [[], [None] * 3 + [*zeros], [None] * 6 + [uniform(0, 1, 13, EXPERTS)]]
        attributes = glu | dict(k=3, expert_weight_bits=bits)
        attributes |= dict(normalize_routing_weights=1) if bits == 4 else {}
        attributes |= dict(block_size=block) if block else {}
        # ONNX Runtime rounds the activations of these to 8 bits.
        atol = 0.03 if block and bits == 8 else 1e-4
        yield Case("QMoE", inputs + extras[variant], attributes, MS, atol=atol)


def linear_attention() -> Iterator[Case]:
    for (queries, keys, values), rule in product([(2, 2, 2), (4, 2, 2), (2, 2, 4)], ("gated_delta", "linear")):
        inputs: Inputs = [normal(2, 3, queries * 4), normal(2, 3, keys * 4) / 2, normal(2, 3, values * 6)]
        inputs.append(normal(2, values, 4, 6))
        if rule != "linear":
            inputs += [-uniform(0, 1, 2, 3, values * (4 if queries == 4 else 1)), uniform(0, 1, 2, 3, values)]
        attributes: dict[str, Any] = dict(q_num_heads=queries, kv_num_heads=values, update_rule=rule)
        yield Case("LinearAttention", inputs, attributes, MS, outputs=(0, 1))
    for tokens, gate in product([(2, 3), (6,)], ("none", "softplus", "sigmoid")):
        per_feature = (4,) * (gate == "sigmoid")
        inputs = [normal(*tokens, 2, 4), normal(*tokens, 2, 4), normal(*tokens, 4, 6), None]
        inputs += [-uniform(0, 1, *tokens, 4, *per_feature), normal(*tokens, 4), normal(2, 4, 6, 4)]
        inputs += [normal(4), normal(4, *per_feature)] if gate != "none" else []
        attributes = dict(gate_activation=gate, beta_activation="sigmoid", qk_l2_norm=1)
        yield Case("GatedDeltaNet", inputs, attributes, MS, outputs=(0, 1))
        yield Case("GatedDeltaNet", [normal(*tokens, 40), None, None, *inputs[3:]], attributes, MS, outputs=(0, 1))
    inputs = [normal(2, 6, 5), normal(6, 1, 3), normal(6), normal(2, 6, 4)]
    yield Case("CausalConvWithState", inputs, dict(activation="silu", dilation=2), MS, outputs=(0, 1))
    inputs = [normal(2, 5, 2, 3), normal(6, 1, 3), None, normal(2, 2, 2, 3)]
    yield Case("CausalConvWithState", inputs, dict(channels_last=1), MS, outputs=(0, 1))

    gates: Inputs = [normal(2, 3, 4), normal(4), normal(4), normal(2, 3, 4)]
    yield Case("LinearAttentionGate", gates, {}, MS, outputs=(0, 1))
    yield Case("GatedAdd", [normal(2, 3, 4), normal(2, 3, 4), normal(2, 3, 1)], domain=MS)
    for activation in ("silu", "sigmoid"):
        yield Case("GatedRMSNorm", [normal(2, 3, 8), normal(4), normal(2, 3, 8)], dict(activation=activation), MS)
    for layout, interleaved, shape in product((0, 1), (0, 1), [(2, 3, 32), (2, 2, 3, 20)]):
        attributes = dict(mrope_section=[4, 3, 1], mrope_layout=layout, interleaved=interleaved, scale=0.5, num_heads=2)
        attributes |= dict(rotary_embedding_dim=16) if len(shape) == 4 else {}
        inputs = [normal(*shape), rng.integers(0, 9, (3, 2, 3)), normal(9, 8), normal(9, 8)]
        yield Case("MRotaryEmbedding", inputs, attributes, MS)


def grouped_caches() -> Iterator[Case]:
    for bits, kind, (length, past) in product((4, 8), ("PER_TENSOR", "PER_CHANNEL"), [(1, 4), (3, 4), (3, 0)]):
        case = grouped_query(length, past, [past + length], k_quant_type=kind, v_quant_type=kind, do_rotary=1)
        case.attributes["kv_cache_bit_width"] = bits
        case.inputs[3:5] = [codes(np.int8 if bits == 8 else np.uint8, 1, 2, past, 4 * bits) for _ in range(2)]
        case.inputs += [uniform(3, 5, *((1,) if kind == "PER_TENSOR" else (1, 2, 1, 32))) / 2**bits for _ in range(2)]
        yield case
    # Rows past the latest token are unspecified, so the caches are compared only where they are full.
    for capacity, (length, totals) in product((3, 5), [(1, [2, 1]), (1, [6, 9]), (1, [8, 11]), (7, [7]), (4, [11])]):
        case = grouped_query(length, capacity, totals, sliding_window_cache=1, local_window_size=3, do_rotary=1)
        is_full = all(total >= capacity and (total - capacity) % (capacity - 2) == 0 for total in totals)
        yield case if is_full else replace(case, outputs=(0,), results=case.expected()[:1])
    # So are the outputs of padding, which these have none of.
    for length, totals in [(3, [3, 7]), (1, [1, 5])]:
        case = grouped_query(length, 9, totals, do_rotary=1)
        case.inputs[6] = ints(9, np.int32)
        inputs = [*case.inputs, *[None] * 4, ints([length] * 2, np.int32)]
        yield replace(case, inputs=inputs, outputs=(0,), results=replace(case, inputs=inputs).expected()[:1])


def with_room(cache: np.ndarray, size: int) -> np.ndarray:
    return np.pad(cache, [(0, 0)] * (cache.ndim - 2) + [(0, size - cache.shape[-2]), (0, 0)])


def shared_buffers() -> Iterator[Case]:
    """ONNX Runtime runs these only with their outputs bound to their inputs, so it is given the exact past instead."""
    x, weights, bias, past = normal(4, 2, 6), normal(6, 24), normal(24), normal(2, 4, 2, 3, 4)
    attributes: dict[str, Any] = dict(num_heads=2, unidirectional=1)
    y, present = Case("Attention", [x, weights, bias, None, past], attributes, MS, outputs=(0, 1)).expected()
    inputs: Inputs = [x, weights, bias, None, with_room(past, 8), None, ints(3, np.int32)]
    shared = attributes | dict(past_present_share_buffer=1)
    yield Case("Attention", inputs, shared, MS, outputs=(0, 1), results=[y, with_room(present, 8)])

    angles = np.arange(8, dtype=np.float32)[:, None] * np.array([1, 0.01], np.float32)
    queries, keys, values = np.split(x @ weights + bias, 3, -1)
    tables: Inputs = [ints([3]), np.cos(angles), np.sin(angles)]
    turned = [Case("RotaryEmbedding", [part, *tables], domain=MS).expected()[0] for part in (queries, keys)]
    inputs = [*turned, values, None, None, None, *past]
    y, *caches = Case("MultiHeadAttention", inputs, attributes, MS, outputs=(0, 1, 2)).expected()
    inputs, results = [x, weights, bias, None, past], [y, np.stack(caches)]
    yield Case("Attention", inputs, attributes | dict(do_rotary=1), MS, outputs=(0, 1), results=results)

    new: Inputs = [normal(4, 1, 8) for _ in range(3)]
    buffers, length = [with_room(cache, 8) for cache in past], ints([3], np.int32)
    for beams in (None, rng.integers(0, 2, (2, 2, 8)).astype(np.int32)):
        seen = past
        if beams is not None:
            sources = (beams + [[[0]], [[2]]]).reshape(1, 4, 1, 8, 1)[..., :3, :]
            seen = np.take_along_axis(past, sources.astype(int), 1)
        inputs = [*new, bias, None, None, *seen]
        y, *caches = Case("MultiHeadAttention", inputs, dict(num_heads=2), MS, outputs=(0, 1, 2)).expected()
        results = [
            y,
            *(with_room(np.concatenate([old, own[:, :, 3:]], 2), 8) for old, own in zip(past, caches, strict=True)),
        ]
        inputs = [*new, bias, None, None, *buffers, length, beams]
        yield Case("MultiHeadAttention", inputs, dict(num_heads=2), MS, outputs=(0, 1, 2), results=results)
        inputs = [*new, None, None, *buffers, length, ints([2], np.int32), beams, bias]
        attributes = dict(num_heads=2, past_present_share_buffer=1)
        yield Case("DecoderMaskedMultiHeadAttention", inputs, attributes, MS, outputs=(0, 1, 2), results=results)
    inputs = [normal(2, 1, 8), normal(2, 2, 5, 4), normal(2, 2, 5, 4)]
    yield Case("DecoderMaskedMultiHeadAttention", inputs, dict(num_heads=2), MS)


def block_sparse() -> Iterator[Case]:
    layouts = np.array([[[1, 0, 0], [0, 1, 0], [1, 0, 1]], [[1, 0, 0], [1, 1, 0], [0, 1, 1]]], bool)
    starts, columns = ints([[0, 1, 2, 4], [0, 1, 3, 5]], np.int32), ints([[0, 1, 0, 2, -1], [0, 0, 1, 1, 2]], np.int32)
    for length, total in [(40, 40), (1, 35)]:
        seen = layouts.repeat(16, 1).repeat(16, 2)[[0, 1, 0, 1], total - length : total, :total]
        bias = np.where(seen, 0, -1e9).astype(np.float32)[None]
        dense = grouped_query(length, 48, [total], extra={10: bias})
        dense.inputs[3:5] = [with_room(normal(1, 2, total - length, 32), 48) for _ in range(2)]
        inputs = [*dense.inputs[:5], starts, columns, ints(total, np.int32), ints([total], np.int32)]
        attributes = dense.attributes | dict(sparse_block_size=16)
        yield Case("SparseAttention", inputs, attributes, MS, outputs=(0, 1, 2), results=dense.expected())


def cases() -> Iterator[Case]:
    for family in (experts, linear_attention, grouped_caches, shared_buffers, block_sparse):
        yield from family()
