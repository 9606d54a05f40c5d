"""The rows that were fitted, draw by draw: their log likelihood, and replicates of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesnet_ppl.errors import notify
from bayesnet_ppl.prediction.cases import Cases
from bayesnet_ppl.prediction.engine import Predictor, Request

_SAMPLES = 64  # for each draw, where a gap cannot be summed out exactly


def log_likelihood(predictor: Predictor, cases: Cases, rng: np.random.Generator) -> np.ndarray:
    """log p(a row's observed cells | θ), of shape (draws, rows)."""
    distinct, place = cases.distinct()
    logs, sampled = np.empty((distinct.size, predictor.count)), False
    for rows, found in predictor.condition(distinct, Request((), rng, _SAMPLES * predictor.count, by_draw=True)):
        logs[rows] = found.log_by_draw if predictor.count > 1 else found.log_probability[:, None]
        sampled |= found.sampled
    if sampled:
        notify(f"In some rows a gap has no exact integral; their log likelihood uses {_SAMPLES} samples for each draw.")
    return logs[place].T


def node_log_likelihood(predictor: Predictor, cases: Cases, name: str, rng: np.random.Generator) -> np.ndarray:
    """log p(a node | the nodes before it, θ), of shape (draws, rows). Over the nodes, these add up to the row's.

    Where its parents are all observed, this is the node's own term log p(node | parents, θ).
    """
    order = list(predictor.row.nodes)
    parents = predictor.row.parents(name)
    if predictor.factorised and all(map(cases.knows, parents)):
        own = _only(predictor, cases, [name, *parents])
        return log_likelihood(predictor, own.having({parent: own.cells[parent] for parent in parents}), rng)
    before = order[: order.index(name)]
    with_it, without = (
        log_likelihood(predictor, _only(predictor, cases, names), rng) for names in ([*before, name], before)
    )
    return with_it - without


def _only(predictor: Predictor, cases: Cases, names: list[str]) -> Cases:
    def kept(name: str) -> bool:
        return name in names or name not in predictor.row.nodes

    cells = {name: column for name, column in cases.cells.items() if kept(name)}
    return replace(cases, cells=cells, unscored={name: mask for name, mask in cases.unscored.items() if kept(name)})
