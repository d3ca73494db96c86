"""Times models with `tensor bench` and with ONNX Runtime, on the same inputs."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

# The two sides take turns, and each keeps its best round, so that a busy moment counts against neither.
ROUNDS = 3
SECONDS_PER_ROUND = 0.5

# (rows, inner, columns): a decoder's step, a transformer's two kinds of layer, and squares from small to large.
PRODUCTS = [(1, 768, 3072), (128, 768, 768), (128, 768, 3072), (64, 64, 64), (256, 256, 256), (1024, 1024, 1024)]


def write_case(folder: Path, model: onnx.ModelProto) -> Path:
    """Stores a model whose inputs are floats of fixed shapes, with random values for them."""
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    stored = {tensor.name for tensor in model.graph.initializer}
    for n, declared in enumerate(value for value in model.graph.input if value.name not in stored):
        values = np.random.default_rng(n).random([size.dim_value for size in declared.type.tensor_type.shape.dim])
        tensor = numpy_helper.from_array(values.astype(np.float32), declared.name)
        onnx.save_tensor(tensor, folder / "test_data_set_0" / f"input_{n}.pb")
    return folder


def classifiers(scratch: Path) -> Iterator[Path]:
    """Real architectures whose weights are all one number, which keeps their files small."""
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx")):
        yield write_case(scratch / path.stem.removeprefix("light_"), onnx.load(path))


def products(scratch: Path) -> Iterator[Path]:
    for rows, inner, columns in PRODUCTS:
        graph = helper.make_graph(
            [helper.make_node("MatMul", ["x", "w"], ["y"])],
            "product",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [rows, inner])],
            [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [rows, columns])],
            [numpy_helper.from_array(np.random.default_rng(0).random((inner, columns), np.float32), "w")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=10)
        yield write_case(scratch / f"{rows}x{inner}x{columns}", model)


def time_onnxruntime(case: Path, threads: int) -> tuple[float, int]:
    """The median milliseconds of a warm run, and how many runs fitted into a round."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(case / "model.onnx", options)
    tensors = [onnx.load_tensor(path) for path in (case / "test_data_set_0").glob("input_*.pb")]
    feed = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    session.run(None, feed)
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS_PER_ROUND
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times), len(times)


def time_ours(binary: Path, case: Path, threads: int, runs: int) -> float:
    flags = [f"--inputs={case / 'test_data_set_0'}", f"--threads={threads}", f"--runs={runs}", "--json"]
    return float(json.loads(subprocess.check_output([binary, "bench", case / "model.onnx", *flags]))["median_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("workloads", choices=["models", "gemm"])
    parser.add_argument("--dir", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.dir:
            cases = sorted(path.parent for path in args.dir.glob("**/model.onnx"))
        else:
            cases = list((classifiers if args.workloads == "models" else products)(Path(scratch)))
        if not cases:
            raise SystemExit(f"no case in {args.dir}")
        if not args.json:
            print(f"{'median ms':24}{'ours':>10}{'onnxruntime':>13}{'speed-up':>10}")
        for case in cases:
            ours = peer = float("inf")
            for _ in range(ROUNDS):
                median, runs = time_onnxruntime(case, args.threads)
                ours, peer = min(ours, time_ours(args.binary, case, args.threads, runs)), min(peer, median)
            report = json.dumps({"name": case.name, "ours_ms": ours, "peers": {"onnxruntime": peer}})
            print(report if args.json else f"{case.name:24}{ours:10.3f}{peer:13.3f}{peer / ours:9.2f}x", flush=True)


if __name__ == "__main__":
    main()
