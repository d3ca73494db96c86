"""Searching, statistics, products, spectra and linear algebra, beside NumPy on seeded random input."""

import json
import re
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
import tensor_rs as tr
from scipy import ndimage, signal

TRIALS = 25


@pytest.fixture(params=range(TRIALS))
def draw(request):
    return np.random.default_rng(request.param)


def check(found, expected, tolerance=1e-10):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for own, theirs in zip(found, expected, strict=True):
            check(own, theirs, tolerance)
        return
    expected = np.asarray(expected)
    if expected.dtype.kind == "c":
        expected = np.stack([expected.real, expected.imag], -1)
    assert isinstance(found, tr.Tensor) and (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found.numpy(), expected, rtol=tolerance, atol=tolerance)


def strided(array):
    """A tensor whose memory is in another order."""
    return tr.tensor(array.T.copy()).T


def shape_of(draw, least_rank=0, least_size=0):
    return tuple(draw.integers(least_size, 6, draw.integers(least_rank, 4)).tolist())


def numbers(draw, shape):
    """Few distinct values of any type, with the odd ones of floats."""
    dtype = draw.choice(["float64", "float32", "float16", "int64", "int8", "uint8", "uint64", "bool"])
    odd = [np.nan, np.inf, -np.inf, -0.0] if dtype[0] == "f" else []
    return np.asarray(draw.choice([-3, -1, 0, 0, 1, 2, 5, *odd], shape)).astype(dtype)


def test_searching(draw):
    a = numbers(draw, shape_of(draw, 1))
    x, axis = strided(a), int(draw.integers(a.ndim))
    check(x.nonzero(), a.nonzero())
    check(x.count_nonzero(axis), np.asarray(np.count_nonzero(a, axis), np.int64))
    check(x.unique(True, True, True), np.unique(a, True, True, True))
    if a.size and not np.isnan(a).any():
        check(x.unique(True, True, True, axis), np.unique(a, True, True, True, axis))
    ordered = np.sort(draw.choice(a.ravel(), min(a.size, 7)))
    for side in ["left", "right"]:
        check(tr.tensor(ordered).searchsorted(x, side), np.searchsorted(ordered, a, side))
    check(x.isin(ordered[::2]), np.isin(a, ordered[::2]))
    rows, values = np.sort(draw.random((3, 5))), draw.random((3, 4))
    check(tr.tensor(rows).searchsorted(values), np.array([*map(np.searchsorted, rows, values)]))
    bins = draw.integers(0, 9, draw.integers(8)).astype(draw.choice(["int64", "uint8"]))
    weights, least = draw.random(bins.size), int(draw.integers(12))
    check(tr.tensor(bins).bincount(minlength=least), np.bincount(bins, minlength=least))
    check(tr.tensor(bins).bincount(weights), np.bincount(bins, weights).astype(float))


def test_statistics(draw):
    a = draw.normal(size=shape_of(draw, 1, 1)).round(1)
    a.flat[0] = np.nan if draw.random() < 0.2 else a.flat[0]
    x, axis, keep = strided(a), int(draw.integers(-a.ndim, a.ndim)), bool(draw.integers(2))
    for axes in [None, axis, tuple(draw.permutation(a.ndim)[:2].tolist())]:
        check(x.median(axes, keep), np.median(a, axes, keepdims=keep))
        for q in [draw.random(), [0, 0.3, 1]]:
            check(x.quantile(q, axes, keep), np.quantile(a, q, axes, keepdims=keep))
    check(x.max_with_indices(axis, keep), (a.max(axis, keepdims=keep), a.argmax(axis, keepdims=keep)))
    check(x.min_with_indices(axis, keep), (a.min(axis, keepdims=keep), a.argmin(axis, keepdims=keep)))
    b = numbers(draw, a.shape)
    with np.errstate(all="ignore"):
        check(strided(b).cumprod(axis), b.cumprod(axis), 1e-3)
        check(strided(b).diff(axis), np.diff(b, axis=axis))


