"""`compile`, and the `Plan` that it gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayesnet_ppl.compiler import explanation
from bayesnet_ppl.compiler.augment import augment
from bayesnet_ppl.compiler.blocks import NUTS, Block, route_blocks
from bayesnet_ppl.data.interventions import Interventions
from bayesnet_ppl.display.report import Report, Reported
from bayesnet_ppl.errors import check_choice
from bayesnet_ppl.model.bind import bind
from bayesnet_ppl.model.dataset import Dataset
from bayesnet_ppl.model.model import Model
from bayesnet_ppl.spec import Network, NetworkLike
from bayesnet_ppl.spec.network import statements_of


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Reported):
    """How a network will be fitted to some data. Public: `routes`, `network`, `explain` and `to_pymc`."""

    model: Model
    blocks: tuple[Block, ...]
    choices: Mapping[str, str]
    method: str

    @property
    def routes(self) -> dict[str, str]:
        """Each parameter's route: `"closed form"`, `"gibbs"` or `"nuts"`."""
        return {variable.name: block.route for block in self.blocks for variable in block.parameters}

    @property
    def network(self) -> Network:
        """The network spelled out, with every θ node and every node's states."""
        return self.model.network

    def explain(self) -> Report:
        """For each block: the prior, the columns that it depends on, the route and why."""
        return Report(explanation.explain(self.model, self.blocks, self.choices))

    def to_pymc(self) -> Any:
        """The whole graph as a `pm.Model`: one named variable per parameter and node, with labelled dims.

        A node's observed values are the codes of its states, in order. A hierarchy with little data per
        member is non-centred: it is a `Deterministic` of `<name>_offset`.
        """
        from bayesnet_ppl.compiler.lowering import for_people

        return for_people(self.model)

    def _report(self) -> Report:
        return self.explain()


def spell_out(
    net: NetworkLike, data: Any, weights: str | None = None, interventions: Interventions = None
) -> tuple[Model, Mapping[str, str]]:
    """The network with its θ nodes, bound to the data; and the choices made for nodes of arrows."""
    statements = statements_of(Network.of(net))
    dataset = Dataset.of(data, weights, interventions, statements.nodes)
    augmented = augment(statements, dataset)
    return bind(augmented.statements, dataset), augmented.choices


def compile(
    net: NetworkLike,
    data: Any = None,
    weights: str | None = None,
    method: str = "auto",
    *,
    interventions: Interventions = None,
) -> Plan:
    """Add the θ nodes, split them into blocks that the data d-separates, and choose a route for each.

    The arguments are those of `fit`. Nothing is sampled.

    >>> compile("rain -> wet", {"rain": [0, 1, 1], "wet": [0, 1, 0]}).routes
    {'theta_rain': 'closed form', 'theta_wet': 'closed form'}
    """
    check_choice("method", method, ("auto", NUTS))
    model, choices = spell_out(net, data, weights, interventions)
    return Plan(model, route_blocks(model, method), choices, method)
