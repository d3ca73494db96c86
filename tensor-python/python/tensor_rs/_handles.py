"""From the native half's results to the classes that users see."""

from typing import Any

from . import _native

# `Tensor`, which enters itself here, since its own methods need it.
tensor_class: list[type[_native.Dense]] = []


def lift(result: Any) -> Any:
    if type(result) is _native.Dense:
        return _native.Dense.__new__(tensor_class[0], result)
    if type(result) is list:
        return [lift(item) for item in result]
    if type(result) is dict:
        return {key: lift(item) for key, item in result.items()}
    if type(result) is _native.Sparse:
        from ._sparse import SparseTensor

        return SparseTensor(result)
    return result


def flat(sizes: tuple[Any, ...]) -> Any:
    """The sizes in `f(2, 3)` or in `f((2, 3))`."""
    return sizes[0] if len(sizes) == 1 and getattr(sizes[0], "ndim", hasattr(sizes[0], "__len__")) else sizes
