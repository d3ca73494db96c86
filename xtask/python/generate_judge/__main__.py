"""Holds `tensor generate`, `chat`, `transcribe` and `serve` against their peers, on small seeded models."""

import argparse
import tempfile
from pathlib import Path

import torch
import transformers

from . import serving, speech, templates, texts
from .judge import Judge


def main() -> None:
    modules = {module.__name__.partition(".")[2]: module for module in (texts, templates, speech, serving)}
    trials = {f"{name}.{trial.__name__}": trial for name, module in modules.items() for trial in module.TRIALS}
    parser = argparse.ArgumentParser("cargo xtask judge-generate", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only the trials that start with these: {' '.join(trials)}")
    parser.add_argument("--tensor", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--backend", default="cpu")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        judge = Judge(args.tensor, args.models.resolve(), Path(scratch), args.backend)
        for name, trial in trials.items():
            if name.startswith(tuple(args.names) or ""):
                trial(judge)
    print(f"{judge.passed} passed, {judge.failed} failed")
    raise SystemExit(judge.failed > 0 or judge.passed == 0)


if __name__ == "__main__":
    main()
