"""The calibration must pass what is right and fail what is wrong. `./run calibrate` runs it on every route."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibration.__main__ import main
from calibration.trials import LEVELS, rank
from calibration.verdict import judge


def normal_trials(shift, width, seed=0):
    """A standard Normal truth, and a sampler that claims Normal(shift, width)."""
    rng, claim = np.random.default_rng(seed), stats.norm(shift, width)
    truth = rng.standard_normal(300)
    ranks = [rank(value, rng.normal(shift, width, 100), rng) for value in truth]
    held = {level: np.abs(claim.cdf(truth) - 0.5) < level / 2 for level in LEVELS}
    return pd.DataFrame({"quantity": "x", "rank": ranks, **held})


def test_a_right_sampler_passes_under_any_seed():
    assert all(judge(normal_trials(0, 1, seed))["passes"].all() for seed in range(20))


@pytest.mark.parametrize(("shift", "width"), [(0.4, 1), (0, 0.7), (0, 1.4)])
def test_a_shifted_narrow_or_wide_sampler_fails(shift, width):
    assert not judge(normal_trials(shift, width))["passes"].any()


def test_wrong_intervals_fail_even_if_the_draws_are_right():
    trials = normal_trials(0, 1)
    trials[0.9] = normal_trials(0, 0.6)[0.9]
    assert not judge(trials)["passes"].any()


@pytest.mark.parametrize(("case", "wrong"), [("regression", "twice"), ("tables", "no-data"), ("gaps", "complete-rows")])
def test_the_command_fails_with_a_wrong_sampler(case, wrong, tmp_path, capsys):
    assert main([case, "--quick", "--wrong", wrong, "--out", str(tmp_path)]) == 1
    assert f"NOT calibrated: {case}" in capsys.readouterr().out
    assert (tmp_path / f"{case}-{wrong}.png").stat().st_size > 0
