"""Puts a suite's default models into a folder: SUITE FOLDER."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from . import families, layers
from .engines import ONNX, install, torch_python

RANDOM = np.random.default_rng(0)
SERVED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "onnx/model.onnx"),
}


def write_inputs(case: Path, inputs: dict[str, np.ndarray]) -> None:
    (case / "test_data_set_0").mkdir(parents=True, exist_ok=True)
    for n, (name, values) in enumerate(inputs.items()):
        onnx.save_tensor(numpy_helper.from_array(values, name), case / f"test_data_set_0/input_{n}.pb")


def classifiers(folder: Path) -> None:
    """The onnx package's image classifiers: real architectures whose weights are all one number."""
    for path in (Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"):
        case, graph = folder / path.stem.removeprefix("light_"), onnx.load(path).graph
        stored = {tensor.name for tensor in graph.initializer}
        shapes = {value.name: [size.dim_value for size in value.type.tensor_type.shape.dim] for value in graph.input}
        write_inputs(case, {name: RANDOM.random(shapes[name], np.float32) for name in shapes if name not in stored})
        shutil.copyfile(path, case / "model.onnx")


def models(folder: Path) -> None:
    classifiers(folder)
    families.write(folder)


def served(folder: Path, names: Iterable[str] = SERVED) -> None:
    from huggingface_hub import hf_hub_download

    for name in names:
        (folder / name).mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(hf_hub_download(*SERVED[name]), folder / name / "model.onnx")
        except OSError as error:
            print(f"leaving out {name}: {error}", file=sys.stderr)


def web(folder: Path) -> None:
    """Two image classifiers, and MiniLM on 128 tokens."""
    if not (folder / "resnet50/model.onnx").exists():
        install(torch_python(), [ONNX])
        subprocess.run([torch_python(), "-m", "bench.web_models", folder], check=True, stdout=sys.stderr)
    for name in ["mobilenet_v2", "resnet50"]:
        write_inputs(folder / name, {"image": RANDOM.random((1, 3, 224, 224), np.float32)})
    served(folder, ["minilm"])
    ids = RANDOM.integers(1000, 30000, (1, 128))
    write_inputs(folder / "minilm", {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})


SUITES: dict[str, Callable[[Path], None]] = {"models": models, "layers": layers.write, "gpu": models}
SUITES |= {"serving": served, "web": web}
SUITES[sys.argv[1]](Path(sys.argv[2]))
