"""d-separation and Markov blankets, with plates unrolled.

A plated name stands for all its copies. `"alice[1]"` or `("alice", 1)` is one copy; a nested plate takes
one label per level. Each plate is unrolled to the copies that are named and two more, which is enough:
an active path never needs a third unnamed copy.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from itertools import product
from typing import Any

import networkx as nx

from bayesnet_ppl.errors import LimitError, QueryError, listing, nearest
from bayesnet_ppl.spec.expressions import Index, Name, walk
from bayesnet_ppl.spec.graph import default_parameters, overrides
from bayesnet_ppl.spec.statements import Statements

type Copy = tuple[str, tuple[str, ...]]
_MOST_COPIES = 500  # of one node


class Unrolled:
    """The ground graph of a directed spec, for a question about the given copies."""

    def __init__(self, statements: Statements, graph: nx.DiGraph, *questions: Any) -> None:
        self.statements = statements
        self.template = nx.DiGraph(graph)
        self.plates = _plates(statements, graph)
        self.implied = set()  # the parameters of nodes of arrows, which tie their rows together
        for name, node in statements.nodes.items():
            own = overrides(statements, name)
            if not node.spelled_out and len(own) < 2 and f"theta_{name}" not in statements.nodes:
                self.implied.add(f"theta_{name}")
                self.template.add_edge(f"theta_{name}", name)
                self.plates[f"theta_{name}"] = ()
        self.asked = [[self._copy(item) for item in as_items(question)] for question in questions]
        self.members = {plate: ["*", "**"] for path in self.plates.values() for plate in path}
        for name, labels in (copy for question in self.asked for copy in question):
            for plate, label in zip(self.plates[name], labels, strict=False):
                self.members[plate] = list(dict.fromkeys([*self.members[plate], label]))
        self.graph = nx.DiGraph()
        for child in self.template:
            if math.prod(len(self.members[plate]) for plate in self.plates[child]) > _MOST_COPIES:
                raise LimitError(f"The question unrolls {child!r} into more than {_MOST_COPIES} copies, the limit.")
            picked = _picked(statements, child)
            for copy in self.copies([(child, ())]):
                self.graph.add_node(copy)
                for parent in self.template.predecessors(child):
                    shared = sum(a == b for a, b in zip(self.plates[parent], self.plates[child], strict=False))
                    labels = () if parent in picked else copy[1][:shared]
                    self.graph.add_edges_from((other, copy) for other in self.copies([(parent, labels)]))

    def _copy(self, item: Any) -> Copy:
        name, labels = (item[0], tuple(map(str, item[1:]))) if isinstance(item, tuple) else (item, ())
        if name not in self.template and (found := re.fullmatch(r"(.+)\[(.+)\]", str(name))):
            name, labels = found[1], tuple(label.strip() for label in found[2].split(","))
        if name not in self.template:
            raise QueryError(f"The network has no node {name!r}.{nearest(name, self.template)}")
        if len(labels) > len(self.plates[name]):
            where = f"the plates {listing(self.plates[name])}" if self.plates[name] else "no plate"
            raise QueryError(f"{item!r} has too many labels: {name!r} is in {where}.")
        return name, labels

    def copies(self, partial: Iterable[Copy]) -> set[Copy]:
        """All the copies whose labels begin as given."""
        return {
            (name, labels + rest)
            for name, labels in partial
            for rest in product(*(self.members[plate] for plate in self.plates[name][len(labels) :]))
        }

    def _deterministic(self, copy: Copy) -> bool:
        node = self.statements.nodes.get(copy[0])
        return node is not None and node.formula is not None

    def separated(self) -> bool:
        """Whether the first two questions are d-separated by the third."""
        one, other, given = map(self.copies, self.asked)
        if shared := (one & other) | (given & (one | other)):
            raise QueryError(
                f"{min(shared)[0]!r} stands on two sides of the question. To ask about two rows, "
                "name them, as in 'alice[1]' and 'alice[2]'."
            )
        for copy in nx.topological_sort(self.graph):  # a function of what is given is given too
            if self._deterministic(copy) and given.issuperset(self.graph.predecessors(copy)):
                given.add(copy)
        return not (one - given and other - given) or nx.is_d_separator(self.graph, one - given, other - given, given)

    def blanket(self) -> set[str]:
        """Parents, children and the children's other parents, looking through deterministic nodes."""
        own = self.copies(self.asked[0])
        children = self._beyond(own, self.graph.successors)
        found = (children | self._beyond(own | children, self.graph.predecessors)) - own
        if not any(labels or name in self.implied for name, labels in self.asked[0]):
            return {name for name, _ in found} - self.implied
        whole = {name for name, _ in found if self.copies([(name, ())]) <= found}
        return whole | {
            f"{name}[{', '.join(re.sub(r'^[*]+$', '*', x) for x in labels)}]"
            for name, labels in found
            if name not in whole
        }

    def _beyond(self, start: set[Copy], step: Any) -> set[Copy]:
        found: set[Copy] = set()
        stack = list(start)
        while stack:
            new = set(step(stack.pop())) - found
            found |= new
            stack += filter(self._deterministic, new)
        return {copy for copy in found if not self._deterministic(copy)}


