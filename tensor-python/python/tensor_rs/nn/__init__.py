"""Modules, which hold parameters: layers, ONNX models, and your own."""

from ._layers import LSTM, BatchNorm, Conv, ConvTranspose, Dropout, Embedding, LayerNorm, Linear, RMSNorm, SelfAttention
from ._module import Module, Sequential
from ._onnx import OnnxModule

__all__ = [
    "LSTM",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dropout",
    "Embedding",
    "LayerNorm",
    "Linear",
    "Module",
    "OnnxModule",
    "RMSNorm",
    "SelfAttention",
    "Sequential",
]
