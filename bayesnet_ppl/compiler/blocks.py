"""Splitting the parameters into blocks that the data d-separates, and choosing a route for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx

from bayesnet_ppl import conjugate
from bayesnet_ppl.conjugate import ClosedForm, NotConjugate
from bayesnet_ppl.errors import DataError
from bayesnet_ppl.model.model import Model, Variable

CLOSED_FORM, GIBBS, NUTS = "closed form", "gibbs", "nuts"


@dataclass(frozen=True, eq=False)
class Block:
    """Parameters that are independent of all others given the data, with the nodes whose likelihood they are in."""

    parameters: tuple[Variable, ...]
    nodes: tuple[Variable, ...]
    route: str
    reason: str
    closed_form: ClosedForm | None = None


def route_blocks(model: Model, method: str = "auto") -> tuple[Block, ...]:
    """The blocks of a model, each on the cheapest route that is right."""
    _refuse_coupling_gaps(model)
    return tuple(_route(model, parameters, nodes, method) for parameters, nodes in split(model))


def split(model: Model) -> Iterator[tuple[tuple[Variable, ...], tuple[Variable, ...]]]:
    """Each block's parameters and nodes, in topological order.

    An observed value blocks every path through it but the one between its parents. So each random node is joined
    to its parents that are parameters, and the blocks are the connected components.
    """
    random = [variable for variable in model.variables.values() if variable.family is not None]
    graph = nx.Graph()
    graph.add_nodes_from(variable.name for variable in random)
    graph.add_edges_from((v.name, name) for v in random for name in v.parents if model.variables[name].is_parameter)
    place = {variable.name: place for place, variable in enumerate(random)}
    for part in sorted((sorted(map(place.__getitem__, p)) for p in nx.connected_components(graph)), key=max):
        members = [random[place] for place in part]
        yield tuple(v for v in members if v.is_parameter), tuple(v for v in members if not v.is_parameter)


def _route(model: Model, parameters: tuple[Variable, ...], nodes: tuple[Variable, ...], method: str) -> Block:
    if method == NUTS and parameters:
        return Block(parameters, nodes, NUTS, 'method="nuts" asks for every block to be sampled')
    try:
        closed_form = conjugate.solve(model, parameters, nodes)
    except NotConjugate as reason:
        return Block(parameters, nodes, NUTS, str(reason))
    return Block(parameters, nodes, CLOSED_FORM, closed_form.reason, closed_form)


def _refuse_coupling_gaps(model: Model) -> None:
    for variable in model.variables.values():
        if (variable.observed or variable.hidden) and model.children[variable.name]:
            if model.gaps(variable) is not None:
                raise DataError(f"{variable.name!r} has missing cells and children, which is not supported.")
