"""Gradients, modules, optimisers and the toolkit."""

import pickle

import numpy as np
import onnx
import onnxruntime as real
import pytest
import tensor_rs as tr
from numpy.testing import assert_allclose
from tensor_rs import nn, optim

X = np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32)
LABELS = (X[:, 0] > X[:, 1]).astype(np.int64)


class Net(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm(8), tr.Tensor.relu, nn.Dropout(0.1))
        self.head, self.scale = nn.Linear(8, 2), tr.tensor(1.0, requires_grad=True)

    def forward(self, x):
        return self.head(self.body(x)) * self.scale


def train(net, optimizer, steps):
    for _ in range(steps):
        loss = tr.loss.cross_entropy(net(X), LABELS)
        optimizer.step(loss.backward())
    return loss.item()


def test_gradients_are_finite_differences():
    def function(x):
        filled = tr.zeros((3, 4), np.float64)
        filled[[2, 0]] = x[1:3].tanh()
        return (filled * x[[0, 0, 5]] + (2 / (3 + x[-1].square()))).logsumexp()

    at = X[:6].astype(np.float64)
    x, steps = tr.tensor(at, requires_grad=True), 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    slopes = [(function(tr.tensor(at + step)) - function(tr.tensor(at - step))).item() / 2e-6 for step in steps]
    assert_allclose(function(x).backward()[x].numpy().ravel(), slopes, atol=1e-7)
    with tr.no_grad():
        assert not function(x).requires_grad
    with pytest.raises(ValueError, match="gradients flow"):
        x[0] = 1


def test_steps_follow_their_definitions():
    a, b = (tr.tensor([1.0, -2.0], requires_grad=True) for _ in "ab")
    sgd = optim.SGD([a, b], 0.1, momentum=0.5, groups={"1": {"lr": 0.2}}, schedule=lambda step: 1 / (1 + step))
    for _ in range(2):
        sgd.step((3 * (a + b)).sum().backward())
    # The velocity is 3 and then 4.5, and the factor 1 and then a half.
    assert_allclose([a.numpy(), b.numpy()], np.array([1, -2]) - np.array([[0.1], [0.2]]) * 5.25, rtol=1e-6)
    with pytest.raises(TypeError, match="module itself"):
        optim.Adam(list(Net().parameters().values()))


def test_a_module_learns_resumes_pickles_and_exports(tmp_path):
    tr.manual_seed(0)
    net = Net()
    adam = optim.Adam(net, 0.05)
    assert train(net, adam, 30) < 0.1
    assert {"body.0.weight", "body.1.running_mean", "head.bias", "scale"} < set(net.state_dict())
    tr.checkpoint.save(tmp_path / "run", net, adam)
    later, twin = train(net, adam, 3), Net()
    resumed = optim.Adam(twin, 0.05)
    tr.checkpoint.load(tmp_path / "run", twin, resumed)
    assert train(twin, resumed, 3) == later

    twin = pickle.loads(pickle.dumps(net.eval().set_trainable("head.*", False)))
    assert list(twin.parameters()) == list(net.parameters()) and twin(X).tolist() == net(X).tolist()
    file = tr.export(net, {"x": (np.float32, ["batch", 4])}, ["logits"])
    assert_allclose(real.InferenceSession(file.to_bytes()).run(None, {"x": X[:3]})[0], net(X[:3]).numpy(), atol=1e-4)


def test_an_onnx_file_is_tuned_and_saved(model, tmp_path):
    graph = """g (float[n, 4] x) => (float[n, 2] y) <float[4, 2] w = {0, 0, 0, 0, 0, 0, 0, 0}, float[2] b = {1, 0}> {
        y = Gemm (x, w, b) }"""
    (tmp_path / "m.onnx").write_bytes(model(graph))
    net = pickle.loads(pickle.dumps(nn.OnnxModule(tmp_path / "m.onnx", train="w")))
    train(net, optim.SGD(net, 0.5), 1)
    net.save(tmp_path / "m.onnx")
    weights = -0.5 * X.T @ (np.exp([1, 0]) / (np.e + 1) - np.eye(2)[LABELS]) / len(X)
    assert_allclose(real.InferenceSession(tmp_path / "m.onnx").run(None, {"x": X})[0], X @ weights + [1, 0], atol=1e-5)


