"""Scores tables on Ray Data, and trains on Ray Train. It needs the extra `tensor_rs[ray]`."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("ray") is None:
    raise ModuleNotFoundError("tensor_rs.ray needs Ray: pip install 'tensor_rs[ray]'", name="ray")

if TYPE_CHECKING:
    from ._job import predict
    from ._predictor import BadRowError, Predictor
    from ._training import Replica, Trainer

__all__ = ["BadRowError", "Predictor", "Replica", "Trainer", "predict"]

# Ray Data and Ray Train take most of a second to import, which each actor would pay for the one that it does not use.
_HOMES = {
    "predict": "._job",
    "BadRowError": "._predictor",
    "Predictor": "._predictor",
    "Replica": "._training",
    "Trainer": "._training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
