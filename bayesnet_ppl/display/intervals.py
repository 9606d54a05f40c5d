"""Credible intervals, of the width and kind that ArviZ is set to unless a width is given."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from bayesnet_ppl.errors import MethodError


def interval(quantile: Callable[[Any], np.ndarray], prob: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The (lower, upper) ends from a quantile function: equal-tailed, or the shortest if ArviZ is set to "hdi".

    >>> interval(lambda q: 10 * q, 0.5)
    (2.5, 7.5)
    """
    from arviz_base import rcParams

    prob = rcParams["stats.ci_prob"] if prob is None else prob
    if not isinstance(prob, Real) or not 0 < float(prob) < 1:
        raise MethodError(f"prob must be between 0 and 1, such as 0.95, not {prob!r}.")
    prob = float(prob)
    if rcParams["stats.ci_kind"] != "hdi":
        return quantile((1 - prob) / 2), quantile((1 + prob) / 2)
    tails = np.linspace(0, 1 - prob, 201)
    lower, upper = (np.stack([quantile(min(tail + shift, 1)) for tail in tails]) for shift in (0, prob))
    shortest = np.argmin(upper - lower, axis=0)[None]
    return np.take_along_axis(lower, shortest, 0)[0], np.take_along_axis(upper, shortest, 0)[0]


def describe_draws(draws: np.ndarray, prob: float | None) -> dict[str, np.ndarray]:
    """`mean`, `sd`, `lower` and `upper` over the first axis."""
    ordered = np.sort(draws, axis=0)

    def quantile(q: float) -> np.ndarray:
        below, part = divmod(q * (len(draws) - 1), 1)
        return ordered[int(below)] + part * (ordered[min(int(below) + 1, len(draws) - 1)] - ordered[int(below)])

    lower, upper = interval(quantile, prob)
    with np.errstate(over="ignore"):
        return {"mean": draws.mean(0), "sd": draws.std(0, ddof=int(len(draws) > 1)), "lower": lower, "upper": upper}


def describe_exact(frozen: Any, prob: float | None) -> dict[str, np.ndarray]:
    """The same of a frozen SciPy distribution. A moment that does not exist is infinite."""
    with np.errstate(all="ignore"):
        mean, variance = (np.where(np.isnan(moment), np.inf, moment) for moment in frozen.stats("mv"))
        lower, upper = interval(frozen.ppf, prob)
    return {"mean": mean, "sd": np.sqrt(variance), "lower": lower, "upper": upper}


def interval_words(prob: float | None) -> str:
    """What to call the intervals in a caption.

    >>> interval_words(0.95)
    '95% intervals'
    """
    from arviz_base import rcParams

    return f"{100 * (rcParams['stats.ci_prob'] if prob is None else prob):g}% intervals"
