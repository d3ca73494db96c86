"""onnx's own test runner, on the stand-in."""

import warnings
from pathlib import Path

import numpy as np
import onnx.backend.test
import pytest
from tensor_rs.onnxruntime import backend


class Runner(onnx.backend.test.BackendTest):
    @classmethod
    def assert_similar_outputs(cls, ref_outputs, outputs, *tolerances, **options):
        # The runner compares the tensors of a sequence row by row, and so fails on one that has no axes.
        if isinstance(ref_outputs, np.ndarray):
            ref_outputs, outputs = [ref_outputs], [outputs]
        super().assert_similar_outputs(ref_outputs, outputs, *tolerances, **options)


with warnings.catch_warnings(action="ignore"):
    runner = Runner(backend, __name__)
runner.include("_cpu$")
for line in (Path(__file__).parents[2] / "xtask/expected-failures.txt").read_text().splitlines():
    if line.startswith("test_"):
        runner.xfail(f"^{line.partition(':')[0]}_cpu$")

for name, cases in runner.test_cases.items():
    for on_gpu in [case for case in vars(cases) if case.endswith("_cuda")]:
        delattr(cases, on_gpu)
    globals()[name] = pytest.mark.slow(cases) if "RealModel" in name else cases
del cases


@pytest.fixture(autouse=True)
def own_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ONNX_HOME", str(tmp_path_factory.getbasetemp()))
