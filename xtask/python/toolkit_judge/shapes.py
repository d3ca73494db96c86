"""`tensor shapes` never contradicts a real value, and resolves as many sizes as onnx.shape_inference."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .mutations import graphs
from .session import Session, feed, read_values, runtime

FUNCTIONS: dict[str, Any] = {
    "div": lambda a, b: a // b if b else 0,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
    "min": min,
    "max": max,
}


def tensor_type(ty: onnx.TypeProto) -> Any:
    kind = ty.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return tensor_type(getattr(ty, kind).elem_type)
    return ty.tensor_type


def declarations(model: onnx.ModelProto) -> dict[tuple[int, str], Any]:
    found: dict[tuple[int, str], Any] = {}
    for number, graph in enumerate(graphs(model.graph)):
        computed = {name for node in graph.node for name in node.output}
        found |= {
            (number, v.name): tensor_type(v.type) for v in [*graph.value_info, *graph.output] if v.name in computed
        }
    return found


def score(ty: Any, loose: set[str]) -> tuple[int, int, int]:
    """Whether the element type is known, the sizes that are numbers, and those that are numbers or meaningful names."""
    numbers = sum(dim.HasField("dim_value") for dim in ty.shape.dim)
    names = sum(dim.dim_param not in {"", *loose} and not dim.dim_param.startswith("unk__") for dim in ty.shape.dim)
    return int(ty.elem_type != 0), numbers, numbers + names


def contradiction(ty: Any, value: Any, sizes: dict[str, int]) -> str:
    """Named sizes must agree with `sizes`, which learns each new one. A formula in known names is worked out."""
    if isinstance(value, list):
        return "".join(contradiction(ty, item, sizes) for item in value)
    if not isinstance(value, np.ndarray):
        return ""
    if ty.elem_type not in (0, onnx.helper.np_dtype_to_tensor_dtype(value.dtype)):
        return f"type {ty.elem_type} for {value.dtype}"
    if not ty.HasField("shape"):
        return ""
    if len(ty.shape.dim) != value.ndim:
        return f"rank {len(ty.shape.dim)} for {value.shape}"
    for dim, real in zip(ty.shape.dim, value.shape, strict=True):
        if dim.dim_param and dim.dim_param not in sizes:
            try:
                sizes[dim.dim_param] = eval(dim.dim_param, {"__builtins__": FUNCTIONS}, sizes)
            except (NameError, SyntaxError):
                sizes[dim.dim_param] = real
        claimed = dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param, real)
        if claimed != real:
            return f"{dim.dim_param} = {claimed} in {value.shape}"
    return ""


def inner_values(path: Path, inputs: dict[str, Any]) -> dict[str, Any]:
    """Every value of the main graph, from ONNX Runtime; none if it cannot run the model."""
    model = onnx.load(path, load_external_data=False)
    names = sorted({name for node in model.graph.node for name in node.output if name})
    if len(model.graph.node) < 2:
        return {}
    outputs = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in outputs)
    probe = path.with_name("probe.onnx")
    probe.write_bytes(model.SerializeToString())
    try:
        return dict(zip(names, runtime(probe, optimise=False).run(names, inputs), strict=True))
    except Exception:
        return {}


def judge(session: Session) -> None:
    bare, ours_path, theirs_path = (session.scratch / f"{name}.onnx" for name in ("bare", "ours", "theirs"))
    for case in session.cases:
        model = onnx.load(case / "model.onnx")
        original = onnx.GraphProto(input=model.graph.input, output=model.graph.output)
        for graph in graphs(model.graph):
            graph.ClearField("value_info")
        for output in model.graph.output:
            output.ClearField("type")
        bare.write_bytes(model.SerializeToString())
        answer = session.tensor("shapes", bare, "-o", ours_path)
        if not session.expect(answer.ok, "inferred", case.name, answer.text):
            continue
        onnx.shape_inference.infer_shapes_path(bare, theirs_path, data_prop=True)
        inferred = onnx.load(theirs_path)
        ours, theirs = declarations(onnx.load(ours_path)), declarations(inferred)
        nothing = onnx.TypeProto.Tensor()
        # A name in a sequence's type stands for no one size: in the suite, it differs from item to item.
        ends = [*inferred.graph.input, *inferred.graph.output]
        sequences = [value.type for value in ends if value.type.HasField("sequence_type")]
        loose = {dim.dim_param for ty in sequences for dim in tensor_type(ty).shape.dim}
        for who, found in (("us", ours), ("onnx", theirs)):
            session.counts[f"sizes resolved to numbers by {who}"] += sum(score(ty, loose)[1] for ty in found.values())
            session.counts[f"sizes resolved to numbers or names by {who}"] += sum(
                score(ty, loose)[2] for ty in found.values()
            )
        pairs = {key: (score(ours.get(key, nothing), loose), score(ty, loose)) for key, ty in theirs.items()}
        behind = [(key[1], a, b) for key, (a, b) in pairs.items() if any(x < y for x, y in zip(a, b, strict=True))]
        session.expect(not behind, "as resolved as by onnx in every value", case.name, behind[:3])

        wrong = []
        for data_set in sorted(case.glob("test_data_set_*")):
            inputs, sizes = feed(data_set, model), dict[str, int]()
            for value in original.input:
                for dim, size in zip(
                    value.type.tensor_type.shape.dim, getattr(inputs.get(value.name), "shape", ()), strict=False
                ):
                    sizes |= {dim.dim_param: size} if dim.dim_param else {}
            real = inner_values(bare, inputs) | read_values(data_set, "output", original.output)
            session.counts["real values compared"] += len(real)
            wrong += [(n, c) for n, v in real.items() if (c := contradiction(ours.get((0, n), nothing), v, sizes))]
        session.expect(not wrong, "true of every real value", case.name, wrong[:3])
