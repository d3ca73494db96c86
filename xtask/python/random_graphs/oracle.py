"""Evaluates one node with ONNX Runtime, and refuses results that cannot serve as expected values."""

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

Feed = dict[str, np.ndarray]

# Operators that onnx's reference evaluator gets wrong in some version, by the specification:
# it ignores the flattening of Softmax and its relatives before opset 13, and sums LRN over the
# batch's length where the channels' is meant. Elsewhere a node on which the two differ is dropped.
RUNTIME_DECIDES = {"Softmax", "LogSoftmax", "Hardmax", "LRN"}

# A few roundings of a 32-bit float, and how far they may move a result. The cases' tolerance
# is ten times wider again.
NOISE = 1e-6
ALLOWED_DRIFT = 2e-5


class Rejected(Exception):
    """The node is invalid for its inputs, or has no single right answer."""


def open_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def agree(first: list[np.ndarray], second: list[np.ndarray], tolerance: float) -> bool:
    return all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, tolerance, tolerance, equal_nan=True)
        for a, b in zip(first, second, strict=False)
    )


def second_opinion(model: onnx.ModelProto, feed: Feed) -> list[np.ndarray] | None:
    try:
        return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
    except Exception:  # The evaluator lacks many versions and most empty shapes.
        return None


def evaluate(model: onnx.ModelProto, feeds: list[Feed], inexact: set[str]) -> list[list[np.ndarray]]:
    """The outputs for each feed. Inputs named in `inexact` carry rounding errors, which must not matter."""
    try:
        session = open_session(model)
        results = [session.run(None, feed) for feed in feeds]
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise Rejected("refused by ONNX Runtime") from error
    for feed, result in zip(feeds, results, strict=True):
        # Finite factors give NaN only if an overflow meets a zero, which depends on their order.
        is_finite = model.graph.node[0].op_type == "ReduceProd" and all(np.isfinite(x).all() for x in feed.values())
        if is_finite and np.isnan(result[0]).any():
            raise Rejected("ill-conditioned")
        if model.graph.node[0].op_type not in RUNTIME_DECIDES:
            other = second_opinion(model, feed)
            if other is not None and not agree(result, other, 1e-4):
                raise Rejected("the oracles differ")
        for direction in (1, -1) if inexact else ():
            rng = np.random.default_rng(0)
            shaken = dict(feed)
            for name in sorted(inexact):
                value = feed[name]
                noise = direction * NOISE * rng.uniform(0.5, 1.5, value.shape) * rng.choice([-1, 1], value.shape)
                shaken[name] = np.asarray(value + noise * (1 + np.abs(value)), value.dtype)
            if not agree(result, session.run(None, shaken), ALLOWED_DRIFT):
                raise Rejected("ill-conditioned")
    return results
