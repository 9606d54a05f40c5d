"""The symmetries of hidden nodes: which of their states can change places without changing the posterior density."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesnet_ppl.compiler.blocks import Block
from bayesnet_ppl.compiler.gaps_cases import FilledScope, gap_name, with_group_gaps
from bayesnet_ppl.model.model import Model, Variable
from bayesnet_ppl.model.scope import Values


@dataclass(frozen=True)
class Relabelling:
    """How renaming a hidden node's states acts on the parameters.

    Attributes
    ----------
    axes
        For each parameter that the states index, that axis, counted from the end.
    mirrored
        For a two-state node, its own parameters, with the number from which a swap subtracts them: 1 for a
        probability and 0 for a log odds.
    kinds
        For each state, a number that it shares with the states that it can change places with.
    share
        The parameter that orders the states.
    """

    node: str
    axes: Mapping[str, int]
    mirrored: Mapping[str, float]
    kinds: tuple[int, ...]
    share: str

    @property
    def count(self) -> int:
        """The number of equivalent labellings."""
        return math.prod(math.factorial(alike) for alike in Counter(self.kinds).values())

    def permuted(self, values: Values, order: Sequence[int]) -> dict[str, np.ndarray]:
        """The values with state k taking the part that state `order[k]` had."""
        moved = {name: np.take(values[name], order, axis) for name, axis in self.axes.items()}
        return {**values, **moved, **{name: total - values[name] for name, total in self.mirrored.items() if order[0]}}


def hidden_nodes(model: Model, block: Block) -> list[Variable]:
    """The block's summed-out nodes of which nothing at all is observed."""
    unknown = [model.variables[name] for tangle in block.tangles for name in tangle.unknown]
    return [v for v in unknown if v.finite and model.size(v.name) > 1 and not len(model.values(v)[model.scored(v)])]


def relabellings(model: Model, block: Block, values: Values) -> list[Relabelling]:
    """The block's symmetries, found by swapping two states at the first of the given draws."""
    hidden = hidden_nodes(model, block)
    if not hidden:
        return []
    point = {gap_name(name): values[gap_name(name)][:1] for cases in block.cases for name in cases.sampled}
    point |= {variable.name: _inward(variable, values[variable.name][:1]) for variable in block.parameters}
    density, found = _log_densities(model, block, point), []
    for node in hidden:
        candidate = renaming(model, block, node)
        kinds = list(candidate.kinds)
        for state in range(1, len(kinds) if candidate.share else 0):
            for other in sorted(set(kinds[:state])):
                order = list(range(len(kinds)))
                order[state], order[other] = other, state
                if np.allclose(_log_densities(model, block, candidate.permuted(point, order)), density, 1e-11, 1e-8):
                    kinds[state] = other
                    break
        if len(set(kinds)) < len(kinds):
            found.append(replace(candidate, kinds=tuple(kinds)))
    return found


def renaming(model: Model, block: Block, node: Variable) -> Relabelling:
    """How renaming a hidden node's states would act, whether or not that is a symmetry."""
    axes = {v.name: v.axes.index(node.name) - len(v.axes) for v in block.parameters if node.name in v.axes}
    own = [variable for variable in block.parameters if variable.name in node.parents]
    two_sided = [v.name for v in own if v.name not in axes and node.distribution.name == "Bernoulli"]
    mirrored = {name: float(model.variables[name].distribution.name in ("Beta", "Uniform")) for name in two_sided}
    share = next((name for name in (*(v.name for v in own), *axes) if name in axes or name in mirrored), "")
    return Relabelling(node.name, axes, mirrored, tuple(range(model.size(node.name))), share)


def _inward(variable: Variable, value: np.ndarray) -> np.ndarray:
    """Probabilities moved off 0 and 1, where a density may be infinite."""
    if variable.distribution.name not in ("Beta", "Dirichlet"):
        return value
    return 0.9 * value + 0.1 / (value.shape[-1] if variable.event else 2)


def _log_densities(model: Model, block: Block, point: Values) -> list[float]:
    """The terms of the block's log posterior at one point."""
    scope = FilledScope(model, with_group_gaps(block.cases, point))
    tangled = {node.variable.name for cases in block.cases for node in cases.nodes}
    terms = [float(cases.log_likelihoods(point, 1)[0]) for cases in block.cases]
    for variable in (v for v in (*block.parameters, *block.nodes) if v.name not in tangled):
        if variable.is_parameter:
            there, value = scope.over(variable), point[variable.name]
        else:
            members = model.scored(variable)
            there, value = scope.moved(variable.plate, members, {}), model.values(variable)[members]
        terms.append(float(np.sum(variable.distribution.log_density(value, there.arguments(variable)))))
    return terms


def aligned(values: Values, symmetries: Sequence[Relabelling]) -> dict[str, np.ndarray]:
    """The (draws, ...) values with each hidden node's labels aligned, its commonest state first."""
    from bayesnet_ppl.inference.relabel import Symmetry, align

    mirrored = {name: total for symmetry in symmetries for name, total in symmetry.mirrored.items()}
    names = dict.fromkeys(name for symmetry in symmetries for name in (*symmetry.axes, *symmetry.mirrored))
    # A mirrored parameter gets a last axis that holds it for each of the two states.
    arrays = {n: np.stack([mirrored[n] - values[n], values[n]], -1) if n in mirrored else values[n] for n in names}
    plain = [
        Symmetry(
            {n: axis - (n in mirrored) for n, axis in s.axes.items()} | dict.fromkeys(s.mirrored, -1), s.kinds, s.share
        )
        for s in symmetries
    ]
    done = align({name: array[None] for name, array in arrays.items()}, plain)
    return {**values, **{name: array[0, ..., 1] if name in mirrored else array[0] for name, array in done.items()}}


def label_notes(model: Model, block: Block, symmetries: Sequence[Relabelling]) -> tuple[str, ...]:
    """What was done about the labels of each hidden node."""
    symmetric = {symmetry.node for symmetry in symmetries}
    return tuple(
        f"The states of the hidden {node.name!r} are interchangeable, so their labels were aligned across draws and "
        "chains, the commonest first. Read what a state means from its children's parameters, not from its name."
        if node.name in symmetric
        else f"The model tells the states of the hidden {node.name!r} apart, so their labels were left as they are."
        for node in hidden_nodes(model, block)
    )
