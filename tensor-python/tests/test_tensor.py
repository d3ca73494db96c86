"""Tensors, beside NumPy and SciPy."""

import operator
import pickle
import random
import zlib

import ml_dtypes
import numpy as np
import pytest
import tensor_rs as tr
from scipy import sparse

A = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)


def check(tensor, array):
    assert isinstance(tensor, tr.Tensor) and (tensor.shape, tensor.dtype) == (array.shape, array.dtype)
    np.testing.assert_allclose(tensor.numpy(), array, rtol=1e-5)


@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod pow lt le gt ge eq ne".split())
def test_operators_are_numpys(name):
    apply, b = getattr(operator, name), A[0, 0]
    for left, right in [(A, b), (A, 3), (2.5, A), (np.float32(2), A)]:
        wrap = lambda value: tr.tensor(value) if isinstance(value, np.ndarray) else value  # noqa: E731
        check(apply(wrap(left), wrap(right)), apply(left, right))
    check(apply(tr.tensor(A), b), apply(A, b))
    check(apply(A, tr.tensor(b)), apply(A, b))


def test_methods_are_numpys():
    x = tr.tensor(A)
    for name in "sum mean min max var std argmax argmin".split():
        for options in [{}, {"axis": 1}, {"axis": -1, "keepdims": True}, {"keepdims": True}]:
            check(getattr(x, name)(**options), np.asarray(getattr(A, name)(**options)))
    for use in [
        lambda a: a.T,
        lambda a: a.reshape(4, -1),
        lambda a: a.reshape((6, 4)),
        lambda a: a.transpose(1, 0, 2),
        lambda a: a.swapaxes(0, 1),
        lambda a: a[:1].squeeze(),
        lambda a: a.cumsum(),
        lambda a: a.sum((0, 2)),
        lambda a: a @ a[0].T,
        lambda a: A @ a[0].T,
        lambda a: a.astype(np.int32) // 5,
        lambda a: 7 - a.astype("uint8"),
        lambda a: ~(a > 3) | (a == 9),
        lambda a: abs(-a),
        lambda a: True & (a > 3),
    ]:
        check(use(x), use(A))
    check(tr.concat([x, x], 1), np.concatenate([A, A], 1))
    check(tr.where(x > 5, x, 0), np.where(A > 5, A, 0))
    check(tr.arange(5), np.arange(5))
    check(tr.tensor([[1.5, 2]]), np.array([[1.5, 2]], np.float32))
    assert (len(x), float(x[1, 2, 3]), x[0, 0].tolist(), [row.shape for row in x]) == (
        2,
        24,
        [1, 2, 3, 4],
        [(3, 4)] * 2,
    )


def keys():
    draw = random.Random(0)
    bound = lambda: draw.choice([None, -9, -2, 0, 1, 3, 9])  # noqa: E731
    parts = [
        lambda: draw.randrange(-3, 3),
        lambda: slice(bound(), bound(), draw.choice([None, 2, -1, -2])),
        lambda: slice(None),
        lambda: None,
        lambda: ...,
        lambda: [1, 0],
        lambda: np.array([[0], [-1]]),
        lambda: [],
        lambda: draw.random() < 0.7,
        lambda: A[0, :, 0] > 2,
        lambda: A[0] % 3 == 0,
        lambda: A[:, 0, 0] > 2,
        lambda: np.int64(1),
    ]
    return [tuple(draw.choice(parts)() for _ in range(draw.randrange(5))) for _ in range(1500)]


def test_indexing_is_numpys():
    for key in keys():
        x, array = tr.tensor(A), A.copy()
        try:
            part = np.asarray(array[key])
        except IndexError:
            with pytest.raises(IndexError):
                x[key]
            continue
        assert (x[key].shape, x[key].tolist()) == (part.shape, part.tolist()), key
        x[key] = array[key] = -part
        x[key] = array[key] = 2 * array[key] if part.ndim < 2 else 5
        assert x.tolist() == array.tolist(), key


