"""Times a release build beside its peers. The engines take turns, and each keeps its best round."""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .engines import (
    EXPORTERS,
    PEFT,
    ROOT,
    TARGET,
    Command,
    Figures,
    browser_script,
    install,
    measure,
    program,
    script,
    torch_python,
)

PEERS = {
    "models": ["onnxruntime", "openvino", "rten", "tract"],
    "layers": ["onnxruntime"],
    "gemm": ["openblas"],
    "eager": ["ndarray", "candle", "pytorch", "numpy"],
    "serving": ["onnxruntime"],
    "generate": ["onnxruntime-genai", "llama.cpp"],
    "python": ["onnxruntime", "rust"],
    "ray": ["alone", "onnxruntime"],
    "train": ["pytorch"],
    "tune": ["pytorch"],
    "gpu": ["cpu", "pytorch"],
    "sparse": ["scipy", "pytorch"],
    "web": ["onnxruntime-web"],
}
# These run only if they are named. `plain` is our own package without relaxed SIMD.
OPTIONAL_PEERS = {"web": ["plain"]}
# A lead of this or more is level, within the noise of a shared machine.
LEVEL = 0.9
KEYS = ["median_ms", "first_result_ms", "peak_mb"]
GPU_KEYS = ["median_ms", "dispatches", "submissions", "read_backs", "bytes_uploaded", "bytes_downloaded"]
GPU_KEYS += ["bytes_processed"]

# Rows x inner x columns: squares, a transformer's layers, skinny products and a decoder's step.
PRODUCTS = ["64x64x64", "256x256x256", "1024x1024x1024", "2048x2048x2048", "128x768x3072", "128x3072x768"]
PRODUCTS += ["8x768x3072", "4096x64x64", "64x4096x64", "1x768x3072", "1x4096x4096"]
NETWORKS = ["mlp", "cnn", "resnet18", "transformer"]
TUNINGS = ["lora-1x128", "lora-4x128", "lora-1x1024", "long-1024", "long-4096"]
MATRICES = [f"{kind}-{millions}m" for kind in ["uniform", "banded", "power-law"] for millions in [1, 10]]
GRAPHS = [f"train-{millions}m" for millions in [1, 2, 5, 10]]
SPARSE_WORKLOADS = ["spmm", "spmv", "sddmm", "construct", "add", "spgemm"]


def matrices(names: list[str]) -> Iterator[str]:
    if unknown := set(names) - {*MATRICES, *GRAPHS, *SPARSE_WORKLOADS}:
        raise SystemExit(f"{', '.join(unknown)}: choose from {' '.join(MATRICES + GRAPHS + SPARSE_WORKLOADS)}")
    for name in [name for name in names if name not in SPARSE_WORKLOADS] or MATRICES + ([] if names else GRAPHS):
        folder = TARGET / "bench-sparse" / name
        if not (folder / "size.npy").exists():
            subprocess.run([*script("matrices"), folder], check=True)
        yield str(folder)


def prompts(args: argparse.Namespace) -> Iterator[str]:
    """The model's folder, with each length of prompt."""
    folder = args.models or TARGET / "bench-generate"
    if not args.models and not (folder / "model.gguf").exists():
        install(torch_python(), EXPORTERS)
        subprocess.run([torch_python(), "-m", "bench.language_models", folder], check=True, stdout=sys.stderr)
    yield from (str(folder / length) for length in args.names or ["128", "1024", "4096"])


def tunings(args: argparse.Namespace) -> Iterator[str]:
    """The folder of SmolLM2 in `f32`, with each workload."""
    folder = args.models or TARGET / "bench-tune"
    install(torch_python(), [*EXPORTERS, PEFT])
    if not (folder / "model.onnx").exists():
        builder = [torch_python(), "-m", "onnxruntime_genai.models.builder", "-p", "fp32", "-e", "cpu", "-o", folder]
        source = [
            "-m",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "-c",
            folder / "cache",
            "--extra_options",
            "hf_token=false",
        ]
        subprocess.run([*builder, *source], check=True, stdout=sys.stderr)
    yield from (str(folder / name) for name in args.names or TUNINGS)


def sparse_command(engine: str, subject: str, threads: int, names: list[str]) -> Command:
    workloads = [name for name in names if name in SPARSE_WORKLOADS] or SPARSE_WORKLOADS
    workloads = ["train"] if Path(subject).name in GRAPHS else workloads
    if engine == "ours":
        return [program("sparse"), f"--threads={threads}", subject, *workloads]
    peer = script("sparse") if engine == "scipy" else [torch_python(), "-m", "bench.sparse"]
    return [*peer, engine, subject, str(threads), *workloads]


