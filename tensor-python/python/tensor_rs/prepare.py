"""Pictures and texts as a model's inputs, and its outputs as classes and embeddings, as in `tensor predict`.

Each class takes a model's file or folder, which may be an `hf:` name, and reads the files that were published with it.
The inputs are NumPy arrays, which `tensor_rs.Model` and an `InferenceSession` both take.
"""

import os
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _native
from ._files import File

__all__ = ["Classes", "Pictures", "TextBatch", "Texts"]


def _sides(size: int | tuple[int, int] | None) -> tuple[int, int] | None:
    return (size, size) if isinstance(size, int) else size


class Pictures:
    """Prepares pictures as the model's `preprocessor_config.json` or timm's `config.json` says.

    A picture is scaled by `fit` for the size `resize`, or else `size`, and put in the centre of a frame of `size`,
    whose rest is the grey `fill`. Its floats from 0 to 1 then have `mean` subtracted, and are divided by `std`.
    Whichever of these is given replaces the folder's. A size is a height and a width, or one number for both.
    """

    def __init__(
        self,
        model: File,
        *,
        size: int | tuple[int, int] | None = None,
        fit: Literal["stretch", "crop", "letterbox"] | None = None,
        resize: int | tuple[int, int] | None = None,
        interpolation: Literal["bilinear", "bicubic"] | None = None,
        fill: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        bgr: bool | None = None,
        ignore_config: bool = False,
        revision: str = "main",
        token: str | None = None,
    ) -> None:
        changes = SimpleNamespace(
            size=_sides(size),
            fit=fit,
            resize=_sides(resize),
            interpolation=interpolation,
            fill=fill,
            mean=mean,
            std=std,
            bgr=bgr,
            ignore_config=ignore_config,
        )
        self._native = _native.Pictures(_native.Source(model, revision, token), changes)

    def __call__(self, *pictures: File | npt.ArrayLike) -> dict[str, npt.NDArray[Any]]:
        """The model's input for a batch. A picture is a file, which is turned as its EXIF data says, or its pixels."""
        return {self._native.input: np.concatenate([self._one(picture) for picture in pictures])}

    def _one(self, picture: File | npt.ArrayLike) -> npt.NDArray[Any]:
        if isinstance(picture, str | os.PathLike):
            return self._native.load(picture)
        return self._native.prepare(np.atleast_3d(picture))


class TextBatch(NamedTuple):
    """Some texts of like length, as a model takes them."""

    rows: list[int]
    """The place of each text among those that were given."""
    lengths: list[int]
    """The number of tokens of each, without padding."""
    inputs: dict[str, npt.NDArray[Any]]


class Texts:
    """Prepares texts with the model's `tokenizer.json`. Each is cut to `max_tokens`, by default as the folder says."""

    def __init__(
        self, model: File, *, max_tokens: int | None = None, revision: str = "main", token: str | None = None
    ) -> None:
        self._native = _native.Texts(_native.Source(model, revision, token), max_tokens)

    def batches(self, texts: Sequence[str], batch_size: int = 32) -> list[TextBatch]:
        """Sorts the texts by their number of tokens, and pads them into batches."""
        return [TextBatch(*batch) for batch in self._native.batches(texts, batch_size)]

    def embeddings(self, outputs: Mapping[str, Any], batch: TextBatch) -> npt.NDArray[np.float32]:
        """A vector for each text of a batch, from the model's outputs by name, pooled as sentence-transformers does."""
        return self._native.embeddings(np.asarray(outputs[self._native.output]), batch.lengths)


class Classes:
    """The labels of a classifier: those given, or those in its `config.json`, or else the classes' numbers."""

    def __init__(
        self, model: File, labels: Sequence[str] | None = None, *, revision: str = "main", token: str | None = None
    ) -> None:
        self._native = _native.Classes(_native.Source(model, revision, token), labels)

    def top(self, scores: npt.ArrayLike, count: int = 1) -> list[list[tuple[str, float]]]:
        """For each row of logits or probabilities, the `count` likeliest labels with their probabilities."""
        return [self._native.top(row.ravel().tolist(), count) for row in np.atleast_2d(scores)]
