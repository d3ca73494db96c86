"""Times MiniLM on a local Ray cluster of two nodes: ENGINE, and one of the WORKLOADS."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import local_ray
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray.data
import ray.train
import tensor_rs as tr
from tensor_rs import nn, optim
from tensor_rs.ray import Predictor, Replica, Trainer, predict

from .timing import once_ms, report

FOLDER = "hf:Xenova/all-MiniLM-L6-v2"
MODEL, TOKENIZER = f"{FOLDER}/onnx/model.onnx", f"{FOLDER}/tokenizer.json"
SENTENCES, FILES, WORKERS, BLOCK, BATCH = 20_000, 40, 2, 512, 32
STEPS, WARM_UPS = 10, 3
# The quickest for onnxruntime of the powers of two.
PEER_BATCH = 16


def write_sentences(folder: Path) -> None:
    """Files of sentences of common words. Their lengths are log-normal, about a median of 18 words."""
    vocabulary = json.loads(tr.fetch(TOKENIZER).read_text())["model"]["vocab"]
    words = [word for word in vocabulary if word.isalpha() and word.isascii()][:5000]
    generator = np.random.default_rng(0)
    lengths = generator.lognormal(np.log(18), 0.5, SENTENCES).clip(1, 200).astype(int)
    texts = [" ".join(generator.choice(words, length)) for length in lengths]
    folder.mkdir()
    for number, ids in enumerate(np.array_split(np.arange(SENTENCES), FILES)):
        pq.write_table(pa.table({"id": ids, "text": [texts[row] for row in ids]}), folder / f"{number:02}.parquet")


class Peer:
    """The same job on onnxruntime, which has no bf16 on x86, with its sentences grouped by length in the same way."""

    def __init__(self, model: str, tokenizer: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session, self.tokenizer = onnxruntime.InferenceSession(model, options), Tokenizer.from_file(tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def __call__(self, table: pa.Table) -> pa.Table:
        tokens = [self.tokenizer.encode(text).ids for text in table["text"].to_pylist()]
        lengths, vectors = np.array([len(row) for row in tokens]), np.empty((len(tokens), 384), np.float32)
        waiting = np.argsort(lengths)
        while len(waiting):
            padding = np.diff(lengths[waiting[:PEER_BATCH]]) * np.arange(1, len(waiting[:PEER_BATCH]))
            rows = waiting[: 1 + np.logical_and.accumulate(padding <= 16).sum()]
            waiting, mask = waiting[len(rows) :], np.arange(lengths[rows].max()) < lengths[rows, np.newaxis]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate([tokens[row] for row in rows])
            feed = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids * 0}
            sums = (mask[:, np.newaxis].astype(np.float32) @ self.session.run(None, feed)[0])[:, 0]
            vectors[rows] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return pa.table({"id": table["id"], "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 384)})


def on_ray(engine: str, device: str, data: Path, output: Path) -> None:
    rows = ray.data.read_parquet(str(data))
    if engine == "ours":
        scored = predict(rows, FOLDER, text="text", keep="id", workers=WORKERS, device=device)
    else:
        files, pool = [str(tr.fetch(name)) for name in (MODEL, TOKENIZER)], ray.data.ActorPoolStrategy(size=WORKERS)
        options: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow", "num_cpus": 1}
        scored = rows.repartition(target_num_rows_per_block=BLOCK).map_batches(
            Peer, fn_constructor_args=files, compute=pool, **options
        )
    scored.write_parquet(str(output))


def alone(number: int, device: str, data: Path, output: Path) -> None:
    """One of the independent processes, on its share of the files."""
    predictor = Predictor(FOLDER, text="text", keep="id", device=device, threads=1)
    for file in sorted(data.iterdir())[number::WORKERS]:
        pq.write_table(predictor(pq.read_table(file)), output / file.name)


def in_processes(device: str, data: Path, output: Path) -> None:
    output.mkdir()
    line = [sys.executable, "-m", "bench.scaling", "alone"]
    processes = [subprocess.Popen([*line, str(number), device, data, output]) for number in range(WORKERS)]
    if any([process.wait() for process in processes]):
        raise SystemExit("a process failed")


def embed(engine: str, folder: Path, device: str) -> float:
    """The whole job, from starting the workers to the last file."""
    data, output = folder / "in", folder / "out"
    write_sentences(data)
    tr.fetch(MODEL)
    if engine == "alone":
        milliseconds = once_ms(lambda: in_processes(device, data, output))
    else:
        with local_ray.cluster():
            # As the command does.
            ray.data.DataContext.get_current().use_datasource_v2 = False
            # A cluster that is in use has idle processes for tasks, and its actors for statistics.
            ray.data.read_parquet(str(data)).write_parquet(str(folder / "copy"))
            milliseconds = once_ms(lambda: on_ray(engine, device, data, output))
    if sorted(pq.read_table(output, columns=["id"])["id"].to_pylist()) != list(range(SENTENCES)):
        raise SystemExit("some rows are missing, or there twice")
    return milliseconds


class Classifier(nn.Module):
    def __init__(self) -> None:
        self.encoder, self.head = nn.OnnxModule(MODEL, outputs="last_hidden_state"), nn.Linear(384, 2)

    def forward(self, ids: tr.Tensor) -> tr.Tensor:
        return self.head(self.encoder(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0).mean(1))


def train_loop(config: dict[str, int]) -> float:
    net = Classifier()
    adamw = optim.AdamW(net, 5e-5)
    replica, times = Replica(net, adamw), []
    for step in range(STEPS):
        ids = np.random.default_rng(step).integers(1000, 30000, (WORKERS * BATCH, config["tokens"]))[
            replica.rank :: replica.count
        ]
        start = time.perf_counter()
        adamw.step(replica.backward(tr.loss.cross_entropy(net(tr.tensor(ids)), ids[:, 0] % 2)))
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UPS:])


def train(engine: str, folder: Path, tokens: int) -> float:
    """A step on 64 sentences, which two workers share or one has alone."""
    scaling = ray.train.ScalingConfig(
        num_workers=WORKERS if engine == "ours" else 1, placement_strategy="STRICT_SPREAD"
    )
    with local_ray.cluster():
        result: Any = Trainer(
            train_loop,
            train_loop_config={"tokens": tokens},
            scaling_config=scaling,
            run_config=ray.train.RunConfig(storage_path=str(folder)),
        ).fit()
    return float(result.return_value)


WORKLOADS = {
    "embed": partial(embed, device="cpu"),
    "embed-bf16": partial(embed, device="cpu:bf16"),
    # A batch is padded to its longest sentence, and of 64 such sentences that has about 60 tokens.
    "train": partial(train, tokens=60),
    # The most that sentence-transformers gives this model.
    "train-long": partial(train, tokens=256),
}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["alone", number, device, data, output]:
            alone(int(number), device, Path(data), Path(output))
        case [engine, workload]:
            # Ray prints to standard output, which is for the figures.
            with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
                measured = WORKLOADS[workload](engine, Path(scratch))
            report("", measured)
