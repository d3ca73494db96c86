"""Holds `tensor predict` against the libraries that its models come from, and times it."""

import argparse
import importlib
from pathlib import Path

from .judge import Judge

TRIALS = ["tables", "pictures", "texts"]


def main() -> None:
    parser = argparse.ArgumentParser("cargo xtask judge-predict", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these trials: {' '.join(TRIALS)}")
    parser.add_argument("--time", action="store_true", help="print times and memory, for what an earlier run has made")
    parser.add_argument("--tensor", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    judge = Judge(args.tensor.resolve(), args.folder.resolve())
    for name in args.names or TRIALS:
        if args.time:
            getattr(importlib.import_module(".timing", __package__), name)(judge)
        else:
            importlib.import_module(f".{name}", __package__).trial(judge)
    raise SystemExit(judge.failed > 0)


if __name__ == "__main__":
    main()