def test_functions_of_elements(draw):
    choices = [0.0, -0.0, 1.0, 1.00001, 1.0001, -2.5, 1e300, -1e300, 1e-300, np.inf, -np.inf, np.nan]
    a, b = draw.choice(choices, (6, 5)), draw.choice(choices, 5)
    with np.errstate(all="ignore"):
        for name in ["hypot", "logaddexp", "copysign", "isclose"]:
            check(getattr(strided(a), name)(b), getattr(np, name)(a, b))
    check(tr.tensor(a).signbit(), np.signbit(a))
    check(tr.tensor(a).is_finite(), np.isfinite(a))
    assert tr.tensor(b).allclose(b * (1 + 1e-6)) == np.allclose(b, b * (1 + 1e-6))


def test_products(draw):
    sizes = dict(zip("ijkl", draw.integers(0, 5, 4).tolist(), strict=True))
    terms = ["".join(draw.choice(list(sizes), draw.integers(4))) for _ in range(draw.integers(1, 4))]
    arrays = [draw.normal(size=[sizes[letter] for letter in term]) for term in terms]
    output = "".join(draw.permutation(sorted(set("".join(terms))))[: draw.integers(4)])
    for equation in [",".join(terms), ",".join(terms) + "->" + output]:
        check(tr.einsum(equation, *map(tr.tensor, arrays)), np.einsum(equation, *arrays))
    a, offset = draw.normal(size=(2, *draw.integers(0, 5, 2))), int(draw.integers(-5, 6))
    u, v = draw.normal(size=draw.integers(4)), draw.normal(size=3)
    check(strided(a).diagonal(offset), np.diagonal(a, offset, -2, -1))
    check(strided(a).trace(offset), np.trace(a, offset, -2, -1))
    check(strided(a).tensordot(a, ([2, 0], [2, 0])), np.tensordot(a, a, ([2, 0], [2, 0])))
    check(strided(a).vecdot(a[0]), np.vecdot(a, a[0]))
    for b in [a[0], u]:
        check(tr.tensor(b).diag(offset), np.diag(b, offset))
    check(tr.tensor(u).outer(v), np.outer(u, v))
    check(tr.tensor(np.outer(u, v) + 1).cross(v), np.cross(np.outer(u, v) + 1, v))
    for indexing in ["xy", "ij"]:
        check(tr.meshgrid(u, v, u, indexing=indexing), np.meshgrid(u, v, u, indexing=indexing))


def test_spectra(draw):
    a = draw.normal(size=(*shape_of(draw, 0, 1), draw.integers(2, 70)))
    z, axis = a + 1j * draw.normal(size=a.shape), int(draw.integers(-a.ndim, a.ndim))
    for n in [None, int(draw.integers(1, 40))]:
        check(tr.fft.fft(z, n, axis), np.fft.fft(z, n, axis))
        check(tr.fft.fft(a[..., None], n, axis), np.fft.fft(a, n, axis))
        check(tr.fft.ifft(z, n, axis), np.fft.ifft(z, n, axis))
        check(tr.fft.rfft(strided(a), n, axis), np.fft.rfft(a, n, axis))
        if n or a.shape[axis] > 1:
            check(tr.fft.irfft(z, n, axis), np.fft.irfft(z, n, axis))
    window, hop = draw.random(draw.integers(4, 12)) + 0.1, int(draw.integers(1, 5))
    samples = draw.normal(size=(2, len(window) + 9 * hop))
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(samples, len(window), -1)[:, ::hop] * window)
    check(tr.fft.stft(samples, window, hop), spectra)
    # Scaling some bins gives the spectra of no signal, so this tests the fit too.
    spectra *= draw.random(spectra.shape)
    options = {"window": window, "nperseg": len(window), "noverlap": len(window) - hop, "boundary": False}
    check(tr.fft.istft(spectra, window, hop), signal.istft(spectra.swapaxes(1, 2) / window.sum(), **options)[1])