def test_a_model_runs_on_either_device_and_pickles(model):
    data = model("g (float[n, 4] x) => (float[n, 4] y) { h = Relu (x)  y = Neg (h) }")
    for device in ["cpu", "gpu"]:
        own = pickle.loads(pickle.dumps(tr.Model(data, device)))
        assert own.inputs == [("x", "tensor(float)", "float32", ("n", 4))]
        assert own(x=X)["y"].device == device and (own(x=X)["y"] + 1).tolist() == (1 - X.clip(0)).tolist()
        assert own.run({"x": tr.tensor(X)}, ["h"])["h"].tolist() == X.clip(0).tolist()


def test_the_toolkits_results_run_in_onnxruntime():
    tr.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 64), tr.Tensor.tanh, nn.Linear(64, 64))
    file, expected = tr.export(net, {"x": ("float32", ["n", 4])}), net(X).numpy()
    assert file.check() == [] and file.cost().parameters == 5 * 64 + 65 * 64
    simple = file.simplify()
    forms = [
        file.convert(17).fix_sizes({"n": 16}),
        file.to_float16(),
        tr.ModelFile.parse(file.to_text()).infer_shapes(),
    ]
    for changed in [*forms, simple.quantize(), simple.quantize(4), simple.quantize(calibrate=[{"x": X}])]:
        assert changed.to_bytes() != simple.to_bytes()
        onnx.checker.check_model(changed.to_bytes())
        got = real.InferenceSession(changed.to_bytes()).run(None, {"x": X})[0]
        assert np.linalg.norm(got - expected) < 0.15 * np.linalg.norm(expected)


def test_lora_leaves_out_a_decoders_cache_and_the_merged_model_has_it(model, tmp_path):
    graph = """g (int64[b, s] input_ids, float[b, 1, p, 2] past_key)
        => (float[b, 1, t, 2] logits, float[b, 1, t, 2] present_key)
        <float[3, 2] table = {1, 0, 0, 1, 1, 1}, float[2, 2] "proj.weight" = {1, 2, 3, 4}, int64[1] one = {1}> {
        x = Gather (table, input_ids)  y = MatMul (x, "proj.weight")  key = Unsqueeze (y, one)
        present_key = Concat <axis = 2> (past_key, key)  logits = Tanh (present_key) }"""
    net = tr.nn.LoraModule(model(graph), "proj", rank=1, alpha=2, recompute=True)
    a, b = (f"base_model.model.proj.lora_{letter}.weight" for letter in "AB")
    assert net.inputs == ["input_ids"] and list(net.state_dict()) == [a, b]
    assert net.load_partial({a: [[1.0, -1.0]], b: [[-0.5], [-0.75]], "other": [0.0]}) == ([], ["other"], [])
    expected = np.tanh([[[[0, 0.5], [4, 5.5]]]])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(net))([[0, 1]]).numpy(), expected, atol=1e-6)
    net.save(tmp_path / "merged.onnx")
    feed = {"input_ids": np.array([[0, 1]]), "past_key": np.zeros((1, 1, 0, 2), np.float32)}
    np.testing.assert_allclose(real.InferenceSession(tmp_path / "merged.onnx").run(None, feed)[0], expected, atol=1e-6)


def test_recomputing_a_stack_of_new_layers_changes_no_gradient():
    net = tr.nn.Sequential(tr.nn.TransformerLayer(8, 2, 16, dropout=0), tr.nn.GRU(8, 6), tr.nn.GroupNorm(2, 4))
    x, labels = tr.randn(3, 4, 8), np.zeros((3, 6), np.int64)
    plain, repeated = (
        tr.loss.cross_entropy(y, labels, label_smoothing=0.1).backward() for y in [net(x), tr.nn.recomputed(net, x)]
    )
    for parameter in net.parameters().values():
        np.testing.assert_array_equal(plain[parameter].numpy(), repeated[parameter].numpy())


def test_a_model_on_the_bf16_device_is_near_numpy_but_rounded():
    layer = tr.nn.Linear(256, 256)
    x = np.random.default_rng(0).normal(size=(5, 256)).astype(np.float32)
    file = tr.export(layer, {"x": ("float32", ["n", 256])}, ["y"])
    found = np.asarray(tr.Model(file, device="cpu:bf16").run({"x": x})["y"])
    weights = layer.state_dict()
    expected = x @ weights["weight"].numpy().T + weights["bias"].numpy()
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 1e-2