def test_a_write_changes_one_tensor_or_is_refused():
    array = A.copy()
    x = tr.from_numpy(array)
    view, twin = np.asarray(x), x.copy()
    assert np.shares_memory(view, array) and not view.flags.writeable
    x[0] += 1
    assert (array == A).all() and (view == A).all() and (x[0, 0, 0], twin[0, 0, 0]) == (2, 1)
    for part in [lambda: x[0], lambda: x.T, lambda: x[...], lambda: x.reshape(-1)]:
        with pytest.raises(ValueError, match="would not change"):
            part()[0] = 1
    fresh = tr.zeros(6).reshape(2, 3)
    fresh[1] = [1, 2, 3]
    assert fresh.sum() == 6


@pytest.mark.parametrize(
    "dtype", ["float64", "float16", "int8", "uint64", "bool", ml_dtypes.bfloat16, ml_dtypes.int4, "object"]
)
def test_each_type_goes_to_numpy_and_through_a_pickle(dtype):
    array = (A % 7).astype(str).astype(object) if dtype == "object" else (A % 7).astype(dtype)
    for twin in [tr.tensor(array).T, pickle.loads(pickle.dumps(tr.from_numpy(array.T)))]:
        assert (np.asarray(twin).dtype, np.asarray(twin).tolist()) == (array.dtype, array.T.tolist())


def test_buffers_and_dlpack():
    x = tr.tensor(A)[:, ::-1].swapaxes(0, 2)
    array = A[:, ::-1].swapaxes(0, 2)
    assert (
        memoryview(x).tolist() == np.from_dlpack(x).tolist() == array.tolist()
        and bytes(memoryview(x)) == array.tobytes()
    )
    assert zlib.crc32(x) == zlib.crc32(array.tobytes())
    assert np.shares_memory(np.from_dlpack(tr.from_dlpack(A)), A)


def test_mistakes_are_named():
    x = tr.tensor(A)
    for mistake, kind, words in [
        (lambda: x @ x, ValueError, "inner sizes"),
        (lambda: x + x.astype("int32"), TypeError, "i32"),
        (lambda: x.sum(0.5), ValueError, "axis must be"),
        (lambda: x + object(), TypeError, "object"),
        (lambda: 0.5 - tr.arange(3), TypeError, "0.5 is not"),
        (lambda: tr.tensor([300], "uint8"), OverflowError, "300"),
        (lambda: tr.tensor([None]), TypeError, "not made of numbers"),
        (lambda: x.to("cuda"), ValueError, "gpu"),
    ]:
        with pytest.raises(kind, match=words):
            mistake()


def test_sparse_tensors_are_scipys():
    matrix, dense = sparse.random_array((5, 3), density=0.5, rng=0, dtype=np.float32), A[0]
    for form in [matrix.tocsc(), sparse.csr_matrix(matrix), sparse.coo_array((5, 3), dtype=np.float32)]:
        own = pickle.loads(pickle.dumps(tr.SparseTensor.from_scipy(form)))
        check(own @ tr.tensor(dense), form @ dense)
        check(tr.tensor(dense).T @ own.T, dense.T @ form.T)
        np.testing.assert_allclose(((own * 2 - own) @ own.T).to_scipy().toarray(), (form @ form.T).toarray(), rtol=1e-5)


def test_the_gpu_computes_and_differentiates():
    w = tr.tensor(A[0].T, device="gpu", requires_grad=True)
    y = (tr.tensor(A).to("gpu")[[1]] @ w).sqrt()
    assert y.device == "gpu"
    check(y, np.sqrt(A[[1]] @ A[0].T))
    check(y.square().sum().backward()[w].to("cpu"), np.tile(A[1].sum(0)[:, None], 3))


def test_tensors_are_saved(tmp_path):
    tr.save(tmp_path / "t.safetensors", {"a": A, "b": tr.arange(3)})
    loaded = tr.load(tmp_path / "t.safetensors")
    check(loaded["a"], A)
    check(loaded["b"], np.arange(3))