def test_square_matrices(draw):
    batch, size = shape_of(draw)[:2], int(draw.choice([0, 1, 2, 3, 5, 17, 40]))
    dtype, tolerance = (np.float64, 1e-9) if draw.random() < 0.7 else (np.float32, 2e-4)
    # A well-conditioned matrix whose rows must be swapped.
    a = (draw.normal(size=(*batch, size, size)) / (2 * size + 1) + draw.permutation(np.eye(size))).astype(dtype)
    x, power = strided(a), int(draw.integers(-3, 7))
    for sides in [(size,), (size, 2), (*batch, size, 3), (2, *[1] * len(batch), size, 1)]:
        b = draw.normal(size=sides).astype(dtype)
        check(tr.linalg.solve(x, b), np.linalg.solve(a, b), tolerance)
    for name in ["inv", "det", "slogdet"]:
        check(getattr(tr.linalg, name)(x), getattr(np.linalg, name)(a), tolerance)
    check(tr.linalg.matrix_power(x, power), np.linalg.matrix_power(a, power), tolerance)
    # What lies above the diagonal must not be read.
    symmetric = a @ a.mT
    lower = np.where(np.tri(size, dtype=bool), symmetric, np.nan)
    check(tr.linalg.cholesky(lower), np.linalg.cholesky(symmetric), tolerance)
    values, vectors = tr.linalg.eigh(lower)
    check([values, tr.linalg.eigvalsh(lower)], [np.linalg.eigvalsh(symmetric)] * 2, tolerance)
    check(vectors * values[..., None, :] @ vectors.t(), symmetric, tolerance)


def test_any_matrices(draw):
    rows, columns, rank = draw.choice([0, 1, 2, 3, 6, 30], 3, p=[0.05, 0.1, 0.15, 0.2, 0.25, 0.25]).tolist()
    a = draw.normal(size=(2, rows, rank)) @ draw.normal(size=(2, rank, columns))
    x, shorter = strided(a), min(rows, columns)

    def check_orthonormal(q):
        check(q.t() @ q, np.broadcast_to(np.eye(q.shape[-1]), (2, q.shape[-1], q.shape[-1])))

    for mode, is_full in [("reduced", False), ("complete", True)]:
        q, r = tr.linalg.qr(x, mode)
        assert (q.shape, r.shape) == tuple(part.shape for part in np.linalg.qr(a, mode))
        check([q @ r, r], [a, np.triu(r)])
        u, s, vt = tr.linalg.svd(x, is_full)
        assert (u.shape, s.shape, vt.shape) == tuple(part.shape for part in np.linalg.svd(a, is_full))
        check([s, u[..., :shorter] * s[:, None] @ vt[:, :shorter]], [np.linalg.svdvals(a), a])
        for vectors in [q, u, vt.t()]:
            check_orthonormal(vectors)
    for scale in [1e-200, 1, 1e200]:
        check(tr.linalg.svdvals(x * scale) / scale, np.linalg.svdvals(a))
    b = draw.normal(size=(rows, 2))
    check(tr.linalg.pinv(x, 1e-10), np.linalg.pinv(a, 1e-10), 1e-7)
    check(tr.linalg.lstsq(x, b, 1e-10), np.array([np.linalg.lstsq(own, b, 1e-10)[0] for own in a]), 1e-7)
    if shorter:
        check(tr.linalg.matrix_rank(x), np.linalg.matrix_rank(a))
        for order in ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]:
            check(tr.linalg.matrix_norm(x, order), np.linalg.matrix_norm(a, ord=order))


def test_decompositions_of_float32(draw):
    a = draw.normal(size=draw.choice([1, 4, 20, 50], 2)).astype(np.float32)
    b = draw.normal(size=len(a)).astype(np.float32)
    (q, r), (u, s, vt) = tr.linalg.qr(a), tr.linalg.svd(a, False)
    check([q @ r, u * s @ vt, s], [a, a, np.linalg.svdvals(a)], 1e-4)
    check(tr.linalg.lstsq(a, b), np.linalg.lstsq(a, b)[0], 1e-5 * np.linalg.cond(a))


