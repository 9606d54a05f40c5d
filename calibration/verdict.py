"""Tests of the ranks and of the coverage."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from calibration.trials import LEVELS

FALSE_ALARM = 0.001
"""The most probability with which a case fails although its sampler is right."""


def judge(trials: pd.DataFrame) -> pd.DataFrame:
    """By quantity: `bias`, `spread`, the coverage at each level, the least p-value and whether it `passes`.

    With z = Φ⁻¹(rank), bias is the mean of z and should be 0; spread is its root mean square and should be 1.
    The p-values are multiplied by the number of tests in the case (Bonferroni).
    """
    rows, tests = {}, 0
    for name, own in trials.groupby("quantity", sort=False):
        z, count = stats.norm.ppf(own["rank"]), len(own)
        below = stats.chi2.cdf(z @ z, count)
        p_values = [
            2 * stats.norm.sf(abs(z.mean()) * np.sqrt(count)),
            2 * min(below, stats.chi2.sf(z @ z, count)),
            stats.kstest(own["rank"], "uniform").pvalue,
        ]
        held = {level: int(own[level].sum()) for level in LEVELS if own[level].notna().all()}
        p_values += [stats.binomtest(hits, count, level).pvalue for level, hits in held.items()]
        coverage = {f"in {level:.0%}": held.get(level, np.nan) / count for level in LEVELS}
        rows[name] = {"bias": z.mean(), "spread": np.sqrt(z @ z / count), **coverage, "p": min(p_values)}
        tests += len(p_values)
    table = pd.DataFrame.from_dict(rows, orient="index")
    table["p"] = np.minimum(table["p"] * tests, 1)
    return table.assign(passes=table["p"] >= FALSE_ALARM)
