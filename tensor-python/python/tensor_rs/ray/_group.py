"""How the workers of a training job reach each other: through Ray's object store, and a reducer beside each."""

import itertools
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import ray
import ray.train
from ray.exceptions import GetTimeoutError
from ray.train.collective import barrier, broadcast_from_rank_zero
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ._reducer import Bucket, Reducer

T = TypeVar("T")

# The buckets that a worker has on their way at once.
IN_FLIGHT = 16


class Group:
    """All workers must make one, and then make the same calls on it in the same order."""

    def __init__(self, timeout: float) -> None:
        context = ray.train.get_context()
        self.rank, self.size = context.get_world_rank(), context.get_world_size()
        self._timeout = timeout
        self._keys = itertools.count()
        self._senders = ThreadPoolExecutor(IN_FLIGHT)
        if self.size == 1:
            return
        prefix = broadcast_from_rank_zero(f"tensor-reducer-{uuid.uuid4().hex}")
        # It ends with this worker, so a restarted job has no old messages.
        self._own: Any = (
            ray.remote(Reducer)
            .options(
                name=f"{prefix}-{self.rank}",
                num_cpus=0,
                max_concurrency=self.size * IN_FLIGHT + 1,
                scheduling_strategy=NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False),
            )
            .remote(self.size)
        )
        ray.get(self._own.__ray_ready__.remote())
        barrier()
        self._reducers = [ray.get_actor(f"{prefix}-{rank}") for rank in range(self.size)]

    def from_first(self, make: Callable[[], T]) -> T:
        """What `make` gives on the worker of rank 0. It may be large."""
        references = [ray.put(make())] if self.rank == 0 else []
        shared = broadcast_from_rank_zero(references)
        value: T = ray.get(shared[0])
        # The first worker keeps the object alive until all have it.
        barrier()
        return value

    def average(self, make: Callable[[], Bucket], weight: float) -> Future[Bucket]:
        """Starts to average a bucket, which another thread makes, with those of the other workers."""
        return self._senders.submit(self._exchange, next(self._keys), make, weight)

    def _exchange(self, key: int, make: Callable[[], Bucket], weight: float) -> Bucket:
        call = self._reducers[key % self.size].average.remote(key, self.rank, weight, make())
        try:
            mean: Bucket = ray.get(ray.get(call, timeout=self._timeout)[0])
        except GetTimeoutError:
            raise TimeoutError(
                f"replica {self.rank} has waited {self._timeout} s for the others: "
                "each must call `backward` and `mean` as often as the rest, in the same order"
            ) from None
        return mean
