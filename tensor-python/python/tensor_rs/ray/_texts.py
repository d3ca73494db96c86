"""Runs a model on a column of texts, which its own tokenizer prepares."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from .. import _native
from .._files import File
from .._model import Model, ValueInfo
from ..prepare import Texts
from ._columns import column_of, require

EMBEDDING = ValueInfo("embedding", "tensor(float)", "float32", (None, None))


class TextScorer:
    """Gives a classifier's logits, and for any other model an embedding."""

    def __init__(self, model: File, column: str, device: str, threads: int, batch_size: int) -> None:
        self._texts, self._column, self._batch_size = Texts(model), column, batch_size
        self._model = Model(_native.Source(model, "main", None).path, device, threads)
        fixed_rows = (self._model.inputs[0].shape or [None])[0]
        if fixed_rows == 1:
            self._batch_size = 1
        logits = [value for value in self._model.outputs if value.name == "logits"]
        if logits and len(logits[0].shape or (None, None)) != 2:
            raise ValueError("the model scores each token, and not each text: give it columns of tokens instead")
        self.outputs = logits or [EMBEDDING]

    def bind(self, columns: Sequence[str], keep: Sequence[str]) -> None:
        self._column = require(self._column, columns)

    def score(self, table: pa.Table) -> Iterator[tuple[Sequence[int], list[pa.Array]]]:
        """For each run, the numbers of its rows and the column of their results."""
        column, (output,) = table[self._column], self.outputs
        if column.null_count:
            raise ValueError(f"column {self._column!r}: the cell is empty")
        for batch in self._texts.batches(column.cast(pa.large_string()).to_pylist(), self._batch_size):
            results = {name: value.to("cpu") for name, value in self._model.run(batch.inputs).items()}
            rows = self._texts.embeddings(results, batch) if output is EMBEDDING else np.asarray(results[output.name])
            yield batch.rows, [column_of(rows, output)]
