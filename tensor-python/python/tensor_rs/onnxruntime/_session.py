"""`InferenceSession`, and what it says about its model."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _native
from ._options import RunOptions, SessionOptions
from ._values import IOBinding, OrtValue
from .capi import onnxruntime_pybind11_state as errors

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]

_WARNING = 2
_severity = _WARNING


def set_default_logger_severity(severity: int) -> None:
    """From 3 on, a provider that cannot serve gives no warning."""
    global _severity
    _severity = severity


class NodeArg:
    """An input or an output. In its shape, a size that may vary is its name, or None."""

    def __init__(self, name: str, type: str, shape: list[int | str | None]) -> None:
        self.name, self.type, self._shape = name, type, shape

    @property
    def shape(self) -> list[Any]:
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata:
    """A model's notes."""

    def __init__(self, texts: list[str], version: int, custom: list[tuple[str, str]]) -> None:
        self.producer_name, self.graph_name, self.domain, self.description, self.graph_description = texts
        self.version, self.custom_metadata_map = version, dict(custom)


class InferenceSession:
    """A model that is ready to run, from any number of threads. It comes from a path, an `hf:` name or bytes."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **tuning: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        # Packages read these of the real class.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = sess_options or SessionOptions()
        self._origin = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else _native.fetch(path_or_bytes, "main", None).absolute()
        )
        self._open(providers, provider_options)

    def _open(self, providers: Providers | None, options: Sequence[Mapping[Any, Any]] | None) -> None:
        if isinstance(providers, str):
            raise ValueError("'providers' should be a sequence.")
        if options and len(options) != len(providers or []):
            raise ValueError("'providers' and 'provider_options' should be the same length if both are given.")
        self._asked = [provider if isinstance(provider, str) else provider[0] for provider in providers or []]
        self._sess = _native.Session(self._origin, self._sess_options._settings(self._asked))
        self._inputs_meta, self._overridable_initializers, self._outputs_meta = (
            [NodeArg(name, kind, shape or []) for name, kind, _, shape in values] for values in self._sess.describe()
        )
        self._providers, complaints = self._sess.providers()
        level = self._sess_options.log_severity_level
        for complaint in complaints if (level if level >= 0 else _severity) <= _WARNING else []:
            warnings.warn(f"{complaint}. Using {self._providers[0]}", stacklevel=3)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The named outputs, or else all. Each array is new, writable and row-major."""
        feed = input_feed if type(input_feed) is dict else dict(input_feed)
        return self._sess.run(output_names, feed, None if run_options is None else run_options._stop)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs in another thread, which then calls `callback(outputs, user_data, error)`. The error may be empty."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, error = self.run(output_names, feed, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value._value for name, value in input_dict_ort_values.items()}
        return [OrtValue(result) for result in self.run(output_names, feed, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._outputs:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            results = self.run(list(iobinding._outputs), iobinding._inputs, run_options)
        except (errors.Fail, errors.InvalidArgument, ValueError) as failure:
            raise RuntimeError(f"Error in execution: {failure}") from None
        iobinding._deliver(results)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have an initialiser, which a run may leave out."""
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._sess.metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Those that serve, best first."""
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider: {} for provider in self._providers}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        """Makes the session afresh for other providers."""
        self._open(providers, provider_options)

    def end_profiling(self) -> str:
        """Writes the profile, as a Chrome trace, and gives the file's name."""
        return self._sess.end_profile()

    def get_profiling_start_time_ns(self) -> int:
        return self._sess.profile_start()

    def get_tuning_results(self) -> list[Any]:
        return []

    def _accept(self, *arguments: object, **named: object) -> None:
        """It only tunes ONNX Runtime, so it is accepted and has no effect."""

    enable_fallback = disable_fallback = set_tuning_results = set_ep_dynamic_options = release_captured_graph = _accept

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_sess"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._asked, None)
