"""ONNX Runtime's own quantisers and optimisers on small seeded models: what they write must run here, and the toolkit's
forms must be as close to the original as theirs."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from bench.families import images, sequences
from bench.graph import Graph
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

from .session import Session, feed, objection, runtime

Tool = Callable[[Path, Path], object]


def network(g: Graph) -> str:
    x = images.conv(g, (g.input(4, 3, 24, 24), 3), 16, 3)
    x = images.conv(g, images.inverted_residual(g, x, 16, 3), 32, 3, stride=2)
    return images.classified(g, (g("Add", x[0], images.conv(g, x, 32, 3)[0]), 32))


def encoder(g: Graph, width: int = 256) -> str:
    x = g.input(2, 20, width)
    queries, keys, values = (sequences.heads(g, x, width) for _ in range(3))
    x = g("Add", x, sequences.attended(g, sequences.products(g, queries, keys), values, width))
    return sequences.normed(g, sequences.feed_forward(g, x, width), width)


MODELS = {"network": network, "encoder": encoder, "tagger": lambda g: sequences.recurrent_tagger(g, hidden=16)}


def static(**options: object) -> Tool:
    def tool(source: Path, target: Path) -> None:
        samples = iter([feed(source.with_name("test_data_set_0"), onnx.load(source))])

        class Reader(quantization.CalibrationDataReader):
            def get_next(self) -> dict | None:
                return next(samples, None)

        quantization.quantize_static(source, target, Reader(), activation_type=quantization.QuantType.QUInt8, **options)

    return tool


def in_blocks(make: Callable) -> Tool:
    def tool(source: Path, target: Path) -> None:
        quantizer = make(onnx.load(source))
        quantizer.process()
        onnx.save(quantizer.model.model, target)

    return tool


def optimised(source: Path, target: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


# Seven bits keep ONNX Runtime's sums from saturating.
TOOLS: dict[str, Tool] = {
    "optimised": optimised,
    "dynamic": lambda source, target: quantization.quantize_dynamic(source, target, reduce_range=True),
    "static": static(per_channel=True, reduce_range=True),
    "static operators": static(quant_format=quantization.QuantFormat.QOperator, reduce_range=True),
    "4 bits": in_blocks(lambda model: MatMulNBitsQuantizer(model, block_size=32)),
    "bnb4": in_blocks(lambda model: MatMulBnb4Quantizer(model, 1, 64)),
    "f16": lambda source, target: onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target),
}


def judge(session: Session) -> None:
    logging.disable(logging.WARNING)
    for name, build in MODELS.items():
        graph, case = Graph(), session.scratch / name
        graph.save(case, build(graph))
        source, data = case / "model.onnx", case / "test_data_set_0"
        session.tensor("shapes", source, "-o", source)
        exact, errors = runtime(source).run(None, graph.feed)[0], {}
        for form, tool in TOOLS.items():
            tool(source, path := session.variant(case))
            theirs = runtime(path).run(None, graph.feed)[0]
            errors[form] = np.linalg.norm(theirs - exact) / np.linalg.norm(exact)
            onnx.save_tensor(numpy_helper.from_array(theirs), data / "output_0.pb")
            # Two runtimes round some ties apart, so they differ by up to what each does from the original.
            answer = session.tensor("test", path.parent, "--tolerance", 1e-5 + 2 * errors[form])
            session.expect(answer.ok, "run as ONNX Runtime runs its tools' forms", f"{name}, {form}", answer.text)

        forms = {"f16": ["convert", "--dtype=f16"]}
        forms |= {"4 bits": ["quantize", "--bits=4", "--operators=MatMul"]} if name == "encoder" else {}
        forms |= {"static": ["quantize", f"--calibrate={case}"]} if name != "tagger" else {}
        for form, command in forms.items():
            answer = session.tensor(*command, source, "-o", path := session.variant(case))
            if session.expect(answer.ok and not objection(path), "written and valid", f"{name}, {form}", answer.text):
                error = np.linalg.norm(runtime(path).run(None, graph.feed)[0] - exact) / np.linalg.norm(exact)
                # The same roundings in another order may differ by a hair.
                is_close = bool(error <= 1.01 * errors[form])
                session.expect(is_close, "as close as theirs", f"{name}, {form}", f"{error} against {errors[form]}")
