"""What an actor of Ray Data does with each of its batches."""

import logging
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import ray
from ray.data.block import BlockAccessor

from .._files import File
from .._model import Model
from ._columns import Array, Inputs, arrow_type, require
from ._cores import given_cores
from ._tables import BATCH_SIZE, TableScorer
from ._texts import TextScorer

OnError = Literal["stop", "skip", "keep"]
ON_ERROR = ("stop", "skip", "keep")

# The column that has a bad row's cause.
ERROR = "error"

# What a row's contents can cause. Anything else, such as a lack of memory, is no fault of a row's and fails the job.
ROW_FAULTS = (ValueError, IndexError, TypeError)

# The characters of a bad row that its message shows.
SHOWN = 300


class BadRowError(ValueError):
    """A row could not be scored. The message has its kept columns, and the cause."""


class Predictor:
    """Scores the batches of `Dataset.map_batches`. Each actor loads the model once, with a thread for each of its cores
    unless `threads` says otherwise.

    `model` is a path, an `hf:` name, or bytes, best as `ray.put` gives them. An input is fed by the column of its name,
    or by the columns that `inputs` gives it. Or else `text` names a column to embed or classify, by the tokenizer
    beside the model. The result has the columns in `keep`, and one for each of the model's `outputs`.

    A bad row stops the job, or with `on_error="skip"` is logged and left out, or with "keep" has no results and its
    cause in the column `error`. One run of the model takes at most `batch_size` rows, of like length: by default 32,
    or 1,024 if a row is a fixed number of features.
    """

    def __init__(
        self,
        model: "File | bytes | ray.ObjectRef[bytes]",
        *,
        inputs: Inputs | None = None,
        text: str | None = None,
        outputs: Sequence[str] | None = None,
        keep: str | Sequence[str] = (),
        batch_size: int | None = None,
        on_error: OnError = "stop",
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        if on_error not in ON_ERROR:
            raise ValueError(f"on_error is {on_error!r}: choose from {ON_ERROR}")
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"a batch needs room for at least one row, not {batch_size}")
        source: File | bytes = ray.get(model) if isinstance(model, ray.ObjectRef) else model
        threads = given_cores() if threads is None else threads
        self._scorer: TableScorer | TextScorer
        if text is None:
            self._scorer = TableScorer(Model(source, device, threads), inputs or {}, outputs, batch_size)
        elif inputs or outputs or isinstance(source, bytes):
            raise ValueError("`text` goes with a model's folder or its name, and with neither `inputs` nor `outputs`")
        else:
            self._scorer = TextScorer(source, text, device, threads, batch_size or BATCH_SIZE)
        self._keep = [keep] if isinstance(keep, str) else list(keep)
        self._on_error = on_error

    def __call__(self, batch: Any) -> pa.Table:
        table = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        kept = table.select([require(name, table.column_names) for name in self._keep])
        self._scorer.bind(table.column_names, kept.column_names)
        names = [value.name for value in self._scorer.outputs]
        if clashes := set(kept.column_names) & {*names, *[ERROR] * (self._on_error == "keep")}:
            raise ValueError(f"the column {min(clashes)!r} cannot be kept, since a result has that name")

        causes: dict[int, str] = {}
        runs = list(self._runs(table, kept, causes))
        # Where each of the table's rows is among the runs' rows. A bad one is nowhere.
        scored = np.concatenate([rows for rows, _ in runs]) if runs else np.zeros(0, np.int64)
        places = np.full(len(table), -1)
        places[scored] = np.arange(len(scored))
        result = {name: kept[name] for name in kept.column_names}
        for index, value in enumerate(self._scorer.outputs):
            column = pa.concat_arrays([columns[index] for _, columns in runs] or [pa.array([], arrow_type(value))])
            result[value.name] = column.take(pa.array(places, mask=places < 0))
        if self._on_error == "keep":
            return pa.table(result | {ERROR: pa.array([causes.get(row) for row in range(len(table))], pa.string())})
        return pa.table(result).filter(places >= 0) if causes else pa.table(result)

    def _runs(self, table: pa.Table, kept: pa.Table, causes: dict[int, str]) -> Iterator[tuple[Array, list[pa.Array]]]:
        """The rows and the results of each run. What a failure leaves undone is halved, until each bad row is alone."""
        waiting = [np.arange(len(table))] if len(table) else []
        while waiting:
            rows = waiting.pop()
            is_undone = np.ones(len(rows), bool)
            try:
                for places, columns in self._scorer.score(table if len(rows) == len(table) else table.take(rows)):
                    is_undone[places] = False
                    yield rows[places], columns
            except ROW_FAULTS as error:
                if len(rows) > 1:
                    waiting += [half for half in np.array_split(rows[is_undone], 2)[::-1] if len(half)]
                    continue
                causes[int(rows[0])] = str(error)
                self._report(kept if kept.num_columns else table, int(rows[0]), error)

    def _report(self, names: pa.Table, row: int, cause: Exception) -> None:
        message = f"the row {textwrap.shorten(str(names.slice(row, 1).to_pylist()[0]), SHOWN)}: {cause}"
        if self._on_error == "stop":
            raise BadRowError(message) from None
        if self._on_error == "skip":
            logging.getLogger("tensor_rs.ray").warning("skipped %s", message)
