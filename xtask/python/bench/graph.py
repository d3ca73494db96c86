"""Building an ONNX case node by node, with seeded random weights and inputs."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSETS = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 3}

# A value of the graph by its name, a constant, or an optional input that is left out.
Operand = str | np.ndarray | np.generic | None


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


class Graph:
    def __init__(self, opset: int = OPSETS[""]) -> None:
        self.random = np.random.default_rng(0)
        self.opsets = OPSETS | {"": opset}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.feed: dict[str, np.ndarray] = {}

    def values(self, *shape: int, dtype: Any = np.float32, low: float = -1, high: float = 1) -> np.ndarray:
        """Uniform numbers. As an operand they are a constant."""
        drawn = self.random.uniform(low, high, shape)
        return drawn > 0 if dtype is bool else drawn.astype(dtype)

    def weights(self, *shape: int, dtype: Any = np.float32) -> np.ndarray:
        """Weights whose first axis counts outputs, at a scale that keeps a deep network's values near 1."""
        bound = (3 / np.prod(shape[1:])) ** 0.5
        return self.values(*shape, dtype=dtype, low=-bound, high=bound)

    def given(self, values: np.ndarray) -> str:
        """An input of the model."""
        self.feed[name := f"input{len(self.feed)}"] = values
        return name

    def input(self, *shape: int, **options: Any) -> str:
        return self.given(self.values(*shape, **options))

    def indices(self, *shape: int, below: int) -> str:
        return self.input(*shape, dtype=np.int64, low=0, high=below)

    def name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        self.constants.append(numpy_helper.from_array(np.asarray(operand), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def many(self, count: int, op: str, *operands: Operand, **attributes: Any) -> list[str]:
        """A node with so many outputs. An operator of another domain is written as `domain:name`."""
        domain, _, op = op.rpartition(":")
        outputs = [f"value{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(op, [*map(self.name_of, operands)], outputs, domain=domain, **attributes))
        return outputs

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> str:
        return self.many(1, op, *operands, **attributes)[0]

    def save(self, case: Path, outputs: str | list[str]) -> None:
        (data := case / "test_data_set_0").mkdir(parents=True, exist_ok=True)
        inputs = []
        for index, (name, values) in enumerate(self.feed.items()):
            onnx.save_tensor(tensor := numpy_helper.from_array(values, name), data / f"input_{index}.pb")
            inputs.append(helper.make_tensor_value_info(name, tensor.data_type, values.shape))
        results = [*map(helper.make_empty_tensor_value_info, [outputs] if isinstance(outputs, str) else outputs)]
        graph = helper.make_graph(self.nodes, case.name, inputs, results, self.constants)
        domains = {"", *(node.domain for node in self.nodes)}
        opsets = [helper.make_opsetid(domain, self.opsets[domain]) for domain in sorted(domains)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), case / "model.onnx")
