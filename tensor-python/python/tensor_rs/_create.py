"""Ways to make a tensor. The element type is float32 unless it is given, or is plainly another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _native
from ._dtypes import DType, name_of
from ._handles import flat, lift
from ._methods import Array, Operand
from ._tensor import Tensor

Shape = int | Sequence[int]


def _create(name: str, dtype: DType, device: str, *arguments: object) -> Tensor:
    return lift(_native.create(name, device, name_of(dtype), *arguments))


def tensor(data: object, dtype: DType | None = None, *, device: str = "cpu", requires_grad: bool = False) -> Tensor:
    """A copy of a number, a list, an array or a tensor. With `requires_grad` it is a parameter."""
    return Tensor(data, dtype, device=device, requires_grad=requires_grad)


def from_numpy(array: npt.NDArray[Any]) -> Tensor:
    """A tensor that reads `array` in place, and never writes to it. Leave the array alone while it is in use."""
    return lift(_native.from_array(array, False))


def from_dlpack(source: Any) -> Tensor:
    """As `from_numpy`, for another library's array on the CPU."""
    return from_numpy(np.from_dlpack(source))


def full(shape: Shape, value: float, dtype: DType | None = None, *, device: str = "cpu") -> Tensor:
    """Every element is `value`."""
    own = np.float32 if isinstance(value, float) else np.asarray(value).dtype
    return _create("full", own if dtype is None else dtype, device, flat((shape,)), value)


def zeros(shape: Shape, dtype: DType = np.float32, *, device: str = "cpu") -> Tensor:
    """Every element is 0."""
    return full(shape, 0, dtype, device=device)


def ones(shape: Shape, dtype: DType = np.float32, *, device: str = "cpu") -> Tensor:
    """Every element is 1."""
    return full(shape, 1, dtype, device=device)


def eye(size: int, dtype: DType = np.float32, *, device: str = "cpu") -> Tensor:
    """The identity matrix."""
    return _create("eye", dtype, device, size)


def arange(
    start: float, end: float | None = None, step: float = 1, dtype: DType | None = None, *, device: str = "cpu"
) -> Tensor:
    """From `start` up to but not including `end`, or from 0 up to `start`."""
    values = np.arange(start, end, step)
    return Tensor(values, np.float32 if dtype is None and values.dtype == float else dtype, device=device)


def linspace(start: float, end: float, count: int, dtype: DType = np.float32, *, device: str = "cpu") -> Tensor:
    """`count` evenly spaced values, with both ends among them."""
    return _create("linspace", dtype, device, start, end, count)


def rand(*shape: Shape, dtype: DType = np.float32, device: str = "cpu") -> Tensor:
    """Uniform draws from 0 up to 1."""
    return _create("rand", dtype, device, flat(shape))


def randn(*shape: Shape, dtype: DType = np.float32, device: str = "cpu") -> Tensor:
    """Draws from the standard normal distribution."""
    return _create("randn", dtype, device, flat(shape))


def randint(low: int, high: int, shape: Shape, dtype: DType = np.int64, *, device: str = "cpu") -> Tensor:
    """Uniform integers from `low` up to but not including `high`."""
    return _create("randint", dtype, device, flat((shape,)), low, high)


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they have."""
    return lift(_native.dense("concat", parts, axis))


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins tensors along a new axis."""
    return lift(_native.dense("stack", parts, axis))


def where(condition: Tensor, yes: Operand, no: Operand) -> Tensor:
    """`yes` where `condition` is true, and `no` elsewhere."""
    return lift(_native.dense("where", condition, yes, no))


def einsum(equation: str, *operands: Array) -> Tensor:
    """Einstein summation, with NumPy's equations. The operands are multiplied from left to right."""
    return lift(_native.dense("einsum", equation, operands))


def meshgrid(*vectors: Array, indexing: str = "xy") -> list[Tensor]:
    """Each vector, repeated to fill their grid. "ij" keeps their order, and "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", not {indexing!r}')
    grids: list[Tensor] = lift(_native.dense("meshgrid", vectors))
    return [grid.swapaxes(0, 1) for grid in grids] if indexing == "xy" and len(grids) > 1 else grids
