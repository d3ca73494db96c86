"""The gradients of the array functions against central differences, to first and second order."""

import numpy as np
import pytest
import tensor_rs as tr

STEP = 1e-6
fft, linalg = tr.fft, tr.linalg
MASK = np.array([[True, False, True], [False, True, True]])
BOXES = np.array([[0.3, 0.6, 3.4, 2.2], [-0.5, 1.0, 2.0, 4.5]])


def shifted(a):
    """Far from singular."""
    return a + 3 * np.eye(*a.shape[-2:])


def positive(a):
    return shifted(a @ a.t())


def deficient(a, b):
    """Of rank 2 near any input, so that its pseudo-inverse is smooth."""
    return shifted(a) @ shifted(b)


def written(x, key, value):
    target = tr.ones(x.shape, x.dtype)
    target[key] = value
    return target * x


def unsigned(vectors):
    """What does not depend on the signs of columns."""
    return vectors * vectors[..., :1, :]


def singular(a):
    u, s, vt = linalg.svd(a, full_matrices=False)
    return [unsigned(u), s, unsigned(vt.t()), u @ vt]


CASES = {
    "mask": (lambda x: x[MASK], [(2, 3, 2)]),
    "indices": (lambda x: x[[1, 0, 1], ::-1, [0, 1, 0]], [(2, 3, 2)]),
    "fill": (lambda x, y: written(x, MASK, y), [(2, 3), ()]),
    "assign": (lambda x, y: written(x, ([1, 1, 0], slice(None, None, 2)), y), [(2, 3), (3, 2)]),
    "unique": (lambda x: x.unique(), [(2, 3)]),
    "bincount": (lambda x: tr.tensor([2, 0, 2, 5]).bincount(x), [(4,)]),
    "extrema": (lambda x: [x.max_with_indices(0)[0], x.min_with_indices(1)[0]], [(3, 4)]),
    "quantile": (lambda x: [x.median(1), x.quantile([0.2, 0.9])], [(3, 4)]),
    "cumprod": (lambda x: x.cumprod(0), [(4, 2)]),
    "elements": (lambda x, y: [x.hypot(y), x.logaddexp(y), x.copysign(y), x.diff()], [(2, 3), (3,)]),
    "einsum": (lambda x, y: tr.einsum("iij,jk->ki", x, y), [(2, 2, 3), (3, 2)]),
    "products": (lambda x, y: [x.cross(y), x.vecdot(y), y.outer(y), x.tensordot(y, 1)], [(2, 3), (3,)]),
    "diagonals": (lambda x: [x.diag(1), x.diag_embed(-1), x.trace(), *tr.meshgrid(x[0], x[1])], [(2, 3)]),
    "fft": (lambda z: [fft.fft(z), fft.ifft(z, 5, 0), fft.fft(z, 2)], [(2, 3, 2)]),
    "rfft": (lambda x: [fft.rfft(x), fft.rfft(x, 5), fft.rfft(x, axis=0)], [(3, 4)]),
    "irfft": (lambda z: [fft.irfft(z), fft.irfft(z, 5)], [(2, 3, 2)]),
    "stft": (lambda x, window: fft.stft(x, window, 3), [(2, 11), (4,)]),
    "istft": (lambda z, window: fft.istft(z, window + 2, 2), [(3, 3, 2), (4,)]),
    "grid_sample": (lambda x, grid: x.grid_sample(grid, "bicubic", "reflection"), [(1, 2, 3, 3), (1, 2, 2, 2)]),
    "bilinear": (lambda x, grid: x.grid_sample(grid), [(1, 2, 3, 3), (1, 2, 2, 2)]),
    "roi_align": (lambda x: x.roi_align(BOXES, np.array([1, 0]), (2, 2)), [(2, 2, 3, 4)]),
    "solve": (lambda a, b: linalg.solve(shifted(a), b), [(2, 3, 3), (3, 2)]),
    "solve_many": (
        lambda a, b: [linalg.solve(shifted(a), b), linalg.solve(shifted(a), b[0, :, 0])],
        [(3, 3), (2, 3, 2)],
    ),
    "inv": (lambda a: [linalg.inv(shifted(a)), linalg.matrix_power(shifted(a), -3)], [(2, 3, 3)]),
    "det": (lambda a: [linalg.det(a), linalg.slogdet(shifted(a))[1]], [(2, 3, 3)]),
    "cholesky": (lambda a: linalg.cholesky(positive(a)), [(2, 3, 3)]),
    "qr": (lambda a, b: [*linalg.qr(shifted(a)), *linalg.qr(shifted(b))], [(2, 3, 2), (2, 4)]),
    "svd": (lambda a, b: [*singular(a), *singular(b), linalg.svdvals(a)], [(2, 3, 2), (2, 4)]),
    "eigh": (lambda a: [unsigned(linalg.eigh(a + a.t())[1]), linalg.eigvalsh(positive(a))], [(2, 3, 3)]),
    "lstsq": (lambda a, b, c: linalg.lstsq(deficient(a, b), c, 1e-9), [(4, 2), (2, 3), (4, 2)]),
    "pinv": (lambda a, b: linalg.pinv(deficient(a, b), 1e-9), [(4, 2), (2, 3)]),
}


