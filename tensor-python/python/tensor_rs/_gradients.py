"""Gradients, and turning their recording off."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import _native
from ._handles import lift
from ._tensor import Tensor


@contextmanager
def no_grad() -> Iterator[None]:
    """Records nothing on this thread, as for evaluation. It serves in `with`, and as a decorator."""
    was_on = _native.set_recording(False)
    try:
        yield
    finally:
        _native.set_recording(was_on)


class Gradients:
    """What `Tensor.backward` gives. `gradients[parameter]` is one of them, and an optimiser's `step` takes them all."""

    def __init__(self, native: _native.Grads) -> None:
        self._native = native

    def get(self, parameter: Tensor) -> Tensor | None:
        """A parameter's gradient, or None if the result did not come from it."""
        return lift(self._native.get(parameter))

    def __getitem__(self, parameter: Tensor) -> Tensor:
        gradient = self.get(parameter)
        if gradient is None:
            raise KeyError("there is no gradient: this is no parameter, or the result did not come from it")
        return gradient

    def __setitem__(self, parameter: Tensor, gradient: Tensor) -> None:
        self._native.set(parameter, gradient)

    def __contains__(self, parameter: Tensor) -> bool:
        return self.get(parameter) is not None

    def accumulate(self, other: Gradients) -> None:
        """Adds those of another batch, which are used up."""
        self._native.accumulate(other._native)

    def clip_norm(self, limit: float) -> float:
        """Scales them so that their joint 2-norm is at most `limit`, and gives what it was."""
        return self._native.clip_norm(limit)

    def clip_value(self, limit: float) -> None:
        """Brings each element within `-limit` and `limit`."""
        self._native.clip_value(limit)
