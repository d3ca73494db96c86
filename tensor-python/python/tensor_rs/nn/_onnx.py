"""An ONNX model as a module."""

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._files import File
from .._handles import lift
from .._tensor import Tensor
from .._toolkit import ModelFile
from ._module import NativeModule


class OnnxModule(NativeModule):
    """An ONNX model to train, from anything that `ModelFile` takes.

    A weight is trained if a pattern in `train` matches its name or that of a node that reads it; `*` stands for any
    text. `outputs` may name any values of the graph.
    """

    def __init__(
        self,
        source: File | bytes | ModelFile,
        train: str | Sequence[str] = "*",
        outputs: str | Sequence[str] | None = None,
    ) -> None:
        self._file = source if isinstance(source, ModelFile) else ModelFile(source)
        self._patterns = [train] if isinstance(train, str) else list(train)
        self._outputs = [outputs] if isinstance(outputs, str) else outputs
        self._rebuild()

    def _rebuild(self) -> None:
        self._native = _native.Graph(self._file._file, self._patterns, self._outputs)

    def forward(self, /, *inputs: object, **named: object) -> Any:
        """The only output, or else a tuple of them. Inputs go in the model's order, or by name."""
        names = self._native.inputs
        if len(inputs) > len(names) or set(named) != set(names[len(inputs) :]):
            raise TypeError(f"the model takes {names}, but got {len(inputs)} by position, and {list(named)}")
        given = [*inputs, *(named[name] for name in names[len(inputs) :])]
        outputs = lift(self._native.run([value if isinstance(value, Tensor) else Tensor(value) for value in given]))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def save(self, path: File) -> None:
        """Writes the ONNX model with its weights as they are now. `path` may be the file that it came from."""
        self._file.with_initializers(lift(dict(_native.Members([("", self._native)]).state()))).save(path)
