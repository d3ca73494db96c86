"""Published packages, unchanged, on the real onnxruntime and on the stand-in."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensor_rs

slow = pytest.mark.slow


def with_pytorch(folder):
    """The interpreter that has PyTorch, and an environment in which it finds this package."""
    (folder / "path").mkdir()
    (folder / "path/tensor_rs").symlink_to(Path(tensor_rs.__file__).parent)
    root = Path(os.environ["TORCH_ENVIRONMENT"])
    return root / "bin/python", os.environ | {"PYTHONPATH": str(folder / "path"), "LD_LIBRARY_PATH": str(root / "lib")}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "client", ["embed", "pipeline", pytest.param("speak", marks=slow), pytest.param("transform", marks=slow)]
)
def test_a_client_gives_onnxruntimes_results(client, tmp_path):
    python, environment = with_pytorch(tmp_path) if client == "transform" else (sys.executable, None)
    for name, options, is_real in [("real", [], "True"), ("ours", ["-m", "tensor_rs.onnxruntime"], "False")]:
        command = [python, *options, Path(__file__).with_name("clients") / "run.py", client, f"{name}.npy"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 and done.stdout.split()[-1] == is_real, done.stderr
    real, ours = (np.load(tmp_path / f"{name}.npy") for name in ["real", "ours"])
    assert real.shape == ours.shape and np.linalg.norm(ours - real) <= (
        1e-3 if client == "speak" else 1e-5
    ) * np.linalg.norm(real)
    if client == "transform":
        assert (ours[8:] == real[8:]).all()
