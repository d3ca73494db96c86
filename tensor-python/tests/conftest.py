import subprocess
import sys
import textwrap
from pathlib import Path

import onnx
import pytest

sys.path.append(str(Path(__file__).parents[2] / "xtask/python"))
import local_ray  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run what takes long, or needs PyTorch")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes long, or needs a release build or PyTorch")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        items[:] = [item for item in items if "slow" not in item.keywords]


@pytest.fixture
def model():
    """The bytes of a model, from its graph in ONNX's textual syntax."""

    def parse(graph, header=""):
        imports = 'opset_import: ["" : 21, "ai.onnx.ml" : 3]'
        return onnx.parser.parse_model(f"<ir_version: 10, {imports} {header}> {graph}").SerializeToString()

    return parse


@pytest.fixture
def python(tmp_path):
    """Runs a program in a process of its own, and gives what it printed."""

    def run(program, *options):
        (tmp_path / "program.py").write_text(textwrap.dedent(program))
        command = [sys.executable, *options, "program.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture(scope="session")
def cluster():
    """The address of a Ray cluster of two nodes, to which this process is connected."""
    with local_ray.cluster() as address:
        yield address
