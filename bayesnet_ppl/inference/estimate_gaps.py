"""Point estimates of a block with gaps, by soft EM from several starts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesnet_ppl.compiler.blocks import Block
from bayesnet_ppl.compiler.gaps_cases import gap_name
from bayesnet_ppl.compiler.gaps_network import plain_network
from bayesnet_ppl.compiler.gaps_tables import GapTables
from bayesnet_ppl.display.progress import progress_bar
from bayesnet_ppl.errors import MethodError, check_count, listing
from bayesnet_ppl.inference.em import Ascent, ascend, resume
from bayesnet_ppl.inference.em_tables import TableClimb
from bayesnet_ppl.inference.estimate_gaps_mixed import MixedBlock, NoPlainPrior
from bayesnet_ppl.inference.hidden import aligned, hidden_nodes, relabellings
from bayesnet_ppl.inference.hidden_rank import identifiability
from bayesnet_ppl.inference.seeds import generator
from bayesnet_ppl.model.model import Model

RESTARTS, HIDDEN_RESTARTS = 3, 30
FINALISTS = 3  # the best of the rough runs, which are carried on to full precision
NO_ROWS = 1e-6  # an expected count below this is no data


@dataclass(frozen=True)
class EMEstimate:
    """`values` hold one draw. `trace` is the best run's objective: the log likelihood, plus for a MAP the log prior
    up to a constant."""

    values: dict[str, np.ndarray]
    log_likelihood: float
    converged: bool
    trace: tuple[float, ...]
    notes: tuple[str, ...]


def em_estimate(
    model: Model, block: Block, method: str, seed: int, progress: bool | None = None, restarts: int | None = None
) -> EMEstimate | None:
    """The MLE or MAP of a block of tables and linear Gaussian nodes with gaps; None for any other block."""
    if not block.tangles or not block.parameters:
        return None
    restarts = (HIDDEN_RESTARTS if hidden_nodes(model, block) else RESTARTS) if restarts is None else restarts
    check_count("restarts", restarts)
    rng = generator(seed, "em", min(variable.name for variable in block.parameters))

    def search(climb: Any, valid: Callable[[np.ndarray], bool] = lambda point: True) -> Ascent:
        starts = [climb.start(rng if number or hidden_nodes(model, block) else None) for number in range(restarts)]
        return _best_run(climb, starts, valid, progress)

    if block.tables is not None:
        found = _estimate_tables(block.tables, method, search)
    elif (nodes := plain_network(model, block.parameters, block.nodes)) is not None:
        try:
            mixed = MixedBlock(model, nodes, method)
        except NoPlainPrior:
            return None
        run = search(mixed.climb, lambda point: not mixed.climb.collapsed(point))
        values, log_likelihood, notes = mixed.read(run.point)
        found = EMEstimate(values, log_likelihood, run.converged, tuple(run.trace.tolist()), notes)
    else:
        return None
    return replace(
        found, values=_ordered(model, block, found.values), notes=found.notes + identifiability(model, block)
    )


def _best_run(
    climb: Any, starts: Sequence[np.ndarray], valid: Callable[[np.ndarray], bool], progress: bool | None
) -> Ascent:
    """Climb roughly from every start, then finish the best. A run that is not valid loses to any that is."""
    with progress_bar("EM", len(starts) + FINALISTS, progress) as advance:
        rough = []
        for start in starts:
            rough.append(ascend(climb.step, climb.repair, start, 1e-3, 200))
            advance(len(rough))
        rough.sort(key=lambda run: (not valid(run.point), -run.objective))
        finished: list[Ascent] = []
        for run in rough:
            if sum(valid(done.point) for done in finished) < FINALISTS:
                finished.append(resume(climb.step, climb.repair, run))
                advance(len(rough) + min(len(finished), FINALISTS))
    best = max(finished, key=lambda run: (valid(run.point), run.objective))
    ties = [run for run in finished if valid(run.point) and run.converged and run.objective > best.objective - 1e-7]
    return best if best.converged or not ties else ties[0]


def _estimate_tables(tables: GapTables, method: str, search: Callable[[Any], Ascent]) -> EMEstimate:
    layout, pseudo_counts = tables.layout, tables.other_counts + (tables.prior - 1 if method == "map" else 0)
    if method == "map" and (
        low := [v.name for v, a in zip(tables.parameters, layout.split(tables.prior), strict=True) if a.min() < 1]
    ):
        raise MethodError(
            f"The prior of {listing(low)} has concentrations below 1, so with gaps the posterior density can grow "
            'without bound at zero and has no mode. Use method="mean", or concentrations of at least 1.'
        )
    climb = TableClimb(tables.rows, layout, pseudo_counts)
    run = search(climb)
    empty = layout.totals(climb.expected_counts(run.point)[1] + pseudo_counts) < NO_ROWS
    point = layout.normalised(np.where(empty, 0, run.point))
    log_likelihood = TableClimb(tables.rows, layout, tables.other_counts).step(point)[0] + tables.other_constant
    unseen = [v.name for v, mask in zip(tables.parameters, layout.split(empty), strict=True) if mask.any()]
    notes = [f"Some rows of {listing(unseen)} have no data, so their estimate is undefined; they are left uniform."]
    trace = tuple((run.trace + tables.other_constant).tolist())
    return EMEstimate(tables.values(point[None]), log_likelihood, run.converged, trace, tuple(notes if unseen else ()))


def _ordered(model: Model, block: Block, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Interchangeable hidden states in order of decreasing share."""
    gaps = {  # any values of the continuous gaps show the same symmetries
        gap_name(name): np.full((1, cases.unknown[name].sum()), np.nan_to_num(cases.data(name)).mean())
        for cases in block.cases
        for name in cases.sampled
    }
    return aligned(values, relabellings(model, block, values | gaps))
