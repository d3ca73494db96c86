"""What every trial needs: the command, a folder, and a tally."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Judge:
    binary: Path
    folder: Path
    failed: int = 0

    def predict(self, line: str) -> str:
        """Runs the command in the folder, and gives what it reported."""
        done = subprocess.run([self.binary, "predict", *line.split()], cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"tensor predict {line}: {done.stderr}")
        return done.stderr

    def holds(self, name: str, is_true: object, details: object = "") -> None:
        self.failed += not is_true
        print(f"{'ok  ' if is_true else 'FAIL'} {name} {details}", flush=True)

    def equal(self, name: str, got: Any, expected: Any) -> None:
        same = sum(ours == theirs for ours, theirs in zip(got, expected, strict=True))
        self.holds(name, same == len(expected), f"({same} of {len(expected)})")

    def close(self, name: str, got: Any, expected: Any, tolerance: float = 1e-5) -> None:
        largest = np.abs(np.asarray(got, float) - np.asarray(expected, float)).max()
        self.holds(name, np.shape(got) == np.shape(expected) and largest <= tolerance, f"(off by {largest:.1e})")
