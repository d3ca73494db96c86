"""Scores Parquet files with a model on Ray, and writes a folder of Parquet files."""

import argparse
import logging
import math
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

from ._job import BLOCK_ROWS, predict
from ._predictor import ON_ERROR, BadRowError, Predictor

# Reading and writing take little beside the model's work, so they ask for no core, and the workers can have them all.
NO_CORE = 0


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
    add("--batch-size", metavar="N", type=count, default=32, help="the most rows of one run [default: 32]")
    add("--on-error", choices=ON_ERROR, default="stop", help="what a bad row does [default: stop]")
    add("--address", help="the cluster's [default: $RAY_ADDRESS, or a Ray on this machine]")
    add("--workers", metavar="N", type=count, help="how many actors score [default: as many as there are cores for]")
    add("--threads", metavar="N", type=count, default=1, help="the cores of each worker [default: 1]")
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


def run(args: argparse.Namespace) -> None:
    options: dict[str, Any] = {name: getattr(args, name) for name in ["text", "keep", "batch_size", "on_error"]}
    options["inputs"] = dict(args.input or [])
    with drafted(args.output) as draft:
        # A mistake shows here at once, and not as the death of an actor.
        predictor = Predictor(args.model, **options)
        ray.init(args.address, include_dashboard=False, logging_level=logging.WARNING)
        room = sum(int(node["Resources"].get("CPU", 0) // args.threads) for node in ray.nodes() if node["Alive"])
        if not (workers := args.workers or room):
            raise ValueError(f"no machine has {args.threads} cores for a worker")
        files = [name if "://" in name else str(Path(name).absolute()) for name in args.data]
        outline = ray.data.read_parquet(files)
        rows = outline.count()
        predictor(outline.schema().base_schema.empty_table())
        del predictor
        blocks = max(math.ceil(rows / BLOCK_ROWS), min(rows, workers), 1)
        data = ray.data.read_parquet(files, override_num_blocks=blocks, num_cpus=NO_CORE, concurrency=workers)
        scored = predict(data, args.model, workers=workers, threads=args.threads, store=args.store, **options)
        scored.write_parquet(
            draft, ray_remote_args={"num_cpus": NO_CORE}, concurrency=workers, mode=ray.data.SaveMode.ERROR
        )


def main() -> None:
    try:
        run(arguments())
    except (OSError, ValueError, NotImplementedError, RayError) as error:
        # An error of Ray's holds the worker's whole traceback, of which a bad row's own line is enough.
        bad_row = re.search(f"{BadRowError.__name__}: (.*)", str(error))
        sys.exit(f"error: {bad_row[1] if bad_row else error}")


if __name__ == "__main__":
    main()
