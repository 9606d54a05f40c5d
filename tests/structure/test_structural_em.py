import numpy as np
import pandas as pd
import pytest

import bayesnet_ppl as bn


def with_gaps(data, share=0.1):
    return data.mask(np.random.default_rng(0).random(data.shape) < share)


def test_alarm_with_gaps_beats_its_complete_rows_on_held_out_data(read):
    data = read("alarm.csv.gz", dtype="category")
    train, held_out = with_gaps(data[:2000]), data[-2000:]
    found, from_complete = bn.search(train), bn.search(train.dropna())
    assert (found.method, found.optimal) == ("structural EM, order", False)

    def held_out_likelihood(result):
        """Both graphs get their parameters from the same rows, so only the structure differs."""
        return bn.fit(result.network, data[:2000]).log_probability(held_out).mean()

    assert held_out_likelihood(found) > held_out_likelihood(from_complete) + 1
    assert held_out_likelihood(found) > held_out_likelihood(bn.search(data[:2000])) - 0.1


@pytest.mark.parametrize("name", ["learning_test", "gaussian_test", "clgaussian_test"])
def test_the_true_class_is_recovered_despite_gaps(answers, read, name):
    known = answers("bnlearn_scores")["datasets"][name]
    found = bn.search(with_gaps(read(known["data"].removeprefix("data/"))), "bic")
    assert bn.graphs.shd(found.network, known["arcs"]) == 0


def test_bic_is_that_of_the_observed_cells():
    rows = {
        "a": ["y", "y", "n", "n", None, None],
        "b": ["y", "n", "n", "y", "y", "n"],
        "n": [300, 100, 200, 50, 150, 90],
    }
    found = bn.search(rows, "bic", weights="n")
    counts = np.array([300, 50, 100, 200, 500, 390])  # P(b) from all rows, and P(a | b) from the complete ones
    likelihood = counts @ np.log(counts / [350, 350, 300, 300, 890, 890])
    assert float(found.score) == pytest.approx(likelihood - 3 * np.log(890) / 2, abs=0.02)


def test_a_hidden_cause_takes_the_place_of_arcs_among_its_effects():
    rng = np.random.default_rng(0)
    cause = rng.random((1500, 1)) < 0.4
    data = pd.DataFrame(cause ^ (rng.random((1500, 5)) < 0.15), columns=list("abcde")).assign(z=rng.random(1500) < 0.5)
    found = bn.search(data, hidden={"h": ["low", "high"]})
    assert bn.graphs.equivalent(found.network, "h -> a, b, c, d, e; z")
    assert "hidden h in {low, high}" in str(found.network)
    assert float(found.score) > float(bn.search(data).score)


def test_interventions_with_gaps():
    rng = np.random.default_rng(0)
    cause, set_by_hand = rng.integers(2, size=600), np.arange(600) % 2 == 0
    effect = np.where(set_by_hand, rng.integers(2, size=600), cause ^ (rng.random(600) < 0.1))
    found = bn.search(with_gaps(pd.DataFrame({"z": cause, "a": effect})), interventions={"a": set_by_hand})
    assert str(found.cpdag) == "z -> a"
