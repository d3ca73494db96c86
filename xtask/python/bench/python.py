"""Times an engine from Python: ENGINE, for the costs of a call and of importing, or ENGINE CASE THREADS."""

import importlib
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .timing import median_ms, report

PACKAGES = {"ours": "tensor_rs.onnxruntime", "onnxruntime": "onnxruntime"}
HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
TINY_CALLS = 1000
# Each takes some milliseconds.
SHARED_CALLS = 40


def session(package: Any, model: Path | bytes, threads: int) -> Any:
    options = package.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return package.InferenceSession(model, options)


def parsed(graph: str) -> bytes:
    return onnx.parser.parse_model(HEADER + graph).SerializeToString()


def import_ms(name: str) -> float:
    """NumPy is counted too, since a program needs it."""
    program = f"import time; start = time.perf_counter(); import numpy, {name}; print(time.perf_counter() - start)"
    return 1e3 * statistics.median(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(7))


def costs(package: Any) -> None:
    tiny = session(package, parsed("g (float[1, 4] x) => (float[1, 4] y) { y = Add (x, x) }"), 1)
    feed = {"x": np.ones((1, 4), np.float32)}
    report("a tiny model", median_ms(lambda: [tiny.run(None, feed) for _ in range(TINY_CALLS)]) / TINY_CALLS)

    product = session(package, parsed("g (float[n, n] x) => (float[n, n] y) { y = MatMul (x, x) }"), 1)
    feeds = [{"x": np.ones((384, 384), np.float32)}] * SHARED_CALLS
    for callers in [1, 2]:
        with ThreadPoolExecutor(callers) as pool:
            time = median_ms(lambda: list(pool.map(lambda own: product.run(None, own), feeds)))
            report(f"a product, from {callers} Python threads", time / SHARED_CALLS)
    report("importing", import_ms(package.__name__))


def case(package: Any, folder: Path, threads: int) -> None:
    tensors = map(onnx.load_tensor, folder.glob("test_data_set_0/input_*.pb"))
    feed = {tensor.name: numpy_helper.to_array(tensor).copy() for tensor in tensors}
    loaded = session(package, folder / "model.onnx", threads)
    report("", median_ms(lambda: loaded.run(None, feed)))


if __name__ == "__main__":
    engine = importlib.import_module(PACKAGES[sys.argv[1]])
    case(engine, Path(sys.argv[2]), int(sys.argv[3])) if sys.argv[2:] else costs(engine)
