"""A model that is ready to run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _dtypes, _native
from ._files import File, origin
from ._handles import lift
from ._toolkit import ModelFile


class ValueInfo(NamedTuple):
    """An input or an output. A size that may vary is its name, or None."""

    name: str
    type: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None


def _described(values: list[Any]) -> list[ValueInfo]:
    return [
        ValueInfo(name, kind, dtype and _dtypes.NUMPY_NAMES[dtype], None if shape is None else tuple(shape))
        for name, kind, dtype, shape in values
    ]


class Model:
    """An ONNX model, from a path, an `hf:` or `zoo:` name, bytes or a `ModelFile`, compiled for "cpu" or "gpu".

    It serves any number of threads and input sizes. With `threads` it has that many of its own. Its `device` is "cpu",
    "gpu", or "cpu:bf16", which rounds the operands of products. It pickles as its path,
    if it has one.
    """

    __module__ = "tensor_rs"

    def __init__(self, source: File | bytes | ModelFile, device: str = "cpu", threads: int = 0) -> None:
        self._arguments = (source.to_bytes() if isinstance(source, ModelFile) else origin(source), device, threads)
        self._session = _native.Session.on(*self._arguments)
        inputs, _, outputs = self._session.describe()
        self.inputs = _described(inputs)
        """What a run must give."""
        self.outputs = _described(outputs)
        """What a run computes."""
        self.metadata = dict(self._session.metadata()[2])
        """The model's own notes."""

    def run(self, inputs: Mapping[str, object], outputs: Sequence[str] | None = None) -> dict[str, Any]:
        """The outputs as tensors, by name. `outputs` may name any values of the graph instead.

        An input is a tensor, an array or nested lists. A sequence is a list, and a map is a dictionary.
        """
        return lift(self._session.compute(dict(inputs), outputs))

    def __call__(self, /, **inputs: object) -> dict[str, Any]:
        """As `run`, for inputs whose names suit Python."""
        return self.run(inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, self._arguments

    def __repr__(self) -> str:
        return (
            f"Model(inputs={[value.name for value in self.inputs]}, outputs={[value.name for value in self.outputs]})"
        )
