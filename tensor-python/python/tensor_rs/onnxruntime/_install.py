"""Has `import onnxruntime` give the stand-in."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_HERE = os.path.dirname(__file__)
_OWN = "tensor_rs.onnxruntime"

# With this folder on its path, a child process gets the stand-in too, and importlib.metadata finds a package.
PATH = os.path.join(_HERE, "_path")

# The parts of the real package that are plain Python. If it is installed they come from there, and run on tensor.
TOOLS = ("datasets", "quantization", "tools", "transformers")


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if top != "onnxruntime":
            return None
        part = rest.partition(".")[0]
        if part in TOOLS:
            # What lies within a tool is found as usual.
            return self._tool(name) if rest == part else None
        own = os.path.join(_HERE, *rest.split("."))
        if os.path.isdir(own) or os.path.isfile(f"{own}.py"):
            return ModuleSpec(name, self, origin=os.path.join(_HERE, "__init__.py"), is_package=os.path.isdir(own))  # type: ignore[arg-type]
        return None

    def _tool(self, name: str) -> ModuleSpec:
        real = PathFinder.find_spec("onnxruntime", [folder for folder in sys.path if folder != PATH])
        folders = [*((real and real.submodule_search_locations) or []), os.path.join(_HERE, "_tools")]
        found = PathFinder.find_spec(name, folders)
        if found is None:
            raise ModuleNotFoundError(f"No module named {name!r}: install onnxruntime too for its tools", name=name)
        return found

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_OWN + module.__name__.removeprefix("onnxruntime"))


def install() -> None:
    """Makes later imports of `onnxruntime` and its submodules give this package. Call it before those that use it."""
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    if hasattr(sys.modules.get("onnxruntime"), "InferenceSession"):
        warnings.warn("onnxruntime was imported before install(), and stays in use by what imported it", stacklevel=2)
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder())
    if PATH not in sys.path:
        sys.path.insert(0, PATH)
    sys.modules["onnxruntime"] = sys.modules[_OWN]
