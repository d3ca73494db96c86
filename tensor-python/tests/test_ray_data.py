"""Scoring tables. What one actor does with a batch is tested without a cluster."""

import contextlib
import os
import signal
import subprocess
import sys

import local_ray
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from tensor_rs.ray import BadRowError, Predictor, predict

AFFINE = """g (float[n, 2] x) => (float[n, 1] sum, float[n, 2] twice) <float[2, 1] ones = {1, 1}> {
    sum = MatMul (x, ones)  twice = Add (x, x) }"""

# Looks tokens up among the squares of 0 to 9, and sums those that the mask leaves.
SQUARES = """g (int64[n, s] input_ids, int64[n, s] attention_mask) => (int64[n, s] each, int64[n] total)
    <int64[10] table = {1, 1, 4, 9, 16, 25, 36, 49, 64, 81}, int64[1] axis = {1}> {
    each = Gather (table, input_ids)  seen = Mul (each, attention_mask)
    total = ReduceSum <keepdims = 0> (seen, axis) }"""


def rows(table):
    return table.to_pylist()


def test_columns_feed_inputs_in_every_usual_form(model):
    expected = [{"id": 7, "sum": 3.0, "twice": [2.0, 4.0]}, {"id": 8, "sum": 7.0, "twice": [6.0, 8.0]}]
    matrix = np.array([[1.0, 2.0], [3.0, 4.0]])
    tables = [
        {"x": matrix},
        {"X": pa.array(matrix.tolist())},
        {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(matrix)},
        {"a": [1, 3], "b": ["2", "4.0"]},
    ]
    for columns in tables:
        batch = {"id": np.array([7, 8]), **columns}
        batch = batch if isinstance(columns.get("x"), np.ndarray) else pa.table(batch)
        assert rows(Predictor(model(AFFINE), keep="id")(batch)) == expected
    named = Predictor(model(AFFINE), inputs={"x": ["b", "a"]}, outputs=["twice"])
    assert rows(named(pa.table({"a": [1], "b": [2], "c": [3]}))) == [{"twice": [4.0, 2.0]}]
    assert np.isnan(rows(named(pa.table({"a": [1.0, None], "b": [2, 2]})))[1]["twice"][1])


def test_ragged_rows_are_padded_only_under_a_mask(model):
    generator = np.random.default_rng(0)
    ids = [generator.integers(1, 10, length).tolist() for length in generator.integers(1, 30, 200)]
    found = rows(Predictor(model(SQUARES), batch_size=8)(pa.table({"input_ids": ids})))
    assert found == [{"each": [i * i for i in row], "total": sum(i * i for i in row)} for row in ids]
    mean = model("g (float[n, s] x) => (float[n, 1] y) <int64[1] axis = {1}> { y = ReduceMean (x, axis) }")
    found = Predictor(mean)(pa.table({"x": ids}))["y"].to_numpy()
    np.testing.assert_allclose(found, [np.mean(row) for row in ids], rtol=1e-6)


def test_a_model_of_fixed_sizes_gets_whole_batches(model):
    fixed = model(SQUARES.replace("[n", "[4").replace(" s]", " 3]"))
    found = Predictor(fixed, outputs=["total"])(pa.table({"input_ids": [[2], [3, 4], [1, 2, 3], [5], [6], [7]]}))
    assert found["total"].to_pylist() == [4, 25, 14, 25, 36, 49]


def test_a_classifiers_scores_become_maps(model):
    graph = """g (float[n, 2] x) => (seq(map(string, float)) scores) {
        scores = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "yes"]> (x) }"""
    assert rows(Predictor(model(graph))({"x": np.array([[0.25, 0.75]])})) == [{"scores": [("no", 0.25), ("yes", 0.75)]}]