def probe(results):
    """One number that depends on each element differently, and not linearly."""
    flat = tr.concat([part.reshape(-1) for part in (results if isinstance(results, list) else [results])])
    return (flat * np.sin(np.arange(flat.size) * 0.7 + 1.1)).sin().sum()


def check(function, arrays):
    """Compares the slope along random directions, which a wrong element would change."""
    parameters = [tr.tensor(array, requires_grad=True) for array in arrays]
    gradients, draw = function(*parameters).backward(), np.random.default_rng(1)
    for index, parameter in enumerate(parameters):
        for direction in draw.normal(size=(3, *parameter.shape)):
            values = []
            for step in [STEP, -STEP]:
                moved = [array + step * direction if at == index else array for at, array in enumerate(arrays)]
                values.append(float(function(*(tr.tensor(array, requires_grad=True) for array in moved))))
            slope = (gradients[parameter].numpy() * direction).sum()
            assert slope == pytest.approx((values[0] - values[1]) / (2 * STEP), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("seed", range(2))
def test_gradients_are_the_slopes(name, seed):
    (function, shapes), draw = CASES[name], np.random.default_rng(seed)
    arrays = [np.asarray(draw.uniform(-1, 1, shape)) for shape in shapes]

    def of_gradients(*parameters):
        gradients = probe(function(*parameters)).backward(differentiable=True)
        return probe([gradients[parameter] for parameter in parameters])

    check(lambda *parameters: probe(function(*parameters)), arrays)
    if name != "roi_align":
        check(of_gradients, arrays)


def test_zeros_and_singular_matrices_have_gradients():
    check(lambda x: probe(x.cumprod(1)), [np.array([[0.5, 0, 2, 0, 3], [0, 1, 2, 3, 4], [1, 2, 0.5, 1, 0]])])
    check(lambda a: probe(linalg.det(a)), [np.array([[[1.0, 2, 3], [2, 4, 6], [0, 1, 5]], np.ones((3, 3))])])
    # The values are all equal, so the vectors have no gradient, but nothing reads them.
    check(lambda a: linalg.eigh(a + a.t())[0].square().sum() + linalg.svd(a, False)[1].sum(), [np.eye(3)])


def test_a_missing_gradient_is_an_error():
    x = tr.tensor(BOXES, requires_grad=True)
    for result in [
        linalg.svd(x)[1],
        linalg.qr(x, "complete")[1],
        tr.ones((1, 1, 4, 4)).roi_align(x, tr.arange(2) * 0, (1, 1)),
    ]:
        with pytest.raises(NotImplementedError, match="no gradient rule"):
            result.sum().backward()