def gpu_subjects(args: argparse.Namespace) -> Iterator[str]:
    """The products, as the empty name, and then the models."""
    if not args.names or any(map(is_product, args.names)):
        yield ""
    if not args.names or not all(map(is_product, args.names)):
        yield from map(str, cases(args))


def python_subjects(args: argparse.Namespace) -> Iterator[str]:
    """The binding's own costs, as the empty name, and then the models."""
    if not args.names or "calls" in args.names:
        yield ""
    if args.names != ["calls"]:
        yield from map(str, cases(args))


def is_product(name: str) -> bool:
    return name.replace("x", "").isdigit()


def gpu_command(engine: str, subject: str, threads: int, names: list[str]) -> Command:
    """Empty for PyTorch on a model, which it cannot load."""
    products, flags = [*filter(is_product, names)] or PRODUCTS, [f"--threads={threads}"]
    if engine == "pytorch":
        return [] if subject else [torch_python(), "-m", "bench.accelerator", *products]
    if not subject:
        return [program("gemm"), *flags, *(["--gpu"] if engine == "ours" else []), *products]
    backend = "gpu" if engine == "ours" else "cpu"
    return [*command("models", "ours", subject, threads, names), f"--backend={backend}", "--runs=5"]


def cases(args: argparse.Namespace) -> list[Path]:
    suite = "models" if args.suite == "python" else args.suite
    folder = args.models or TARGET / f"bench-{suite}"
    if not args.models:
        needs = "hub" if args.suite in ("serving", "web") else ""
        subprocess.run([*script("prepare", needs), suite, folder], check=True)
    found = sorted(path.parent for path in folder.glob("**/model.onnx"))
    found = [case for case in found if not args.names or any(case.match(name) for name in args.names)]
    if not found:
        raise SystemExit(f"no such case in {folder}")
    return found


def command(suite: str, engine: str, subject: str, threads: int, names: list[str]) -> Command:
    flag = f"--threads={threads}"
    match suite, engine:
        case "models" | "layers", "ours":
            inputs = f"--inputs={subject}/test_data_set_0"
            return [program("tensor"), "bench", f"{subject}/model.onnx", inputs, "--json", flag]
        case "models", "rten" | "tract":
            return [program(engine), subject]
        case "models" | "layers", _:
            return [*script("model", engine), engine, subject, str(threads)]
        case "gemm", "ours":
            return [program("gemm"), flag, *(names or PRODUCTS)]
        case "gemm", _:
            return [*script("gemm"), *(names or PRODUCTS)]
        case "eager", "pytorch":
            return [torch_python(), "-m", "bench.arrays", engine, str(threads)]
        case "eager", "numpy":
            return [*script("arrays"), engine, str(threads)]
        case "eager", _:
            return [program("eager"), flag] if engine == "ours" else [program(engine)]
        case "serving", "ours":
            return [program("serving"), f"{subject}/model.onnx", flag]
        case "serving", _:
            return [*script("serving"), f"{subject}/model.onnx", str(threads)]
        case "generate", _:
            return [
                *script("generate", engine),
                program("tensor") if engine == "ours" else engine,
                subject,
                str(threads),
            ]
        case "python", "rust":
            return command("models", "ours", subject, threads, names) if subject else []
        case "python", _:
            return [*script("python"), engine, *([subject, str(threads)] if subject else [])]
        case "ray", _:
            return (
                [] if engine == "onnxruntime" and "train" in subject else [*script("scaling", "ray"), engine, subject]
            )
        case "tune", _:
            return [
                *(script("tuning") if engine == "ours" else [torch_python(), "-m", "bench.tuning"]),
                engine,
                subject,
                str(threads),
            ]
        case "gpu", _:
            return gpu_command(engine, subject, threads, names)
        case "sparse", _:
            return sparse_command(engine, subject, threads, names)
        case _, "ours":
            return [program("train"), flag, subject]
        case _:
            return [torch_python(), ROOT / "xtask/python/bench_train.py", flag, subject]


def race(args: argparse.Namespace, subject: str) -> Iterator[tuple[str, dict[str, Figures]]]:
    """Each workload's best figures for each engine. A peer that fails is left out."""
    commands = {
        engine: command(args.suite, engine, subject, args.threads, args.names) for engine in ["ours", *args.peers]
    }
    commands = {engine: line for engine, line in commands.items() if line}
    keys = {"gpu": GPU_KEYS, "layers": KEYS[:1], "python": KEYS[:1], "ray": KEYS[:1]}.get(args.suite, KEYS)
    best: dict[str, dict[str, Figures]] = {}
    for _ in range(args.rounds):
        for engine in list(commands):
            results = measure(commands[engine], args.threads)
            if results is None:
                if engine == "ours":
                    raise SystemExit(f"{commands[engine][0]} failed")
                del commands[engine]
            for name, figures in (results or {}).items():
                own = best.setdefault(name, {}).setdefault(engine, {})
                own |= {key: min(figures[key], own.get(key, figures[key])) for key in keys if key in figures}
    for name, engines in best.items():
        yield "/".join(filter(None, [Path(subject).name, name])), engines


