"""Cuts gradients into buckets of about one size, and puts their means together again."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._create import concat, from_numpy, zeros
from .._tensor import Tensor
from ._reducer import Array, Bucket, Rows

# A bucket costs about 2 ms of calls whatever its size, and the last one's journey is not hidden by the backward pass.
MOST_ELEMENTS = 2 << 20
FEWEST_ELEMENTS = 64 << 10

# So many rows of a gradient are looked at, to tell whether it is worth looking for the zeros among them all.
SAMPLED_ROWS = 16


class Piece(NamedTuple):
    """A run of a parameter's rows."""

    name: str
    start: int
    stop: int


def cut(shapes: Mapping[str, tuple[int, ...]], replicas: int) -> list[list[Piece]]:
    """The pieces of each bucket, in the order of `shapes`. There are enough buckets to keep every reducer busy."""
    total = sum(math.prod(shape) for shape in shapes.values())
    capacity = min(max(total // (2 * replicas), FEWEST_ELEMENTS), MOST_ELEMENTS)
    buckets: list[list[Piece]] = []
    filled = capacity
    for name, shape in shapes.items():
        count, width = shape[0] if shape else 1, math.prod(shape[1:])
        # Only a parameter that is too large for a bucket is cut, since its pieces must be copied together again.
        step = max(1, capacity // max(1, width))
        for start in range(0, count, step):
            if filled >= capacity:
                buckets.append([])
                filled = 0
            buckets[-1].append(Piece(name, start, min(count, start + step)))
            filled += (min(count, start + step) - start) * width
    return buckets


def as_array(gradient: Tensor) -> Array:
    """A gradient in host memory. One of 16-bit floats is widened, so that its sum loses nothing."""
    wide = gradient if gradient._dtype in ("f32", "f64") else gradient.astype(np.float32)
    return np.atleast_1d(np.asarray(wide.to("cpu")))


def _is_used(values: Array) -> Array:
    """For each row, whether it has anything but zeros. The greatest of their bits is the quickest way to tell."""
    return np.asarray(values.view(f"u{values.itemsize}").max(axis=tuple(range(1, values.ndim)), initial=0) != 0)


def part(gradient: Array, piece: Piece) -> Rows:
    """A piece of a gradient. If most of its rows are zero, as an embedding table's are, those are left out."""
    values = gradient[piece.start : piece.stop]
    if values.ndim == 1 or _is_used(values[:: max(1, len(values) // SAMPLED_ROWS)]).mean() > 0.5:
        return Rows(None, values)
    used = np.flatnonzero(_is_used(values))
    return Rows(used + piece.start, values[used])


def join(buckets: Sequence[Bucket], parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each gradient that the buckets have."""
    pieces: dict[str, list[tuple[int, Rows]]] = {}
    for bucket in buckets:
        for (name, start), rows in bucket.items():
            pieces.setdefault(name, []).append((start, rows))
    return {name: _whole(found, parameters[name]) for name, found in pieces.items()}


def _whole(pieces: list[tuple[int, Rows]], parameter: Tensor) -> Tensor:
    found = [rows for _, rows in pieces]
    if all(rows.numbers is None for rows in found):
        parts = [from_numpy(rows.values) for rows in found]
        whole = (parts[0] if len(parts) == 1 else concat(parts)).reshape(parameter.shape)
    else:
        numbers = [
            np.arange(start, start + len(rows.values)) if rows.numbers is None else rows.numbers
            for start, rows in pieces
        ]
        values = from_numpy(np.concatenate([rows.values for rows in found]))
        places = from_numpy(np.concatenate(numbers).reshape(-1, *[1] * (values.ndim - 1)))
        whole = zeros((1,), values.dtype).broadcast_to(parameter.shape).scatter(0, places, values)
    return whole if whole._dtype == parameter._dtype else whole.astype(parameter.dtype)
