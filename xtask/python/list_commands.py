"""Prints every command and option of a program, from its help."""

import re
import subprocess
import sys
from collections.abc import Iterator

OPTION = re.compile(
    r"^ +((?:-\w, )?--[\w-]+(?: <.*?>|\[=<.*?>\])?)(.*?)(?=^ +(?:-\w, )?--|\Z)", re.MULTILINE | re.DOTALL
)


def listing(program: str, words: list[str], inherited: set[str]) -> Iterator[str]:
    text = subprocess.run([program, *words, "-h"], capture_output=True, check=True, text=True).stdout
    name = " ".join(["tensor", *words])
    yield name + re.findall(r"^Usage: \S+(?: [a-z][a-z-]*)*(.*)", text, re.MULTILINE)[0]
    options = dict(OPTION.findall(text))
    for option, about in options.items():
        if option not in inherited:
            yield " ".join([name, option, *re.findall(r"\[(?:default|possible values): .*?\]", about)])
    commands = text.partition("Commands:")[2].partition("Options:")[0]
    for command in re.findall(r"^  ([a-z-]+)", commands, re.MULTILINE):
        if command != "help":
            yield from listing(program, [*words, command], set(options))


if __name__ == "__main__":
    print("\n".join(sorted(listing(sys.argv[1], [], set()))))
