"""ONNX files: checking, changing and making them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from . import _native
from ._dtypes import DType, name_of
from ._files import File, as_tensors, origin
from ._handles import lift


class Cost(NamedTuple):
    """A model's size, and the work of a run. The work is a lower bound if some sizes are not fixed."""

    parameters: int
    bytes: int
    flops: int
    is_lower_bound: bool
    operators: dict[str, int]


class ModelFile:
    """An ONNX model as it is stored, from a path, an `hf:` or `zoo:` name, or bytes. Each change gives a new one."""

    __module__ = "tensor_rs"

    def __init__(self, source: File | bytes | _native.File) -> None:
        self._file = source if isinstance(source, _native.File) else _native.File(origin(source))

    @staticmethod
    def parse(text: str) -> ModelFile:
        """A model from ONNX's textual syntax."""
        return ModelFile(_native.File.parse(text))

    def to_text(self) -> str:
        """The model in ONNX's textual syntax."""
        return self._file.text()

    def to_bytes(self) -> bytes:
        """The model with all its weights, as `onnx.load_from_string` takes it."""
        return self._file.bytes()

    def save(self, path: File, external_data: str | None = None) -> None:
        """Writes the model, and with `external_data` its weights into a file of that name beside it."""
        self._file.save(path, external_data)

    def check(self) -> list[str]:
        """Everything that makes the model invalid."""
        return self._file.check()

    def cost(self) -> Cost:
        """The model's size, and the work of a run."""
        return Cost(*self._file.cost())

    def simplify(self) -> ModelFile:
        """Folds constants, and drops what has no effect."""
        return ModelFile(self._file.simplify())

    def infer_shapes(self) -> ModelFile:
        """Declares the type and shape of every value."""
        return ModelFile(self._file.infer_shapes())

    def fix_sizes(self, sizes: Mapping[str, int]) -> ModelFile:
        """Gives named sizes their values."""
        return ModelFile(self._file.fix_sizes(dict(sizes)))

    def inline_functions(self) -> ModelFile:
        """Replaces calls of the model's own functions by their bodies."""
        return ModelFile(self._file.inline_functions())

    def convert(self, opset: int) -> ModelFile:
        """Moves the model to another opset."""
        return ModelFile(self._file.convert(opset))

    def to_float16(self, exclude: Sequence[str] = ()) -> ModelFile:
        """Computes in 16 bits, but for the inputs, the outputs, nodes that may overflow, and those named."""
        return ModelFile(self._file.to_float16(exclude))

    def quantize(
        self,
        bits: int = 8,
        *,
        calibrate: Iterable[Mapping[str, object]] | None = None,
        exclude: Sequence[str] = (),
        min_elements: int = 1024,
    ) -> ModelFile:
        """Stores the weights in 8 or 4 bits. With sample inputs to `calibrate` on, activations get fixed scales."""
        samples = None if calibrate is None else [dict(sample) for sample in calibrate]
        return ModelFile(self._file.quantize(bits, exclude, min_elements, samples))

    def extract(self, inputs: Sequence[str], outputs: Sequence[str]) -> ModelFile:
        """The part between some of the model's values."""
        return ModelFile(self._file.extract(inputs, outputs))

    def merge(self, following: ModelFile, links: Mapping[str, str]) -> ModelFile:
        """Both models as one. `links` says which output of this feeds which input of that."""
        return ModelFile(self._file.merge(following._file, list(links.items())))

    def add_prefix(self, prefix: str) -> ModelFile:
        """Puts `prefix` before every name."""
        return ModelFile(self._file.add_prefix(prefix))

    def with_initializers(self, values: Mapping[str, object]) -> ModelFile:
        """Replaces weights by name. Each keeps its shape and type."""
        return ModelFile(self._file.with_initializers(as_tensors(values)))

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelFile, (self.to_bytes(),)


def export(
    function: Callable[..., Any],
    inputs: Mapping[str, tuple[DType, Sequence[int | str]]],
    outputs: Sequence[str] = ("output",),
) -> ModelFile:
    """An ONNX model of a module or a function, which gives a tensor for each of `outputs`.

    `inputs` has each one's element type and shape, in which a name stands for a size that may vary. Call a module's
    `eval` first, or its dropout is exported too.
    """
    from .nn import Module

    def traced(arguments: list[_native.Dense]) -> Sequence[Any]:
        results = function(*lift(arguments))
        return results if isinstance(results, list | tuple) else [results]

    declared = [(name, name_of(dtype), list(shape)) for name, (dtype, shape) in inputs.items()]
    weights = function._members() if isinstance(function, Module) else _native.Members([])
    return ModelFile(_native.export(traced, declared, outputs, weights))
