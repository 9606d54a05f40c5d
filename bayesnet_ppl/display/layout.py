"""Graphviz, which comes inside the pygraphviz wheel."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from bayesnet_ppl.errors import LimitError

MOST_VERTICES = 1000
MOST_LINKS = 2000


@cache
def graphviz() -> Any:
    """The pygraphviz module, with its fonts loaded.

    The wheel's own fontconfig complains of newer system settings, harmlessly, straight to the process's stderr.
    """
    import pygraphviz

    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            pygraphviz.AGraph(string="graph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)
    return pygraphviz


def box_centres(
    boxes: Mapping[str, tuple[float, float]], pairs: Iterable[tuple[str, str]], directed: bool
) -> tuple[dict[str, tuple[float, float]], list[list[tuple[float, float]]]]:
    """Lay out boxes of given (width, height), in points: their centres, and each pair's Bézier points around them."""
    number, pairs = {name: place for place, name in enumerate(boxes)}, list(pairs)
    check_size(len(boxes), len(pairs))
    graph = graphviz().AGraph(directed=True, nodesep=0.2, ranksep=0.35, overlap="false", sep="+12", splines="true")
    for name, (width, height) in boxes.items():
        graph.add_node(number[name], shape="box", label="", fixedsize="true", width=width / 72, height=height / 72)
    graph.graph_attr["mode"] = "sgd"
    graph.add_edges_from([(number[tail], number[head]) for tail, head in pairs], dir="none", len=2)
    graph.layout("dot" if directed else "neato")

    def points(text: str) -> list[tuple[float, float]]:
        return [(float(x), float(y)) for x, y in (point.split(",") for point in text.split())]

    centres = {name: points(graph.get_node(place).attr["pos"])[0] for name, place in number.items()}
    return centres, [points(graph.get_edge(number[tail], number[head]).attr["pos"]) for tail, head in pairs]


def check_size(vertices: int, links: int = 0) -> None:
    """Refuse a picture that nobody could read, and that would take minutes to lay out."""
    if vertices > MOST_VERTICES or links > MOST_LINKS:
        found = f"{vertices:,} nodes" if vertices > MOST_VERTICES else f"{links:,} links"
        raise LimitError(
            f"A picture holds at most {MOST_VERTICES:,} nodes and {MOST_LINKS:,} links, but this one has {found}. "
            "Draw a part, as in Network(net.graph.subgraph(names)).diagram(), or unroll fewer rows."
        )
