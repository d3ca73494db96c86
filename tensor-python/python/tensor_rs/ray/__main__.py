"""Scores Parquet files with a model on Ray, and writes a folder of Parquet files."""

import argparse
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
import ray.data
from ray.exceptions import RayError

from .. import _native
from ._job import predict
from ._predictor import ON_ERROR, BadRowError, Predictor

DEVICES = {"f32": "cpu", "bf16": "cpu:bf16"}


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def binding(text: str) -> tuple[str, list[str]]:
    name, columns = text.split("=", 1)
    return name, columns.split(",")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tensor_rs.ray", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="an ONNX file or a model's folder, which may be an hf: name")
    add("data", metavar="DATA", nargs="+", help="Parquet files or folders of them, which may be URLs such as s3://")
    add("-o", "--output", metavar="OUT", required=True, help="the folder to write, which must be new or empty")
    add("--text", metavar="COLUMN", help="embed or classify this column, by the tokenizer beside the model")
    add("--input", metavar="INPUT=COLUMN[,COLUMN...]", type=binding, action="append", help="the columns of an input")
    add("--keep", metavar="COLUMN", action="append", default=[], help="copy this column to the results")
    add("--batch-size", metavar="N", type=count, help="the most rows of one run [default: 32, or 1,024 of features]")
    add("--on-error", choices=ON_ERROR, default="stop", help="what a bad row does [default: stop]")
    add("--address", help="the cluster's [default: $RAY_ADDRESS, or a Ray on this machine]")
    add("--workers", metavar="N", type=count, help="how many actors score [default: as many as there are cores for]")
    add("--threads", metavar="N", type=count, default=1, help="the cores of each worker [default: 1]")
    add("--precision", choices=DEVICES, default="f32", help="the arithmetic of products [default: f32]")
    add("--store", metavar="DIR", help="a folder on each machine in which its workers share the weights")
    return parser.parse_args()


@contextmanager
def drafted(output: str) -> Iterator[str]:
    """A folder to write to, which becomes `output` when it is complete. Object stores cannot rename, and have none."""
    if "://" in output:
        yield output
        return
    target = Path(output).absolute()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{output} exists already: name a new folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    holder = tempfile.mkdtemp(prefix=f".{target.name}-", dir=target.parent)
    try:
        yield str(Path(holder, "draft"))
        if not Path(holder, "draft").exists():
            Path(holder, "draft").mkdir()
        Path(holder, "draft").replace(target)
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def connect(address: str | None) -> None:
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    # Reading and writing take little beside the model's work, so on one machine their slot needs no core of its own.
    own: dict[str, Any] = {"num_cpus": _native.get_num_threads() + 1, "include_dashboard": False}
    ray.init(address, logging_level=logging.WARNING, **(own if address == "local" else {}))
    # The newer reader first starts eight processes to look at the files, which takes longer than many a job.
    ray.data.DataContext.get_current().use_datasource_v2 = False


def worker_count(asked: int | None, threads: int) -> int:
    """As many as were asked for, or as fit. Ray would wait for ever if they left no slot for reading and writing."""
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    room = min(sum(own // threads for own in cores), (sum(cores) - 1) // threads)
    if room < (asked or 1):
        raise ValueError(f"there is room for {max(room, 0)} workers of {threads} threads, beside one slot for reading")
    return asked or room


def run(args: argparse.Namespace) -> None:
    options: dict[str, Any] = {name: getattr(args, name) for name in ["text", "keep", "batch_size", "on_error"]}
    options |= {"inputs": dict(args.input or []), "device": DEVICES[args.precision]}
    with drafted(args.output) as draft:
        # A mistake shows here at once, and not as the death of an actor.
        predictor = Predictor(args.model, **options)
        connect(args.address)
        workers = worker_count(args.workers, args.threads)
        data = ray.data.read_parquet([name if "://" in name else str(Path(name).absolute()) for name in args.data])
        predictor(data.schema().base_schema.empty_table())
        del predictor
        scored = predict(data, args.model, workers=workers, threads=args.threads, store=args.store, **options)
        scored.write_parquet(draft, mode=ray.data.SaveMode.ERROR)


def main() -> None:
    try:
        run(arguments())
    except (OSError, ValueError, NotImplementedError, RayError) as error:
        # An error of Ray's holds the worker's whole traceback, of which a bad row's own line is enough.
        bad_row = re.search(f"{BadRowError.__name__}: (.*)", str(error))
        sys.exit(f"error: {bad_row[1] if bad_row else error}")


if __name__ == "__main__":
    main()
