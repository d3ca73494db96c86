"""`OrtValue` and `IOBinding`. Values are in host memory, whichever device they are said to be on."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from .. import _dtypes
from .capi import onnxruntime_pybind11_state as errors

if TYPE_CHECKING:
    from ._session import InferenceSession

# The arrays whose addresses were given out as a device's, by those addresses.
_ON_DEVICE: weakref.WeakValueDictionary[int, npt.NDArray[Any]] = weakref.WeakValueDictionary()


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type, or ONNX's number for it."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if not 1 <= element_type <= len(_dtypes.NUMPY_NAMES):
        raise errors.InvalidArgument(f"{element_type} is not an ONNX element type")
    return _dtypes.numpy_type(list(_dtypes.NUMPY_NAMES)[element_type - 1])


def _type_name(value: Any) -> str:
    if isinstance(value, list):
        return f"seq({_type_name(value[0]) if value else 'tensor(undefined)'})"
    if isinstance(value, dict):
        key, item = next(iter(value.items()), (0, 0.0))
        inner = "float" if isinstance(item, float) else "string" if isinstance(item, str) else "int64"
        return f"map({'string' if isinstance(key, str) else 'int64'},tensor({inner}))"
    name = _dtypes.NUMPY_NAMES[_dtypes.name_of(value.dtype)]
    return f"tensor({ {'float32': 'float', 'float64': 'double', 'object': 'string'}.get(name, name.replace('_', '')) })"


class OrtDevice:
    """A device's name and number."""

    def __init__(self, name: str, number: int) -> None:
        self._name, self._number = name, number

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(ort_device_name, device_id)

    def device_id(self) -> int:
        return self._number

    def device_type(self) -> int:
        return int(self._name != "cpu")


class OrtValue:
    """An array, or what else a model gives."""

    def __init__(self, value: Any, device: str = "cpu") -> None:
        self._value, self._device = value, device

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: npt.NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """A value that shares a row-major array's memory, unless it is said to be on another device."""
        array = np.asarray(numpy_obj, order="C") if device_type == "cpu" else np.array(numpy_obj, order="C")
        return cls(array, device_type)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: npt.NDArray[Any], /, onnx_element_type: int) -> OrtValue:
        """A value that reads an array's bits as another type of the same size."""
        return cls(np.asarray(data, order="C").view(_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: object = None,
    ) -> OrtValue:
        return cls(np.zeros(shape, _dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls(np.asarray(np.from_dlpack(data), order="C"))

    def numpy(self) -> npt.NDArray[Any]:
        if not self.is_tensor():
            raise errors.InvalidArgument("the value is not a tensor")
        return self._value if self._device == "cpu" else self._value.copy()

    def data_ptr(self) -> int:
        address: int = self._value.ctypes.data
        if self._device != "cpu":
            _ON_DEVICE[address] = self._value
        return address

    def update_inplace(self, data: Any) -> None:
        new = np.asarray(data)
        if (new.size, new.dtype) != (self._value.size, self._value.dtype):
            raise RuntimeError(f"the value is {self._value.dtype}{self.shape()}, but got {new.dtype}{list(new.shape)}")
        self._value[...] = new.reshape(self._value.shape)

    def device_name(self) -> str:
        return self._device

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        return _type_name(self._value)

    def element_type(self) -> int:
        """ONNX's number for it."""
        first = self._value[0] if self.is_tensor_sequence() else self._value
        return list(_dtypes.NUMPY_NAMES).index(_dtypes.name_of(first.dtype)) + 1

    def tensor_size_in_bytes(self) -> int:
        return self._value.nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        return np.array(self._value, dtype) if copy else np.asarray(self._value, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._value.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._value.__dlpack_device__()


def _at_address(device: str, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    """A value over memory that the caller vouches for."""
    dtype, count = _dtype(element_type), math.prod(shape)
    if dtype.kind in "OUST" or min(shape, default=0) < 0 or (count and not address):
        raise errors.InvalidArgument(f"cannot bind {dtype}{list(shape)} at the address {address}")
    if count == 0:
        return OrtValue(np.zeros(shape, dtype), device)
    if device != "cpu" and address not in _ON_DEVICE:
        raise errors.NotImplemented(f"tensor cannot bind another library's {device} memory: copy it to the CPU")
    memory: Any = (
        (ctypes.c_char * (count * dtype.itemsize)).from_address(address) if device == "cpu" else _ON_DEVICE[address]
    )
    return OrtValue(np.frombuffer(memory, dtype, count).reshape(shape), device)


class IOBinding:
    """Inputs and outputs that are bound once, for many runs of `run_with_iobinding`."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        # A value to write into, or the device that a new one is to be on.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if all(
            known.name != name for known in [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        ):
            raise RuntimeError(f"Failed to find input name in the mapping: {name}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        self.bind_ortvalue_input(name, _at_address(device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._outputs[name] = device_type
        elif element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` are to be provided if pre-allocated memory is provided")
        else:
            self._outputs[name] = _at_address(device_type, element_type, shape, buffer_ptr)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value._value.copy() if value.has_value() else None for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        pass

    def synchronize_outputs(self) -> None:
        pass

    def _deliver(self, results: list[Any]) -> None:
        delivered = []
        for (name, place), result in zip(self._outputs.items(), results, strict=True):
            if isinstance(place, str) or not place.is_tensor():
                place = OrtValue(result, place if isinstance(place, str) else "cpu")
            elif (place._value.shape, place._value.dtype) == (result.shape, result.dtype):
                place._value[...] = result
            else:
                made, bound = f"{result.dtype}{list(result.shape)}", f"{place._value.dtype}{place.shape()}"
                raise RuntimeError(f"Error in execution: the output {name!r} is {made}, but is bound to {bound}")
            delivered.append(place)
        self._results = delivered
