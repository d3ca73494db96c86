"""From ONNX Runtime's names of types to NumPy's and PyTorch's."""

import importlib
from typing import Any

import numpy as np


def _element(name: str) -> str:
    inner = name.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(inner, inner)


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(name: str) -> Any:
        return np.dtype(_element(name)).type

    @staticmethod
    def ort_type_to_torch_type(name: str) -> Any:
        return getattr(importlib.import_module("torch"), _element(name))
