"""Prints the features and the public items of a crate, a line for each, from its manifest and rustdoc's pages.

Only the text of signatures is kept, so the listing is the same whichever version of rustdoc wrote the pages.
"""

import html
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

# Other automatic traits come and go with the compiler. These two are what users' code depends on.
AUTOMATIC = re.compile(r"impl(<.*?>)? !?(Send|Sync) for ")

# A marker that `derive(PartialEq)` adds.
DERIVED = "StructuralPartialEq"


def plain(markup: str) -> str:
    """The text on one line, however rustdoc wrapped it."""
    text = html.unescape(re.sub(r"<.*?>", "", re.sub(r"<div|</div>", lambda tag: " " + tag[0], markup)))
    text = re.sub(r"Show (all )?\d+ \w+( and \d+ \w+)?|ⓘ", " ", text)
    text = re.sub(r"\s+", " ", text)
    return re.sub(r"(?<=\() |,? (?=\))|,(?= ?[;{}])", "", text).strip().rstrip(",")


def sections(page: str) -> Iterator[tuple[str, str]]:
    parts = re.split(r'<h2 id="([\w-]+)" class="[\w -]*section-header"', page)
    return zip(parts[1::2], parts[2::2], strict=True)


def headers(section: str) -> Iterator[tuple[bool, str]]:
    """Each signature, with whether it heads a block."""
    for level, markup in re.findall(r'<h([34]) class="code-header">(.*?)</h\1>', section, re.DOTALL):
        yield level == "3", plain(markup)


def item(path: str, page: str) -> Iterator[str]:
    declaration = plain(re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)[0])
    has_members = re.search(r"pub (enum|trait) |pub struct [^(]*\{", declaration)
    yield f"{path}: {declaration.partition(' {')[0] if has_members else declaration}"
    if has_members and re.search(r"/\* private fields|some variants omitted", declaration):
        yield f"{path}: has private members"
    for name, section in sections(page):
        if name == "fields" and has_members:
            for field in re.findall(r'id="structfield\.[^>]*>.*?<code>(.*?)</code>', section, re.DOTALL):
                yield f"{path}: field {plain(field)}"
        block = ""
        for is_block, text in headers(section):
            if name == "variants":
                yield f"{path}: variant {text}"
            elif name.startswith(("required-", "provided-")):
                yield f"{path}: {name.partition('-')[0]} {text}"
            elif name == "implementations" and is_block:
                block = f"{text} {{ " if "<" in text else ""
            elif name == "implementations":
                yield f"{path}: {block}{text}{' }' if block else ''}"
            elif name == "synthetic-implementations" and is_block and AUTOMATIC.match(text):
                yield f"{path}: {text}"
            elif name in ("trait-implementations", "foreign-impls", "implementors") and DERIVED not in text:
                if is_block:
                    block = text
                    yield f"{path}: {text}"
                elif text.startswith("type "):
                    yield f"{path}: {block} {{ {text} }}"
        if name == "variants":
            pattern = r'id="variant\.(\w+)\.field\.[^>]*>.*?<code>(.*?)</code>'
            for variant, field in re.findall(pattern, section, re.DOTALL):
                yield f"{path}: variant {variant} field {plain(field)}"


def modules(path: str, folder: Path) -> Iterator[str]:
    page = (folder / "index.html").read_text("utf-8")
    yield f"{path}: mod"
    for export in re.findall(r"<code>(pub (?:use|extern crate) .*?)</code>", page, re.DOTALL):
        yield f"{path}: {plain(export)}"
    for kind, link, name in re.findall(r'<dt><a class="(\w+)" href="([^"]+)" title="\w+ [\w:]*?(\w+)"', page):
        if kind == "mod":
            yield from modules(f"{path}::{name}", folder / name)
        else:
            yield from item(f"{path}::{name}", (folder / link).read_text("utf-8"))


def features(package: str) -> Iterator[str]:
    table = tomllib.loads(Path(package, "Cargo.toml").read_text("utf-8")).get("features", {})
    for name in sorted(table.keys() - {"default"}):
        yield f"feature {name}{' (default)' if name in table.get('default', []) else ''}"


if __name__ == "__main__":
    package, pages = sys.argv[1:]
    crate = package.replace("-", "_")
    print("\n".join([*features(package), *sorted(set(modules(crate, Path(pages, crate))))]))