def as_items(question: Any) -> list[Any]:
    """The nodes of a question: one name, one `(name, label)` copy, or a collection of them."""
    one_copy = isinstance(question, tuple) and any(not isinstance(part, str | tuple) for part in question)
    return [] if question is None else [question] if isinstance(question, str) or one_copy else list(question)


def _picked(statements: Statements, name: str) -> set[str]:
    """The plated nodes of which a node takes some member other than its own, as in `skill[rival]`."""
    nodes = statements.nodes
    picked = set()
    for part, _ in (found for e in (nodes[name].expressions if name in nodes else ()) for found in walk(e)):
        if isinstance(part, Index) and isinstance(part.base, Name) and (base := nodes.get(part.base.name)):
            explicit = base.plates and len(part.indices) > len(base.indices)
            if explicit and part.indices[0] != Name(base.plates[-1]):
                picked.add(base.name)
    return picked


def _plates(statements: Statements, graph: nx.DiGraph) -> dict[str, tuple[str, ...]]:
    """Each node's plates. Arrow nodes share the one innermost plate; a covariate takes its outermost user's."""
    outer = {plate for path in statements.plates.values() for plate in path[:-1]}
    defaults = default_parameters(statements)
    outer.update(plate for name, node in statements.nodes.items() if name in defaults for plate in node.plates)
    innermost = [path for plate, path in statements.plates.items() if plate not in outer]
    rows = innermost[0] if len(innermost) == 1 else ("row",)
    plates: dict[str, tuple[str, ...]] = {}
    for name in nx.topological_sort(graph):
        if (node := statements.nodes.get(name)) is not None:
            inherited = [plates.get(parent, ()) for parent in graph.predecessors(name) if node.formula is not None]
            plates[name] = node.plates or (max(inherited, key=len, default=()) if node.spelled_out else rows)
    for name in graph:
        if name not in statements.nodes:
            plates[name] = min((plates[child] for child in graph.successors(name)), key=len, default=())
    return plates


def separated_in_field(graph: nx.Graph, one: Any, other: Any, given: Any) -> bool:
    """Whether every path between two sets of nodes of an undirected graph passes through the given ones."""
    first, second, cut = (nodes_in_field(graph, question) for question in (one, other, given))
    if shared := (first & second) | (cut & (first | second)):
        raise QueryError(f"{min(shared)!r} stands on two sides of the question.")
    parts = nx.connected_components(graph.subgraph(set(graph) - cut))
    return not any(part & first and part & second for part in parts)


def nodes_in_field(graph: nx.Graph, question: Any) -> set[str]:
    """The checked nodes of a question about an undirected graph."""
    for name in (names := as_items(question)):
        if name not in graph:
            raise QueryError(f"The network has no node {name!r}.{nearest(name, graph)}")
    return set(names)
