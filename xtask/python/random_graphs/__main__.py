"""Writes random graphs as test cases. A case depends on its seed alone, and is named after it."""

import argparse
import json
import warnings
from pathlib import Path

import onnx
from onnx import numpy_helper

from . import steps_layout, steps_math, steps_patterns
from .graph import DATA_SETS, Graph
from .oracle import Rejected

STEPS = steps_math.STEPS + steps_layout.STEPS + steps_patterns.STEPS


def grow(seed: int) -> Graph:
    graph = Graph(seed)
    wanted = graph.rng.randint(2, 14)
    while len(graph.nodes) < wanted:
        try:
            graph.rng.choice(STEPS)(graph)
        except Rejected:
            continue
    return graph


def write_case(folder: Path, graph: Graph) -> None:
    model, inputs, outputs = graph.finish()
    for k in range(DATA_SETS):
        data_set = folder / f"test_data_set_{k}"
        data_set.mkdir(parents=True, exist_ok=True)
        for prefix, values in (("input", inputs), ("output", outputs)):
            for n, value in enumerate(values):
                onnx.save_tensor(numpy_helper.from_array(value.arrays[k], value.name), data_set / f"{prefix}_{n}.pb")
    onnx.save(model, folder / "model.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, required=True, help="the first graph's seed")
    parser.add_argument("--count", type=int, required=True)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for seed in range(args.seed, args.seed + args.count):
        write_case(args.folder / f"seed_{seed:06}", grow(seed))
    (args.folder / "data.json").write_text(json.dumps({"rtol": 1e-3, "atol": 2e-4}))


if __name__ == "__main__":
    main()
