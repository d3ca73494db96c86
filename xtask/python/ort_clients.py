"""Runs the programs of tensor-ort/clients on ONNX Runtime's library and on tensor's: LIBRARY MINILM WORK."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

CLIENTS = Path(__file__).parents[2] / "tensor-ort/clients"
SONAME = "libonnxruntime.so.1"
HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3], producer_name: "p", metadata_props: ["k": "v"]>'
MIXED = """g (float[n, 2] x, string[n] words) => (float[n, 2] y, string[n] twice, seq(map(string, float)) scores) {
    y = Relu (x)  twice = StringConcat (words, words)
    scores = ai.onnx.ml.ZipMap <classlabels_strings = ["z", "a"]> (y) }"""
TINY = "g (int64[1, n] x) => (int64[1, n] y) { y = Add (x, x) }"
# The tokens that client.mjs has.
SENTENCE = "The train is late."


def run(*command: str | Path, library: Path | None = None) -> str:
    """What a program prints. With `library` it has that folder's libraries, and must print no warning."""
    environment = os.environ | ({"LD_LIBRARY_PATH": str(library)} if library else {})
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode or (library and done.stderr):
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def check_close(what: str, ours: object, theirs: object) -> None:
    error = np.linalg.norm(np.subtract(ours, theirs)) / np.linalg.norm(np.asarray(theirs))  # type: ignore[call-overload]
    if not error < 1e-5:
        raise SystemExit(f"{what} differs by {error}")
    print(f"{what}: within {error:.1e} of ONNX Runtime")


def cpp(ours: Path, minilm: Path) -> None:
    if not Path("conda").exists():
        run("micromamba", "create", "--yes", "--channel=conda-forge", "--prefix=./conda", "onnxruntime-cpp=1.24.2")
    real = Path("conda/lib").absolute()
    headers = "-Iconda/include/onnxruntime/core/session"
    run(
        "g++",
        "-std=c++17",
        "-O2",
        headers,
        CLIENTS / "client.cpp",
        f"-L{real}",
        "-lonnxruntime",
        f"-Wl,-rpath-link,{real}",
        "-oclient",
    )
    for name, graph in [("mixed", MIXED), ("tiny", TINY)]:
        onnx.save(onnx.parser.parse_model(HEADER + graph), f"{name}.onnx")
    expected = run("./client", "mixed.onnx", library=real)
    valgrind = ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=1"]
    if (printed := run(*valgrind, "./client", "mixed.onnx", library=ours)) != expected:
        raise SystemExit(f"C++ printed\n{printed}\nwhere on ONNX Runtime it printed\n{expected}")
    print("C++: the same output, and clean under valgrind")
    for model, length in [(Path("tiny.onnx"), "4"), (minilm, "128")]:
        rounds = [[float(run("./client", model, length, library=folder)) for folder in [ours, real]] for _ in range(3)]
        print("{}: a run takes {:.4g} ms, and on ONNX Runtime {:.4g}".format(model.name, *np.min(rounds, 0)))


def node(library: Path, minilm: Path) -> np.ndarray:
    shutil.rmtree("node", ignore_errors=True)
    run("npm", "install", "--ignore-scripts", "--prefix=node", "onnxruntime-node@1.31.1")
    client = shutil.copy(CLIENTS / "client.mjs", "node")
    expected = json.loads(run("node", client, minilm))
    for file in Path("node").glob(f"**/linux/*/{SONAME}"):
        shutil.copy(library, file)
    check_close("Node", json.loads(run("node", client, minilm)), expected)
    return np.reshape(expected, (-1, 384))


def rust(folder: Path, states: np.ndarray) -> None:
    manifest = f"--manifest-path={CLIENTS}/fastembed/Cargo.toml"
    printed = run(os.environ.get("CARGO", "cargo"), "run", manifest, "--target-dir=rust", "--", folder, SENTENCE)
    if "onnxruntime" in run("ldd", "rust/debug/uses-fastembed"):
        raise SystemExit("the Rust client links ONNX Runtime")
    check_close("fastembed", json.loads(printed), states.mean(0) / np.linalg.norm(states.mean(0)))


def main(library: Path, minilm: Path, work: Path) -> None:
    (work / "ours").mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    shutil.copy(library, work / "ours" / SONAME)
    cpp(work / "ours", minilm / "onnx/model.onnx")
    rust(minilm, node(library, minilm / "onnx/model.onnx"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
