"""Workers on two nodes train as one process does. Ray sends these functions to them by value."""

import os
import signal
import sys

import numpy as np
import pytest
import ray.cloudpickle
import ray.train
import tensor_rs as tr
from tensor_rs import nn, optim
from tensor_rs.ray import Replica, Trainer

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])

STEPS, WORDS = 8, 9000


class Net(nn.Module):
    """It has a table that is cut into pieces, a scalar, and a part that few rows use."""

    def __init__(self, dropout):
        self.table = nn.Embedding(WORDS, 16)
        self.dropout, self.head, self.rare = nn.Dropout(dropout), nn.Linear(16, 3), nn.Linear(16, 16)
        self.gain = tr.tensor(1.0, requires_grad=True)
        self.unused = tr.tensor([1.0], requires_grad=True)

    def forward(self, ids):
        x = self.dropout(self.table(tr.tensor(ids))).mean(1) * self.gain
        is_rare = (ids[:, :1] == 0).astype(np.float32)
        return self.head(x + self.rare(x) * is_rare if is_rare.any() else x)


def batch(step):
    """Seven rows, which two workers cannot share evenly, and once a single row."""
    ids = np.random.default_rng(step).integers(1, WORDS, (1 if step == 3 else 7, 5))
    ids[0, 0] = step % 2
    return ids, ids[:, 1] % 3


def start(seed, dropout):
    tr.manual_seed(seed)
    net = Net(dropout)
    return net, optim.SGD(net, 0.5, momentum=0.9, weight_decay=0.01)


def loop(config):
    net, sgd = start(ray.train.get_context().get_world_rank(), config["dropout"])
    replica, losses, first_step = Replica(net, sgd, timeout=120), [], None
    for step in range(sgd.steps, STEPS):
        first_step = step if first_step is None else first_step
        ids, labels = (part[replica.rank :: replica.count] for part in batch(step))
        loss = tr.loss.cross_entropy(net(ids), labels)
        if step == config.get("kill") and replica.rank == 1 and first_step == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        sgd.step(replica.backward(loss, len(ids)))
        losses.append(replica.mean(loss, len(ids)))
        if step == config.get("save"):
            replica.save({"loss": losses[-1]})
    mask = nn.Dropout(0.5)(tr.ones(64)).tolist()
    notes = {"losses": losses, "mask": mask, "first_step": first_step, "threads": tr.get_num_threads()}
    weights = {name: value.numpy() for name, value in net.state_dict().items()}
    np.savez(f"{config['folder']}/{replica.rank}.npz", node=ray.get_runtime_context().get_node_id(), **notes, **weights)


def train(folder, **config):
    failures = ray.train.FailureConfig(max_failures=int("kill" in config))
    Trainer(
        loop,
        train_loop_config={"folder": str(folder), **config},
        scaling_config=ray.train.ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD"),
        run_config=ray.train.RunConfig(storage_path=str(folder), failure_config=failures),
    ).fit()
    return [dict(np.load(folder / f"{rank}.npz")) for rank in range(2)]


def test_two_workers_follow_one_process(cluster, tmp_path):
    first, second = train(tmp_path, dropout=0.0)
    net, sgd = start(0, 0.0)
    for step in range(STEPS):
        ids, labels = batch(step)
        loss = tr.loss.cross_entropy(net(ids), labels)
        assert first["losses"][step] == pytest.approx(loss.item(), abs=1e-5)
        sgd.step(loss.backward())
    for name, expected in net.state_dict().items():
        np.testing.assert_allclose(first[name], expected.numpy(), atol=1e-5)
        np.testing.assert_array_equal(first[name], second[name])
    assert first["node"] != second["node"] and first["threads"] == 1
    assert list(first["mask"]) != list(second["mask"])


@pytest.mark.slow
def test_a_job_that_loses_a_worker_ends_as_an_unbroken_one(cluster, tmp_path_factory):
    unbroken, _ = train(tmp_path_factory.mktemp("unbroken"), dropout=0.3)
    resumed, _ = train(tmp_path_factory.mktemp("resumed"), dropout=0.3, save=1, kill=6)
    assert resumed["first_step"] == 2
    for name in Net(0.3).state_dict():
        np.testing.assert_array_equal(resumed[name], unbroken[name])
