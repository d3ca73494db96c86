"""An ONNX model as a module."""

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._create import randint
from .._files import File
from .._handles import lift
from .._tensor import Tensor
from .._toolkit import ModelFile
from ._module import NativeModule


class OnnxModule(NativeModule):
    """An ONNX model to train, from anything that `ModelFile` takes.

    A weight is trained if a pattern in `train` matches its name or that of a node that reads it; `*` stands for any
    text. `outputs` may name any values of the graph. With `recompute`, the backward pass computes most values again,
    so that they need not be kept.
    """

    def __init__(
        self,
        source: File | bytes | ModelFile,
        train: str | Sequence[str] = "*",
        outputs: str | Sequence[str] | None = None,
        *,
        recompute: bool = False,
    ) -> None:
        self._file = source if isinstance(source, ModelFile) else ModelFile(source)
        self._patterns = [train] if isinstance(train, str) else list(train)
        self._outputs = [outputs] if isinstance(outputs, str) else outputs
        self._recompute = recompute
        self._rebuild()

    def _rebuild(self) -> None:
        self._native = _native.Graph(self._file._file, self._patterns, self._outputs)
        self._native.set_recomputed(self._recompute)

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs, in order."""
        return list(self._native.inputs)

    def forward(self, /, *inputs: object, **named: object) -> Any:
        """The only output, or else a tuple of them. Inputs go in the model's order, or by name."""
        names = self.inputs
        if len(inputs) > len(names) or set(named) != set(names[len(inputs) :]):
            raise TypeError(f"the model takes {names}, but got {len(inputs)} by position, and {list(named)}")
        given = [*inputs, *(named[name] for name in names[len(inputs) :])]
        outputs = lift(self._native.run([value if isinstance(value, Tensor) else Tensor(value) for value in given]))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def save(self, path: File) -> None:
        """Writes the ONNX model with its weights as they are now. `path` may be the file that it came from."""
        self._file.with_initializers(lift(dict(_native.Members([("", self._native)]).state()))).save(path)


class LoraModule(OnnxModule):
    """An ONNX model whose own weights are frozen, with a small trained adapter on each of the chosen `layers`.

    A layer is chosen by the end of its name, such as "q_proj", or by a pattern for the whole name. An adapter has
    `rank` features, and its output is multiplied by `alpha / rank`. The parameters are the adapters alone, under PEFT's
    names. A decoder's cache of past tokens is left out of its inputs and outputs.
    """

    def __init__(
        self,
        source: File | bytes | ModelFile,
        layers: str | Sequence[str],
        outputs: str | Sequence[str] | None = None,
        *,
        rank: int = 8,
        alpha: float = 8,
        recompute: bool = False,
    ) -> None:
        self._settings = (rank, alpha, randint(0, 1 << 62, (1,)).item())
        super().__init__(source, layers, outputs, recompute=recompute)

    def _lora(self) -> _native.Lora:
        return _native.Lora(self._file._file, self._patterns, *self._settings)

    def _rebuild(self) -> None:
        self._native = _native.Graph.adapted(self._lora(), self._outputs)
        self._native.set_recomputed(self._recompute)

    def save_adapter(self, folder: File) -> None:
        """Writes the adapters alone, as a folder that PEFT loads. `checkpoint.load` reads its safetensors file."""
        self._lora().save_adapter(folder, self._native)

    def save(self, path: File) -> None:
        """Writes an ordinary ONNX model with the adapters merged into it, and the original's inputs and outputs."""
        ModelFile(self._lora().merged(self._native)).save(path)
