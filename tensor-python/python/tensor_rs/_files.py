"""Files of tensors, and files on the Hugging Face Hub."""

import os
from collections.abc import Mapping
from pathlib import Path

from . import _native
from ._handles import lift
from ._tensor import Tensor

File = str | os.PathLike[str]


def fetch(name: File, *, revision: str = "main", token: str | None = None) -> Path:
    """The cached copy of `hf:owner/repo/file` or `zoo:NAME`, downloaded if need be. A path is given back as it is."""
    return _native.fetch(name, revision, token)


def origin(source: File | bytes) -> Path | bytes:
    """A model's contents, or its file by a name that holds in any folder."""
    return bytes(source) if isinstance(source, bytes | bytearray | memoryview) else fetch(source).absolute()


def as_tensors(named: Mapping[str, object]) -> dict[str, Tensor]:
    return {name: value if isinstance(value, Tensor) else Tensor(value) for name, value in named.items()}


def save(path: File, tensors: Mapping[str, object]) -> None:
    """Writes tensors or arrays as a safetensors file, which appears whole or not at all."""
    _native.save_tensors(path, as_tensors(tensors))


def load(path: File) -> dict[str, Tensor]:
    """Reads a safetensors file, which may be an `hf:` name."""
    return lift(_native.load_tensors(fetch(path)))
