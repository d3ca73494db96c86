"""Data-parallel training: each worker has a replica of the module, and all step by the mean of their gradients."""

import json
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from .. import _native, checkpoint
from .._create import randint
from .._gradients import Gradients
from .._handles import lift
from .._tensor import Tensor
from ..nn import Module
from ..optim import Optimizer
from ._buckets import Piece, as_array, cut, join, part
from ._cores import given_cores
from ._group import Group
from ._reducer import Array, Bucket, Rows

# The files of a checkpoint of Ray's.
STATE_FILE = "checkpoint.safetensors"
RANDOM_FILE = "random.json"


def _use_given_cores() -> None:
    _native.set_num_threads(given_cores())


class _Backend(Backend):
    def on_start(self, worker_group: Any, backend_config: BackendConfig) -> None:
        worker_group.execute(_use_given_cores)


class _Config(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class Trainer(DataParallelTrainer):
    """Runs `train_loop` on each worker, with as many threads as the worker has cores. The options are Ray Train's."""

    def __init__(self, train_loop: Callable[..., Any], **options: Any) -> None:
        super().__init__(train_loop, backend_config=_Config(), **options)


class _Pass:
    """Sends the buckets of one backward pass in their order, each as soon as its gradients are complete."""

    def __init__(self, group: Group, buckets: list[list[Piece]], weight: float) -> None:
        self.group, self.buckets, self.weight = group, buckets, weight
        self.complete: dict[str, Array] = {}
        self.sent: list[Future[Bucket]] = []

    def add(self, name: str, gradient: _native.Dense) -> None:
        self.complete[name] = as_array(lift(gradient))
        for pieces in self.buckets[len(self.sent) :]:
            if not all(piece.name in self.complete for piece in pieces):
                break
            self._send(pieces)

    def means(self) -> list[Bucket]:
        """Sends the rest, which lack the parameters that this replica did not use, and waits for them all."""
        for pieces in self.buckets[len(self.sent) :]:
            self._send(pieces)
        return [future.result() for future in self.sent]

    def _send(self, pieces: list[Piece]) -> None:
        self.sent.append(self.group.average(partial(self._bucket, pieces), self.weight))

    def _bucket(self, pieces: list[Piece]) -> Bucket:
        present = (piece for piece in pieces if piece.name in self.complete)
        return {(piece.name, piece.start): part(self.complete[piece.name], piece) for piece in present}


class Replica:
    """One worker's part in training a module. Make it in the training loop, after the module and its optimiser.

    If the job has a checkpoint, both go on from there: `optimizer.steps` says how far it had come. Otherwise the module
    takes the first worker's weights. Every worker must make the same calls in the same order, and waits for the others
    for `timeout` seconds at most.
    """

    def __init__(self, module: Module, optimizer: Optimizer, *, timeout: float = 1800) -> None:
        self._module, self._optimizer, self._group = module, optimizer, Group(timeout)
        self.rank = self._group.rank
        """This worker's number, from 0."""
        self.count = self._group.size
        """How many workers there are."""
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._buckets: list[list[Piece]] = []
        if (saved := ray.train.get_checkpoint()) is not None:
            with saved.as_directory() as folder:
                checkpoint.load(Path(folder, STATE_FILE), module, optimizer)
                self._random = json.loads(Path(folder, RANDOM_FILE).read_text())
        else:
            module.load_state_dict(self._group.from_first(module.state_dict))
            self._random = {"seed": self._group.from_first(lambda: randint(0, 1 << 62, (1,)).item()), "passes": 0}
        self._reseed()

    def _reseed(self) -> None:
        """Each pass of each replica has a stream of its own, so that a resumed job needs only the number of passes."""
        mixed = np.random.SeedSequence([self._random["seed"], self.rank, self._random["passes"]])
        _native.manual_seed(int(mixed.generate_state(1, np.uint64)[0]))

    def backward(self, loss: Tensor, weight: float = 1) -> Gradients:
        """The mean of all replicas' gradients of their losses, which is the same on each to the last bit.

        If a loss is a mean over examples, and the replicas' numbers of those may differ, give that number as `weight`.
        """
        _check_weight(weight)
        gradients = loss.backward() if self.count == 1 else self._averaged(loss, weight)
        self._random["passes"] += 1
        self._reseed()
        return gradients

    def _averaged(self, loss: Tensor, weight: float) -> Gradients:
        parameters = self._module.parameters()
        shapes = {name: parameter.shape for name, parameter in parameters.items()}
        is_planned = shapes == self._shapes
        current = _Pass(self._group, self._buckets if is_planned else [], weight)
        if weight > 0:
            _native.Grads.hooked(loss, self._module._members(), current.add)
        if not is_planned:
            # Buckets fill soonest in the order in which the first pass finished the gradients.
            order = self._group.from_first(lambda: {name: shapes[name] for name in [*current.complete, *shapes]})
            if order != shapes:
                raise ValueError(f"replica {self.rank} trains other parameters than replica 0 does")
            self._shapes, self._buckets = shapes, cut(order, self.count)
            current.buckets = self._buckets
        gradients = Gradients(_native.Grads.empty())
        for name, mean in join(current.means(), parameters).items():
            gradients[parameters[name]] = mean
        return gradients

    def mean(self, value: Tensor | float, weight: float = 1) -> float:
        """The weighted mean of a number over all replicas, such as that of their losses."""
        _check_weight(weight)
        number = float(value.item() if isinstance(value, Tensor) else value)
        if self.count == 1:
            return number
        bucket = {("", 0): Rows(None, np.array([number]))} if weight > 0 else {}
        return float(self._group.average(lambda: bucket, weight).result()["", 0].values[0])

    def save(self, metrics: Mapping[str, Any] | None = None) -> None:
        """Gives Ray Train a checkpoint of the module and the optimiser, with any metrics. Call it after a step."""
        with tempfile.TemporaryDirectory() as folder:
            if self.rank == 0:
                checkpoint.save(Path(folder, STATE_FILE), self._module, self._optimizer)
                Path(folder, RANDOM_FILE).write_text(json.dumps(self._random))
            ray.train.report(
                dict(metrics or {}), ray.train.Checkpoint.from_directory(folder) if self.rank == 0 else None
            )
        # Ray Train collects reports every few seconds, and loses one whose job fails before that. This waits for it.
        ray.train.get_all_reported_checkpoints()


def _check_weight(weight: float) -> None:
    if not 0 <= weight < float("inf"):
        raise ValueError(f"a replica's weight must be a number from 0 up, not {weight}")
