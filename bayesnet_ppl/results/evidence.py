"""The log marginal likelihood of a fit: the sum over its blocks."""

from __future__ import annotations

from bayesnet_ppl.errors import MethodError, listing
from bayesnet_ppl.inference.seeds import Seed
from bayesnet_ppl.inference.solution import Solution
from bayesnet_ppl.results.score import Score


def evidence(solution: Solution, method: str, seed: Seed, progress: bool | None) -> Score:
    """log p(data), block by block."""
    by_node = {}
    for block in solution.plan.blocks:
        if block.closed_form is None:
            names = listing(variable.name for variable in block.parameters)
            raise MethodError(f"The evidence is exact only for closed forms, and {names} has none: {block.reason}.")
        if block.nodes:
            by_node[", ".join(node.name for node in block.nodes)] = block.closed_form.log_evidence()
    return Score(by_node, "closed form")
