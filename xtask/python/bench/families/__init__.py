"""Whole models of other families than image classifiers, built from parts with random weights."""

from pathlib import Path

from ..graph import Graph
from ..layers.arrays import trees
from ..layers.case import Build
from . import images, sequences

MODELS: dict[str, Build] = {
    "boosted_trees": lambda g: trees(g, count=400, depth=6, rows=1000),
    "dense_blocks": images.dense_blocks,
    "detector": images.detector,
    "optical_flow": images.optical_flow,
    "segmenter": images.segmenter,
    "shuffled_blocks": images.shuffled_blocks,
    "style_transfer": images.style_transfer,
    "recurrent_tagger": sequences.recurrent_tagger,
    "relative_attention": sequences.relative_attention,
    "shifted_windows": sequences.shifted_windows,
}


def write(folder: Path) -> None:
    for name, build in MODELS.items():
        graph = Graph()
        graph.save(folder / name, build(graph))
