"""What every trial needs: the models, the command, and a tally."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Judge:
    binary: Path
    models: Path
    scratch: Path
    backend: str
    passed: int = 0
    failed: int = 0

    def line(self, command: str, model: str | Path, *arguments: object) -> list[str]:
        return [*map(str, [self.binary, command, self.models / model, f"--backend={self.backend}", *arguments])]

    def run(
        self, command: str, model: str | Path, *arguments: object, given: str = ""
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.line(command, model, *arguments), input=given, capture_output=True, encoding="utf-8")

    def objects(self, command: str, model: str | Path, *arguments: object) -> list[dict[str, Any]]:
        done = self.run(command, model, "--json", *arguments)
        if done.returncode:
            raise SystemExit(f"{' '.join(done.args)[:300]}: {done.stderr}")
        return [json.loads(line) for line in done.stdout.split("\n")[:-1]]

    def continued(self, model: str | Path, prompt: str, *arguments: object, count: int = 24) -> dict[str, Any]:
        return self.objects("generate", model, "--raw", f"--prompt={prompt}", f"--max-tokens={count}", *arguments)[0]

    def equal(self, name: str, got: object, expected: object) -> None:
        self.holds(name, got == expected, f"\n  got      {got!r}\n  expected {expected!r}")

    def holds(self, name: str, is_true: object, details: object = "") -> None:
        self.passed, self.failed = self.passed + bool(is_true), self.failed + (not is_true)
        if not is_true:
            print(f"FAIL {name}: {details}", flush=True)

    def refuses(self, cause: str, command: str, model: str | Path, *arguments: object) -> None:
        done = self.run(command, model, *arguments)
        self.holds(f"an error that says {cause!r}", done.returncode == 1 and cause in done.stderr, done.stderr)
