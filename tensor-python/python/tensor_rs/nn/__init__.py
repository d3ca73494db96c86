"""Modules, which hold parameters: layers, ONNX models, and your own."""

from ._layers import (
    GRU,
    LSTM,
    BatchNorm,
    Conv,
    ConvTranspose,
    Dropout,
    Embedding,
    GroupNorm,
    LayerNorm,
    Linear,
    RMSNorm,
    SelfAttention,
    TransformerLayer,
)
from ._module import Module, Sequential, Unmatched, recomputed
from ._onnx import LoraModule, OnnxModule

__all__ = [
    "GRU",
    "LSTM",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dropout",
    "Embedding",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "LoraModule",
    "Module",
    "OnnxModule",
    "RMSNorm",
    "SelfAttention",
    "Sequential",
    "TransformerLayer",
    "Unmatched",
    "recomputed",
]
