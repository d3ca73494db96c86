"""Linear algebra on the last two axes of floats, with gradients. Any axes before them are a batch.

A function with `rtol` takes singular values up to that share of the largest for 0. The default is the longer side times
the machine epsilon.
"""

from typing import Any

from . import _native
from ._handles import lift
from ._methods import Array
from ._tensor import Tensor

__all__ = [
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
]


def _call(name: str, *arguments: object) -> Any:
    result = lift(_native.dense(name, *arguments))
    return tuple(result) if isinstance(result, list) else result


def solve(a: Array, b: Array) -> Tensor:
    """The `x` for which `a @ x` is `b`, which is a vector or matrices. A singular matrix raises ValueError."""
    return _call("solve", a, b)


def lstsq(a: Array, b: Array, rtol: float | None = None) -> Tensor:
    """The `x` for which `a @ x` is nearest to `b`, and the shortest if there are several. It gives only `x`."""
    return _call("lstsq", a, b, rtol)


def inv(a: Array) -> Tensor:
    """The inverse. A singular matrix raises ValueError."""
    return _call("inv", a)


def pinv(a: Array, rtol: float | None = None) -> Tensor:
    """The Moore-Penrose pseudo-inverse."""
    return _call("pinv", a, rtol)


def det(a: Array) -> Tensor:
    """The determinant."""
    return _call("det", a)


def slogdet(a: Array) -> tuple[Tensor, Tensor]:
    """The determinant's sign, and the logarithm of its magnitude."""
    return _call("slogdet", a)


def cholesky(a: Array) -> Tensor:
    """The lower triangle `l` for which `l @ l.t()` is `a`, of which only the lower triangle is read."""
    return _call("cholesky", a)


def qr(a: Array, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Orthonormal columns and an upper triangle. With "complete" the first is square, and there is no gradient."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f'the mode must be "reduced" or "complete", not {mode!r}')
    return _call("qr", a, mode == "complete")


def svd(a: Array, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """`u`, the singular values and `vt`. There is a gradient only without `full_matrices`."""
    return _call("svd", a, full_matrices)


def svdvals(a: Array) -> Tensor:
    """The singular values, descending."""
    return _call("svdvals", a)


def eigh(a: Array) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a symmetric matrix, ascending, and its eigenvectors. Only the lower triangle is read."""
    return _call("eigh", a)


def eigvalsh(a: Array) -> Tensor:
    """The eigenvalues of `eigh` alone."""
    return _call("eigvalsh", a)


def matrix_rank(a: Array, rtol: float | None = None) -> Tensor:
    """How many singular values are not 0."""
    return _call("matrix_rank", a, rtol)


def matrix_power(a: Array, n: int) -> Tensor:
    """The product of `n` copies of `a`, or of its inverse if `n` is negative."""
    return _call("matrix_power", a, n)


def matrix_norm(a: Array, ord: float | str = "fro") -> Tensor:
    """A norm of each matrix: "fro", "nuc", or of order 1, 2, infinity or their negatives."""
    return _call("matrix_norm", a, ord, 0) if isinstance(ord, str) else _call("matrix_norm", a, None, ord)
