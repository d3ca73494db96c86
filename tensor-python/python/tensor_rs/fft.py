"""Fourier transforms, with gradients.

A complex number is a last axis of 2, for its real and imaginary parts, so `z.norm(axis=-1)` is its magnitude. `axis`
does not count that axis. An input may also have one of NumPy's complex types, or a last axis of 1 for real numbers.
With `n`, a series is cut or padded with zeros to that length.
"""

import numpy as np

from . import _native
from ._handles import lift
from ._methods import Array
from ._tensor import Tensor

__all__ = ["fft", "hann_window", "ifft", "irfft", "istft", "mel_bank", "rfft", "stft"]


def _parts(z: Array) -> Array:
    if not isinstance(z, Tensor | np.ndarray) or z.dtype.kind != "c":
        return z
    array = np.asarray(z)
    return Tensor(np.stack([array.real, array.imag], -1), device=z.device if isinstance(z, Tensor) else "cpu")


def fft(z: Array, n: int | None = None, axis: int = -1) -> Tensor:
    """The spectrum of complex numbers."""
    return lift(_native.dense("fft", _parts(z), n, axis))


def ifft(z: Array, n: int | None = None, axis: int = -1) -> Tensor:
    """The complex numbers that have this spectrum."""
    return lift(_native.dense("ifft", _parts(z), n, axis))


def rfft(x: Array, n: int | None = None, axis: int = -1) -> Tensor:
    """The first `n // 2 + 1` elements of the spectrum of real numbers, which have no axis of parts."""
    return lift(_native.dense("rfft", x, n, axis))


def irfft(z: Array, n: int | None = None, axis: int = -1) -> Tensor:
    """The `n` real numbers whose `rfft` this is. Without `n` their count is even."""
    return lift(_native.dense("irfft", _parts(z), n, axis))


def stft(x: Array, window: Array, hop: int) -> Tensor:
    """`[..., frames, bins, 2]`: the `rfft` of a frame every `hop` samples, times the window. Nothing is padded."""
    return lift(_native.dense("stft", x, window, hop))


def istft(z: Array, window: Array, hop: int) -> Tensor:
    """The samples whose `stft` is nearest to this. One that no window sees is 0."""
    return lift(_native.dense("istft", _parts(z), window, hop))


def hann_window(length: int) -> Tensor:
    """A periodic Hann window."""
    return lift(_native.dense("hann_window", length))


def mel_bank(bands: int, frame: int, sample_rate: float, low: float = 0.0, high: float | None = None) -> Tensor:
    """The matrix that takes the power spectrum of `frame` samples to librosa's mel bands. The bounds are hertz."""
    return lift(_native.dense("mel_bank", bands, frame, sample_rate, low, sample_rate / 2 if high is None else high))
