"""From a key of NumPy's indexing to the parts that the native half takes."""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._handles import lift

if TYPE_CHECKING:
    from ._tensor import Tensor

_FIRST, _LAST = -(2**63), 2**63 - 1


def _saturated(integer: Any) -> int:
    return min(max(operator.index(integer), _FIRST), _LAST)


def _part(part: Any, device: str) -> object:
    if part is None:
        return None
    if part is Ellipsis:
        return "..."
    if isinstance(part, slice):
        start, end = (None if bound is None else _saturated(bound) for bound in (part.start, part.stop))
        return start, end, 1 if part.step is None else _saturated(part.step)
    if type(part) is int:
        return _saturated(part)
    if not isinstance(part, _native.Dense):
        array = np.asarray(part)
        if array.size == 0 and isinstance(part, list | tuple):
            array = array.astype(np.int64)
        if array.dtype.kind not in "biu":
            raise IndexError("an index is made of integers, slices, `...`, None, and arrays of integers or bools")
        part = lift(_native.from_array(array, True))
    if not part.shape and part.dtype.kind in "iu":
        # One integer picks a view, unless it is being exported and so has no value.
        with suppress(RuntimeError):
            return _saturated(part)
    return part.to(device)


def parts(x: Tensor, key: Any) -> list[object]:
    return [_part(part, x.device) for part in (key if isinstance(key, tuple) else [key])]
