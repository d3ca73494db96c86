"""Prints docs/operators.md from the operator table, the suite's results and the onnx package's schemas."""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from onnx.defs import OpSchema

Key = tuple[str, str]

HEAD = """\
# Operators

`cargo xtask docs` generates this page from the operator table, the schemas of onnx {version} and a run of its
conformance suite, where {passed} of {total} cases pass on the `cpu` backend.

- Every operator runs on every backend: it is lowered to core's ops, and what a backend lacks runs on the host.
- **Opsets** are those in which the operator is accepted.
- **Types** are those that the newest schema allows for the first input: `f`, `i`, `u` and `c` with a width in bits
  are floats, signed and unsigned integers, and complex numbers.
- **Cases** counts the conformance cases that contain the operator, as passed/all.
- **Versions** lists the opsets that redefine the operator, with the attributes (`@`), inputs and outputs that each
  adds or removes. `types` marks a change of types, and a bare number a change of meaning or wording alone.
- **Unset attributes** are those that no conformance case sets.
"""

TAIL = """
## Left out

The error for a file with one of these says what it is.

| File or operators | What it is | Use instead |
|---|---|---|
| `.ort` files | ONNX Runtime's own format | The `.onnx` file that it was made from |
| `com.microsoft.nchwc` | A graph that was laid out for one processor | The original, or one saved at `ORT_ENABLE_EXTENDED` |
| BeamSearch, GreedySearch, Sampling, WhisperBeamSearch | A generation loop around a model | The encoder and the decoder inside it |
| EPContext, Snpe | A model that was compiled for one accelerator | The file that it was compiled from |
| PagedAttention and its kin | A file for onnxruntime-genai's batching engine on CUDA | One built without paged attention |
| PackedAttention, RemovePadding, QOrdered and their kin | Layouts for CUDA | The file from before that step |

Operators of `com.microsoft` that no published tool writes, such as AttnLSTM, are left out too. So are these forms: MoE's sparse
mixer, experts in 4-bit or 8-bit floats, `state_window` and `cu_seqlens`.
"""

SHORT_TYPES = {"float": "f32", "double": "f64", "float16": "f16", "bfloat16": "bf16"}


@dataclass
class Coverage:
    outcomes: Counter[bool] = field(default_factory=Counter)
    attributes: set[str] = field(default_factory=set)


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def measure(suite: Path, passed: dict[str, bool]) -> dict[Key, Coverage]:
    coverage: dict[Key, Coverage] = defaultdict(Coverage)
    for name, outcome in passed.items():
        nodes = list(all_nodes(onnx.load(suite / name / "model.onnx").graph.node))
        for key in {(node.domain, node.op_type) for node in nodes}:
            coverage[key].outcomes[outcome] += 1
        for node in nodes:
            coverage[node.domain, node.op_type].attributes.update(attribute.name for attribute in node.attribute)
    return coverage


def short_type(name: str) -> str:
    if not name.startswith("tensor("):
        return name.partition("(")[0]
    element = name.removeprefix("tensor(").removesuffix(")")
    if element[:6] in ("float8", "float6", "float4"):
        return "f" + element[5]
    return SHORT_TYPES.get(element, element.replace("uint", "u").replace("int", "i").replace("complex", "c"))


def types(schema: OpSchema) -> str:
    names = {short_type(name) for name in [*schema.inputs, *schema.outputs][0].types}
    return " ".join(sorted(names, key=lambda name: (not name[-1].isdigit(), name[0], len(name), name)))


def signature(schema: OpSchema) -> set[str]:
    return {f"@{name}" for name in schema.attributes} | {value.name for value in [*schema.inputs, *schema.outputs]}


def change(old: OpSchema, new: OpSchema) -> str:
    notes = [f"+`{name}`" for name in sorted(signature(new) - signature(old))]
    notes += [f"-`{name}`" for name in sorted(signature(old) - signature(new))]
    before, after = ([set(constraint.allowed_type_strs) for constraint in s.type_constraints] for s in (old, new))
    notes += ["types"] * (before != after) + ["deprecated"] * new.deprecated
    return f"{new.since_version} ({' '.join(notes)})" if notes else str(new.since_version)


def opsets(ranges: list[tuple[int, int | None]]) -> str:
    merged: list[tuple[int, int | None]] = []
    for first, last in sorted(ranges, key=lambda span: span[0]):
        if merged and merged[-1][1] == first - 1:
            first = merged.pop()[0]
        merged.append((first, last))
    return ", ".join(f"{first}+" if last is None else f"{first}-{last}" for first, last in merged)


def row(name: str, ranges: list[tuple[int, int | None]], schemas: list[OpSchema], coverage: Coverage) -> str:
    versions = [str(schema.since_version) for schema in schemas[:1]] + list(map(change, schemas, schemas[1:]))
    unset = sorted({name for schema in schemas for name in schema.attributes} - coverage.attributes)
    cells = [
        name,
        opsets(ranges) or "none",
        types(schemas[-1]) if schemas else "",
        f"{coverage.outcomes[True]}/{coverage.outcomes.total()}",
        ", ".join(versions),
        " ".join(f"`{name}`" for name in unset),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("operators", type=Path, help="from `tensor operators --json`")
    parser.add_argument("results", type=Path, help="from `tensor test --report`")
    args = parser.parse_args()
    passed = json.loads(args.results.read_text())
    coverage = measure(args.suite, passed)
    ranges: dict[Key, list[tuple[int, int | None]]] = defaultdict(list)
    for entry in json.loads(args.operators.read_text()):
        ranges[entry["domain"], entry["name"]].append((entry["first"], entry["last"]))
    schemas: dict[Key, list[OpSchema]] = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        schemas[schema.domain, schema.name].append(schema)

    print(HEAD.format(version=onnx.__version__, passed=sum(passed.values()), total=len(passed)), end="")
    domain = None
    for key in sorted(ranges.keys() | schemas.keys()):
        if key[0] != domain:
            domain = key[0]
            print(f"\n## {domain or 'ai.onnx'}\n")
            print("| Operator | Opsets | Types | Cases | Versions | Unset attributes |\n|---|---|---|---|---|---|")
        print(row(key[1], ranges[key], schemas[key], coverage[key]))
    print(TAIL, end="")


if __name__ == "__main__":
    main()
