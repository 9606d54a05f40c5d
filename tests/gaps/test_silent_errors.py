"""Cases in which a gap or a hidden node could give a wrong number and no sign of it."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesnet_ppl as bn
from bayesnet_ppl.errors import LimitError, Notice
from bayesnet_ppl.inference.hidden import mostly_unknown

VOTES = pd.DataFrame({"x": [0, 1], "y": [0, 1], "z": [0, 1], "n": [160, 40]})


@pytest.mark.parametrize("index", ["", "k in {a, b}", "k in {b, a}"])
def test_labels_are_aligned_along_an_index_with_a_name_of_its_own(index):
    spec = f"""{index}
        hidden h in {{a, b}}; w ~ Dirichlet(1); p[k] ~ Beta(1, 1); q[k] ~ Beta(1, 1); r[k] ~ Beta(1, 1)
        plate row {{ h ~ Categorical(w); x ~ Bernoulli(p[h]); y ~ Bernoulli(q[h]); z ~ Bernoulli(r[h]) }}"""
    means = bn.fit(spec, VOTES, weights="n", seed=0).summary()["mean"]
    assert means[["w[a]", "p[a]", "p[b]"]].tolist() == pytest.approx([161 / 202, 1 / 162, 41 / 42], abs=0.01)
    mle = bn.estimate(spec, VOTES, weights="n", seed=0).summary()["estimate"]
    assert mle[["w[a]", "p[a]", "p[b]"]].tolist() == pytest.approx([0.8, 0, 1], abs=1e-4)


def test_the_note_on_labels_names_a_child_that_no_data_ties_to_them():
    post = bn.fit("hidden h in {a, b}; hidden d in {0, 1}; h -> x, y, z, d", VOTES, weights="n", seed=0)
    assert any("Nothing is observed of 'd'" in note for note in post.diagnostics.notes)


@pytest.mark.parametrize(("labelled", "expected"), [(1, True), (1000, False)])
def test_a_node_that_is_seldom_seen_gets_the_search_for_modes(labelled, expected):
    rows = {"h": [None, None, "a"], "x": [0, 1, 0], "n": [160, 40, labelled]}
    plan = bn.compile("h in {a, b}; h -> x", rows, weights="n")
    assert mostly_unknown(plan.model, plan.blocks[0]) == expected


def test_a_missing_count_reaches_a_known_rate_far_above_the_counts_seen():
    rows = pd.DataFrame({"k": [2, None], "y": [2.0, 60.0], "rate": [2, 60]})
    post, k = bn.fit("plate row { k ~ Poisson(rate); y ~ Normal(k, 5) }", rows, seed=0), np.arange(400)
    first = stats.poisson.logpmf(2, 2) + stats.norm.logpdf(2, 2, 5)
    second = special.logsumexp(stats.poisson.logpmf(k, 60) + stats.norm.logpdf(60, k, 5))
    assert float(post.evidence()) == pytest.approx(first + second)


def test_gibbs_reaches_the_rate_of_every_missing_state():
    rows = pd.DataFrame({"g": [0, None, None, None], "k": [2, None, None, None], "y": [2.0, 200, 201, 199]})
    spec = "w ~ Beta(1, 1); plate row { g ~ Bernoulli(w); k ~ Poisson({0: 2, 1: 200}[g]); y ~ Normal(k, 40) }"
    post = bn.fit(spec, rows, seed=0)
    assert post.routes["w"] == "gibbs"
    assert post.summary("w")["mean"].item() == pytest.approx(4 / 6, abs=0.015)  # Beta(4, 2), to 5 standard errors


@pytest.mark.parametrize("call", [bn.fit, bn.estimate])
@pytest.mark.parametrize("p", ["w ~ Beta(1, 1)", "w = 0.5"])
def test_a_count_that_its_child_pulls_past_the_grid_is_refused(call, p):
    spec = p + "; plate row { g ~ Bernoulli(w); k ~ Poisson({0: 2, 1: 3}[g]); y ~ Normal(k, 1) }"
    with pytest.raises(LimitError, match="missing counts of 'k'"):
        call(spec, pd.DataFrame({"g": [0, None], "k": [2, None], "y": [2.0, 55.0]}), seed=0)


@pytest.mark.parametrize("seen", [2, np.nan])
def test_a_missing_binomial_count_reaches_its_missing_number_of_trials(seen):
    rows = pd.DataFrame({"trials": [seen, np.nan], "k": [2, np.nan], "y": [2.0, 8.0]})
    post = bn.fit("plate row { trials ~ Poisson(6); k ~ Binomial(trials, 0.9); y ~ Normal(k, 1) }", rows, seed=0)
    k = np.arange(60)
    chances = stats.poisson.pmf(k, 6 * 0.9) * stats.norm.pdf(8, k)
    assert post.impute(seed=0)["k"]["mean"].item() == pytest.approx(k @ chances / chances.sum(), abs=0.08)


def test_a_slope_between_columns_never_seen_together_draws_a_notice():
    values, gaps = np.random.default_rng(0).normal(size=(2, 30)), np.full(30, np.nan)
    with pytest.warns(Notice, match="not unique"):
        bn.estimate("x -> y", {"x": np.append(values[0], gaps), "y": np.append(gaps, values[1])}, seed=0)


def test_an_imputation_prints_on_an_index_of_several_levels():
    index = pd.MultiIndex.from_tuples([("north", 1), ("north", 2), ("south", 1)])
    rows = pd.DataFrame({"a": ["y", "n", None], "b": ["y", "n", "y"]}, index=index)
    assert "south" in repr(bn.fit("a -> b", rows, seed=0).impute(seed=0))
