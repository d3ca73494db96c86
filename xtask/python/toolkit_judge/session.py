"""What every trial needs: the cases, one `tensor` process for all its commands, and a tally."""

import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

onnxruntime.set_default_logger_severity(4)


@dataclass
class Answer:
    ok: bool
    text: str


class Session:
    def __init__(self, binary: Path, cases: list[Path], scratch: Path) -> None:
        self.process = subprocess.Popen([binary, "batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.cases, self.scratch = cases, scratch
        self.counts: Counter[str] = Counter()
        self.failures = 0

    def tensor(self, *arguments: object) -> Answer:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([str(argument) for argument in arguments]), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if answer["status"] > 1:
            self.fail(" ".join(map(str, arguments)), answer["error"])
        return Answer(answer["status"] == 0, answer["stdout"] + answer["error"])

    def fail(self, name: object, reason: object) -> None:
        self.failures += 1
        print(f"FAIL {name}: {' '.join(str(reason).split())[:400]}", flush=True)

    def expect(self, holds: bool, what: str, name: object, reason: object) -> bool:
        """Counts `what` if it holds, and else fails."""
        if holds:
            self.counts[what] += 1
        else:
            self.fail(name, f"not {what}: {reason}")
        return holds

    def variant(self, case: Path) -> Path:
        """The path for a changed model, in a case that has the data sets of `case`."""
        folder = self.scratch / "case"
        folder.mkdir(exist_ok=True)
        for old in folder.iterdir():
            old.unlink()
        for entry in case.iterdir():
            if entry.name == "data.json" or entry.is_dir():
                (folder / entry.name).symlink_to(entry.resolve())
        return folder / "model.onnx"

    def expect_sound(self, case: Path, model: Path, what: str, name: object) -> None:
        """A changed model must pass onnx's checker and give the expected outputs, if the original does."""
        if (complaint := objection(model)) and not objection(case / "model.onnx"):
            self.expect(False, f"{what} and valid", name, complaint)
        elif (run := self.tensor("test", model.parent)).ok or self.tensor("test", case).ok:
            self.expect(run.ok, f"{what}, valid and right", name, run.text)
            verdict = is_right_in_runtime(model)
            if verdict or (verdict is False and is_right_in_runtime(case / "model.onnx")):
                self.expect(verdict, f"{what}, and right in ONNX Runtime too", name, "only the original is")
        else:
            self.counts[f"{what} and valid, where the original misses its outputs too"] += 1


def objection(model: Path | onnx.ModelProto) -> str:
    """What the full check says; nothing for a valid model."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except Exception as error:
        return str(error) or repr(error)
    return ""


def read_values(folder: Path, prefix: str, declared: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for position, value in enumerate(declared):
        path = folder / f"{prefix}_{position}.pb"
        if not path.exists():
            continue
        if value.type.HasField("sequence_type"):
            values[value.name] = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        elif value.type.HasField("optional_type"):
            values[value.name] = numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
        else:
            tensor = onnx.load_tensor(path)
            values[tensor.name if prefix == "input" and tensor.name else value.name] = numpy_helper.to_array(tensor)
    return values


def feed(data_set: Path, model: onnx.ModelProto) -> dict[str, Any]:
    stored = {tensor.name for tensor in model.graph.initializer}
    return read_values(data_set, "input", [value for value in model.graph.input if value.name not in stored])


def runtime(model: Path | bytes, optimise: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def is_right_in_runtime(path: Path) -> bool | None:
    """Whether ONNX Runtime gives the first data set's outputs, roughly; None if it cannot run the model."""
    model, data_set = onnx.load(path, load_external_data=False), path.with_name("test_data_set_0")
    try:
        expected = read_values(data_set, "output", model.graph.output)
        outputs = runtime(path, optimise=False).run(list(expected), feed(data_set, model))
        pairs = [(np.float64(got), np.float64(want)) for got, want in zip(outputs, expected.values(), strict=True)]
    except Exception:
        return None
    return all(got.shape == want.shape and np.allclose(got, want, 1e-2, 1e-2, equal_nan=True) for got, want in pairs)
