"""The stand-in's sessions, beside those of the real onnxruntime."""

import copy
import json
import pickle
import queue
import sys
import warnings

import numpy as np
import onnx
import onnxruntime as real
import pytest
import tensor_rs.onnxruntime as ours

AFFINE = """g (float[n, 3] x, float[3] b) => (float[n, 3] y, int64[2] z)
    <float[3] b = {1, 2, 3}> { y = Add (x, b)  z = Shape (x) }"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return list(value.items())
    return [plain(item) for item in value] if isinstance(value, list) else value


def same(use):
    """Checks that `use` gives the same of either package, or raises an exception of the same name."""
    outcomes = []
    for package in [real, ours]:
        try:
            outcomes.append(plain(use(package)))
        except Exception as error:
            outcomes.append(type(error).__name__)
    assert outcomes[1] == outcomes[0]
    return outcomes[1]


CASES = {
    "lists": (AFFINE, {"x": [[1, 2, 3]]}),
    "an override": (AFFINE, {"x": X, "b": np.ones(3, np.float32)}),
    "no rows": (AFFINE, {"x": X[:0]}),
    "a scalar": ("g (int64 x) => (int64 y) { y = Neg (x) }", {"x": np.array(3)}),
    "strings": ("g (string[n] x) => (string[n] y) { y = StringConcat (x, x) }", {"x": np.array(["é", "", "bc"])}),
    "listed strings": ("g (string[n, 1] x) => (string[n, 1] y) { y = Identity (x) }", {"x": [["a"], ["日本"]]}),
    "sequences": ("g (seq(float[?, 3]) s) => (seq(float[?, 3]) t) { t = SequenceErase (s) }", {"s": [X, X[:1], X]}),
    "a map": (
        """g (map(string, float) m) => (float[1, 2] y) {
            y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (m) }""",
        {"m": {"b": 2.0}},
    ),
    "maps": (
        """g (float[n, 3] x) => (seq(map(string, float)) y) {
            y = ai.onnx.ml.ZipMap <classlabels_strings = ["z", "a", "m"]> (x) }""",
        {"x": X},
    ),
    "no value": ("g (optional(float[3]) x) => (bool y) { y = OptionalHasElement (x) }", {"x": None}),
    "halves": (
        "g (float16[3] x, bool[3] c) => (float16[3] y) { y = Where (c, x, x) }",
        {"x": X[0].astype("f2"), "c": X[0] > 0},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_their_descriptions_are_onnxruntimes(model, case):
    graph, feed = CASES[case]
    assert isinstance(same(lambda ort: ort.InferenceSession(model(graph)).run(None, feed)), list)

    def described(ort):
        session = ort.InferenceSession(model(graph))
        lists = [session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()]
        return [[(value.name, value.type, value.shape) for value in values] for values in lists]

    assert isinstance(same(described), list)


@pytest.mark.parametrize(
    "outputs, feed, error",
    [
        (None, {}, "ValueError"),
        (None, {"x": X.astype(np.float64)}, "InvalidArgument"),
        (None, {"x": X.T.copy()}, "InvalidArgument"),
        (None, {"x": X[0]}, "InvalidArgument"),
        (None, {"x": X, "w": X}, "InvalidArgument"),
        (["w"], {"x": X}, "InvalidArgument"),
    ],
)
def test_a_wrong_run_raises_onnxruntimes_exception(model, outputs, feed, error):
    assert same(lambda ort: ort.InferenceSession(model(AFFINE)).run(outputs, feed)) == error


def test_a_wrong_model_raises_onnxruntimes_exception(tmp_path):
    assert same(lambda ort: ort.InferenceSession(tmp_path / "missing.onnx")) == "NoSuchFile"
    assert same(lambda ort: ort.InferenceSession(b"not a model")) == "InvalidProtobuf"
    assert same(lambda ort: ort.InferenceSession(3)) == "TypeError"


def test_metadata_is_onnxruntimes(model):
    data = model(
        AFFINE, ', producer_name: "p", domain: "d", model_version: 4, doc_string: "é", metadata_props: ["k": "v"]'
    )
    fields = "producer_name graph_name domain description graph_description version custom_metadata_map".split()
    assert same(lambda ort: [getattr(ort.InferenceSession(data).get_modelmeta(), name) for name in fields])[5] == 4


VIEWS = {
    "reversed": lambda x: x[::-1, ::-1],
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1::2, ::3],
    "broadcast": lambda x: np.broadcast_to(x[2], (4, 7)),
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), "f4", offset=1).reshape(x.shape),
    "a field": lambda x: np.rec.fromarrays([x, x.astype("u1")])["f0"],
}


@pytest.mark.parametrize("view", VIEWS)
def test_inputs_may_have_any_strides_and_are_left_alone(model, view):
    whole = np.arange(35, dtype=np.float32).reshape(5, 7) - 9
    x, before = VIEWS[view](whole), whole.copy()
    graph = "g (float[n, m] x) => (float[n, m] y, float[n, n] z) { y = Relu (x)  t = Transpose (x)  z = MatMul (x, t) }"
    session, references = ours.InferenceSession(model(graph)), sys.getrefcount(x)
    y, z = session.run(None, {"x": x})
    assert (y == np.maximum(x, 0)).all() and (z == x @ x.T).all()
    assert (whole == before).all() and sys.getrefcount(x) == references


def test_outputs_are_writable_and_alias_nothing(model):
    graph = """g (float[2, 3] x)
        => (float[2, 3] same, float[3, 2] turned, float[3] weight, float[2, 3] new, float[6] flat)
        <float[3] w = {1, 2, 3}, int64[1] six = {6}> {
        same = Identity (x)  turned = Transpose (x)  weight = Identity (w)
        new = Neg (x)  flat = Reshape (new, six) }"""
    session, x = ours.InferenceSession(model(graph)), X.copy()
    first = session.run(None, {"x": x}) + session.run(["new", "new"], {"x": x})
    expected = plain(first[:5])
    for at, output in enumerate(first):
        assert output.flags.writeable and output.flags.c_contiguous
        assert not any(np.shares_memory(output, other) for other in [x, *first[:at]])
        output[...] = -7
    assert plain(session.run(None, {"x": x})) == expected and all((output == -7).all() for output in first)


def test_options_that_change_the_model_are_onnxruntimes(model):
    def run(ort):
        options, weight = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.full(3, 5, np.float32))
        options.add_free_dimension_override_by_name("n", 2)
        options.add_initializer("b", weight)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = ort.InferenceSession(model(AFFINE.replace(", float[3] b)", ")")), options)
        return [session.get_inputs()[0].shape, *session.run(["y"], {"x": X})]

    assert same(run) == [[2, 3], plain(X + 5)]


def test_external_data_is_found_for_bytes(tmp_path, model):
    proto = onnx.load_from_string(model(AFFINE))
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(X[1], "b"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    in_folder, in_memory, data = ours.SessionOptions(), ours.SessionOptions(), (tmp_path / "data").read_bytes()
    in_folder.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    in_memory.add_external_initializers_from_files_in_memory(["data"], [data], [len(data)])
    for options in [in_folder, in_memory]:
        assert (
            ours.InferenceSession((tmp_path / "m.onnx").read_bytes(), options).run(["y"], {"x": X})[0] == X + X[1]
        ).all()


def test_an_option_that_tensor_lacks_is_named(model):
    options = ours.SessionOptions()
    with pytest.raises(Exception, match="register_custom_ops_library"):
        options.register_custom_ops_library("ops.so")
    options.add_session_config_entry("session.save_model_format", "ORT")
    with pytest.raises(Exception, match="session.save_model_format"):
        ours.InferenceSession(model(AFFINE), options)


def test_a_gpu_provider_serves_or_else_warns(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = ours.InferenceSession(model(AFFINE), providers=[("CUDAExecutionProvider", {"device_id": 0})])
    has_gpu = len(ours.get_available_providers()) > 1
    assert session.get_providers() == ["CUDAExecutionProvider"] * has_gpu + ["CPUExecutionProvider"]
    assert ["CUDAExecutionProvider" in str(warning.message) for warning in caught] == [True] * (not has_gpu)
    assert (session.run(["y"], {"x": X})[0] == X + [1, 2, 3]).all()


def test_bindings_are_onnxruntimes(model):
    def run(ort):
        session, x, y = ort.InferenceSession(model(AFFINE)), X.copy(), np.zeros_like(X)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("z")
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        x[0, 0] = 40
        session.run_with_iobinding(binding)
        value = session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(x)})[0]
        facts = [value.shape(), value.data_type(), value.element_type(), value.device_name(), value.is_tensor()]
        return [y, *binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy(), value.numpy(), facts]

    assert same(run)[0][2][0][0] == 41


def test_a_run_in_the_background_calls_back(model):
    session, answers = ours.InferenceSession(model(AFFINE)), queue.Queue()
    session.run_async(["z"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    assert plain(list(answers.get(timeout=60))) == [[plain(np.array([2, 3]))], "mine", ""]
    session.run_async(["w"], {"x": X}, lambda *answer: answers.put(answer), None)
    assert "Invalid output name" in answers.get(timeout=60)[2]


def test_a_profile_and_the_model_are_written(model, tmp_path):
    options = ours.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session = ours.InferenceSession(model(AFFINE), options)
    session.run(None, {"x": X})
    with open(session.end_profiling()) as profile:
        assert {event["cat"] for event in json.load(profile)} == {"Node", "Session"}
    assert real.InferenceSession(tmp_path / "saved.onnx").run(["z"], {"x": X})[0].tolist() == [2, 3]


def test_random_operators_are_seeded_for_each_session(model, tmp_path):
    graph = """g () => (float[4] a, float[4] b) {
        a = RandomNormal <shape = [4], seed = 1.0> ()  b = RandomNormal <shape = [4]> () }"""
    (tmp_path / "m.onnx").write_bytes(model(graph))
    sessions = []
    for seed in [1, 1, 2]:
        ours.set_seed(seed)
        sessions.append(ours.InferenceSession(tmp_path / "m.onnx"))
    first, again, other = (plain(session.run(None, {})) for session in sessions)
    assert first == again and first[0] == other[0] and first[1] != other[1]


def test_a_file_that_has_changed_is_loaded_again(model, tmp_path):
    path, sessions = tmp_path / "m.onnx", []
    for bias in "12":
        path.write_bytes(model(AFFINE.replace("{1,", f"{{{bias},")))
        sessions.append(ours.InferenceSession(path))
    assert [session.run(["y"], {"x": X})[0][0, 0] for session in sessions] == [1, 2]


def test_a_session_pickles(model):
    session = ours.InferenceSession(model(AFFINE))
    for twin in [pickle.loads(pickle.dumps(session)), copy.deepcopy(session)]:
        assert plain(twin.run(None, {"x": X})) == plain(session.run(None, {"x": X}))
