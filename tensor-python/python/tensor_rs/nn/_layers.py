"""Layers. Their parameters have PyTorch's names, shapes and starting values."""

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._handles import flat, lift
from .._tensor import Tensor
from ._module import NativeModule


class Layer(NativeModule):
    def __init__(self, name: str, *settings: object) -> None:
        self._recipe: tuple[Any, ...] = (name, *settings)
        self._rebuild()

    def _rebuild(self) -> None:
        self._native = _native.Block(*self._recipe)

    def forward(self, x: object) -> Tensor:
        return lift(self._native.forward(x if isinstance(x, Tensor) else Tensor(x)))

    def __getattr__(self, name: str) -> Tensor:
        """A parameter, such as `weight`, as it is now."""
        own = {} if name.startswith("_") else dict(self._members().parameters())
        if name not in own:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return lift(own[name])

    def __setattr__(self, name: str, value: object) -> None:
        if "_native" in vars(self) and name in dict(self._members().state()):
            raise AttributeError(f"to set the {name} of a layer, use load_state_dict")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._recipe[1:]))})"


class Linear(Layer):
    """`x @ weight.T + bias`."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__("Linear", inputs, outputs, bias)


class Conv(Layer):
    """A convolution of `[n, inputs, ...]`. The window has a size for each spatial axis, such as `(3, 3)`."""

    _kind = "Conv"

    def __init__(
        self,
        inputs: int,
        outputs: int,
        window: Sequence[int],
        *,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(self._kind, inputs, outputs, window, stride, padding, dilation, groups, bias)


class ConvTranspose(Conv):
    """The transpose of `Conv`."""

    _kind = "ConvTranspose"


class Embedding(Layer):
    """A vector of `size` for each of `count` tokens."""

    def __init__(self, count: int, size: int) -> None:
        super().__init__("Embedding", count, size)


class LayerNorm(Layer):
    """Normalises the last axes, which have this shape."""

    def __init__(self, *shape: int | Sequence[int]) -> None:
        super().__init__("LayerNorm", flat(shape))


class RMSNorm(Layer):
    """Divides the last axes, which have this shape, by their root mean square."""

    def __init__(self, *shape: int | Sequence[int]) -> None:
        super().__init__("RmsNorm", flat(shape))


class GroupNorm(Layer):
    """Normalises each example of `[n, channels, ...]` over groups of neighbouring channels."""

    def __init__(self, groups: int, channels: int) -> None:
        super().__init__("GroupNorm", groups, channels)


class BatchNorm(Layer):
    """Normalises each channel of `[n, channels, ...]`."""

    def __init__(self, channels: int) -> None:
        super().__init__("BatchNorm", channels)


class Dropout(Layer):
    """In training, zeroes each element with this probability, and scales up the others."""

    def __init__(self, probability: float = 0.5) -> None:
        super().__init__("Dropout", probability)


class LSTM(Layer):
    """The outputs of an LSTM for `[batch, steps, inputs]`."""

    def __init__(self, inputs: int, hidden: int, *, layers: int = 1, bidirectional: bool = False) -> None:
        super().__init__("Lstm", inputs, hidden, layers, bidirectional)


class GRU(Layer):
    """The outputs of a GRU for `[batch, steps, inputs]`."""

    def __init__(self, inputs: int, hidden: int, *, layers: int = 1, bidirectional: bool = False) -> None:
        super().__init__("Gru", inputs, hidden, layers, bidirectional)


class SelfAttention(Layer):
    """Multi-head attention of `[batch, tokens, size]` to itself."""

    def __init__(self, size: int, heads: int, *, causal: bool = False) -> None:
        super().__init__("SelfAttention", size, heads, causal)


class TransformerLayer(Layer):
    """PyTorch's `TransformerEncoderLayer` for `[batch, tokens, size]`. The activation is "relu", "gelu" or "silu"."""

    def __init__(
        self,
        size: int,
        heads: int,
        hidden: int,
        *,
        dropout: float = 0.1,
        activation: str = "relu",
        norm_first: bool = False,
        causal: bool = False,
    ) -> None:
        super().__init__("TransformerLayer", size, heads, hidden, dropout, activation, norm_first, causal)
