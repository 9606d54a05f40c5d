"""Integrating unknown Normal nodes out exactly, in each configuration of their unknown discrete parents.

Each node is an equation (x - mean) / sd ~ Normal(0, 1) that is linear in the unknowns. Givens rotations leave one
equation per unknown, and the rest free of them; those give the density of the evidence. Every coefficient is an
array over draws, configurations and rows, so nothing is repeated along an axis on which it does not vary.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from bayesnet_ppl.conjugate.algebra import AlgebraScope, Copy, Form, Linear, as_linear
from bayesnet_ppl.conjugate.trivial import check_arguments
from bayesnet_ppl.factors.factor import Factor
from bayesnet_ppl.families.real import LOG_2PI, standard_deviation
from bayesnet_ppl.model.scope import Scope, Values
from bayesnet_ppl.prediction.cases import RowCases
from bayesnet_ppl.prediction.row import Row
from bayesnet_ppl.prediction.tables import batch_last, enumerated, log_factor

MOST_CONFIGURATIONS = 4096
"""The most configurations of unknown discrete parents that one group of Normal nodes is solved for."""
type _Equation = dict[str | None, Any]  # coefficients by unknown; the constant is under None


@dataclass(frozen=True)
class Component:
    """Unknown continuous nodes that are joined by arcs or a common child; `nodes` adds their known children."""

    unknown: tuple[str, ...]
    nodes: tuple[str, ...]
    discrete: tuple[str, ...]  # their unknown discrete parents


def components(row: Row, cases: RowCases, relevant: Sequence[str], together: Sequence[str]) -> list[Component]:
    """The groups of unknown continuous nodes, with those of `together` in one."""
    unknown = {name for name in relevant if row.states(name) is None and not cases.knows(name)}
    if not unknown:
        return []
    graph = nx.Graph()
    graph.add_nodes_from(name for name in relevant if name in unknown)
    graph.add_edges_from((name, parent) for name in relevant for parent in row.parents(name) if parent in unknown)
    nx.add_path(graph, together)
    found = []
    for part in nx.connected_components(graph):
        nodes = tuple(name for name in relevant if name in part)
        parents = dict.fromkeys(
            p for name in nodes for p in row.parents(name) if p not in unknown and not cases.knows(p)
        )
        found.append(Component(tuple(name for name in nodes if name in unknown), nodes, tuple(parents)))
    return found


class _LinearScope(AlgebraScope):
    """Parameters are numbers here, and the unknown nodes are the symbols."""

    gather = Scope.gather


def _arguments(row: Row, values: Values, cases: RowCases, component: Component) -> dict[str, dict[str, Any]]:
    nodes = [row.nodes[name] for name in component.nodes]
    given = enumerated(row, cases, nodes, component.discrete)
    given |= {name: Linear(0.0, ((Copy(row.nodes[name], ()), np.float64(1)),)) for name in component.unknown}
    scope = _LinearScope(row.model).moved(None, None, given, len(component.discrete) + 1)
    scope.values = values
    return {node.name: scope.arguments(node) for node in nodes}


def is_linear_gaussian(row: Row, values: Values, cases: RowCases, component: Component) -> bool:
    """Whether every node is Normal, with a mean linear in the unknown nodes and a spread free of them."""
    if any(row.nodes[name].node.family != "Normal" for name in component.nodes):
        return False
    if math.prod(map(row.size, component.discrete)) > MOST_CONFIGURATIONS or len(component.discrete) > 30:
        return False
    return all(
        as_linear(arguments.pop("mean")) is not None and not any(isinstance(x, Form) for x in arguments.values())
        for arguments in _arguments(row, values, cases.take(np.arange(1)), component).values()
    )


@dataclass(frozen=True)
class Integrated:
    """The density of a component's evidence, and its targets' Normal distribution: mean + root × standard noise.

    `mean` has shape (*discrete parents' states, rows, draws, targets), and `root` one more axis of targets.
    """

    factors: list[Factor]
    mean: np.ndarray
    root: np.ndarray


def integrate(row: Row, values: Values, cases: RowCases, component: Component, targets: Sequence[str]) -> Integrated:
    """Integrate out the component's unknown nodes, the targets last."""
    rank = len(component.discrete) + 1
    equations: list[_Equation] = []
    logs = []
    for name, arguments in _arguments(row, values, cases, component).items():
        mean = as_linear(arguments.pop("mean"))
        assert mean is not None
        check_arguments(row.nodes[name], {**arguments, "mean": mean.offset})
        sd = standard_deviation(**arguments)
        equation: _Equation = {copy.variable.name: -factor / sd for copy, factor in mean.terms}
        if name in component.unknown:
            equations.append({**equation, name: 1 / sd, None: -mean.offset / sd})
        else:
            equations.append({**equation, None: (cases.shaped(name, rank) - mean.offset) / sd})
        logs.append(-np.log(sd))
    pivots = {}
    for name in (*(name for name in reversed(component.unknown) if name not in targets), *targets):
        pivots[name], equations = _eliminate(name, equations)
        logs.append(-np.log(np.abs(pivots[name][name])))
    logs += [-0.5 * (equation[None] ** 2 + LOG_2PI) for equation in equations]
    factors = [log_factor(component.discrete, sum(logs))]
    factors += [Factor((name,), np.ones((row.size(name), 1, 1))) for name in component.discrete]
    return Integrated(factors, *_solve([pivots[name] for name in targets], targets, rank))


def _eliminate(name: str, equations: list[_Equation]) -> tuple[_Equation, list[_Equation]]:
    """Rotate the equations until only one holds this unknown. Returns that one, and the others."""
    pivot, *having = (equation for equation in equations if name in equation)
    rest = [equation for equation in equations if name not in equation]
    for other in having:
        length = np.hypot(pivot[name], other[name])
        safe = np.where(length > 0, length, 1.0)
        cos, sin = np.where(length > 0, pivot[name] / safe, 1.0), other[name] / safe
        pairs = {key: (pivot.get(key, 0.0), other.get(key, 0.0)) for key in {**pivot, **other}}
        pivot = {key: cos * a + sin * b for key, (a, b) in pairs.items()}
        rest.append({key: cos * b - sin * a for key, (a, b) in pairs.items() if key != name})
    return pivot, rest


def _solve(pivots: list[_Equation], targets: Sequence[str], rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Back-substitute the triangular equations of the targets."""
    means: dict[str, Any] = {}
    roots: dict[str, Any] = {}
    for place in reversed(range(len(targets))):
        name, later = targets[place], targets[place + 1 :]
        own = {key: batch_last(value, rank) for key, value in pivots[place].items()}
        means[name] = -(own[None] + sum(own[k] * means[k] for k in later if k in own)) / own[name]
        noise = np.eye(len(targets))[place] - sum(own[k][..., None] * roots[k] for k in later if k in own)
        roots[name] = noise / own[name][..., None]
    if not targets:
        return np.zeros(0), np.zeros((0, 0))
    mean, root = (np.broadcast_arrays(*(found[name] for name in targets)) for found in (means, roots))
    return np.stack(mean, axis=-1), np.stack(root, axis=-2)
