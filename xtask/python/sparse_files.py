"""The SciPy side of a round trip through tensor-sparse: `write FOLDER`, and after the Rust test, `check FOLDER`.

Each case is a folder with one file from SciPy and its dense form. The test adds files whose names start with `ours`.
"""

import gzip
import shutil
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from numpy.typing import NDArray

random = np.random.default_rng(0)


def dense(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    is_float = dtype.startswith("float")
    values = (
        random.normal(size=shape) * 10.0 ** random.integers(-9, 9, shape) if is_float else random.integers(1, 60, shape)
    )
    return np.asarray(values * (random.random(shape) < 0.3)).astype(dtype)


def cases(root: Path) -> Iterator[tuple[Path, NDArray[Any]]]:
    """Writes each case's file, and gives its folder and its elements."""

    def folder(*parts: object) -> Path:
        path = root / "-".join(map(str, parts))
        path.mkdir(parents=True)
        return path

    for symmetry, field, layout in product(
        ["general", "symmetric", "skew-symmetric"], ["real", "integer", "pattern"], ["coordinate", "array"]
    ):
        if field == "pattern" and (layout == "array" or symmetry == "skew-symmetric"):
            continue
        x = dense((9, 13 if symmetry == "general" else 9), "float64" if field == "real" else "int64")
        x = x if symmetry == "general" else x + x.T if symmetry == "symmetric" else x - x.T
        x = (x != 0).astype("float64") if field == "pattern" else x
        case, is_packed = folder(symmetry, field, layout), field == "integer"
        with gzip.open(case / "scipy.mtx.gz", "wb") if is_packed else open(case / "scipy.mtx", "wb") as file:
            scipy.io.mmwrite(file, x if layout == "array" else sp.coo_array(x), "two\nlines", field, symmetry=symmetry)
        yield case, x
    for form, dtype in product(["csr", "csc", "coo", "bsr", "dia"], ["float32", "float64", "int8", "uint64", "bool"]):
        x, case = dense((6, 9), dtype), folder(form, dtype)
        matrix = (sp.coo_array if dtype == "float32" else sp.coo_matrix)(x)
        matrix = matrix.tobsr((2, 3)) if form == "bsr" else matrix.asformat(form)
        sp.save_npz(case / "scipy.npz", matrix, compressed=dtype != "int8")
        yield case, x
    for form, shape in [
        ("csr", (7,)),
        ("coo", (7,)),
        ("coo", (3, 4, 5)),
        ("csr", (0, 4)),
        ("csc", (3, 0)),
        ("coo", (9000, 2)),
    ]:
        x, case = dense(shape, "float64"), folder(form, *shape)
        x[100:] = 0
        sp.save_npz(case / "scipy.npz", sp.coo_array(x).asformat(form))
        yield case, x


def check(root: Path) -> None:
    count = 0
    for case in sorted(root.iterdir()):
        expected, files = np.load(case / "dense.npy"), sorted(case.glob("ours*"))
        assert len(files) >= (4 if expected.ndim == 2 else 1), f"{case} was not converted"
        # SciPy crashes on an array with no rows, even one that it wrote.
        files = [path for path in files if len(expected) or "array" not in path.name]
        for path in files:
            found = sp.load_npz(path) if path.suffix == ".npz" else scipy.io.mmread(path)
            found = found.toarray() if sp.issparse(found) else found
            assert path.suffix != ".npz" or found.dtype == expected.dtype, f"{path} holds {found.dtype}"
            assert np.array_equal(found, expected != 0 if "pattern" in path.name else expected), f"{path} differs"
        count += len(files)
    print(f"SciPy read back {count} files of {len(list(root.iterdir()))} cases")


if sys.argv[1] == "write":
    shutil.rmtree(sys.argv[2], ignore_errors=True)
    for case, elements in cases(Path(sys.argv[2])):
        np.save(case / "dense.npy", elements)
else:
    check(Path(sys.argv[2]))
