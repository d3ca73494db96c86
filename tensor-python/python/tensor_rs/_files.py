"""Files of tensors, and files on the Hugging Face Hub."""

import json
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


def save(path: File, tensors: Mapping[str, object], *, shard_bytes: int | None = None) -> None:
    """Writes tensors or arrays as a safetensors file, which appears whole or not at all.

    With `shard_bytes` they go into files of at most that size, and `path`, which ends in `.safetensors.index.json`, is
    their index.
    """
    _native.save_tensors(path, as_tensors(tensors), shard_bytes)


def load(path: File) -> dict[str, Tensor]:
    """Reads a safetensors file, or the shards that an `.index.json` lists. It may be an `hf:` name."""
    name, file = os.fspath(path), fetch(path)
    if name.startswith("hf:") and name.endswith(".index.json"):
        for shard in set(json.loads(file.read_bytes()).get("weight_map", {}).values()):
            fetch(f"{name.rpartition('/')[0]}/{shard}")
    return lift(_native.load_tensors(file))
