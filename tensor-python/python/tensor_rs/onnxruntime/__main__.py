"""Runs a script, or with -m a module, so that it and its child processes get tensor for onnxruntime."""

import os
import runpy
import sys

from ._install import PATH, install


def main() -> None:
    is_module = sys.argv[1:2] == ["-m"]
    sys.argv = sys.argv[1 + is_module :]
    if not sys.argv or sys.argv[0].startswith("-"):
        print("usage: python -m tensor_rs.onnxruntime (SCRIPT | -m MODULE) [ARGUMENT...]", file=sys.stderr)
        sys.exit(2)
    if not is_module and not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    install()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PATH, os.environ.get("PYTHONPATH")]))
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
