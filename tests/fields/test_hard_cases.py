"""Weights of any size, sparse rows and extreme priors, in fields that need no sampler."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bayesnet_ppl as bn

CYCLE = "a -- b -- c -- d -- a"
PSEUDO = "pseudo-likelihood"
BINARY = dict.fromkeys("abcd", (0, 1))
STATES = pd.DataFrame(itertools.product([0, 1], repeat=4), columns=list("abcd"))
SIGNS = 2 * STATES - 1
AGREEMENTS = np.column_stack([SIGNS[u] * SIGNS[v] for u, v in ("ab", "bc", "cd", "da")])
COUNTED = STATES.assign(n=range(10, 26))
quiet = pytest.mark.filterwarnings("ignore::bayesnet_ppl.Notice")


@quiet
@pytest.mark.parametrize("method", ["mle", PSEUDO])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e12])
def test_the_boundary_does_not_depend_on_the_unit_of_the_weights(method, unit):
    joint = softmax(AGREEMENTS @ [1.5, 0.8, 0.4, -0.8])
    inside = bn.estimate(CYCLE, STATES.assign(n=joint * unit), method, weights="n")
    np.testing.assert_allclose(inside.log_probability(STATES), np.log(joint), atol=1e-5)
    assert "boundary" not in " ".join(inside.notes)
    frustrated = AGREEMENTS @ [1, 1, 1, -1] == 2  # no margin is empty, but these rows lie on a face
    assert (
        "tend to probability 0" in bn.estimate(CYCLE, STATES.assign(n=frustrated * unit), method, weights="n").notes[-1]
    )


def test_pseudo_likelihood_does_not_vouch_for_odds_that_it_cannot_see():
    twins = STATES.query("a == b").eval("n = 10 + 80 * a")
    with pytest.warns(bn.Notice, match="probabilities are right"):
        assert bn.estimate(CYCLE, twins, weights="n").query("a").probability[1] == pytest.approx(0.9)
    with pytest.warns(bn.Notice, match="the odds of those two are arbitrary"):
        assert "are right" not in " ".join(bn.estimate(CYCLE, twins, PSEUDO, weights="n").notes)
    with pytest.warns(bn.Notice, match=r"Fewer than 5 rows show \(a = 0, b = 1\), \(a = 1, b = 0\),"):
        bn.fit(CYCLE, twins, "n", method=PSEUDO, draws=10).summary("theta")


def test_a_cell_too_rare_for_the_optimiser_is_reported():
    rows = STATES.assign(n=np.where(STATES.a == STATES.b, 1e13, 1))
    with pytest.warns(bn.Notice) as caught:
        bn.estimate(CYCLE, rows, weights="n")
    assert "(a = 0, b = 1), (a = 1, b = 0) is less than 1e-09" in str(caught[-1].message) + str(caught[0].message)
    exact = bn.estimate("a -- b -- c -- d", rows, weights="n")
    assert len(exact.notes) == 1
    assert exact.query("b", {"a": 0}).probability[1] == pytest.approx(1e-13, rel=1e-9, abs=0)


def test_pseudo_likelihood_with_no_rows_gives_the_prior():
    summary = bn.fit(bn.Network(CYCLE, BINARY, bn.LogLinear(2)), method=PSEUDO, seed=0).summary("theta")
    np.testing.assert_allclose(summary["sd"], 2, atol=4 * 2 / np.sqrt(8000))


@quiet
@pytest.mark.parametrize("spec", [CYCLE, "a -- b -- c"])
def test_labels_are_matched_by_text_if_the_spec_says_so(spec):
    texts = bn.estimate(f'{spec}; labels by_text; a in {{"0", "1"}}', COUNTED, "map", weights="n")
    plain = bn.estimate(spec, COUNTED, "map", weights="n")
    np.testing.assert_allclose(texts.predict(STATES, "b"), plain.predict(STATES, "b"))


@pytest.mark.parametrize("sd", [1e-200, 1e200])
def test_a_prior_scale_beyond_floating_point_is_refused(sd):
    with pytest.raises(bn.SpecError, match="sd of LogLinear must be between"):
        bn.estimate(bn.Network(CYCLE, prior=bn.LogLinear(sd)), COUNTED, "map", weights="n")


def test_the_refusal_of_a_hidden_node_names_the_methods_that_take_one():
    with pytest.raises(bn.SpecError, match="'mle' or 'mean'"):
        bn.estimate("a -- h -- b; hidden h in {0, 1}", STATES, "map")


def test_the_summary_of_a_pseudo_likelihood_estimate_is_labelled():
    assert bn.estimate(CYCLE, COUNTED, PSEUDO, weights="n").summary()["method"].str.contains("approximation").all()
    assert list(bn.estimate(CYCLE, COUNTED, "mle", weights="n").summary()) == ["estimate"]


def test_a_field_and_its_equivalent_dag_tie_only_under_the_same_prior():
    models = {"lines": "a -- b -- c -- d", "arrows": "d -> c -> b -> a"}
    with pytest.warns(bn.Notice, match="BDeu in 'lines' but not in 'arrows'"):
        assert bn.compare(models, COUNTED, weights="n")["probability"].iloc[0] > 0.9
    models["arrows"] += "; prior BDeu(1)"
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(bn.compare(models, COUNTED, weights="n")["probability"], 0.5)
