"""The manual's Python, and the package's own stubs."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_snippets_have_the_right_types(tmp_path):
    for page in [ROOT / "README.md", ROOT / "tensor-python/README.md", *ROOT.glob("docs/*.md")]:
        snippets = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
        for number, snippet in enumerate(snippets):
            (tmp_path / f"{page.parent.name}_{page.stem}_{number}.py".replace("-", "_")).write_text(snippet)
    options = ["--ignore-missing-imports", "--check-untyped-defs", "--follow-imports=silent"]
    done = subprocess.run([sys.executable, "-m", "mypy", *options, "."], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_stub_declares_what_the_native_half_has():
    from tensor_rs import _native

    stub = Path(_native.__file__).with_name("_native.pyi").read_text()
    assert set(re.findall(r"^(?:def |class |(?=[A-Z]+:))(\w+)", stub, re.M)) == set(_native.__all__)
