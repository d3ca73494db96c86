"""The commands that change a model: the result must be valid, and still give the expected outputs."""

import numpy as np
import onnx
from onnx import version_converter

from .session import Session, feed, objection, runtime


def convert(session: Session, opsets: list[int]) -> None:
    for case in session.cases:
        for opset in opsets:
            path, name = session.variant(case), f"{case.name} to {opset}"
            answer = session.tensor("convert", case / "model.onnx", "--opset", opset, "-o", path)
            try:
                version_converter.convert_version(onnx.load(case / "model.onnx"), opset)
                session.expect(answer.ok, f"{opset}: converted where onnx converts", name, answer.text)
            except Exception:
                session.counts[f"{opset}: converted only here" if answer.ok else f"{opset}: refused by both"] += 1
            if answer.ok:
                session.expect_sound(case, path, f"{opset}: converted", name)


def simplify(session: Session) -> None:
    for case in session.cases:
        path = session.variant(case)
        answer = session.tensor("simplify", case / "model.onnx", "-o", path)
        if session.expect(answer.ok, "simplified", case.name, answer.text):
            session.counts["nodes before"] += int(answer.text.split()[0])
            session.counts["nodes after"] += int(answer.text.split()[3])
            session.expect_sound(case, path, "simplified", case.name)


def halve(session: Session) -> None:
    for case in session.cases:
        path = session.variant(case)
        answer = session.tensor("convert", case / "model.onnx", "--dtype", "f16", "-o", path)
        if answer.ok and not objection(case / "model.onnx"):
            session.expect(not objection(path), "converted to f16 and valid", case.name, objection(path))
            run = session.tensor("test", path.parent, "--tolerance", 1e-2)
            session.expect(run.ok or not session.tensor("test", case).ok, "right in f16", case.name, run.text)
        elif not answer.ok:
            session.expect("trains itself" in answer.text, "left in f32, since it trains", case.name, answer.text)


def quantize(session: Session) -> None:
    """A case NAME that has a case NAME_int8 beside it must come no further from its own outputs than that does."""
    for case in session.cases:
        published, path = case.with_name(f"{case.name}_int8") / "model.onnx", session.variant(case)
        if not published.exists():
            continue
        answer = session.tensor("quantize", case / "model.onnx", "--no-compare", "-o", path)
        if not session.expect(answer.ok and not objection(path), "quantised", case.name, answer.text):
            continue
        engines = [runtime(model) for model in (case / "model.onnx", path, published)]
        for data_set in sorted(case.glob("test_data_set_*")):
            inputs = feed(data_set, onnx.load(path))
            exact, *rough = (engine.run(None, inputs)[0] for engine in engines)
            ours, theirs = (np.linalg.norm(each - exact) / np.linalg.norm(exact) for each in rough)
            print(
                f"{case.name}, {data_set.name}: relative error {ours:.4f}, and {theirs:.4f} for {published.parent.name}"
            )
            session.expect(bool(ours <= theirs), "as close as the published form", case.name, data_set.name)
