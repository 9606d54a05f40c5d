"""Soft EM for conditional probability tables.

With pseudo-counts c (0 for the MLE, alpha - 1 for the mode under a Dirichlet prior) the objective is
log P(observed cells | theta) + sum c log theta, and a step sets theta in proportion to c plus the expected counts.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from bayesnet_ppl.factors.completions import Completions
from bayesnet_ppl.factors.completions_tables import TableLayout, TiedCompletions
from bayesnet_ppl.inference.em import MOST_CYCLES, TOLERANCE, Ascent, ascend


@dataclass(frozen=True)
class TableClimb:
    """The EM steps for flat tables, laid out by `layout`, on the rows of `completions`."""

    completions: Completions | TiedCompletions
    layout: TableLayout
    pseudo_counts: np.ndarray | float = 0.0

    def expected_counts(self, tables: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood and the expected counts."""
        with np.errstate(divide="ignore"):
            return self.completions.expected_counts(np.log(tables))

    def step(self, tables: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective at these tables, and the next ones."""
        log_likelihood, counts = self.expected_counts(tables)
        objective = log_likelihood + float(xlogy(self.pseudo_counts, tables).sum())
        return objective, self.layout.normalised(counts + self.pseudo_counts)

    def repair(self, leap: np.ndarray, near: np.ndarray) -> np.ndarray:
        """Keep a leap off zero, which EM could never leave."""
        return self.layout.normalised(np.maximum(leap, near / 100))

    def start(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """Tables from the complete families alone, or a draw about them, which is random for a hidden node."""
        counts = self.completions.known_counts + 1
        return self.layout.normalised(counts if rng is None else rng.standard_gamma(counts))


def fit_tables(
    completions: Completions,
    layout: TableLayout,
    pseudo_counts: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
    cycles: int = MOST_CYCLES,
) -> Ascent:
    """One run of EM; its `point` holds the flat tables. A hidden node needs a random `start`.

    >>> from bayesnet_ppl.factors.completions_tables import incomplete_rows
    >>> rows = incomplete_rows(np.array([[1, 1], [0, 0], [-1, 1]]), [2, 2], [[], [0]], np.array([2, 2, 4]))
    >>> fit_tables(rows.completions, rows.layout).point[:2].round(4).tolist()
    [0.25, 0.75]
    """
    climb = TableClimb(completions, layout, pseudo_counts)
    return ascend(climb.step, climb.repair, climb.start() if start is None else start, tolerance, cycles)