def test_the_caller_chooses_what_a_bad_row_does(model, caplog):
    table = pa.table({"id": list("abcdef"), "input_ids": [[2], [99], None, [3, 4], [], [1.5]]})

    def score(on_error, table=table):
        return Predictor(model(SQUARES), keep="id", outputs=["total"], on_error=on_error)(table)

    kept = score("keep")
    assert kept["total"].to_pylist() == [4, None, None, 25, None, None]
    for cause, part in zip(kept["error"].to_pylist(), [None, "99", "empty", None, "length", "1.5"], strict=True):
        assert cause is None if part is None else part in cause
    assert score("keep", table.slice(1, 2)).schema == score("keep", table.slice(0, 0)).schema == kept.schema
    assert rows(score("skip")) == [{"id": "a", "total": 4}, {"id": "d", "total": 25}]
    assert len(caplog.records) == 4
    with pytest.raises(BadRowError, match=r"the row \{'id': 'b'\}: .*99"):
        score("stop")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "name"}, "there is no column 'name'"),
        ({"inputs": {"z": "a"}}, "no input 'z'"),
        ({"outputs": ["z"]}, "no output 'z'"),
        ({"keep": "sum", "inputs": {"x": ["a", "b"]}}, "cannot be kept"),
        ({}, "no column feeds the input 'x'"),
    ],
)
def test_a_mistake_in_the_options_is_no_bad_row(model, options, message):
    with pytest.raises(ValueError, match=message):
        Predictor(model(AFFINE), on_error="skip", **options)(pa.table({"a": [1], "b": [2], "sum": [3]}))


def test_each_row_is_scored_once_though_an_actor_dies(cluster, model, tmp_path):
    class Mortal(Predictor):
        def __call__(self, batch):
            if 300 in batch["id"] and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    data = ray.data.range(600, override_num_blocks=6)
    options = {"model": ray.put(model(AFFINE)), "inputs": {"x": ["id", "id"]}, "keep": "id"}
    pool = ray.data.ActorPoolStrategy(size=2)
    found = data.map_batches(Mortal, fn_constructor_kwargs=options, compute=pool, num_cpus=1, batch_size=50).take_all()
    assert (tmp_path / "died").exists()
    assert sorted((row["id"], row["sum"]) for row in found) == [(number, 2 * number) for number in range(600)]


@pytest.mark.slow
def test_workers_share_a_store(cluster, tmp_path):
    import tensor_rs as tr

    layer = tr.nn.Linear(128, 128)
    x = np.random.default_rng(0).normal(size=(5, 128)).astype(np.float32)
    tr.export(layer, {"x": ("float32", ["n", 128])}, ["y"]).save(tmp_path / "m.onnx")
    data = ray.data.from_arrow(pa.table({"x": x.tolist()}))
    found = predict(data, (tmp_path / "m.onnx").read_bytes(), workers=2, store=tmp_path / "store").take_all()
    weights = layer.state_dict()
    np.testing.assert_allclose(
        [row["y"] for row in found], x @ weights["weight"].numpy().T + weights["bias"].numpy(), atol=1e-5
    )
    assert len(list(tmp_path.glob("store/*.weights"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("starts_ray", [False, True])
def test_the_command_writes_a_whole_folder_or_none(cluster, model, tmp_path, starts_ray):
    (tmp_path / "m.onnx").write_bytes(model(AFFINE))
    pq.write_table(pa.table({"id": [1, 2, 3], "a": ["1", "two", "3"], "b": [5, 6, 7]}), tmp_path / "in.parquet")

    def command(*options):
        line = [sys.executable, "-m", "tensor_rs.ray", "m.onnx", "in.parquet", "-o", "out", "--keep", "id", *options]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    failed = command("--address", cluster, "--workers", "1")
    assert failed.returncode == 1 and "the row {'id': 2}: column 'a'" in failed.stderr.splitlines()[-1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "m.onnx"]
    with local_ray.private_home() if starts_ray else contextlib.nullcontext():
        done = command("--address", "local" if starts_ray else cluster, "--workers", "1", "--on-error", "skip")
    assert done.returncode == 0, done.stderr
    assert sorted(pq.read_table(tmp_path / "out")["sum"].to_pylist()) == [6, 10]
    assert "exists already" in command("--address", cluster).stderr


def test_texts_get_the_embeddings_that_each_has_alone():
    import tensor_rs as tr

    folder, texts = "hf:Xenova/all-MiniLM-L6-v2", ["Knead the dough.", None, "Late.", "The train is late."]
    found = Predictor(folder, text="Text", on_error="keep")(pa.table({"text": texts}))
    assert found["error"].to_pylist() == [None, "column 'text': the cell is empty", None, None]
    alone = tr.Embedder(folder).embed([text for text in texts if text])
    np.testing.assert_allclose(found["embedding"].drop_null().to_pylist(), alone, atol=1e-5)
