"""Losses, with PyTorch's definitions.

`reduction` is "mean", "sum" or "none". `weights` has a factor for each element or, where the target is labels, for each
class. A label that is `ignore_index` counts for nothing, and `label_smoothing` is the share of each label that is
spread evenly over all classes.
"""

from . import _native
from ._handles import lift
from ._tensor import Tensor


def _loss(name: str, prediction: Tensor, target: object, *options: object) -> Tensor:
    wanted = target if isinstance(target, Tensor) else Tensor(target, device=prediction.device)
    return lift(_native.loss(name, prediction, wanted, *options))


def mse(prediction: Tensor, target: object, *, reduction: str = "mean", weights: Tensor | None = None) -> Tensor:
    """The squared error."""
    return _loss("mse", prediction, target, reduction, weights)


def l1(prediction: Tensor, target: object, *, reduction: str = "mean", weights: Tensor | None = None) -> Tensor:
    """The absolute error."""
    return _loss("l1", prediction, target, reduction, weights)


def bce(prediction: Tensor, target: object, *, reduction: str = "mean", weights: Tensor | None = None) -> Tensor:
    """Binary cross-entropy, of probabilities."""
    return _loss("bce", prediction, target, reduction, weights)


def bce_with_logits(
    prediction: Tensor, target: object, *, reduction: str = "mean", weights: Tensor | None = None
) -> Tensor:
    """Binary cross-entropy, of logits."""
    return _loss("bce_with_logits", prediction, target, reduction, weights)


def nll(
    prediction: Tensor,
    target: object,
    *,
    reduction: str = "mean",
    weights: Tensor | None = None,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The negative log-likelihood of integer labels, given log-probabilities `[n, classes, ...]`."""
    return _loss("nll", prediction, target, reduction, weights, ignore_index, label_smoothing)


def cross_entropy(
    prediction: Tensor,
    target: object,
    *,
    reduction: str = "mean",
    weights: Tensor | None = None,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of integer labels, given logits `[n, classes, ...]`."""
    return _loss("cross_entropy", prediction, target, reduction, weights, ignore_index, label_smoothing)
