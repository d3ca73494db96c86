"""A whole scoring job: a pool of predictors over a data set."""

from pathlib import Path
from typing import Any

import ray
from ray.data import ActorPoolStrategy, Dataset

from .._files import File
from ._predictor import Predictor

# The most rows that an actor is handed at once. Texts take long, so workers that are to end together need small shares,
# and among 512 most still find many others of their own length. Rows of a few numbers would drown in Ray's cost
# for a task.
BLOCK_OF_TEXTS = 512
BLOCK_OF_OTHERS = 8192


def predict(
    dataset: Dataset,
    model: File | bytes,
    *,
    workers: int | None = None,
    threads: int = 1,
    store: File | None = None,
    block_rows: int | None = None,
    **options: Any,
) -> Dataset:
    """The data set's rows as a `Predictor` with these `options` scores them, in no particular order.

    There are `workers` actors, or as many as Ray finds room for, each with `threads` cores. Those on one machine share
    one copy of the weights if `store` names a folder for it. An actor is handed `block_rows` at a time, at most.
    """
    if threads < 1 or (workers is not None and workers < 1):
        raise ValueError("a job needs at least one worker, and a worker at least one thread")
    source: Any = model
    if isinstance(model, bytes | bytearray | memoryview):
        source = ray.put(bytes(model))
    elif Path(model).exists():
        # An actor has a working folder of its own.
        source = Path(model).absolute()
    environment = None if store is None else {"env_vars": {"TENSOR_STORE": str(Path(store).absolute())}}
    rows, uses_gpu = (
        block_rows or (BLOCK_OF_TEXTS if options.get("text") else BLOCK_OF_OTHERS),
        options.get("device") == "gpu",
    )
    # Ray reads small files into one block, which would keep only one actor busy.
    return dataset.repartition(target_num_rows_per_block=rows).map_batches(
        Predictor,
        fn_constructor_kwargs={"model": source, **options},
        batch_size=rows if uses_gpu else None,
        batch_format="pyarrow",
        compute=ActorPoolStrategy(min_size=1) if workers is None else ActorPoolStrategy(size=workers),
        num_cpus=threads,
        num_gpus=int(uses_gpu),
        runtime_env=environment,
    )
