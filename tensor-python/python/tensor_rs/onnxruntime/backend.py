"""The interface that `onnx.backend` defines, as its test runner uses it."""

from collections.abc import Mapping
from typing import Any

from ._session import InferenceSession


class BackendRep:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **options: object) -> list[Any]:
        """`inputs` is a dictionary, a list in the model's order, or the only input."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            declared = self._session.get_inputs() + self._session.get_overridable_initializers()
            inputs = {own.name: value for own, value in zip(declared[: len(listed)], listed, strict=True)}
        return self._session.run(None, inputs)


def supports_device(device: str) -> bool:
    return device == "CPU"


def is_compatible(model: object, device: str | None = None, **options: object) -> bool:
    return supports_device(device or "CPU")


def prepare(model: Any, device: str | None = None, **options: object) -> BackendRep:
    """`model` is a `ModelProto`, a session, or what a session is made from."""
    if not is_compatible(model, device):
        raise RuntimeError(f"Incompatible device: {device}")
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    return BackendRep(source if isinstance(source, InferenceSession) else InferenceSession(source))


def run_model(model: Any, inputs: Any, device: str | None = None, **options: object) -> list[Any]:
    return prepare(model, device).run(inputs)


run = run_model
