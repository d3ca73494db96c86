"""Writes the first inputs of the fuzz targets, from ONNX cases and from small files of each format."""

import argparse
import gzip
import io
import json
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import scipy.io
import scipy.sparse
from onnx import helper, numpy_helper

MAX_BYTES = 8192
# Values of model_version; see fuzz/targets/model/main.rs.
MODES = [1, 3, 17, 0, 1, 7, 19, 9, 1, 3, 24, 1, 57 + 64 * 6]
# The order of READERS in fuzz/targets/files.rs.
MTX, NPZ, NPZ_PARTS, SPARSE, NPY, SAFETENSORS, CHECKPOINT, TENSOR, SEQUENCE, MAP, OPTIONAL, IDX = range(12)


def with_inputs(case: Path) -> onnx.ModelProto:
    """A case's model, with the tensors of its first data set as initialisers."""
    model = onnx.load(case / "model.onnx", load_external_data=False)
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    for index, value in enumerate([value for value in graph.input if value.name not in stored]):
        path = case / f"test_data_set_0/input_{index}.pb"
        if value.type.HasField("tensor_type") and path.exists() and path.stat().st_size < MAX_BYTES // 2:
            graph.initializer.append(onnx.load_tensor(path))
            graph.initializer[-1].name = value.name
            graph.input.remove(value)
    return model


def sparse_proto() -> onnx.SparseTensorProto:
    values, indices = np.array([1, 2], np.float32), np.array([[0, 1], [2, 0]])
    return helper.make_sparse_tensor(numpy_helper.from_array(values, "w"), numpy_helper.from_array(indices), [3, 2])


def unusual_models() -> Iterator[onnx.ModelProto]:
    """What no case has: functions that call each other, and a sparse initialiser."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[3, 2] x, bool c) => (y) { a = local.Outer <slope = 0.5> (x, c)  y = Add (a, w) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Outer <slope> (x, c) => (y) {
            y = If (c) <then_branch = t () => (p) { p = local.Inner <gain: float = @slope> (x) },
                        else_branch = e () => (q) { q = local.Inner (x) }>
        }
        <domain: "local", opset_import: ["" : 18]>
        Inner <gain: float = 2.0> (x) => (y) { y = LeakyRelu <alpha: float = @gain> (x) }""")
    model.graph.sparse_initializer.append(sparse_proto())
    yield from [model] * len(MODES)


def safetensors(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> bytes:
    header: dict[str, object] = {"__metadata__": metadata}
    data = b""
    for name, array in arrays.items():
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header, separators=(",", ":")).encode()
    return struct.pack("<Q", len(text)) + text + data


def sparse_files() -> Iterator[tuple[int, bytes]]:
    dense = np.array([[0, 2, 0, 0], [2, 0, 0, -1], [0, 0, 5, 0], [0, -1, 0, 0]])
    for matrix in (dense, dense / 3, np.triu(dense) - np.triu(dense).T, dense[:3]):
        for form in (matrix, scipy.sparse.coo_array(matrix)):
            scipy.io.mmwrite(out := io.BytesIO(), form)
            yield from [(MTX, out.getvalue()), (MTX, gzip.compress(out.getvalue()))]
    yield MTX, b"%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n"
    coo = scipy.sparse.coo_array(dense)
    for sparse in (coo, coo.reshape(2, 2, 4), coo.tocsr(), coo.tocsc(), coo.todia(), coo.tobsr((2, 2))):
        scipy.sparse.save_npz(out := io.BytesIO(), sparse)
        yield NPZ, out.getvalue()
        archive = zipfile.ZipFile(out)
        entries = [(name.encode(), archive.read(name)) for name in archive.namelist()]
        yield NPZ_PARTS, b"".join(bytes([len(n)]) + n + struct.pack("<H", len(data)) + data for n, data in entries)
    yield SPARSE, sparse_proto().SerializeToString()


def dense_files() -> Iterator[tuple[int, bytes]]:
    matrix = np.arange(6).reshape(2, 3)
    for dtype in ("<f4", ">f8", "<f2", ">i2", "u1", "?", ">c8", "<U3", "S2"):
        for order in ("C", "F"):
            np.save(out := io.BytesIO(), matrix.astype(dtype, order=order))
            yield NPY, out.getvalue()
    weights = {"weight": np.ones((2, 2), np.float32), "bias": np.ones(2, np.float32)}
    yield SAFETENSORS, safetensors(weights | {"steps": matrix}, {"by": "me"})
    state: dict[str, np.ndarray] = {"training/steps": np.array(3, np.uint64)}
    state["training/random"] = np.array([1, 2], np.uint64)
    for name, value in weights.items():
        state[f"training/state/{name}/step"] = np.array(3, np.uint64)
        state |= {f"training/state/{name}/{kind}": value for kind in ("exp_avg", "exp_avg_sq")}
    yield CHECKPOINT, safetensors(weights | state, {"tensor.checkpoint": "1"})
    sequence = numpy_helper.from_list([matrix, matrix])
    sequence.sparse_tensor_values.append(sparse_proto())
    yield SEQUENCE, sequence.SerializeToString()
    yield MAP, numpy_helper.from_dict({np.int64(1): matrix}).SerializeToString()
    yield OPTIONAL, numpy_helper.from_optional([matrix]).SerializeToString()
    yield IDX, bytes([0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 3, 7, 8, 9])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    args = parser.parse_args()
    cases = sorted(path.parent for folder in args.cases for path in folder.rglob("model.onnx"))
    models = [model for model in map(with_inputs, cases) if model.ByteSize() <= MAX_BYTES] + list(unusual_models())
    seeds: dict[str, list[bytes]] = {"model": [], "text": [], "files": []}
    tensors: dict[int, tuple[int, bytes]] = {}
    for index, model in enumerate(models):
        model.model_version = MODES[index % len(MODES)]
        seeds["model"].append(model.SerializeToString())
        seeds["text"].append(onnx.printer.to_text(model).encode())
        tensors |= {tensor.data_type: (TENSOR, tensor.SerializeToString()) for tensor in model.graph.initializer}
    seeds["files"] = [bytes([reader]) + data for reader, data in [*sparse_files(), *dense_files(), *tensors.values()]]
    for target, inputs in seeds.items():
        (args.folder / target).mkdir(parents=True)
        for index, data in enumerate(data for data in inputs if len(data) <= MAX_BYTES):
            (args.folder / target / str(index)).write_bytes(data)


if __name__ == "__main__":
    main()
