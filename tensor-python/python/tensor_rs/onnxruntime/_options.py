"""Options for sessions and runs. Those that only tune ONNX Runtime are accepted, and have no effect."""

from __future__ import annotations

import os
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from .. import _native
from .capi import onnxruntime_pybind11_state as errors

if TYPE_CHECKING:
    from ._values import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtArenaCfg:
    """The settings of an arena, which tensor has no use for."""

    def __init__(self, *settings: object) -> None:
        pass


class OrtMemoryInfo:
    """Where memory is."""

    def __init__(self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType) -> None:
        self.name, self.allocator_type, self.device_id, self.mem_type = name, allocator_type, device_id, mem_type


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration with key: {key}")
    return entries[key]


class SessionOptions:
    """How a session is made."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        """The threads of a run, or 0 for one on each core."""
        self.enable_profiling = False
        """Whether to time each step, for `end_profiling`."""
        self.profile_file_prefix = "onnxruntime_profile_"
        self.optimized_model_filepath = ""
        """Where to save the model, as it came."""
        self.log_severity_level = -1
        """From 3 on, a provider that cannot serve gives no warning."""
        self.log_verbosity_level, self.logid, self.inter_op_num_threads = 0, "", 0
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = self.use_per_session_threads = (
            True
        )
        self.use_deterministic_compute = False
        self.execution_mode, self.execution_order = ExecutionMode.ORT_SEQUENTIAL, ExecutionOrder.DEFAULT
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self._providers: list[str] = []
        self._lists: dict[str, dict[str, Any]] = {
            name: {} for name in ["config", "named_sizes", "denoted_sizes", "initializers", "data_files"]
        }

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._lists["config"][key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._lists["config"], key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' axes that have this name."""
        self._lists["named_sizes"][name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes the inputs' axes that have this denotation, such as DATA_BATCH."""
        self._lists["denoted_sizes"][denotation] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Puts `value` in place of the model's initialiser."""
        self._lists["initializers"][name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Puts `values` in place of initialisers whose data is in other files."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Supplies the contents of external data files."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._lists["data_files"][name] = memoryview(buffer).cast("B")[:length].tobytes()

    def add_provider(self, name: str, options: object = None) -> None:
        self._providers.append(name)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: object) -> None:
        pass

    def register_custom_ops_library(self, path: object) -> None:
        raise errors.NotImplemented(f"tensor lacks register_custom_ops_library, and so the operators of {path}")

    def _settings(self, providers: list[str]) -> dict[str, Any]:
        return self._lists | {
            "threads": max(self.intra_op_num_threads, 0),
            "providers": providers or self._providers,
            "profile_prefix": os.fspath(self.profile_file_prefix) if self.enable_profiling else None,
            "save_path": self.optimized_model_filepath or None,
        }


class RunOptions:
    """How a run goes. Another thread may set `terminate` to stop it."""

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False
        self._stop = _native.Flag()
        self._config: dict[str, str] = {}

    @property
    def terminate(self) -> bool:
        return self._stop.get()

    @terminate.setter
    def terminate(self, is_set: bool) -> None:
        self._stop.set(bool(is_set))

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_active_adapter(self, adapter: object) -> None:
        raise errors.NotImplemented("tensor lacks add_active_adapter")
