"""The workloads of `benchmarks/src/bin/serving` on ONNX Runtime: MODEL THREADS."""

import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .model import onnxruntime_session
from .timing import median_ms, once_ms, report

STEPS, CALLERS, CALLS, HEAD_SIZE = 16, 8, 25, 64

session = onnxruntime_session(Path(sys.argv[1]), int(sys.argv[2]))
names = [given.name for given in session.get_inputs()]
caches = [given for given in session.get_inputs() if given.name.startswith("past")]
EMPTY = [np.zeros((1, given.shape[1], 0, HEAD_SIZE), np.float32) for given in caches]


def step(lengths: list[int], cache: Sequence[np.ndarray] = EMPTY) -> list[np.ndarray]:
    past, places = cache[0].shape[2] if cache else 0, np.tile(np.arange(max(lengths)), (len(lengths), 1))
    mask = (np.arange(past + max(lengths)) < past + np.array(lengths)[:, None]).astype(np.int64)
    feed = dict(input_ids=1000 + places, attention_mask=mask, position_ids=past + places, token_type_ids=0 * places)
    feed |= {given.name: value for given, value in zip(caches, cache, strict=True)}
    return session.run(None, {name: feed[name] for name in names})[1:]


def decoder() -> None:
    report("prefill_512", median_ms(lambda: step([512])))
    for cached in (16, 900):
        cache, times = step([cached]), []
        for _ in range(STEPS):
            start = time.perf_counter()
            cache = step([1], cache)
            times.append(1e3 * (time.perf_counter() - start))
        report(f"decode_at_{cached}", statistics.median(times))


def timed(length: int) -> float:
    return once_ms(lambda: step([length]))


def encoder() -> None:
    timed(8)
    pairs = [(timed(length), timed(length)) for length in range(64, 96)]
    report("unseen_length", statistics.median(pair[0] for pair in pairs))
    report("repeated_length", statistics.median(pair[1] for pair in pairs))
    lengths = [8 + row * 37 % 57 for row in range(32)]
    report("padded_batch_32", median_ms(lambda: step(lengths)))
    start = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        callers = pool.map(lambda _: [timed(length) for length in lengths[:CALLS]], range(CALLERS))
    latencies = sorted(latency for caller in callers for latency in caller)
    report("callers_8_per_request", 1e3 * (time.perf_counter() - start) / len(latencies))
    report("callers_8_p99", latencies[int(0.99 * len(latencies))])


(decoder if caches else encoder)()
