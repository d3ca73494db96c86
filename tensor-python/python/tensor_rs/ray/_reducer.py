"""The actor that averages what all replicas send it."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import ray

Array = npt.NDArray[Any]


class Rows(NamedTuple):
    """Some rows of a gradient. Those that it leaves out are zero."""

    numbers: Array | None
    """Which they are, in ascending order, or None if they are all there."""
    values: Array


def mean(given: Sequence[tuple[float, Rows]], first_row: int) -> Rows:
    """The sum of each replica's rows times its share. Whole ones start at `first_row`."""
    whole = next((rows.values for _, rows in given if rows.numbers is None), None)
    listed = [rows.numbers for _, rows in given if rows.numbers is not None]
    numbers = np.unique(np.concatenate(listed)) if whole is None else np.arange(first_row, first_row + len(whole))
    total: Array | None = None
    for share, rows in given:
        if total is None and rows.numbers is None:
            total = rows.values * share
            continue
        if total is None:
            total = np.zeros((len(numbers), *rows.values.shape[1:]), rows.values.dtype)
        places = slice(None) if rows.numbers is None else np.searchsorted(numbers, rows.numbers)
        total[places] += rows.values * share
    assert total is not None
    return Rows(numbers if whole is None else None, total)


# Pieces of gradients, each by its parameter's name and its first row.
Bucket = dict[tuple[str, int], Rows]


def mean_bucket(buckets: Sequence[tuple[float, Bucket]]) -> Bucket:
    """The weighted mean, to which a replica that lacks a piece adds zero. The sums are in the order of the ranks."""
    total_weight = sum(weight for weight, _ in buckets)
    if total_weight == 0:
        raise ValueError("every replica has a weight of 0, so there is nothing to average")
    pieces: dict[tuple[str, int], list[tuple[float, Rows]]] = {}
    for weight, bucket in buckets:
        for piece, rows in bucket.items():
            pieces.setdefault(piece, []).append((weight / total_weight, rows))
    return {piece: mean(given, first_row=piece[1]) for piece, given in pieces.items()}


class Reducer:
    """Each replica has one beside it, which averages its share of the buckets."""

    def __init__(self, replicas: int) -> None:
        self._replicas = replicas
        self._open: dict[Hashable, tuple[dict[int, tuple[float, Bucket]], asyncio.Future[Any]]] = {}

    async def average(self, key: Hashable, rank: int, weight: float, bucket: Bucket) -> list[Any]:
        """Waits until every replica has called with `key`, and gives each a reference to the one copy of the mean."""
        given, result = self._open.setdefault(key, ({}, asyncio.get_running_loop().create_future()))
        given[rank] = (weight, bucket)
        if len(given) == self._replicas:
            del self._open[key]
            try:
                result.set_result(ray.put(mean_bucket([given[rank] for rank in range(self._replicas)])))
            except Exception as error:
                result.set_exception(error)
        return [await result]