def race_in_browser(args: argparse.Namespace, subject: str) -> Iterator[tuple[str, dict[str, Figures]]]:
    """The engines alternate in one page, so a round's figures belong together. The median lead's round is kept."""
    engines, rounds = ["ours", *args.peers], []
    for _ in range(args.rounds):
        results = measure([*browser_script(), subject, *engines], threads=1)
        if results is None:
            raise SystemExit(f"{subject} failed in the browser")
        rounds.append(results)
    rival = args.peers[0] if args.peers else "ours"
    rounds.sort(key=lambda results: results[rival]["median_ms"] / results["ours"]["median_ms"])
    yield Path(subject).name, rounds[(len(rounds) - 1) // 2]


def as_json(name: str, engines: dict[str, Figures]) -> str:
    peers = {engine: figures["median_ms"] for engine, figures in engines.items() if engine != "ours"}
    line = {"name": name, "ours_ms": engines["ours"]["median_ms"], "peers": peers}
    others = [key for key in engines["ours"] if key != "median_ms"]
    return json.dumps(line | {key: {name: own[key] for name, own in engines.items() if key in own} for key in others})


def as_row(name: str, engines: dict[str, Figures], columns: list[str]) -> str:
    cells = (" / ".join(f"{value:.4g}" for value in engines.get(engine, {}).values()) or "-" for engine in columns)
    return f"{name:36}" + "".join(f"{cell:>24}" for cell in cells)


def summary(peer: str, results: dict[str, dict[str, Figures]]) -> str:
    """Our lead over a peer, on the workloads that it ran: the mean, and the worst few."""
    raced = {name: engines for name, engines in results.items() if peer in engines}
    leads = sorted((engines[peer]["median_ms"] / engines["ours"]["median_ms"], name) for name, engines in raced.items())
    if not leads:
        return f"{peer} ran nothing"
    mean, behind = statistics.geometric_mean(lead for lead, _ in leads), sum(lead < LEVEL for lead, _ in leads)
    worst = ", ".join(f"{name} {lead:.2f}x" for lead, name in leads[:5])
    return f"Over {peer}: {mean:.2f}x as a geometric mean, and {behind} of {len(leads)} under {LEVEL}x. Worst: {worst}"


def main() -> None:
    parser = argparse.ArgumentParser("cargo xtask bench", description=__doc__)
    parser.add_argument("suite", choices=PEERS)
    parser.add_argument(
        "names",
        nargs="*",
        help="only these cases (* is any text), networks, matrices, lengths of prompts or ROWSxINNERxCOLUMNS products",
    )
    parser.add_argument("--models", type=Path, help="a folder of cases, for the suites that run models")
    parser.add_argument("--peers", type=lambda text: [*filter(None, text.split(","))], help="separated by commas")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true", help="print a JSON object for each workload")
    args = parser.parse_intermixed_args()
    args.peers = PEERS[args.suite] if args.peers is None else args.peers
    known = PEERS[args.suite] + OPTIONAL_PEERS.get(args.suite, [])
    if not set(args.peers) <= set(known):
        parser.error(f"the peers of {args.suite} are {','.join(known)}")
    listed = {"gemm": [""], "eager": [""], "train": args.names or NETWORKS, "sparse": matrices(args.names)}
    listed |= {
        "generate": prompts(args),
        "python": python_subjects(args),
        "ray": args.names or ["embed", "embed-bf16", "train", "train-long"],
        "tune": tunings(args),
    }
    subjects = gpu_subjects(args) if args.suite == "gpu" else listed.get(args.suite) or map(str, cases(args))
    columns = ["ours", *args.peers]
    if not args.json:
        more = {"models": " / first result / peak MB", "web": " / first result"}
        heading = "ms" + more.get(
            args.suite, " / peak MB" if args.suite in ("train", "tune", "sparse", "generate") else ""
        )
        if args.suite == "gpu":
            print(f"Ours on a model: {' / '.join(GPU_KEYS)}")
        print(f"{heading:36}" + "".join(f"{engine:>24}" for engine in columns))
    results = {}
    for subject in subjects:
        for name, engines in (race_in_browser if args.suite == "web" else race)(args, subject):
            print(as_json(name, engines) if args.json else as_row(name, engines, columns), flush=True)
            results[name] = engines
    for peer in args.peers:
        print(summary(peer, results), file=sys.stderr)


if __name__ == "__main__":
    main()
