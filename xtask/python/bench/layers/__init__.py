"""Single layers at the sizes that real models use. Each module maps a case's name to a function that builds it."""

from pathlib import Path

from ..graph import Graph
from . import arrays, elementwise, images, products
from .case import NEWEST_OPSET_CASES


def write(folder: Path) -> None:
    for module in (elementwise, arrays, images, products):
        for name, build in module.cases():
            graph = Graph(opset=23) if name in NEWEST_OPSET_CASES else Graph()
            graph.save(folder / name, build(graph))
