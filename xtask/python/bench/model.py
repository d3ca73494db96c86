"""Times one case on ONNX Runtime or OpenVINO: ENGINE CASE THREADS."""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

from .timing import median_ms


def onnxruntime_session(model: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options)


def load(engine: str, model: Path, threads: int) -> Callable[[dict], object]:
    if engine == "onnxruntime":
        session = onnxruntime_session(model, threads)
        return lambda feed: session.run(None, feed)
    import openvino

    # Left alone, it computes in bf16 where the processor can.
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(str(model), "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)


def main(engine: str, case: Path, threads: int) -> None:
    importlib.import_module(engine)
    tensors = map(onnx.load_tensor, case.glob("test_data_set_0/input_*.pb"))
    feed = {tensor.name: numpy_helper.to_array(tensor).copy() for tensor in tensors}
    # The interpreter and its libraries are not charged to the peer.
    baseline = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    run = load(engine, case / "model.onnx", threads)
    run(feed)
    first = 1e3 * (time.perf_counter() - start)
    print(json.dumps({"first_result_ms": first, "median_ms": median_ms(lambda: run(feed)), "baseline_rss": baseline}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
