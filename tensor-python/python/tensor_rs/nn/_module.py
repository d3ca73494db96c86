"""What every module can do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from .. import _native
from .._files import as_tensors
from .._handles import lift
from .._tensor import Tensor

T = TypeVar("T")


def _walk(name: str, value: object, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """`value` and all that it holds, by their paths."""
    if id(value) in seen or not isinstance(value, Module | Tensor | list | tuple | dict):
        return
    seen.add(id(value))
    yield name, value
    if not isinstance(value, Tensor):
        parts = (
            value._parts()
            if isinstance(value, Module)
            else value
            if isinstance(value, dict)
            else dict(enumerate(value))
        )
        for key, part in parts.items():
            yield from _walk(f"{name}.{key}" if name else str(key), part, seen)


class Unmatched(NamedTuple):
    """The names that `load_partial` left alone."""

    missing: list[str]
    """The module has them, and the state does not."""
    unexpected: list[str]
    """The state has them, and the module does not."""
    mismatched: list[str]
    """Both have them, in other shapes."""


def recomputed(function: Callable[..., T], /, *inputs: Any, **named: Any) -> T:
    """Calls a module or a function without keeping the values that it computes on the way.

    The backward pass computes them again. PyTorch calls this activation checkpointing.
    """
    result: T = _native.recomputed(lambda: function(*inputs, **named))
    return result


class Module:
    """A subclass defines `forward`. Its parts are the modules and tensors among its attributes, and in their lists and
    dictionaries. A tensor that was made with `requires_grad=True` is trained, and any other is only saved.
    """

    training = True
    """Whether dropout and batch statistics are on."""

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """What a call computes."""
        raise NotImplementedError(f"{type(self).__name__} defines no forward")

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        return self.forward(*inputs, **named)

    def _parts(self) -> Mapping[Any, object]:
        return vars(self)

    def _members(self) -> _native.Members:
        found = (
            (name, part if isinstance(part, Tensor) else getattr(part, "_native", None))
            for name, part in _walk("", self, set())
        )
        return _native.Members([(name, member) for name, member in found if member is not None])

    def train(self, is_training: bool = True) -> Self:
        """Turns dropout and batch statistics on, or off."""
        for _, part in _walk("", self, set()):
            if isinstance(part, Module):
                part.training = is_training
        self._members().train(is_training)
        return self

    def eval(self) -> Self:
        """Turns dropout and batch statistics off."""
        return self.train(False)

    def to(self, device: str) -> Self:
        """Moves every part to "cpu" or "gpu"."""
        self._members().to(device)
        return self

    def parameters(self) -> dict[str, Tensor]:
        """The parameters that are trained, as they are now. To change them, use `load_state_dict`."""
        return {name: lift(parameter) for name, parameter in self._members().parameters() if parameter.requires_grad}

    def set_trainable(self, pattern: str, is_trained: bool = True) -> Self:
        """Freezes or thaws the parameters whose names match `pattern`, in which `*` stands for any text."""
        self._members().set_trainable(pattern, is_trained)
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """Every parameter and statistic, by PyTorch's names."""
        return lift(dict(self._members().state()))

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        """Sets them all, or else fails and sets none."""
        self._members().load(as_tensors(state))

    def load_partial(self, state: Mapping[str, object]) -> Unmatched:
        """Sets those that fit, and reports the rest, as when a pretrained model gets a new head."""
        return Unmatched(*self._members().load_partial(as_tensors(state)))


class NativeModule(Module):
    """A module whose parameters the library holds. It pickles as its recipe and its state."""

    _native: Any

    def _rebuild(self) -> None:
        raise NotImplementedError

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Tensor], list[str]]:
        own = _native.Members([("", self._native)])
        frozen = [name for name, parameter in own.parameters() if not parameter.requires_grad]
        return {key: value for key, value in vars(self).items() if key != "_native"}, lift(dict(own.state())), frozen

    def __setstate__(self, saved: tuple[dict[str, Any], dict[str, Tensor], list[str]]) -> None:
        attributes, state, frozen = saved
        vars(self).update(attributes)
        self._rebuild()
        own = _native.Members([("", self._native)])
        own.to(next((tensor.device for tensor in state.values()), "cpu"))
        own.load(state)
        own.train(self.training)
        for name, parameter in own.parameters():
            if parameter.requires_grad == (name in frozen):
                own.set_trainable(name, name not in frozen)


class Sequential(Module):
    """Applies modules or functions in turn, as in `Sequential(Linear(4, 8), Tensor.relu, Linear(8, 2))`."""

    def __init__(self, *steps: Callable[[Any], Any]) -> None:
        self.steps = list(steps)

    def _parts(self) -> Mapping[Any, object]:
        return dict(enumerate(self.steps))

    def forward(self, x: Any) -> Any:
        for step in self.steps:
            x = step(x)
        return x
