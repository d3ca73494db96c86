"""`tensor print` and `tensor parse` exchange text with onnx.parser and onnx.printer."""

from typing import Any

import onnx
from onnx import numpy_helper, parser, printer

from .session import Session

# Text takes about four times the bytes of the weights, and onnx's parser copies it.
MAX_BYTES = 30 << 20


def essence(message: Any) -> Any:
    """What a message says, however its tensors are stored and whether or not its empty strings are present."""
    if isinstance(message, onnx.TensorProto):
        array = numpy_helper.to_array(message)
        return (
            message.name,
            message.data_type,
            array.shape,
            array.tolist() if array.dtype == object else array.tobytes(),
        )
    if isinstance(message, bytes | str | int | float):
        return repr(message)
    if not hasattr(message, "ListFields"):
        return [essence(item) for item in message]
    return {field.name: essence(value) for field, value in message.ListFields() if value != ""}


def read(text: str) -> Any:
    try:
        return essence(parser.parse_model(text))
    except Exception as error:
        return error


def judge(session: Session) -> None:
    text_path, model_path = session.scratch / "model.txt", session.scratch / "parsed.onnx"

    def parse(text: str) -> Any:
        text_path.write_text(text)
        answer = session.tensor("parse", text_path, "-o", model_path)
        return essence(onnx.load(model_path)) if answer.ok else answer.text

    for case in session.cases:
        if sum(file.stat().st_size for file in case.glob("*.*")) > MAX_BYTES:
            session.counts["too large to try"] += 1
            continue
        model = onnx.load(case / "model.onnx")
        ours, theirs, whole = session.tensor("print", case / "model.onnx").text, printer.to_text(model), essence(model)
        expected, again = read(theirs), parse(ours)
        if isinstance(expected, Exception):
            session.expect(again == whole, "read back here, where onnx cannot read its own text", case.name, again)
            continue
        session.counts["round trips of onnx's that lose nothing"] += expected == whole
        session.expect((got := parse(theirs)) == expected, "read from onnx's text", case.name, got)
        session.expect((got := read(ours)) in (expected, whole), "read by onnx from our text", case.name, got)
        session.expect(again in (expected, whole), "read back here", case.name, again)
