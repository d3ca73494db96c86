"""Writes the conformance cases of the installed onnx package into a folder."""

import argparse
import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase


def to_message(value: Any, declared: onnx.ValueInfoProto) -> Any:
    """The protobuf form of a value, of the kind that the graph declares for it."""
    if isinstance(value, onnx.TensorProto):
        return value
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, declared.name)
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, declared.name)
    if declared.type.HasField("map_type"):
        return numpy_helper.from_dict(value, declared.name)
    return numpy_helper.from_array(np.asarray(value), declared.name)


def write_values(folder: Path, prefix: str, values: Any, declared: Any) -> None:
    for position, value in enumerate(values):
        message = to_message(value, declared[position])
        (folder / f"{prefix}_{position}.pb").write_bytes(message.SerializeToString())


def write_case(folder: Path, case: TestCase) -> None:
    assert case.model is not None and case.data_sets is not None
    folder.mkdir(exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(exist_ok=True)
        write_values(data_set, "input", inputs, case.model.graph.input)
        write_values(data_set, "output", outputs, case.model.graph.output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    # The package ships a few cases as files, and the rest as code that overflows on purpose.
    shutil.copytree(Path(onnx.__file__).parent / "backend" / "test" / "data" / "simple", folder)
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        write_case(folder / case.name, case)


if __name__ == "__main__":
    main()
