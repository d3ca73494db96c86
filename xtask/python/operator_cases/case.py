"""One node with its inputs, and writing it as a test case."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

MS, ML = "com.microsoft", "ai.onnx.ml"
DEFAULT_OPSETS = {"": 22, MS: 1, ML: 3}

rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape).astype(np.float32)


def uniform(low: float, high: float, *shape: int) -> np.ndarray:
    return np.asarray(rng.uniform(low, high, shape), np.float32)


def codes(dtype: Any, *shape: int) -> np.ndarray:
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape), dtype)


def floats(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def ints(values: Any, dtype: Any = np.int64) -> np.ndarray:
    return np.array(values, dtype)


def texts(values: Any) -> np.ndarray:
    return np.array(values, object)


@dataclass
class Case:
    op: str
    inputs: list[np.ndarray | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""
    opset: int | None = None
    # The positions of the outputs to compare.
    outputs: tuple[int, ...] = (0,)
    # Whether onnx's reference evaluator gives the expected values, for what ONNX Runtime lacks.
    use_reference: bool = False
    atol: float = 2e-5
    # The expected values, for what neither of those two runs on a CPU.
    results: list[np.ndarray] | None = None

    def feed(self) -> dict[str, np.ndarray]:
        return {f"x{n}": value for n, value in enumerate(self.inputs) if value is not None}

    def model(self, form: str) -> onnx.ModelProto:
        """No input varies in the form `constant`, the first in `layer`, and all in `dynamic`, with unknown sizes."""
        feed = self.feed()
        names = [f"x{n}" if value is not None else "" for n, value in enumerate(self.inputs)]
        results = [f"y{n}" if n in self.outputs else "" for n in range(max(self.outputs) + 1)]
        node = helper.make_node(self.op, names, results, domain=self.domain, **self.attributes)
        inputs, constants = [], []
        for name, value in feed.items():
            if form == "constant" or (form == "layer" and name != "x0"):
                constants.append(numpy_helper.from_array(value, name))
            else:
                shape = [None] * value.ndim if form == "dynamic" else list(value.shape)
                inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape))
        outputs = [helper.make_empty_tensor_value_info(name) for name in results if name]
        opsets = {"": DEFAULT_OPSETS[""], self.domain: self.opset or DEFAULT_OPSETS[self.domain]}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        graph = helper.make_graph([node], self.op, inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def expected(self) -> list[np.ndarray]:
        if self.results is not None:
            return self.results
        # Narrow types cannot be fed to ONNX Runtime from Python, but it reads them as constants.
        model = self.model("layer" if self.feed()["x0"].dtype.kind != "V" else "constant")
        feed = {info.name: self.feed()[info.name] for info in model.graph.input}
        if self.use_reference:
            return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)

    def write(self, folder: Path, number: int) -> None:
        feed, expected = self.feed(), self.expected()
        for form in ("layer", "dynamic"):
            case, model = folder / f"{self.op}_{number:03}_{form}", self.model(form)
            data = case / "test_data_set_0"
            data.mkdir(parents=True, exist_ok=True)
            onnx.save(model, case / "model.onnx")
            (case / "data.json").write_text(json.dumps({"rtol": 1e-3, "atol": self.atol}))
            for n, info in enumerate(model.graph.input):
                onnx.save_tensor(numpy_helper.from_array(feed[info.name], info.name), data / f"input_{n}.pb")
            for n, value in enumerate(expected):
                onnx.save_tensor(numpy_helper.from_array(np.asarray(value)), data / f"output_{n}.pb")
