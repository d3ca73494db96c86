"""Writes two square matrices with ten entries a row on average, as shuffled triplets, to a folder named like
`uniform-10m`: the kind, and the millions of entries."""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

DEGREE = 10
# The share of the row or column of rank r falls as r^-0.8, so the longest of a million holds 1.3% of all entries.
EXPONENT = 0.8

folder = Path(sys.argv[1])
kind, millions = folder.name.rsplit("-", 1)
count = int(millions.removesuffix("m")) * 1_000_000
size = count // DEGREE
random = np.random.default_rng(0)


def skewed() -> NDArray[np.int64]:
    power = 1 - EXPONENT
    ranks = (random.random(count) * (size**power - 1) + 1) ** (1 / power)
    return random.permutation(size)[ranks.astype(np.int64) - 1]


def positions(first_diagonal: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if kind == "banded":
        rows, diagonals = np.divmod(random.permutation(count), DEGREE)
        return rows, (rows + diagonals + first_diagonal) % size
    if kind == "power-law":
        return skewed(), skewed()
    return random.integers(size, size=count), random.integers(size, size=count)


folder.mkdir(parents=True, exist_ok=True)
for name, first_diagonal in [("a", -5), ("b", -2)]:
    for part, indices in zip(["rows", "columns"], positions(first_diagonal), strict=True):
        np.save(folder / f"{name}-{part}.npy", indices.astype(np.int32))
np.save(folder / "values.npy", random.random(count, np.float32) + 0.5)
np.save(folder / "size.npy", size)
