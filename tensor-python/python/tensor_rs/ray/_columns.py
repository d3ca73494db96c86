"""Between the columns of a table and the arrays of a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from .._model import ValueInfo

Array = npt.NDArray[Any]
# An array with a row for each of the table's or, if the rows differ in shape, a list of them.
Cells = Array | list[Array]
Inputs = Mapping[str, str | Sequence[str]]

# The inputs of a transformer that follow from the number of its tokens.
MASK = "attention_mask"
IMPLIED = (MASK, "token_type_ids", "position_ids")


def find(name: str, columns: Sequence[str]) -> str | None:
    """The column of this name or, failing that, the only one that differs from it in letter case alone."""
    alike = [name] if name in columns else [column for column in columns if column.lower() == name.lower()]
    if len(alike) > 1:
        raise ValueError(f"{name!r} could be any of the columns {alike}")
    return alike[0] if alike else None


def require(name: str, columns: Sequence[str]) -> str:
    if (found := find(name, columns)) is None:
        raise ValueError(f"there is no column {name!r}: the data has {list(columns)}")
    return found


def bind(
    inputs: Sequence[ValueInfo], named: Inputs, columns: Sequence[str], keep: Sequence[str]
) -> dict[str, list[str]]:
    """The columns of each input that is not implied: those that are `named` for it, or else the one of its own name."""
    names = [value.name for value in inputs]
    if unknown := set(named) - set(names):
        raise ValueError(f"the model has no input {min(unknown)!r}: it takes {names}")
    bound: dict[str, list[str]] = {}
    others = [column for column in columns if column not in keep]
    for value in inputs:
        if value.dtype is None:
            raise ValueError(f"the input {value.name!r} is a {value.type}, and columns can feed only tensors")
        if (given := named.get(value.name)) is not None:
            bound[value.name] = [require(name, columns) for name in ([given] if isinstance(given, str) else given)]
        elif (own := find(value.name, columns)) is not None:
            bound[value.name] = [own]
        elif len(inputs) == 1 and (value.shape or ())[1:] == (len(others),):
            bound[value.name] = others
        elif value.name not in IMPLIED or set(names) <= set(IMPLIED):
            raise ValueError(f"no column feeds the input {value.name!r}: name some of {list(columns)} for it")
    return bound


def cells(table: pa.Table, columns: Sequence[str], value: ValueInfo) -> Cells:
    """The rows of an input, from one column or from a column for each of its features."""
    parts = []
    for name in columns:
        try:
            parts.append(_converted(table[name].combine_chunks(), np.dtype(value.dtype)))
        except (ValueError, TypeError, pa.ArrowNotImplementedError) as error:
            raise ValueError(f"column {name!r}: {error}") from None
    if len(parts) > 1:
        return np.concatenate([np.stack(list(part)) if isinstance(part, list) else _flat(part) for part in parts], 1)
    (only,) = parts
    # A number stands for a row of one.
    missing = 0 if isinstance(only, list) or value.shape is None else len(value.shape) - only.ndim
    return only if isinstance(only, list) or missing <= 0 else only.reshape(only.shape + (1,) * missing)


def _flat(rows: Array) -> Array:
    return rows.reshape(len(rows), -1)


def _converted(column: pa.Array, dtype: np.dtype[Any]) -> Cells:
    kind = column.type
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    is_tensor = isinstance(kind, pa.BaseExtensionType)
    if column.null_count and (is_list or is_tensor or dtype.kind != "f"):
        raise ValueError("the cell is empty")
    if is_tensor:
        # Arrow's own tensors, and Ray's, which may differ in shape.
        rows = column.to_numpy_ndarray() if hasattr(column, "to_numpy_ndarray") else column.to_numpy(False)
        return [_cast(row, dtype) for row in rows] if rows.dtype == object else _cast(rows, dtype)
    if not is_list:
        # Floats are rounded, but Arrow refuses to change any other number, or to read a text that is none.
        target = pa.string() if dtype.kind == "O" else pa.from_numpy_dtype(dtype)
        return np.asarray(column.cast(target, safe=dtype.kind != "f").to_numpy(zero_copy_only=False))
    items, lengths = _converted(column.flatten(), dtype), column.value_lengths().to_numpy()
    if isinstance(items, list):
        return [np.stack(items[end - length : end]) for length, end in zip(lengths, lengths.cumsum(), strict=True)]
    if len(set(lengths.tolist())) > 1:
        return np.split(items, lengths.cumsum()[:-1])
    return items.reshape(len(column), lengths.max(initial=0), *items.shape[1:])


def _cast(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == dtype:
        return array
    return np.asarray(_converted(pa.array(array.ravel()), dtype)).reshape(array.shape)


def _row_rank(value: ValueInfo) -> int | None:
    """The axes of a row of an output. One of a single value has none."""
    return None if value.shape is None else 0 if all(size == 1 for size in value.shape[1:]) else len(value.shape) - 1


def arrow_type(value: ValueInfo) -> pa.DataType:
    """The type of an output's column, as far as the model declares it."""
    if value.dtype is None:
        return pa.map_(pa.string(), pa.float32())
    if (rank := _row_rank(value)) is None:
        return pa.null()
    kind = pa.string() if value.dtype == "object" else pa.from_numpy_dtype(np.dtype(value.dtype))
    for _ in range(rank):
        kind = pa.list_(kind)
    return kind


def column_of(rows: Array | list[Any], value: ValueInfo) -> pa.Array:
    """An output as a column: of values, of nested lists or, for a classifier's scores by class, of maps."""
    if isinstance(rows, list):
        if all(isinstance(row, dict) for row in rows):
            return pa.array([[(str(key), item) for key, item in row.items()] for row in rows], arrow_type(value))
        return pa.concat_arrays([column_of(row[np.newaxis], value) for row in rows])
    if _row_rank(value) == 0:
        rows = rows.reshape(len(rows))
    column = pa.array(rows.ravel(), pa.string() if rows.dtype == object else None)
    for axis in range(rows.ndim - 1, 0, -1):
        ends = np.arange(np.prod(rows.shape[:axis]) + 1) * rows.shape[axis]
        column = pa.ListArray.from_arrays(pa.array(ends, pa.int32()), column)
    return column
