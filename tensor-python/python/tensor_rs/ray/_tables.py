"""Runs a model on the columns of a table. Rows that differ in length are grouped by it, and padded if that is safe."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .._model import Model, ValueInfo
from ._columns import IMPLIED, MASK, Array, Cells, Inputs, bind, cells, column_of

# About what one more run costs, in positions. A row joins a batch only if the others then need no more padding.
RUN_COST = 16

# The rows of one run: of pictures or sequences, and of plain features, which are too little work for a small batch.
BATCH_SIZE = 32
BATCH_OF_FEATURES = 1024


def _size(value: ValueInfo, axis: int) -> int | str | None:
    return value.shape[axis] if value.shape is not None and axis < len(value.shape) else None


class TableScorer:
    def __init__(self, model: Model, inputs: Inputs, outputs: Sequence[str] | None, batch_size: int | None) -> None:
        self._model, self._named = model, inputs
        declared = {value.name: value for value in model.outputs}
        if unknown := set(outputs or ()) - set(declared):
            raise ValueError(f"the model has no output {min(unknown)!r}: it gives {list(declared)}")
        self.outputs = [declared[name] for name in outputs or declared]
        self._inputs = {value.name: value for value in model.inputs}
        self._fixed_rows = next((size for value in model.inputs if isinstance(size := _size(value, 0), int)), None)
        are_features = MASK not in self._inputs and all(
            value.shape is not None and len(value.shape) <= 2 and all(isinstance(size, int) for size in value.shape[1:])
            for value in model.inputs
        )
        self._batch_size = self._fixed_rows or batch_size or (BATCH_OF_FEATURES if are_features else BATCH_SIZE)
        # Padding changes no result only if a mask hides it, and if it is clear which axes of the outputs it lengthens.
        self._length = _size(self._inputs[MASK], 1) if MASK in self._inputs else None
        self._pads = self._length is not None and all(
            value.shape is not None and all(isinstance(size, int) or size == self._length for size in value.shape[1:])
            for value in self.outputs
        )
        self._columns: dict[str, list[str]] = {}

    def bind(self, columns: Sequence[str], keep: Sequence[str]) -> None:
        self._columns = bind(self._model.inputs, self._named, columns, keep)

    def score(self, table: pa.Table) -> Iterator[tuple[Sequence[int], list[pa.Array]]]:
        """For each run, the numbers of its rows and a column for each output."""
        given = {name: cells(table, columns, self._inputs[name]) for name, columns in self._columns.items()}
        for rows, lengths in self._batches(given, len(table)):
            # A model that takes only whole batches gets the last row again.
            filler = (self._fixed_rows or len(rows)) - len(rows)
            feed = self._feed(given, [*rows, *[rows[-1]] * filler], [*lengths, *lengths[-1:] * filler])
            results = self._model.run(feed, [value.name for value in self.outputs])
            yield rows, [self._column(results[value.name], value, len(rows), lengths) for value in self.outputs]

    def _is_padded(self, name: str) -> bool:
        return self._pads and _size(self._inputs[name], 1) == self._length

    def _batches(self, given: dict[str, Cells], count: int) -> Iterator[tuple[Sequence[int], list[int]]]:
        """The rows of each run and, if it is padded, their lengths."""
        padded = [name for name in given if self._is_padded(name)]
        if not padded and not any(isinstance(rows, list) for rows in given.values()):
            for start in range(0, count, self._batch_size):
                yield range(start, min(count, start + self._batch_size)), []
            return

        def length(row: int) -> int:
            found = {name: len(np.atleast_1d(given[name][row])) for name in padded}
            if len(set(found.values())) > 1 or 0 in found.values():
                raise ValueError(f"a row's inputs must have one length, and not 0, but they have {found}")
            return max(found.values(), default=0)

        def other_sizes(row: int) -> list[tuple[int, ...]]:
            return [np.shape(rows[row])[name in padded :] for name, rows in given.items()]

        batch: list[tuple[list[tuple[int, ...]], int, int]] = []
        for sizes, own_length, row in sorted((other_sizes(row), length(row), row) for row in range(count)):
            is_alike = bool(batch) and sizes == batch[0][0] and len(batch) * (own_length - batch[-1][1]) <= RUN_COST
            if batch and (len(batch) == self._batch_size or not is_alike):
                yield [entry[2] for entry in batch], [entry[1] for entry in batch if padded]
                batch = []
            batch.append((sizes, own_length, row))
        yield [entry[2] for entry in batch], [entry[1] for entry in batch if padded]

    def _feed(self, given: dict[str, Cells], rows: list[int], lengths: list[int]) -> dict[str, Array]:
        longest = max([*lengths, self._length if isinstance(self._length, int) else 0])
        feed = {}
        for name, column in given.items():
            if self._is_padded(name):
                feed[name] = np.zeros((len(rows), longest, *column[rows[0]].shape[1:]), column[rows[0]].dtype)
                for place, row in enumerate(rows):
                    feed[name][place, : lengths[place]] = column[row]
            else:
                feed[name] = np.stack([column[row] for row in rows]) if isinstance(column, list) else column[rows]
        for name in IMPLIED:
            if name in self._inputs and name not in feed:
                feed[name] = self._implied(name, lengths or [next(iter(feed.values())).shape[1]] * len(rows), longest)
        return feed

    def _implied(self, name: str, lengths: list[int], longest: int) -> Array:
        positions = np.tile(np.arange(max(longest, *lengths)), (len(lengths), 1))
        is_token = positions < np.array(lengths)[:, np.newaxis]
        values = is_token if name == MASK else positions if name == "position_ids" else np.zeros_like(positions)
        return values.astype(self._inputs[name].dtype)

    def _column(self, result: Any, value: ValueInfo, count: int, lengths: list[int]) -> pa.Array:
        rows: Any = result if isinstance(result, list) else np.asarray(result.to("cpu"))
        if np.shape(rows)[:1] != (self._fixed_rows or count,):
            raise RuntimeError(
                f"the output {value.name!r} has the shape {np.shape(rows)}, and not a row for each of {count}"
            )
        rows, sizes = rows[:count], (value.shape or ())[1:]
        if lengths and isinstance(self._length, str) and self._length in sizes:
            rows = [
                row[tuple(slice(length if size == self._length else None) for size in sizes)]
                for row, length in zip(rows, lengths, strict=True)
            ]
        return column_of(rows, value)
