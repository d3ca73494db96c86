"""Another name for what the package has."""

from typing import Any

from . import onnxruntime_pybind11_state


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(onnxruntime_pybind11_state, name)
