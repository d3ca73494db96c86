"""Times SciPy's or PyTorch's CSR matrices: ENGINE FOLDER THREADS WORKLOAD..."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .timing import median_ms, once_ms, report

# The same as in `benchmarks/src/bin/sparse.rs`.
FEATURES = 32
SLOW_MS = 250

engine, folder, threads, *names = sys.argv[1:]
size = int(np.load(Path(folder, "size.npy")))
values = np.load(Path(folder, "values.npy"))
first, second = (
    np.stack([np.load(Path(folder, f"{name}-{part}.npy")) for part in ["rows", "columns"]]) for name in "ab"
)
features = np.random.default_rng(0).random((size, FEATURES), np.float32)


def shared(build: Callable[[Any], Any], x: Any, vector: Any) -> dict[str, Callable[[], object]]:
    a = build(first)
    b = build(second) if {"add", "spgemm"} & set(names) else a
    return {
        "spmm": lambda: a @ x,
        "spmv": lambda: a @ vector,
        "construct": lambda: build(first),
        "add": lambda: a + b,
        "spgemm": lambda: a @ b,
    }


def scipy_workloads() -> dict[str, Callable[[], object]]:
    from scipy.sparse import coo_array

    return shared(lambda at: coo_array((values, tuple(at)), (size, size)).tocsr(), features, features[:, 0].copy())


def torch_workloads() -> dict[str, Callable[[], object]]:
    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(int(threads))

    def build(at: Any) -> Any:
        csr = torch.sparse_coo_tensor(torch.from_numpy(at), torch.from_numpy(values), (size, size)).to_sparse_csr()
        # With 32-bit indices, it need not convert them for each product.
        return torch.sparse_csr_tensor(csr.crow_indices().int(), csr.col_indices().int(), csr.values(), csr.shape)

    x, mask = torch.from_numpy(features), build(first) if "sddmm" in names else None
    return shared(build, x, x[:, 0].clone()) | {"sddmm": lambda: torch.sparse.sampled_addmm(mask, x, x.t(), beta=0)}


if names != ["train"]:
    workloads = scipy_workloads() if engine == "scipy" else torch_workloads()
    for name in names:
        if call := workloads.get(name):
            cold = once_ms(call)
            report(name, min(cold, once_ms(call)) if cold > SLOW_MS else median_ms(call))