def test_images_are_sampled_as_scipy_does(draw):
    image, grid = draw.normal(size=(1, 1, 5, 7)), draw.uniform(-1.5, 1.5, (1, 4, 3, 2))
    places = [(grid[0, ..., 1] + 1) / 2 * 5 - 0.5, (grid[0, ..., 0] + 1) / 2 * 7 - 0.5]
    for ours, theirs in [("zeros", "grid-constant"), ("border", "nearest"), ("reflection", "reflect")]:
        expected = ndimage.map_coordinates(image[0, 0], places, order=1, mode=theirs)
        check(tr.tensor(image).grid_sample(grid, padding_mode=ours)[0, 0], expected)
    # With 2 samples along each side, a box of 2 by 3 bins is the mean of an even grid of 4 by 6.
    left, top, width, height = (draw.integers(4, 11, 4) / 4).tolist()
    down, across = top + (np.arange(4) + 0.5) / 4 * height, left + (np.arange(6) + 0.5) / 6 * width
    samples = ndimage.map_coordinates(image[0, 0], np.meshgrid(down, across, indexing="ij"), order=1, mode="nearest")
    box = np.array([[left, top, left + width, top + height]])
    found = tr.tensor(image).roi_align(box * 2, np.array([0]), (2, 3), 0.5, 2)
    check(found[0, 0], samples.reshape(2, 2, 3, 2).mean((1, 3)), 1e-5)


def test_overlapping_boxes_are_suppressed(draw):
    corners = draw.integers(0, 20, (60, 2))
    boxes = np.hstack([corners, corners + draw.integers(1, 15, (60, 2))]).astype(np.float32)
    scores, classes = draw.random(60).round(1), draw.integers(0, draw.integers(1, 4), 60)
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared, areas = sides.clip(0).prod(-1), (boxes[:, 2:] - boxes[:, :2]).prod(-1)
    clashes = (shared / (areas[:, None] + areas - shared) > 0.25) & (classes[:, None] == classes)
    staying = []
    for index in np.argsort(-scores, kind="stable"):
        staying += [] if clashes[index, staying].any() else [index]
    check(tr.tensor(boxes).nms(scores, 0.25, classes), np.array(staying))


def test_bytes_are_resized_as_their_floats_are(draw):
    picture = tr.tensor(draw.integers(0, 256, (*draw.integers(1, 30, 2), 3), np.uint8)).permute(2, 0, 1)
    sizes = draw.integers(1, 30, 2)
    places = [(np.arange(new) + 0.5) * old / new - 0.5 for new, old in zip(sizes, picture.shape[1:], strict=True)]
    grid = np.meshgrid(np.arange(3), *places, indexing="ij")
    expected = ndimage.map_coordinates(picture.numpy().astype(float), grid, order=1, mode="nearest")
    assert np.abs(picture.resize(sizes.tolist()).numpy() - expected).max() < 0.501


def test_tensors_index_and_carry_gradients():
    x = tr.tensor([[1.0, -2.0], [3.0, -4.0]], requires_grad=True)
    y = tr.zeros((2, 2))
    y[x > 0] = x[x < 0] * 3
    assert y.tolist() == [[-6, 0], [-12, 0]] and y.sum().backward()[x].tolist() == [[0, 3], [0, 3]]


