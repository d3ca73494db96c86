"""Puts a suite's default models into a folder: SUITE FOLDER."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

SERVED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "onnx/model.onnx"),
}


def classifiers(folder: Path) -> None:
    """The onnx package's image classifiers: real architectures whose weights are all one number."""
    for path in (Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"):
        data, graph = folder / path.stem.removeprefix("light_") / "test_data_set_0", onnx.load(path).graph
        data.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, data.parent / "model.onnx")
        stored = {tensor.name for tensor in graph.initializer}
        for n, declared in enumerate(value for value in graph.input if value.name not in stored):
            shape = [size.dim_value for size in declared.type.tensor_type.shape.dim]
            values = np.random.default_rng(n).random(shape, np.float32)
            onnx.save_tensor(numpy_helper.from_array(values, declared.name), data / f"input_{n}.pb")


def served(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    for name, (repository, file) in SERVED.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(hf_hub_download(repository, file), folder / name / "model.onnx")
        except OSError as error:
            print(f"leaving out {name}: {error}", file=sys.stderr)


{"models": classifiers, "serving": served}[sys.argv[1]](Path(sys.argv[2]))
