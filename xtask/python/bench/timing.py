"""Timing a call, by the same rule as `benchmarks/src/lib.rs`."""

import json
import statistics
import time
from collections.abc import Callable

BUDGET_MS = 300
MIN_SAMPLES = 5


def once_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def median_ms(call: Callable[[], object]) -> float:
    call()
    samples: list[float] = []
    total = 0.0
    while len(samples) < MIN_SAMPLES or total < BUDGET_MS:
        samples.append(once_ms(call))
        total += samples[-1]
    return statistics.median(samples)


def report(name: str, milliseconds: float) -> None:
    print(json.dumps({"name": name, "median_ms": milliseconds}))
