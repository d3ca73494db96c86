"""Recurrent layers, fused layers, Einsum, Unique and signals."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .case import MS, Case, floats, ints, normal


def recurrent(op: str, direction: str, ragged: bool, opset: int = 14, **attributes: Any) -> Case:
    gates, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 2 if direction == "bidirectional" else 1
    inputs: list[np.ndarray | None] = [normal(5, 3, 2), normal(ways, gates * 4, 2), normal(ways, gates * 4, 4) / 2]
    if ragged:
        inputs += [normal(ways, gates * 8), ints([5, 2, 0], np.int32), normal(ways, 3, 4)]
        inputs += [normal(ways, 3, 4), normal(ways, 12)] if op == "LSTM" else []
    attributes.update(direction=direction, hidden_size=4)
    return Case(op, inputs, attributes, opset=opset, outputs=(0, 1, 2) if op == "LSTM" else (0, 1))


def recurrents() -> Iterator[Case]:
    for direction, ragged in product(("forward", "reverse", "bidirectional"), (False, True)):
        for op in ("RNN", "GRU", "LSTM"):
            yield recurrent(op, direction, ragged, opset=7)
            yield recurrent(op, direction, ragged, clip=0.7)
        yield recurrent("GRU", direction, ragged, linear_before_reset=1)
        yield recurrent("LSTM", direction, ragged, input_forget=1)
    names = ["HardSigmoid", "Softsign", "LeakyRelu", "Sigmoid", "ScaledTanh", "Elu"]
    parameters: dict[str, Any] = dict(activation_alpha=[0.3, 0.1, 0.8, 0.6], activation_beta=[0.4, 1.2])
    yield recurrent("LSTM", "bidirectional", True, activations=names, **parameters)
    yield recurrent("GRU", "forward", True, activations=["Sigmoid", "Relu"])


def fused() -> Iterator[Case]:
    x = normal(2, 3, 8)
    yield Case("Gelu", [x], domain=MS)
    yield Case("QuickGelu", [x], domain=MS)
    yield Case("FastGelu", [x], domain=MS)
    yield Case("FastGelu", [x, normal(8)], domain=MS)
    yield Case("BiasGelu", [x, normal(8)], domain=MS)
    activations: dict[str, list[float]] = {"Relu": [], "LeakyRelu": [0.2], "Clip": [-1, 2.0], "HardSigmoid": [0.3, 0.4]}
    for name, parameters in activations.items():
        attributes = dict(activation=name, pads=[1] * 4, activation_params=floats(parameters) if parameters else None)
        inputs = [normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(3), normal(1, 3, 5, 5)]
        yield Case("FusedConv", [*inputs], attributes, MS)
    gemm = dict(activation="LeakyRelu", activation_alpha=0.3, transB=1, beta=0.5)
    yield Case("FusedGemm", [normal(3, 4), normal(5, 4), normal(5)], gemm, MS)
    for a, b, batch_a, batch_b in product((0, 1), repeat=4):
        flags = dict(transA=a, transB=b, transBatchA=batch_a, transBatchB=batch_b, alpha=0.5)
        yield Case("FusedMatMul", [normal(3, 3, 3, 3), normal(3, 3, 3, 3)], flags, MS)
    yield Case("SimplifiedLayerNormalization", [x, normal(3, 8)], dict(axis=1), opset=14, outputs=(0, 1))
    yield Case("SkipLayerNormalization", [x, normal(3, 8), normal(8), normal(8), normal(8)], {}, MS, outputs=(0, 3))
    yield Case("SkipLayerNormalization", [x, normal(2, 3, 8), normal(8)], dict(epsilon=0.1), MS)
    yield Case("SkipSimplifiedLayerNormalization", [x, normal(2, 3, 8), normal(8), normal(8)], {}, MS, outputs=(0, 3))
    ids, bits = ints([[1, 4, 0], [2, 2, 3]], np.int32), ints([[1, 1, 0], [1, 0, 0]], np.int32)
    words, places, norm = normal(5, 8), normal(6, 8), [normal(8), normal(8)]
    yield Case(
        "EmbedLayerNormalization", [ids, bits, words, places, normal(2, 8), *norm, bits], {}, MS, None, (0, 1, 2)
    )
    yield Case("EmbedLayerNormalization", [ids, None, words, places, None, *norm, None, ids[:1]], {}, MS, None, (0, 1))


def cases() -> Iterator[Case]:
    yield from recurrents()
    yield from fused()
    equations: dict[str, list[tuple[int, ...]]] = {
        "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 1, 6, 5)],
        "ij,jk,kl": [(2, 3), (3, 4), (4, 5)],
        "...ij,...jk->k...i": [(2, 1, 3, 4), (5, 4, 2)],
        "iji,k->kj": [(3, 2, 3), (4,)],
        "bA,Ac": [(2, 3), (3, 4)],
        "Ba": [(2, 3)],
        "ij,ij,ij->": [(2, 3), (2, 1), (2, 3)],
        "ij,jk->ik": [(2, 0), (0, 3)],
        ",i->i": [(), (3,)],
    }
    for equation, shapes in equations.items():
        yield Case("Einsum", [normal(*shape) for shape in shapes], dict(equation=equation), use_reference=True)
    yield Case("Det", [normal(2, 5, 5)])
    for axis, is_sorted in product((None, 0, -1), (0, 1)):
        x = floats([[2, -1, 2], [0, -3, 0], [2, -1, 2]])
        yield Case("Unique", [x], dict(axis=axis, sorted=is_sorted), outputs=(0, 1, 2, 3))
    for length, inverse, onesided in product((4, 7, 10), (0, 1), (0, 1)):
        signal = normal(2, 6, 3, 1 if onesided and not inverse else 2)
        flags = dict(inverse=inverse, onesided=onesided)
        yield Case("DFT", [signal, ints(length)], flags, opset=17, use_reference=True)
    yield Case("STFT", [normal(2, 23, 2), ints(4), normal(7)], dict(onesided=0), use_reference=True)
    yield Case("MelWeightMatrix", [ints(20), ints(128), ints(16000), floats(30), floats(7000)])
