"""The actor that averages what all replicas send it."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import ray

Array = npt.NDArray[Any]

ALIGNMENT = 64


class Rows(NamedTuple):
    """Some rows of a gradient. Those that it leaves out are zero."""

    numbers: Array | None
    """Which they are, in ascending order, or None if they are all there."""
    values: Array


class Workspace:
    """Memory that serves bucket after bucket. Having the system clear new pages would take longer than the sums do."""

    def __init__(self) -> None:
        self._bytes, self._used = np.empty(0, np.uint8), 0

    def clear(self) -> None:
        if self._used > len(self._bytes):
            self._bytes = np.empty(2 * self._used, np.uint8)
        self._used = 0

    def like(self, values: Array) -> Array:
        start, self._used = self._used, self._used + values.nbytes + -values.nbytes % ALIGNMENT
        if self._used > len(self._bytes):
            return np.empty(values.shape, values.dtype)
        return self._bytes[start : start + values.nbytes].view(values.dtype).reshape(values.shape)


def mean(given: Sequence[tuple[float, Rows]], first_row: int, workspace: Workspace) -> Rows:
    """The sum of each replica's rows times its share. Whole ones start at `first_row`."""
    (share, first), others = given[0], given[1:]
    if others and all(rows.numbers is None and own == share for own, rows in given):
        total = np.add(first.values, others[0][1].values, out=workspace.like(first.values))
        for _, rows in others[1:]:
            total += rows.values
        total *= share
        return Rows(None, total)
    whole = next((rows.values for _, rows in given if rows.numbers is None), None)
    listed = [rows.numbers for _, rows in given if rows.numbers is not None]
    numbers = np.unique(np.concatenate(listed)) if whole is None else np.arange(first_row, first_row + len(whole))
    total = np.zeros((len(numbers), *first.values.shape[1:]), first.values.dtype)
    for share, rows in given:
        total[slice(None) if rows.numbers is None else np.searchsorted(numbers, rows.numbers)] += rows.values * share
    return Rows(numbers if whole is None else None, total)


# Pieces of gradients, each by its parameter's name and its first row.
Bucket = dict[tuple[str, int], Rows]


def mean_bucket(buckets: Sequence[tuple[float, Bucket]], workspace: Workspace) -> Bucket:
    """The weighted mean, to which a replica that lacks a piece adds zero. The sums are in the order of the ranks."""
    total_weight = sum(weight for weight, _ in buckets)
    if total_weight == 0:
        raise ValueError("every replica has a weight of 0, so there is nothing to average")
    pieces: dict[tuple[str, int], list[tuple[float, Rows]]] = {}
    for weight, bucket in buckets:
        for piece, rows in bucket.items():
            pieces.setdefault(piece, []).append((weight / total_weight, rows))
    return {piece: mean(given, piece[1], workspace) for piece, given in pieces.items()}


class Reducer:
    """Each replica has one beside it, which averages its share of the buckets."""

    def __init__(self, replicas: int) -> None:
        self._replicas, self._workspace = replicas, Workspace()
        self._open: dict[Hashable, tuple[dict[int, tuple[float, Bucket]], asyncio.Future[Any]]] = {}

    async def average(self, key: Hashable, rank: int, weight: float, bucket: Bucket) -> list[Any]:
        """Waits until every replica has called with `key`, and gives each a reference to the one copy of the mean."""
        given, result = self._open.setdefault(key, ({}, asyncio.get_running_loop().create_future()))
        given[rank] = (weight, bucket)
        if len(given) == self._replicas:
            del self._open[key]
            self._workspace.clear()
            try:
                result.set_result(
                    ray.put(mean_bucket([given[rank] for rank in range(self._replicas)], self._workspace))
                )
            except Exception as error:
                result.set_exception(error)
        return [await result]
