"""The sparse tensor, and SciPy's forms of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._handles import lift
from ._methods import Operand, SparseMethods
from ._tensor import Tensor


def _dense(value: object) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor(value)


class SparseTensor(SparseMethods):
    """A tensor that stores only some of its entries. Gradients flow through their values.

    A method whose name ends in `_stored` sees only the stored entries.
    """

    __module__ = "tensor_rs"
    __array_priority__ = 1001

    def __init__(self, native: _native.Sparse) -> None:
        if not isinstance(native, _native.Sparse):
            raise TypeError("make a SparseTensor with from_scipy, from_coo, from_csr or from_dense")
        self._sparse = native

    @staticmethod
    def from_coo(indices: object, values: object, shape: Sequence[int]) -> SparseTensor:
        """From `indices` `[entries, sparse axes]` in any order, and `values` `[entries, ...]`. Duplicates sum."""
        return lift(_native.sparse("from_coo", _dense(indices), _dense(values), shape))

    @staticmethod
    def from_csr(offsets: object, columns: object, values: object, shape: tuple[int, int]) -> SparseTensor:
        """From the compressed rows of a matrix."""
        return lift(_native.sparse("from_csr", _dense(offsets), _dense(columns), _dense(values), *shape))

    @staticmethod
    def from_dense(dense: object, sparse_rank: int | None = None) -> SparseTensor:
        """The entries that are not zero. Axes after the first `sparse_rank` stay dense."""
        whole = _dense(dense)
        return lift(_native.sparse("from_dense", whole, whole.ndim if sparse_rank is None else sparse_rank))

    @staticmethod
    def from_scipy(matrix: Any) -> SparseTensor:
        """A copy of a SciPy sparse array or matrix, in any format."""
        entries = matrix.tocoo()
        return SparseTensor.from_coo(np.stack(entries.coords, 1).astype(np.int64), entries.data, entries.shape)

    @staticmethod
    def concat(parts: Sequence[SparseTensor], axis: int = 0) -> SparseTensor:
        """Joins tensors along an axis."""
        return lift(_native.sparse("concat", parts, axis))

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._sparse.shape

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return self._sparse.nnz

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return self.values().dtype

    @property
    def T(self) -> SparseTensor:
        """The last two axes, swapped."""
        return self.t()

    def to_csr(self) -> tuple[Tensor, Tensor, Tensor]:
        """The offsets, columns and values of a matrix's compressed rows."""
        return tuple(lift(_native.sparse("to_csr", self._sparse)))

    def to_scipy(self) -> Any:
        """A copy, as a SciPy `csr_array` if it is a matrix, and else as a `coo_array`."""
        from scipy import sparse

        if self.values().ndim != 1:
            raise ValueError("SciPy has no form for a sparse tensor with dense axes")
        if len(self.shape) != 2:
            return sparse.coo_array((self.values().numpy(), tuple(self.indices().numpy().T)), self.shape)
        offsets, columns, values = (part.numpy() for part in self.to_csr())
        return sparse.csr_array((values, columns, offsets), self.shape)

    def __add__(self, other: SparseTensor) -> SparseTensor:
        return self.add(other)

    def __sub__(self, other: SparseTensor) -> SparseTensor:
        return self.sub(other)

    def __mul__(self, other: SparseTensor | Operand) -> SparseTensor:
        return self.mul(other)

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> SparseTensor:
        return self.div_stored(float(other))

    def __neg__(self) -> SparseTensor:
        return self.with_values(-self.values())

    def __matmul__(self, other: Any) -> Any:
        return self.sparse_matmul(other) if isinstance(other, SparseTensor) else self.matmul(other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return self.rmatmul(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor.from_coo, (self.indices(), self.values(), self.shape)

    def __repr__(self) -> str:
        return f"SparseTensor(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype})"
