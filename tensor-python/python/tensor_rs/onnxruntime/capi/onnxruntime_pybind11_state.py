"""onnxruntime's exceptions, and through this module the rest of the package too."""

import sys
from typing import Any


class _Error(Exception):
    _code = ""

    def __str__(self) -> str:
        return f"[ONNXRuntimeError] : {self._code} : {super().__str__()}"


class Fail(_Error):
    _code = "1 : FAIL"


class InvalidArgument(_Error):
    _code = "2 : INVALID_ARGUMENT"


class NoSuchFile(_Error):
    _code = "3 : NO_SUCHFILE"


class NoModel(_Error):
    _code = "4 : NO_MODEL"


class EngineError(_Error):
    _code = "5 : ENGINE_ERROR"


class RuntimeException(_Error):
    _code = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(_Error):
    _code = "7 : INVALID_PROTOBUF"


class ModelLoaded(_Error):
    _code = "8 : MODEL_LOADED"


class NotImplemented(_Error):
    _code = "9 : NOT_IMPLEMENTED"


class InvalidGraph(_Error):
    _code = "10 : INVALID_GRAPH"


class EPFail(_Error):
    _code = "11 : EP_FAIL"


class ModelLoadCanceled(_Error):
    _code = "12 : MODEL_LOAD_CANCELED"


class ModelRequiresCompilation(_Error):
    _code = "13 : MODEL_REQUIRES_COMPILATION"


class NotFound(_Error):
    _code = "14 : NOT_FOUND"


class DeviceReset(_Error):
    _code = "15 : DEVICE_RESET"


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(sys.modules["tensor_rs.onnxruntime"], name)
