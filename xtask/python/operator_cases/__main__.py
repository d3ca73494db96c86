"""Writes the cases, each named after its operator and its number among that operator's."""

import argparse
from collections import Counter
from itertools import chain
from pathlib import Path

from . import attention, classical, contrib, language, layers, quantised, vision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    counts: Counter[str] = Counter()
    families = (attention, classical, layers, quantised, vision, contrib, language)
    for case in chain(*(family.cases() for family in families)):
        case.write(folder, counts[case.op])
        counts[case.op] += 1


if __name__ == "__main__":
    main()
