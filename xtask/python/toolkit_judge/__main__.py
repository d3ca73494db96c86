"""Runs the trials on a folder of cases in the ONNX backend-test layout."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

from . import check, rewrites, shapes, text, tools
from .session import Session


def main() -> None:
    trials: dict[str, Callable[[Session], None]] = {
        "check": lambda session: check.judge(session, args.mutations),
        "shapes": shapes.judge,
        "convert": lambda session: rewrites.convert(session, args.opsets),
        "text": text.judge,
        "simplify": rewrites.simplify,
        "quantize": rewrites.quantize,
        "tools": tools.judge,
        "f16": rewrites.halve,
    }
    parser = argparse.ArgumentParser(prog="cargo xtask judge-toolkit", description=__doc__)
    parser.add_argument("trials", nargs="*", help=f"any of {', '.join(trials)}; all by default")
    parser.add_argument("--tensor", type=Path, required=True, help="the binary")
    parser.add_argument("--dir", type=Path, required=True, help="the cases; the conformance suite by default")
    parser.add_argument("--filter", default="", help="only the cases whose name contains this")
    parser.add_argument("--sample", type=int, help="only this many cases, always the same")
    parser.add_argument("--mutations", type=int, default=5000)
    parser.add_argument("--opsets", type=int, nargs="+", default=[13, 18, 29])
    args = parser.parse_args()
    cases = sorted(path.parent for path in args.dir.glob("*/model.onnx") if args.filter in path.parent.name)
    if not cases or set(args.trials) - set(trials):
        parser.error("no case matches, or there is no such trial")
    cases = sorted(Random(0).sample(cases, min(args.sample or len(cases), len(cases))))
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(args.tensor, cases, Path(scratch))
        for name in args.trials or trials:
            start = time.monotonic()
            trials[name](session)
            print(f"{name}, {len(cases)} cases, {time.monotonic() - start:.0f} s")
            print("".join(f"{count:9} {what}\n" for what, count in sorted(session.counts.items())), end="", flush=True)
            session.counts.clear()
    print(f"{session.failures} failures")
    sys.exit(session.failures > 0)


if __name__ == "__main__":
    main()
