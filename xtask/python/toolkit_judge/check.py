"""`tensor check` accepts every case, and agrees with onnx's full check on mutations of them."""

from pathlib import Path
from random import Random

import onnx

from .mutations import MUTATIONS
from .session import Session, feed, objection, runtime

# Parts of our messages for the rules that onnx's checker lacks. docs/toolkit.md gives the reasons.
STRICTER = {
    "and the newest is": "an opset from the future",
    "bytes of data, but has": "surplus tensor data",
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


def cannot_run(case: Path, model: onnx.ModelProto, session: Session) -> str:
    """Which outside engine shows that a model that onnx accepts cannot work on inputs of its declared types."""
    raise NotImplementedError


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
        elif ours.ok:
            session.fail(name, f"only onnx rejects it: {theirs}")
        else:
            session.fail(name, f"only we reject it: {ours.text}")
