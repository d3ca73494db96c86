"""NumPy's indexing, made of a tensor's views, gathers and scatters."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from . import _native
from ._handles import lift

if TYPE_CHECKING:
    from ._tensor import Tensor

_FIRST, _LAST = -(2**63), 2**63 - 1


def _part(part: Any) -> Any:
    """One part of a key as `None`, `...`, a slice, an integer, or an array of integers or of bools."""
    if part is None or part is Ellipsis or isinstance(part, slice) or type(part) is int:
        return part
    array = np.asarray(part)
    if array.dtype.kind not in "biu" and not (array.size == 0 and isinstance(part, list | tuple)):
        raise IndexError("an index is made of integers, slices, `...`, None, and arrays of integers or bools")
    if array.dtype == bool:
        return array
    return int(array) if array.ndim == 0 else array.astype(np.int64)


def _axes_taken(part: Any) -> int:
    if isinstance(part, np.ndarray) and part.dtype == bool:
        return part.ndim
    return int(part is not None and part is not Ellipsis)


def _parts(key: Any, rank: int) -> tuple[list[Any], int]:
    """The parts of a key, and how many axes they leave to `...`."""
    parts = [_part(part) for part in (key if isinstance(key, tuple) else [key])]
    spare = rank - sum(map(_axes_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices for a tensor with {rank} axes")
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index can have only one `...`")
    return parts, spare


def _bounds(part: slice) -> tuple[int, int, int]:
    step = 1 if part.step is None else operator.index(part.step)
    first, last = (_LAST, _FIRST) if step < 0 else (0, _LAST)

    def bound(given: Any, default: int) -> int:
        return default if given is None else min(max(operator.index(given), _FIRST), _LAST)

    return bound(part.start, first), bound(part.stop, last), step


def _longs(indices: npt.NDArray[Any], beside: Tensor) -> Tensor:
    return lift(_native.from_array(np.array(indices, np.int64).ravel(), False)).to(beside.device)


def read(x: Tensor, key: Any) -> Tensor:
    parts, spare = _parts(key, x.ndim)
    has_arrays = any(isinstance(part, np.ndarray) for part in parts)
    # First the views. Beside an array an integer counts as one too, and each such waits, with its axis.
    waiting: dict[int, npt.NDArray[Any]] = {}
    axis, places = 0, []
    for place, part in enumerate(parts):
        if part is Ellipsis:
            axis += spare
        elif part is None:
            x, axis = x.unsqueeze(axis), axis + 1
        elif isinstance(part, slice):
            x, axis = x.slice(axis, *_bounds(part)), axis + 1
        elif not has_arrays:
            x = x.select(axis, part)
        else:
            arrays = [np.asarray(part)]
            if arrays[0].dtype == bool:
                x, mask = (x, part) if part.ndim else (x.unsqueeze(axis), part[None])
                if mask.shape != x.shape[axis : axis + mask.ndim]:
                    raise IndexError(f"a mask of shape {mask.shape} does not fit {x.shape} from axis {axis}")
                arrays = list(np.nonzero(mask))
            waiting |= dict(enumerate(arrays, axis))
            axis += len(arrays)
            places.append(place)
    if not has_arrays:
        # Always a view, so that a write to it is never lost in silence.
        return x.reshape(x.shape) if all(part is Ellipsis for part in parts) and _is_fixed(x) else x
    return _gather(x, waiting, are_together=places[-1] - places[0] < len(places))


def _is_fixed(x: Tensor) -> bool:
    return all(isinstance(size, int) for size in x.shape)


def _gather(x: Tensor, indices: dict[int, npt.NDArray[Any]], are_together: bool) -> Tensor:
    """The indexed axes give way to the indices' shape: where they stood if they stood together, and else in front."""
    try:
        shape = np.broadcast_shapes(*(array.shape for array in indices.values()))
    except ValueError:
        raise IndexError(f"indices of shapes {[array.shape for array in indices.values()]} do not broadcast") from None
    flat = np.zeros(shape, np.int64)
    for axis, array in indices.items():
        size = x.shape[axis]
        if (flat.size or array.ndim == 0) and not (-size <= array.min() and array.max() < size):
            raise IndexError(f"an index is out of range for an axis of size {size}")
        flat = flat * size + np.where(array < 0, array + size, array)
    first = min(indices) if are_together else 0
    if not are_together:
        x = x.permute(*indices, *(axis for axis in range(x.ndim) if axis not in indices))
    picked = x.flatten(first, first + len(indices) - 1).index_select(first, _longs(flat, x))
    return picked if len(shape) == 1 else picked.reshape(*picked.shape[:first], *shape, *picked.shape[first + 1 :])


def _fitted(value: Tensor, rank: int) -> Tensor:
    """NumPy lets a value have more axes than its place, if those have size 1."""
    while value.ndim > rank and value.shape[0] == 1:
        value = value.squeeze(0)
    return value


def write(x: Tensor, key: Any, value: Tensor) -> None:
    x._check_write()
    parts, spare = _parts(key, x.ndim)
    if value._dtype != x._dtype:
        raise TypeError(f"cannot write {value.dtype} to a tensor of {x.dtype}: cast it with astype")
    is_recorded = value.requires_grad and _native.is_recording()
    if is_recorded or any(part is None or isinstance(part, np.ndarray) for part in parts):
        return _scatter(x, tuple(parts), value, is_recorded)
    steps: list[tuple[int, int, tuple[int, int] | None]] = []
    axis, rank = 0, x.ndim
    for part in parts:
        if part is Ellipsis:
            axis += spare
        elif isinstance(part, slice):
            start, end, step = _bounds(part)
            steps.append((axis, start, (end, step)))
            axis += 1
        else:
            steps.append((axis, part, None))
            rank -= 1
    x._assign(steps, _fitted(value, rank))


def _scatter(x: Tensor, key: tuple[Any, ...], value: Tensor, is_recorded: bool) -> None:
    # NumPy finds the positions: each axis's share of them is a view that takes no memory until it is indexed.
    positions = np.broadcast_to(np.int64(0), x.shape)[key]
    for axis, size in enumerate(x.shape):
        share = np.arange(size).reshape(-1, *[1] * (x.ndim - axis - 1)) * math.prod(x.shape[axis + 1 :])
        positions = positions + np.broadcast_to(share, x.shape)[key]
    updates = _fitted(value, np.ndim(positions)).to(x.device).broadcast_to(np.shape(positions)).reshape(-1)
    whole = x.reshape(-1).scatter(0, _longs(positions, x), updates).reshape(x.shape)
    if is_recorded:
        x._become(whole)
    else:
        x._assign([], whole)
