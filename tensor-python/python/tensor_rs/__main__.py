"""The `tensor` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would only note Ctrl-C, for when the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(0 if _native.command(["tensor", *sys.argv[1:]]) else 1)


if __name__ == "__main__":
    main()
