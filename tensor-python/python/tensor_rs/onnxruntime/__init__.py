"""A stand-in for the onnxruntime package.

Import it under that name, or call `install()` so that other packages get it, or run a whole program with
`python -m tensor_rs.onnxruntime script.py`.
"""

import importlib
from typing import TYPE_CHECKING

from .. import _native
from . import capi
from ._install import TOOLS, install
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    RunOptions,
    SessionOptions,
)
from ._session import InferenceSession, ModelMetadata, NodeArg, set_default_logger_severity
from ._values import IOBinding, OrtDevice, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "capi",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

__version__ = version = _native.runtime_version()
package_name, cuda_version = "onnxruntime", ""
SessionIOBinding = IOBinding

_LACKING = {"AdapterFormat", "LoraAdapter", "ModelCompiler", "SparseTensor", "register_execution_provider_library"}


def get_available_providers() -> list[str]:
    """The CPU's provider, and before it WebGPU's if this machine has a real GPU."""
    return _native.available_providers()


def get_all_providers() -> list[str]:
    """The providers that tensor can serve, given a GPU."""
    kinds = ["NvTensorRTRTX", "Tensorrt", "CUDA", "MIGraphX", "ROCM", "CoreML", "Dml", "WebGpu", "CPU"]
    return [f"{kind}ExecutionProvider" for kind in kinds]


def get_device() -> str:
    """Where values are, which is always in host memory."""
    return "CPU"


def get_ep_devices() -> list[object]:
    """None: a provider is chosen by its name."""
    return []


def get_version_string() -> str:
    """The release of onnxruntime that this follows."""
    return __version__


def get_build_info() -> str:
    """Which engine this is."""
    return f"tensor {_native.VERSION}, standing in for ONNX Runtime"


def set_seed(seed: int) -> None:
    """Seeds the random operators that have no seed of their own, in the sessions that are made from now on."""
    _native.set_default_seed(seed)


def _accept(*arguments: object, **named: object) -> None:
    """It only tunes ONNX Runtime, so it is accepted and has no effect."""


create_and_register_allocator = create_and_register_allocator_v2 = set_global_thread_pool_sizes = _accept
disable_telemetry_events = enable_telemetry_events = preload_dlls = set_default_logger_verbosity = _accept

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "backend":
            return importlib.import_module(".backend", __name__)
        if name in TOOLS:
            return importlib.import_module(f"onnxruntime.{name}")
        reason = "tensor lacks onnxruntime's" if name in _LACKING else f"module {__name__!r} has no attribute"
        raise AttributeError(f"{reason} {name!r}")
