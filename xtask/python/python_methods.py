"""Prints tensor_rs's `_methods.py`, from the tables of the installed package's native half."""

import keyword

from tensor_rs import _native

HEAD = '''"""The methods of tensors. `cargo xtask test-python --update` writes this from tensor-bindings."""

# ruff: noqa: E501
# fmt: off

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._handles import flat, lift

if TYPE_CHECKING:
    import numpy.typing as npt

    from ._sparse import SparseTensor
    from ._tensor import Tensor

Array: TypeAlias = "Tensor | npt.NDArray[Any]"
Operand: TypeAlias = "Array | float"
Axes: TypeAlias = "int | Sequence[int] | None"
'''

TYPES = {
    "i64": "int",
    "usize": "int",
    "f64": "float",
    "bool": "bool",
    "String": "str",
    "Var": "Array",
    "Sparse": "SparseTensor",
    "Operand": "Operand",
    "AnyOperand": "SparseTensor | Operand",
    "Fill": "Operand | str",
    "Axes": "Axes",
}
RESULTS = {"Var": "Tensor", "Vec<Var>": "list[Tensor]", "Sparse": "SparseTensor"}
DEFAULTS = {"true": "True", "false": "False"}
# `astype` takes NumPy's types in its place.
LEFT_OUT = {"cast"}


def annotation(rust: str) -> str:
    outer, _, inner = rust.removesuffix(">").partition("<")
    if outer == "Option":
        return f"{annotation(inner)} | None"
    return f"Sequence[{annotation(inner)}]" if outer == "Vec" else TYPES[rust]


def method(name: str, doc: str, parameters: list[tuple[str, str, str]], result: str, call: str) -> str:
    parameters = [(own, kind.replace(" ", ""), default.replace("- ", "-")) for own, kind, default in parameters]
    declared = [
        f"{own}: {annotation(kind)}" + (f" = {DEFAULTS.get(default, default)}" if default else "")
        for own, kind, default in parameters
    ]
    passed = [own for own, _, _ in parameters]
    # A lone list of sizes may also be spread out, as in `reshape(2, 3)`.
    if len(parameters) == 1 and parameters[0][1] in ("Vec<i64>", "Vec<usize>"):
        declared, passed = [f"*{passed[0]}: int | Sequence[int]"], [f"flat({passed[0]})"]
    spelling, returned = name + "_" * keyword.iskeyword(name), RESULTS[result.replace(" ", "")]
    return (
        f"\n    def {spelling}({', '.join(['self', *declared])}) -> {returned}:\n"
        f'        """{doc.strip()}"""\n'
        f"        return lift({call.format(name, ''.join(', ' + own for own in passed))})\n"
    )


def main() -> None:
    print(HEAD, end="")
    for head, is_sparse, call in [
        ("class DenseMethods(_native.Dense):\n    __slots__ = ()", False, '_native.dense("{}", self{})'),
        ("class SparseMethods:\n    _sparse: _native.Sparse", True, '_native.sparse("{}", self._sparse{})'),
    ]:
        rows = (row for row in _native.signatures(is_sparse) if row[0] not in LEFT_OUT)
        print(f"\n\n{head}\n" + "".join(method(*row, call) for row in rows), end="")


if __name__ == "__main__":
    main()
