"""Draw the truth from the prior, simulate data, fit, and see where the truth falls in the posterior."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import bayesnet_ppl as bn
from calibration.case import Case, Parameters

LEVELS = (0.5, 0.9)
"""The probabilities of the intervals whose coverage is counted."""
_RANKED_DRAWS = 100  # evenly thinned to this many, which leaves them close to independent

type Distortion = Callable[[pd.DataFrame], pd.DataFrame]

WRONG: dict[str, Distortion] = {
    "twice": lambda rows: pd.concat([rows, rows]),
    "no-data": lambda rows: rows.iloc[:0],
    "complete-rows": lambda rows: rows.dropna(),
}
"""Deliberately wrong samplers: each is the real one, shown other rows than those that were simulated."""


def run_trials(case: Case, count: int, seed: int, wrong: str | None = None, **options: Any) -> pd.DataFrame:
    """One row per trial and quantity: `rank` from 0 to 1, and whether the interval at each level held the truth."""
    records = []
    for trial in range(count):
        rng = np.random.default_rng([seed, trial])
        truth = case.prior(rng)
        rows = case.rows(truth, rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bn.Notice)  # no fit is left out, since that would bias the ranks
            shown = WRONG[wrong](rows) if wrong else rows
            post = bn.fit(case.spec, shown, seed=int(rng.integers(2**31)), progress=False, **options)
            assert wrong or set(post.routes.values()) == {case.route}, post.routes
            for name, value, draws, intervals in _quantities(case, post, truth, rows, rng):
                held = {level: float(lower <= value <= upper) for level, (lower, upper) in intervals.items()}
                records.append({"quantity": name, "rank": rank(value, draws, rng), "ok": post.diagnostics.ok, **held})
    return pd.DataFrame(records)


def rank(value: float, draws: np.ndarray, rng: np.random.Generator) -> float:
    """The value's rank among the draws, spread at random over its step. If it is like them, that is Uniform(0, 1)."""
    draws = draws[:: max(1, len(draws) // _RANKED_DRAWS)]
    return float((np.sum(draws < value) + rng.random() * (1 + np.sum(draws == value))) / (len(draws) + 1))


def _quantities(
    case: Case, post: bn.Posterior, truth: Parameters, rows: pd.DataFrame, rng: np.random.Generator
) -> Iterator[tuple[str, float, np.ndarray, dict[float, Any]]]:
    """Each quantity's name, true value and draws, and the intervals that the package reports for it."""
    posterior = post.to_arviz().posterior
    draws = {name: posterior[name].to_numpy().reshape(-1, *value.shape[1:]) for name, value in truth.items()}
    names = list(dict.fromkeys(label.partition("[")[0] for label in case.watched))
    summaries = {level: post.summary(names, prob=level)[["lower", "upper"]] for level in LEVELS}
    for label in case.watched:
        name, _, inside = label.rstrip("]").partition("[")
        cell = [int(part) for part in inside.split(",") if part]
        intervals = {level: summary.loc[label] for level, summary in summaries.items()}
        yield label, truth[name][0, *cell], draws[name][:, *cell], intervals
    for query in case.queries:
        answer = post.query(query.target, given=query.given, do=query.do)
        intervals = {level: answer.interval(level) for level in LEVELS}
        if query.state is not None:
            intervals = {level: frame.loc[query.state] for level, frame in intervals.items()}
        own = answer.draws if query.state is None else answer.draws[query.state]
        yield str(query), case.answer(query, truth, rng), own.to_numpy(), intervals
    # Parameters alone would pass a sampler that returns the prior. This depends on the data, and would not.
    yield "log likelihood", case.log_likelihood(truth, rows)[0], case.log_likelihood(draws, rows), {}
