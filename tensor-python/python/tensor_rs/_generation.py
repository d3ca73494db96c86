"""Text, embeddings and speech, from a model's folder or its `hf:owner/repo` name."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _native
from ._files import File

Prompt = str | Sequence[Mapping[str, Any]]


@dataclass
class Completion:
    """A generated text."""

    text: str = ""
    tokens: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)
    """Those of the tokens, if the setting `log_probabilities` was given."""
    finish: str | None = None
    """Why it ended: "end" for an end token, "stop", "length", or "context" if the model could hold no more."""

    def __str__(self) -> str:
        return self.text


class Generator:
    """A language model. `dtype` chooses among the folder's precisions, and a smaller `draft` guesses ahead.

    A prompt is a question, or a list of messages, each with its `role` and `content`. With `raw=True`, or if the model
    has no chat template, a text is continued as it stands. The settings start as the folder says: `max_tokens`,
    `temperature`, `top_k`, `top_p`, `min_p`, `repetition_penalty`, `seed`, `stop`, `beams`, `schema` and others.
    """

    def __init__(
        self,
        folder: File,
        dtype: str | None = None,
        *,
        device: str = "cpu",
        threads: int = 0,
        half_cache: bool = False,
        draft: File | None = None,
        revision: str = "main",
        token: str | None = None,
    ) -> None:
        guesser = None if draft is None else _native.Folder(draft, None, "main", token, device, threads)
        self._native = _native.Generator(
            _native.Folder(folder, dtype, revision, token, device, threads), half_cache, guesser
        )
        # A batch keeps the cache of its last text, so a chat reads only its new turn. Each call has one to itself.
        self._idle: list[_native.Batch] = []

    def _pieces(
        self, prompts: Sequence[Prompt], raw: bool, settings: dict[str, Any]
    ) -> Iterator[tuple[int, Completion]]:
        if isinstance(settings.get("stop"), str):
            settings["stop"] = [settings["stop"]]
        if isinstance(settings.get("schema"), dict):
            settings["schema"] = json.dumps(settings["schema"])
        try:
            batch = self._idle.pop()
        except IndexError:
            batch = _native.Batch(self._native)
        try:
            for prompt in prompts:
                if isinstance(prompt, str) and (raw or not self._native.can_chat):
                    batch.add(prompt, False, settings)
                else:
                    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
                    batch.add(json.dumps({"messages": messages}), True, settings)
            unfinished = len(prompts)
            while unfinished:
                for number, fields in batch.step():
                    piece = Completion(*fields)
                    unfinished -= piece.finish is not None
                    yield number, piece
        finally:
            batch.clear()
            self._idle[:] = [batch]

    def generate(self, prompt: Prompt, *, raw: bool = False, **settings: Any) -> Completion:
        """The whole text."""
        return self.generate_batch([prompt], raw=raw, **settings)[0]

    def generate_batch(self, prompts: Sequence[Prompt], *, raw: bool = False, **settings: Any) -> list[Completion]:
        """A text for each prompt. They share each run of the model."""
        wholes = [Completion() for _ in prompts]
        for number, piece in self._pieces(prompts, raw, settings):
            whole = wholes[number]
            whole.text, whole.finish = whole.text + piece.text, piece.finish
            whole.tokens += piece.tokens
            whole.log_probabilities += piece.log_probabilities
        return wholes

    def stream(self, prompt: Prompt, *, raw: bool = False, **settings: Any) -> Iterator[str]:
        """The text in pieces, as it comes. It is an error, after the last, if the model could hold no more."""
        for _, piece in self._pieces([prompt], raw, settings):
            if piece.text:
                yield piece.text
            if piece.finish == "context":
                raise ValueError(
                    f"the context is full, so the text is cut off: the model holds {self._native.context} tokens"
                )


class Embedder:
    """An encoder such as MiniLM, which gives each text a vector of length 1."""

    def __init__(
        self,
        folder: File,
        dtype: str | None = None,
        *,
        device: str = "cpu",
        threads: int = 0,
        revision: str = "main",
        token: str | None = None,
    ) -> None:
        self._native = _native.Embedder(_native.Folder(folder, dtype, revision, token, device, threads))

    def embed(self, texts: str | Sequence[str]) -> npt.NDArray[np.float32]:
        """A text's vector, or a row for each of several."""
        if isinstance(texts, str):
            return self._native.embed(texts)
        return np.array([self._native.embed(text) for text in texts], np.float32)


class Segment(NamedTuple):
    """A phrase, with its times in seconds."""

    start: float
    end: float
    text: str
    language: str


class Transcriber:
    """A Whisper model."""

    def __init__(
        self,
        folder: File,
        dtype: str | None = None,
        *,
        device: str = "cpu",
        threads: int = 0,
        revision: str = "main",
        token: str | None = None,
    ) -> None:
        self._native = _native.Transcriber(_native.Folder(folder, dtype, revision, token, device, threads))

    def transcribe(self, sound: File | npt.NDArray[Any], rate: int = 16000, **settings: Any) -> list[Segment]:
        """The speech in a WAV file, or in one channel of samples from -1 to 1, at `rate`.

        The settings are `language`, `translate`, `timestamps` and `beams`.
        """
        if isinstance(sound, str | os.PathLike):
            return [Segment(*fields) for fields in self._native.transcribe(sound, settings)]
        samples = np.asarray(sound)
        if samples.ndim != 1 or samples.dtype.kind != "f":
            raise TypeError(f"the samples must be one channel of floats, not {samples.dtype} of shape {samples.shape}")
        given = (np.ascontiguousarray(samples, np.float32), rate)
        return [Segment(*fields) for fields in self._native.transcribe(given, settings)]
