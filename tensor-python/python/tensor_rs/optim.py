"""Optimisers, whose steps are PyTorch's.

`groups` gives other settings to the parameters whose names match a pattern, as in `{"head.*": {"lr": 1e-3}}`.
`schedule` gives a factor on the learning rate from the number of steps taken so far.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._gradients import Gradients
from ._tensor import Tensor
from .nn import Module, Sequential

Groups = Mapping[str, Mapping[str, Any]]
Schedule = Callable[[int], float]
Trained = Module | Sequence[Tensor]


class Optimizer:
    """Changes the parameters of a module, or a list of tensors that were made with `requires_grad=True`."""

    def __init__(
        self, name: str, trained: Trained, groups: Groups | None, schedule: Schedule | None, **settings: Any
    ) -> None:
        if not isinstance(trained, Module) and not all(isinstance(item, Tensor) and item._is_own for item in trained):
            raise TypeError(
                "an optimiser takes a module itself, or a list of tensors that were made with requires_grad=True"
            )

        def arguments(changes: Mapping[str, Any]) -> tuple[Any, ...]:
            if unknown := set(changes) - set(settings):
                raise TypeError(f"there is no setting {unknown.pop()!r}: choose from {list(settings)}")
            values = {**settings, **changes}.values()
            return tuple(part for value in values for part in (value if isinstance(value, tuple | list) else [value]))

        self._module = trained if isinstance(trained, Module) else Sequential(*trained)  # type: ignore[arg-type]
        self._schedule = schedule
        others = [(pattern, arguments(changes)) for pattern, changes in (groups or {}).items()]
        self._native = _native.Stepper(name, arguments({}), others)

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._native.steps

    def step(self, gradients: Gradients) -> None:
        """Updates each parameter that has a gradient, as in `optimizer.step(loss.backward())`."""
        self._native.step(
            self._module._members(), gradients._native, self._schedule(self.steps) if self._schedule else 1.0
        )


class SGD(Optimizer):
    """Stochastic gradient descent."""

    def __init__(
        self,
        trained: Trained,
        lr: float,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        groups: Groups | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(
            "Sgd", trained, groups, schedule, lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov
        )


class Adam(Optimizer):
    """Adam."""

    def __init__(
        self,
        trained: Trained,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        groups: Groups | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__("Adam", trained, groups, schedule, lr=lr, weight_decay=weight_decay, betas=betas, eps=eps)


class AdamW(Optimizer):
    """Adam with decoupled weight decay."""

    def __init__(
        self,
        trained: Trained,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        groups: Groups | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__("AdamW", trained, groups, schedule, lr=lr, weight_decay=weight_decay, betas=betas, eps=eps)
