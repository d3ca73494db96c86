"""Run and train ONNX models, and compute with tensors, on the CPU or any GPU.

`tensor_rs.onnxruntime` stands in for the onnxruntime package.
"""

import importlib
from typing import TYPE_CHECKING

from ._native import VERSION, get_num_threads, manual_seed, set_num_threads

__version__: str = VERSION

if TYPE_CHECKING:
    from . import checkpoint, fft, linalg, loss, nn, optim, prepare
    from ._create import (
        arange,
        concat,
        einsum,
        eye,
        from_dlpack,
        from_numpy,
        full,
        linspace,
        meshgrid,
        ones,
        rand,
        randint,
        randn,
        stack,
        tensor,
        where,
        zeros,
    )
    from ._files import fetch, load, save
    from ._generation import Completion, Embedder, Generator, Segment, Transcriber
    from ._gradients import Gradients, no_grad
    from ._model import Model, ValueInfo
    from ._sparse import SparseTensor
    from ._tensor import Tensor
    from ._toolkit import Cost, ModelFile, export

# Each part is imported when it is first used, so that a program that only runs a model starts quickly.
_PARTS = {
    "_create": "arange concat einsum eye from_dlpack from_numpy full linspace meshgrid ones rand randint randn stack "
    "tensor where zeros",
    "_files": "fetch load save",
    "_generation": "Completion Embedder Generator Segment Transcriber",
    "_gradients": "Gradients no_grad",
    "_model": "Model ValueInfo",
    "_sparse": "SparseTensor",
    "_tensor": "Tensor",
    "_toolkit": "Cost ModelFile export",
}
_MODULES = ["checkpoint", "fft", "linalg", "loss", "nn", "onnxruntime", "optim", "prepare"]

__all__ = [
    "Completion",
    "Cost",
    "Embedder",
    "Generator",
    "Gradients",
    "Model",
    "ModelFile",
    "Segment",
    "SparseTensor",
    "Tensor",
    "Transcriber",
    "ValueInfo",
    "arange",
    "checkpoint",
    "concat",
    "einsum",
    "export",
    "eye",
    "fetch",
    "fft",
    "from_dlpack",
    "from_numpy",
    "full",
    "get_num_threads",
    "linalg",
    "linspace",
    "load",
    "loss",
    "manual_seed",
    "meshgrid",
    "nn",
    "no_grad",
    "ones",
    "optim",
    "prepare",
    "rand",
    "randint",
    "randn",
    "save",
    "set_num_threads",
    "stack",
    "tensor",
    "where",
    "zeros",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        for part, names in _PARTS.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f".{part}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
