"""A whole scoring job: a pool of predictors over a data set."""

from pathlib import Path
from typing import Any

import ray
from ray.data import ActorPoolStrategy, Dataset

from .._files import File
from ._predictor import Predictor

# The rows that an actor is handed at once. Among so many, most find a whole batch of their own length.
BLOCK_ROWS = 1024


def predict(
    dataset: Dataset,
    model: File | bytes,
    *,
    workers: int | None = None,
    threads: int = 1,
    store: File | None = None,
    **options: Any,
) -> Dataset:
    """The data set's rows as a `Predictor` with these `options` scores them, in no particular order.

    There are `workers` actors, or as many as Ray finds room for, each with `threads` cores. Those on one machine share
    one copy of the weights if `store` names a folder for it.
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
    return dataset.map_batches(
        Predictor,
        fn_constructor_kwargs={"model": source, **options},
        batch_size=BLOCK_ROWS,
        batch_format="pyarrow",
        compute=ActorPoolStrategy(min_size=1) if workers is None else ActorPoolStrategy(size=workers),
        num_cpus=threads,
        num_gpus=int(options.get("device") == "gpu"),
        runtime_env=environment,
    )
