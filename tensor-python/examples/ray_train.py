"""Fine-tunes MiniLM to classify sentences, on several workers of Ray's."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import ray
import ray.train
import tensor_rs as tr
from tensor_rs import nn, optim
from tensor_rs.ray import Replica, Trainer
from tokenizers import Tokenizer

FOLDER = "hf:Xenova/all-MiniLM-L6-v2"
FEATURES = 384
STEPS_BETWEEN_SAVES = 20


class Classifier(nn.Module):
    def __init__(self, classes: int) -> None:
        self.encoder = nn.OnnxModule(f"{FOLDER}/onnx/model.onnx", outputs="last_hidden_state")
        self.head = nn.Linear(FEATURES, classes)

    def forward(self, ids: tr.Tensor, mask: tr.Tensor) -> tr.Tensor:
        states = self.encoder(input_ids=ids, attention_mask=mask, token_type_ids=ids * 0)
        weights = mask.astype(np.float32).unsqueeze(2)
        return self.head((states * weights).sum(1) / weights.sum(1))


def train_loop(config: dict[str, Any]) -> None:
    table = pq.read_table(config["data"])
    texts, labels = table["text"].to_pylist(), table["label"].to_numpy()
    tokenizer = Tokenizer.from_file(str(tr.fetch(f"{FOLDER}/tokenizer.json")))
    tokenizer.enable_padding()
    net = Classifier(int(labels.max()) + 1)
    adamw = optim.AdamW(net, 5e-5, groups={"head.*": {"lr": 1e-3}})
    replica = Replica(net, adamw)
    # A batch depends on its step alone, so a job that starts again from a checkpoint sees the same ones.
    for step in range(adamw.steps, config["steps"]):
        batch = np.random.default_rng(step).choice(len(texts), config["batch_size"])
        rows = batch[replica.rank :: replica.count]
        encoded = tokenizer.encode_batch([texts[row] for row in rows])
        ids, mask = tr.tensor([row.ids for row in encoded]), tr.tensor([row.attention_mask for row in encoded])
        loss = tr.loss.cross_entropy(net(ids, mask), labels[rows])
        adamw.step(replica.backward(loss, len(rows)))
        mean = replica.mean(loss, len(rows))
        if replica.rank == 0:
            print(f"step {step}: loss {mean:.7f}")
        if adamw.steps % STEPS_BETWEEN_SAVES == 0 or adamw.steps == config["steps"]:
            replica.save({"loss": mean})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a Parquet file with the columns text and label, a number from 0")
    parser.add_argument("results", type=Path, help="a folder for checkpoints, which every machine can reach")
    parser.add_argument("--address", help="the cluster's [default: a Ray on this machine]")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=64, help="for all workers together")
    args = parser.parse_args()
    ray.init(args.address, include_dashboard=False)
    result = Trainer(
        train_loop,
        train_loop_config={"data": args.data.absolute(), "steps": args.steps, "batch_size": args.batch_size},
        scaling_config=ray.train.ScalingConfig(num_workers=args.workers, placement_strategy="SPREAD"),
        run_config=ray.train.RunConfig(
            storage_path=str(args.results.absolute()),
            failure_config=ray.train.FailureConfig(max_failures=3),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
        ),
    ).fit()
    print(result.checkpoint)


if __name__ == "__main__":
    main()
