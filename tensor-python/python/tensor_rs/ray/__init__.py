"""Scores tables on Ray Data, and trains on Ray Train. It needs the extra `tensor_rs[ray]`."""

from importlib.util import find_spec

if find_spec("ray") is None:
    raise ModuleNotFoundError("tensor_rs.ray needs Ray: pip install 'tensor_rs[ray]'", name="ray")

from ._job import predict
from ._predictor import BadRowError, Predictor
from ._training import Replica, Trainer

__all__ = ["BadRowError", "Predictor", "Replica", "Trainer", "predict"]