def test_mistakes_are_named():
    x, singular = tr.ones((2, 3)), tr.tensor([[[1.0, 0], [0, 1]], [[1, 2], [2, 4]]])
    for mistake, kind, words in [
        (lambda: tr.linalg.inv(singular), ValueError, "matrix 1 of 2: the matrix is singular"),
        (lambda: tr.linalg.cholesky(singular), ValueError, "not positive definite"),
        (lambda: tr.linalg.det(x), ValueError, "square"),
        (lambda: tr.linalg.det(x[0]), ValueError, "expected a matrix"),
        (lambda: tr.linalg.solve(singular[0], x[0]), ValueError, "2 rows"),
        (lambda: tr.linalg.svd(x / 0), ValueError, "infinite"),
        (lambda: tr.linalg.qr(x.astype(int)), TypeError, "floats"),
        (lambda: tr.fft.fft(x), ValueError, "last axis of 2"),
        (lambda: tr.fft.rfft(x, 0), ValueError, "at least one"),
        (lambda: tr.fft.istft(tr.ones((4, 3, 2)), tr.ones(8), 2), ValueError, "window of 8"),
        (lambda: tr.tensor([1, -1]).bincount(), IndexError, "bin -1"),
        (lambda: x.quantile(1.5), ValueError, "1.5"),
        (lambda: x[:0].median(), ValueError, "no elements"),
        (lambda: tr.einsum("ij,jk", x, x), ValueError, "3"),
        (lambda: x.nms(x[0], 0.5), ValueError, "boxes"),
        (lambda: x[::0], ValueError, "step"),
        (lambda: x[x], IndexError, "f32"),
    ]:
        with pytest.raises(kind, match=words):
            mistake()
    check(tr.linalg.det(singular), np.float32([1, 0]))


def test_shards_are_saved_with_their_index(tmp_path):
    index, arrays = tmp_path / "model.safetensors.index.json", {name: np.arange(5.0) for name in "abc"}
    tr.save(index, arrays, shard_bytes=80)
    first, second = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
    expected = {"metadata": {"total_size": 120}, "weight_map": {"a": first, "b": first, "c": second}}
    assert json.loads(index.read_text()) == expected and list(tr.load(tmp_path / second)) == ["c"]
    check(list(tr.load(index).values()), list(arrays.values()))


def rows_of_the_standards_table():
    page = (Path(__file__).parents[2] / "docs/array-api.md").read_text()
    rows = [line.strip("|").split(" | ") for line in page.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`(.+?)`", cell) for cell in row] for row in rows]


def test_the_manual_maps_every_function_of_the_standard():
    listed = {call.partition("(")[0] for calls, *_ in rows_of_the_standards_table() for call in calls}
    names = {name for name in array_api_strict.__all__ if type(getattr(array_api_strict, name)) is type(check)}
    names |= {f"{part}.{name}" for part in ["linalg", "fft"] for name in getattr(array_api_strict, part).__all__}
    assert len(names) > 170 and {name for name in names if "strict" not in name} <= listed


def test_the_manuals_python_gives_what_the_standard_does():
    draw = np.random.default_rng(0)
    arrays = {name: draw.uniform(0.1, 0.9, (3, 3)) for name in "xy"} | {"v": np.array([0.2, 0.5, 0.7])}
    arrays |= {"i": np.array([[2, 0, 2]] * 3), "k": np.array([2, 0, 2]), "m": arrays["x"] > 0.5}
    arrays["z"] = arrays["x"] + 1j * arrays["y"]
    theirs = {name: getattr(array_api_strict, name) for name in array_api_strict.__all__}
    theirs |= {name: array_api_strict.asarray(array) for name, array in arrays.items()}
    ours = {name: tr.tensor(array) for name, array in arrays.items()} | {"tr": tr, "np": np}
    ours["z"] = tr.stack([ours["x"], ours["y"]], -1)
    pairs = [
        pair for row in rows_of_the_standards_table() if len(row) == 3 for pair in zip(row[0], row[2], strict=False)
    ]
    pairs = [(standard, own) for standard, own in pairs if "(" in standard]
    assert len(pairs) > 100
    for standard, own in pairs:
        expected, found = eval(standard, theirs), eval(own, ours)
        if not isinstance(expected, tuple | list):
            expected, found = [expected], [found]
        for wanted, got in zip(expected, found, strict=True):
            wanted = np.from_dlpack(wanted)
            wanted = np.stack([wanted.real, wanted.imag], -1) if wanted.dtype.kind == "c" else wanted
            assert got.shape == wanted.shape, standard
            np.testing.assert_allclose(got.numpy(), wanted, 1e-6, 1e-6, err_msg=standard)
