"""The point estimate of one block: by formula if there is one, by EM for networks with gaps, else by gradient."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnet_ppl.compiler.blocks import CLOSED_FORM, Block
from bayesnet_ppl.conjugate.likelihoods import Found, likelihood_of, read_parameters
from bayesnet_ppl.conjugate.modes import centre_of
from bayesnet_ppl.errors import MethodError, listing
from bayesnet_ppl.inference.coordinates import within_support
from bayesnet_ppl.inference.density import Density
from bayesnet_ppl.inference.solution import Solution
from bayesnet_ppl.model.model import Model

MLE, MAP, MEAN = "mle", "map", "mean"
_HEAVIEST_DRAW = 0.05  # the share of the absolute deviation that one draw may hold before a mean is in doubt


@dataclass(frozen=True)
class BlockEstimate:
    """Parameters by name, each shaped as one draw. `notes` are worth knowing; `problems` mean it has not converged."""

    values: Mapping[str, Any]
    route: str
    log_likelihood: float | None
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    trace: tuple[float, ...] = ()


def by_formula(model: Model, block: Block, method: str) -> BlockEstimate | None:
    """The estimate in closed form, if it has one."""
    if not block.parameters and block.closed_form is not None:
        return BlockEstimate({}, CLOSED_FORM, block.closed_form.log_evidence())
    if block.cases:
        return None
    if method != MLE and (found := centre_of(block.closed_form, method == MEAN)) is not None:
        return _exact(model, block, found)
    flat = all(v.distribution.name in ("Flat", "HalfFlat", "Uniform") and not v.parents for v in block.parameters)
    if (
        method == MEAN
        or (method == MAP and not flat)
        or set(read_parameters(model, block.nodes)) != {*block.parameters}
    ):
        return None
    if (likelihood := likelihood_of(model, block.nodes, block.closed_form)) is None:
        return None
    values, notes = likelihood.maximum()
    if block.closed_form is None and not within_support(model, block.parameters, values):
        return None
    return BlockEstimate(values, CLOSED_FORM, float(likelihood.log(values)[0]), tuple(notes))


def _exact(model: Model, block: Block, found: Found) -> BlockEstimate:
    likelihood = likelihood_of(model, block.nodes, block.closed_form)
    assert likelihood is not None
    with np.errstate(divide="ignore"):
        return BlockEstimate(found[0], CLOSED_FORM, float(likelihood.log(found[0])[0]), tuple(found[1]))


def from_draws(solution: Solution, block: Block) -> BlockEstimate:
    """The posterior mean, as the average of the draws."""
    values, heavy, errors = {}, [], []
    for name in (variable.name for variable in block.parameters):
        draws = solution[name]
        values[name], deviations = draws.mean(axis=0, keepdims=True), np.abs(draws - np.median(draws, axis=0))
        bounded = solution.plan.model.variables[name].distribution.name in ("Beta", "Dirichlet", "Uniform")
        if not bounded and np.any(deviations.max(axis=0) > _HEAVIEST_DRAW * deviations.sum(axis=0)):
            heavy.append(name)
    if heavy:
        errors.append(
            f"The posterior of {listing(heavy)} has so heavy a tail that its mean may not exist, and the average of "
            "its draws depends on the seed. Give it a prior with a lighter tail, or use fit() and its quantiles."
        )
    density = Density(solution.plan.model, block)
    log_likelihood = None if density.gaps else float(density.log_likelihood_of(values, 1)[0])
    return BlockEstimate(values, "draws", log_likelihood, (), tuple(errors))


def by_climbing(model: Model, block: Block, method: str, seed: int, progress: bool | None) -> BlockEstimate:
    """The maximum of the likelihood or the posterior, with unknown cells summed or integrated out."""
    from bayesnet_ppl.compiler.gaps_grids import integrating
    from bayesnet_ppl.inference.estimate_gaps import em_estimate
    from bayesnet_ppl.inference.gradient import by_gradient

    if block.cases and (em := em_estimate(model, block, method, seed, progress)) is not None:
        names = listing(variable.name for variable in block.parameters)
        problems = () if em.converged else (f"EM stopped at its limit of steps while {names} still moved.",)
        return BlockEstimate(em.values, "EM", em.log_likelihood, tuple(em.notes), problems, tuple(em.trace))
    return integrating(
        model, block, lambda summed: BlockEstimate(*by_gradient(model, summed, method == MAP, seed, progress))
    )


def refuse_hierarchy(model: Model, block: Block) -> None:
    """An MLE ignores priors, so it means nothing for a parameter that only a prior depends on."""
    read = read_parameters(model, block.nodes)
    upper = [v for v in block.parameters if v not in read and model.children[v.name]]
    lower = [v for v in read if v.parents and (set(v.parents) & {u.name for u in upper} or v.plate)]
    if upper or (lower and block.closed_form is None):
        above = listing(dict.fromkeys([*(v.name for v in upper), *(name for v in lower for name in v.parents)]))
        below = listing(v.name for v in lower or block.parameters if v.parents)
        raise MethodError(
            f"A hierarchy has no maximum likelihood estimate: the distribution of {below} depends on {above}, and an "
            f'MLE ignores priors. Use method="mean" or fit(); or give {below} a fixed prior, for estimates that are '
            "not pooled."
        )
