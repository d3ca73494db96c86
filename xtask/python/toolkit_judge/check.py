"""`tensor check` accepts every case, and agrees with onnx's full check on mutations of them."""

import warnings
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from .mutations import MUTATIONS
from .session import Session, feed, objection, runtime
from .shapes import contradiction, tensor_type

# Parts of our messages for the rules that onnx's checker lacks. docs/toolkit.md gives the reasons.
STRICTER = {
    "and the newest is": "an opset from the future",
    "bytes of data, but has": "surplus tensor data",
    " of the operator": "a type that the schema forbids, where onnx has lost track of types",
    "(LayerNormalization): the operator has no attribute": "an attribute that the schema lacks",
    "keepdims must be": "an attribute's value that the specification does not define",
    "must be one of": "an attribute's value that the specification does not define",
    "expected a non-negative integer": "an attribute's value that the specification does not define",
    "the batch axis and the time axis are both": "an attribute's value that the specification does not define",
    "(ScatterND): the indices": "updates of another shape than the specification's",
    "the weights do not fit": "weights or scales of another length than their axis",
    "does not fit axis": "weights or scales of another length than their axis",
    "outputs, but the node has": "more outputs than the operator gives",
}

ENGINES: dict[str, Callable[[onnx.ModelProto], Any]] = {
    "ONNX Runtime": lambda model: runtime(model.SerializeToString(), optimise=False),
    "onnx's reference": ReferenceEvaluator,
}


def mutant(cases: list[Path], seed: int) -> tuple[Path, str, onnx.ModelProto]:
    rng = Random(seed)
    change = MUTATIONS[seed % len(MUTATIONS)]
    for case in rng.choices(cases, k=200):
        model = onnx.load(case / "model.onnx")
        try:
            change(model, rng)
        except (IndexError, ValueError):
            continue
        return case, change.__name__, model
    return case, "nothing", onnx.load(case / "model.onnx")


def fitted(value: Any, declared: Any) -> Any:
    """A case's input, repeated or cut to the type and shape that a mutant declares."""
    if not isinstance(value, np.ndarray):
        return value
    own = [*value.shape, *[1] * len(declared.shape.dim)]
    shape = [dim.dim_value if dim.HasField("dim_value") else own[axis] for axis, dim in enumerate(declared.shape.dim)]
    return np.resize(value, shape).astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))


def works(engine: str, model: onnx.ModelProto, inputs: dict[str, Any]) -> bool:
    """Whether the model runs, and gives what it declares."""
    try:
        given = {v.name: fitted(inputs[v.name], v.type.tensor_type) for v in model.graph.input if v.name in inputs}
        with warnings.catch_warnings(action="ignore"):
            outputs = ENGINES[engine](model).run(None, given)
    except Exception:
        return False
    pairs = zip(model.graph.output, outputs, strict=False)
    return not any(contradiction(tensor_type(declared.type), value, {}) for declared, value in pairs)


def trial(case: Path, model: onnx.ModelProto) -> tuple[str, bool]:
    """The first engine in which a case works, if there is one, and whether its mutant works there too."""
    original = onnx.load(case / "model.onnx")
    inputs = feed(case / "test_data_set_0", original)
    engine = next((engine for engine in ENGINES if works(engine, original, inputs)), "")
    return engine, bool(engine) and works(engine, model, inputs)


def works_anywhere(case: Path, model: onnx.ModelProto) -> bool:
    inputs = feed(case / "test_data_set_0", model)
    return any(works(engine, model, inputs) for engine in ENGINES)


def excuse(case: Path, model: onnx.ModelProto, faults: str) -> str:
    """Why it is right to reject a mutant that onnx accepts, if it is."""
    engine, is_working = trial(case, model)
    if engine and not is_working:
        return f"a fault that a run in {engine} confirms"
    return next((rule for part, rule in STRICTER.items() if part in faults), "")


def judge(session: Session, mutations: int) -> None:
    for case in session.cases:
        answer = session.tensor("check", case / "model.onnx")
        if answer.ok or not objection(case / "model.onnx"):
            session.expect(answer.ok, "accepted", case.name, answer.text)
    small = [case for case in session.cases if sum(file.stat().st_size for file in case.glob("*.*")) < 1 << 20]
    path = session.scratch / "mutant.onnx"
    for seed in range(mutations if small else 0):
        case, change, model = mutant(small, seed)
        path.write_bytes(model.SerializeToString())
        ours, theirs, name = session.tensor("check", path), objection(model), f"seed {seed}, {change} on {case.name}"
        if ours.ok == (not theirs):
            session.counts["mutants that both accept" if ours.ok else "mutants that both reject"] += 1
        elif ours.ok and change == "name_size" and "(0)" in theirs and works_anywhere(case, model):
            session.counts["mutants that work, and that onnx rejects since it takes a named size for 0"] += 1
        elif ours.ok and "No Op registered" in theirs and works_anywhere(case, model):
            session.counts["mutants whose operator ONNX Runtime has in an opset where ONNX lacks it"] += 1
        elif ours.ok:
            session.fail(name, f"only onnx rejects it: {theirs}")
        elif reason := excuse(case, model, ours.text):
            session.counts[f"mutants rejected only here, for {reason}"] += 1
        else:
            session.fail(name, f"only we reject it: {ours.text}")
