"""Setting up the programs that are timed, and running one. It imports nothing large, because a child process's
peak memory starts from its parent's."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[3]
TARGET = ROOT / "target"
PEER_CRATES = {"candle", "ndarray", "rten", "tract"}
PACKAGES = {"openvino": ["openvino==2026.5.1"], "hub": ["huggingface_hub==2.8.0"]}
GENAI, TOKENIZERS = "onnxruntime-genai==0.18.0", "tokenizers==0.23.3"
# pip compiles llama.cpp for this processor, in about ten minutes.
PACKAGES |= {"ours": [TOKENIZERS], "onnxruntime-genai": [GENAI], "llama.cpp": ["llama-cpp-python==0.3.38"]}
PACKAGES |= {"ray": ["ray[data,train]==2.61.0", "tqdm", TOKENIZERS]}
ONNX = "onnx==1.24.0"
EXPORTERS = [GENAI, "gguf", ONNX, "onnx-ir", "transformers==5.27.1"]
PEFT = "peft==0.22.0"
TORCH = ["torch==2.13.0", "torchvision==0.28.0"]
WEB_PEER = "onnxruntime-web@1.31.1"
RSS_PER_MB = 1 << (20 if sys.platform == "darwin" else 10)

Command = list[str | Path]
Figures = dict[str, float]


@cache
def program(name: str) -> Path:
    """A release build of `tensor`, or of a program in benchmarks/."""
    peer = [f"--manifest-path={ROOT}/benchmarks/peers/Cargo.toml", f"--features={name}"]
    # Naming both packages gives every program the same features, so that the libraries are built once.
    ours = [f"--manifest-path={ROOT}/Cargo.toml", "--package=tensor-cli", "--package=benchmarks"]
    build = [os.environ.get("CARGO", "cargo"), "build", "--quiet", "--release", f"--target-dir={TARGET}"]
    subprocess.run([*build, f"--bin={name}", *(peer if name in PEER_CRATES else ours)], check=True)
    return TARGET / "release" / name


def install(python: str | Path, packages: list[str]) -> None:
    if packages:
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True, stdout=sys.stderr)


@cache
def script(module: str, needs: str = "") -> Command:
    """A module of this package, with the extra packages for `needs` installed."""
    install(sys.executable, PACKAGES.get(needs, []))
    return [sys.executable, "-m", f"bench.{module}"]


@cache
def torch_python() -> str | Path:
    if given := os.environ.get("TENSOR_TORCH_PYTHON"):
        return given
    subprocess.run([sys.executable, "-m", "venv", TARGET / "torch-venv"], check=True)
    install(TARGET / "torch-venv/bin/python", TORCH)
    return TARGET / "torch-venv/bin/python"


@cache
def browser_script() -> Command:
    """What times the npm package and its peer, both of which it gets ready."""
    ours = [os.environ.get("CARGO", "cargo"), "xtask", "web"]
    peer = ["npm", "install", "--silent", "--ignore-scripts", f"--prefix={TARGET}/web/peer", WEB_PEER]
    for step in ours, peer:
        subprocess.run(step, check=True, cwd=ROOT, stdout=sys.stderr)
    return script("web")


def measure(command: Command, threads: int) -> dict[str, Figures] | None:
    """The figures of each workload that a program prints, or None if it fails. A lone one also gets the peak memory."""
    # These two pin OpenBLAS to an older processor's kernels.
    environment = {
        key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    environment |= {f"{library}_NUM_THREADS": str(threads) for library in ("OPENBLAS", "RAYON", "RTEN")}
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
    assert process.stdout
    lines = process.stdout.readlines()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        return None
    results = {figures.pop("name", ""): figures for figures in map(json.loads, lines)}
    if lone := results.get(""):
        lone.setdefault("peak_mb", (usage.ru_maxrss - lone.get("baseline_rss", 0)) / RSS_PER_MB)
    return results
