"""The dense tensor: its operators, and how NumPy and others see it."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import numpy.typing as npt

from . import _dtypes, _indexing, _native
from ._dtypes import DType
from ._handles import lift, tensor_class
from ._methods import DenseMethods

if TYPE_CHECKING:
    from ._gradients import Gradients
    from ._methods import Array, Axes, Operand


class Tensor(DenseMethods):
    """An array on the CPU or the GPU, through which gradients can flow. It has a copy of `data`.

    Python's floats become float32 unless `dtype` says otherwise. With `requires_grad` it is a parameter.
    """

    __slots__ = ()
    __module__ = "tensor_rs"
    # So that `array + tensor` comes here, and keeps its gradient.
    __array_priority__ = 1000

    def __new__(
        cls, data: object, dtype: DType | None = None, *, device: str = "cpu", requires_grad: bool = False
    ) -> Self:
        if isinstance(data, Tensor):
            made = data.detach()
        else:
            array = _dtypes.as_array(data, None) if not hasattr(data, "__array__") else np.asarray(data)
            if dtype is None and array.dtype == np.float64 and not hasattr(data, "dtype"):
                dtype = np.float32
            elif dtype is not None and not hasattr(data, "dtype") and _dtypes.name_of(dtype)[0] in "iu":
                # NumPy refuses a number that the type cannot hold.
                array = np.asarray(data, dtype)
            made = lift(_native.from_array(array, True))
        made = (made if dtype is None else made.astype(dtype)).to(device)
        return super().__new__(cls, _native.dense("parameter", made) if requires_grad else made._copy())

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type. Those that NumPy lacks, such as bfloat16, come from the package ml_dtypes."""
        return _dtypes.numpy_type(self._dtype)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> Tensor:
        """The axes in reverse order."""
        return self.transpose()

    def transpose(self, *axes: Any) -> Tensor:
        """The axes in the given order, or else in reverse. To swap two, use `swapaxes`."""
        return self.permute(*(axes or range(self.ndim - 1, -1, -1)))

    def nonzero(self) -> tuple[Tensor, ...]:
        """For each axis, the coordinates of the elements that are not zero."""
        return tuple(row.copy() for row in lift(_native.dense("nonzero", self)))

    def unique(
        self,
        return_index: bool = False,
        return_inverse: bool = False,
        return_counts: bool = False,
        axis: int | None = None,
    ) -> Any:
        """The distinct elements, or slices along an axis, in order. With a flag it gives a tuple, as NumPy does."""
        values, *others = lift(_native.dense("unique", self, axis))
        wanted = list(itertools.compress(others, [return_index, return_inverse, return_counts]))
        return (values, *wanted) if wanted else values

    def quantile(self, q: float | Sequence[float], axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The value that a share `q` of some floats lie below. The axes of `q` come first in the result."""
        shares = np.asarray(q, float)
        found = lift(_native.dense("quantile", self, shares.ravel().tolist(), axis, keepdims))
        return found if shares.ndim == 1 else found.reshape(shares.shape + found.shape[1:])

    def allclose(self, other: Operand, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
        """Whether `isclose` holds everywhere."""
        return bool(self.isclose(other, rtol, atol).all())

    def tensordot(self, other: Array, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Tensor:
        """The sum of products over two lists of axes, or over so many of the last here and of the first in `other`."""
        own, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
        return lift(_native.dense("tensordot", self, other, own, theirs))

    def astype(self, dtype: DType) -> Tensor:
        """The elements in another type."""
        return lift(_native.dense("cast", self, _dtypes.name_of(dtype)))

    def to(self, device: str) -> Tensor:
        """The tensor on "cpu" or "gpu"."""
        return self if device == self.device else lift(self._to(device))

    def copy(self) -> Tensor:
        """The same value, as a tensor of its own. No elements are copied until one of the two is written to."""
        return lift(self._copy())

    def numpy(self) -> npt.NDArray[Any]:
        """A writable copy. `numpy.asarray` gives a read-only view instead."""
        return self._numpy(False)

    def tolist(self) -> Any:
        """The elements, as nested lists."""
        return self._readable().tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._readable().item()

    def backward(self, seed: Tensor | None = None, *, retain: bool = False, differentiable: bool = False) -> Gradients:
        """The gradients of this one number, or of these weighted by `seed`, for every parameter that it came from.

        With `retain` it can be called again, and with `differentiable` the gradients have gradients themselves.
        """
        from ._gradients import Gradients

        return Gradients(_native.Grads(self, seed, retain, differentiable))

    def _readable(self) -> npt.NDArray[Any]:
        return (self.astype(np.float32) if self._dtype == "bf16" else self).numpy()

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError("this tensor cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self, *, max_version: tuple[int, int] | None = None, copy: bool | None = None, **options: Any
    ) -> Any:
        # Only from version 1 can a reader be told not to write. Many cannot take negative strides.
        view = np.asarray(self)
        if max_version is not None and max_version >= (1, 0) and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            is_plain = min(view.strides, default=0) >= 0
            return (
                view.__dlpack__(max_version=max_version, copy=copy, **options)
                if is_plain
                else self.numpy().__dlpack__()
            )
        if copy is False:
            raise BufferError("a tensor is shared only from version 1 of DLPack")
        return self.numpy().__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        """The CPU, to which a tensor on the GPU is copied."""
        return (1, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        elements = self.numpy() if self._dtype == "string" else self._numpy(True)
        return _unpickle, (elements, self._dtype, self.shape, self.device, self.requires_grad)

    def __repr__(self) -> str:
        notes = [f"dtype={_dtypes.NUMPY_NAMES[self._dtype]}"]
        notes += [f"device={self.device!r}"] * (self.device != "cpu") + ["requires_grad=True"] * self.requires_grad
        try:
            elements = np.array2string(self._readable(), separator=", ", prefix="Tensor(")
        except (TypeError, ValueError, RuntimeError):
            elements = f"shape={self.shape}"
        return f"Tensor({elements}, {', '.join(notes)})"

    def __format__(self, form: str) -> str:
        return format(self.item(), form) if form else repr(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self.select(0, index) for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._readable())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.shape:
            raise TypeError("only a tensor with no axes is an index")
        return operator.index(self.item())

    def __getitem__(self, key: Any) -> Tensor:
        return lift(self._at(_indexing.parts(self, key)))

    def __setitem__(self, key: Any, value: object) -> None:
        self._check_write()
        self._assign(_indexing.parts(self, key), value if isinstance(value, Tensor) else self._like(value))

    def _like(self, value: object) -> Tensor:
        """A number or a list in this tensor's type, or an array in its own."""
        return Tensor(
            value, None if isinstance(value, np.ndarray) else _dtypes.NUMPY_NAMES[self._dtype], device=self.device
        )

    def _left(self, other: Operand) -> Tensor:
        """The left operand of an operator. A number is held to the rules of one on the right."""
        if isinstance(other, int | float | np.generic):
            return lift(_native.create("full", self.device, self._dtype, (), 0)).add(other)
        return self._like(other)

    def __neg__(self) -> Tensor:
        return self.neg()

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return self.abs()

    def __invert__(self) -> Tensor:
        return self.not_()

    def __add__(self, other: Operand) -> Tensor:
        return self.add(other)

    def __radd__(self, other: Operand) -> Tensor:
        return self.add(other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.sub(other)

    def __rsub__(self, other: Operand) -> Tensor:
        return self._left(other).sub(self)

    def __mul__(self, other: Operand) -> Tensor:
        return self.mul(other)

    def __rmul__(self, other: Operand) -> Tensor:
        return self.mul(other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.div(other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self._left(other).div(self)

    def __floordiv__(self, other: Operand) -> Tensor:
        return self.div_floor(other)

    def __rfloordiv__(self, other: Operand) -> Tensor:
        return self._left(other).div_floor(self)

    def __mod__(self, other: Operand) -> Tensor:
        return self.remainder(other)

    def __rmod__(self, other: Operand) -> Tensor:
        return self._left(other).remainder(self)

    def __pow__(self, other: Operand) -> Tensor:
        return self.pow(other)

    def __rpow__(self, other: Operand) -> Tensor:
        return self._left(other).pow(self)

    def __and__(self, other: Operand) -> Tensor:
        return self.and_(other)

    def __rand__(self, other: Operand) -> Tensor:
        return self.and_(other)

    def __or__(self, other: Operand) -> Tensor:
        return self.or_(other)

    def __ror__(self, other: Operand) -> Tensor:
        return self.or_(other)

    def __xor__(self, other: Operand) -> Tensor:
        return self.xor(other)

    def __rxor__(self, other: Operand) -> Tensor:
        return self.xor(other)

    def __lshift__(self, other: Operand) -> Tensor:
        return self.shl(other)

    def __rlshift__(self, other: Operand) -> Tensor:
        return self._left(other).shl(self)

    def __rshift__(self, other: Operand) -> Tensor:
        return self.shr(other)

    def __rrshift__(self, other: Operand) -> Tensor:
        return self._left(other).shr(self)

    def __matmul__(self, other: Any) -> Tensor:
        return other.rmatmul(self) if hasattr(other, "rmatmul") else self.matmul(other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return self._left(other).matmul(self)

    def __lt__(self, other: Any) -> Tensor:
        return self.lt(other)

    def __le__(self, other: Any) -> Tensor:
        return self.le(other)

    def __gt__(self, other: Any) -> Tensor:
        return self.gt(other)

    def __ge__(self, other: Any) -> Tensor:
        return self.ge(other)

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else self.eq(other)

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else self.ne(other)

    __hash__ = object.__hash__


tensor_class.append(Tensor)


def _unpickle(elements: Any, dtype: str, shape: tuple[int, ...], device: str, requires_grad: bool) -> Tensor:
    data = lift(_native.from_bytes(elements, dtype, shape)) if isinstance(elements, bytes) else elements
    return Tensor(data, device=device, requires_grad=requires_grad)


def as_argument(value: Any) -> object:
    """What the native half takes in place of an object that it does not know."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        # A copy, since a gradient may need these values after the caller has changed them.
        return _native.from_array(value, True)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "_sparse"):
        return value._sparse
    raise TypeError(f"an operation on tensors takes no {type(value).__name__}")
