"""Questions on which a short cut, a chunk or an overflow could give a wrong number."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayesnet_ppl as bn
from bayesnet_ppl.prediction import conditioning
from tests.questions.small import TRI

approx = pytest.approx
MIXED = "k ~ Bernoulli(.3); c ~ Bernoulli(.2 + .5 * k); x ~ Normal(4 * k, 1 + c); y ~ Normal(2 * x - k, 1)"


@pytest.mark.parametrize("target", ["c", "x"])
@pytest.mark.parametrize("chunk", [1, 20])
def test_answers_do_not_depend_on_the_chunks(monkeypatch, target, chunk):
    post, rows = bn.fit(MIXED), {"k": [1, 1, None, None, 0, 0, None], "y": [1.0, 2, 3, 4, 5, 6, 7]}
    whole = post.predict(rows, target).to_numpy()
    monkeypatch.setattr(conditioning, "_CHUNK", chunk)
    assert post.predict(rows, target).to_numpy() == approx(whole, abs=1e-6)


def test_a_gap_in_a_chunk_of_one_row_is_summed_over(monkeypatch):
    monkeypatch.setattr(conditioning, "_CHUNK", 1)
    assert bn.fit(TRI).predict({"x": [1, None], "w": [1, 1], "z": [0, 0]}, "y")[1].tolist() == approx([0.70, 0.54])


@pytest.mark.parametrize(("chance", "expected"), [("p * p", 1 / 3), ("p ** k", 1 / 3), ("p / k", 1 / 4)])
def test_a_tables_mean_stands_for_its_draws_only_where_the_row_is_linear_in_it(chance, expected):
    answer = bn.fit(f"p ~ Beta(1, 1); k = 2; plate r {{ y ~ Bernoulli({chance}) }}", seed=0).query("y")
    assert answer.probability[1] == approx(expected, abs=5 * answer.stderr[1] + 1e-12)


def test_a_power_that_was_one_in_the_data_is_not_linear_in_a_new_row():
    spec = "p ~ Beta(1, 1); plate r { y ~ Bernoulli(p * (1 - k + k * p)) }"
    answer = bn.fit(spec, {"y": [1, 0], "k": [0.0, 0.0]}, seed=0).query("y", {"k": 1})
    assert answer.probability[1] == approx(stats.beta(2, 2).moment(2), abs=5 * answer.stderr[1])


def test_a_formula_of_a_formula_that_is_set():
    post = bn.fit("a ~ Bernoulli(.5); s = 2 * a; u = s + 1; y ~ Bernoulli(u / 10)")
    assert post.query("y", do={"s": 5}).probability[1] == approx(0.6)
    assert post.simulate(3, do={"s": 5})["u"].tolist() == [6, 6, 6]
    with pytest.raises(bn.QueryError, match="'u' is a formula of 's'"):
        post.query("u", do={"s": 5})


def test_samples_under_one_draw_do_not_count_as_more_draws():
    spec = "m ~ Normal(0, 1); plate r { x ~ Normal(m, .01); z ~ Normal(m, .001); y ~ Bernoulli(logit=x) }"
    with pytest.warns(bn.Notice, match="effective draws"):
        assert bn.fit(spec, seed=0).query("y", {"z": 0.5}).effective_size < 20


def test_sampled_rows_keep_their_own_evidence():
    post, z = bn.fit("z ~ Normal(0, 9); x ~ Normal(z, 1); y ~ Poisson(exp(x))"), np.array([-1.0, 2, 0])
    found = post.predict({"z": z}, "y")
    assert found.attrs["method"] == "weighted sampling"
    assert found["mean"].tolist() == approx(np.exp(z + 0.5), abs=5 * found.attrs["stderr"])


def test_a_binomial_takes_its_trials_from_the_row():
    post = bn.fit("p ~ Beta(1, 1); plate r { y ~ Binomial(n, p) }", {"y": [2, 1], "n": [3, 5]}, seed=0)
    found, exact = post.predict({"n": [10, 40]}, "y"), stats.betabinom([10, 40], 4, 6)
    assert found["mean"].tolist() == approx(exact.mean(), abs=5 * found.attrs["stderr"])
    logs = post.log_probability({"n": [10, 40, 2], "y": [3, 20, 3]})
    assert logs.tolist() == approx([*exact.logpmf([3, 20]), -np.inf], abs=5 * logs.attrs["stderr"])


def test_the_interval_of_a_vague_prior_has_the_right_tails():
    post = bn.fit("v ~ InverseGamma(.001, .001); plate r { y ~ Normal(1, var=v) }", seed=0)
    sds = np.sqrt(post.to_arviz().posterior["v"].to_numpy().ravel())
    for prob in (0.01, 0.2, 0.9):
        tails = [stats.norm(1, sds).cdf(end).mean() for end in post.query("y").interval(prob)]
        assert tails == approx([(1 - prob) / 2, (1 + prob) / 2], abs=1e-4)


def test_a_predictive_that_overflows_has_infinite_moments_and_no_nan():
    post = bn.fit("m ~ Normal(0, 1000); plate r { y ~ LogNormal(m, 1) }", seed=0)
    assert post.query("y").to_frame(0.2).notna().all(axis=None)
    assert post.query("y").mean == np.inf


def test_rows_in_any_form(tmp_path):
    spec = "plate g { a ~ Normal(0, 2); plate r { k ~ Bernoulli(.5); y ~ Normal(a + k, 1) } }"
    rows = pd.DataFrame({"g": ["a", "b", None], "k": [1, None, 0], "y": [1.0, 2, 3]})
    post = bn.fit(spec, {"g": ["a", "b"], "k": [0, 1], "y": [1.0, 2]}, seed=0)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    indexed = [rows.set_axis([7, 7, 7]), rows.set_axis(pd.MultiIndex.from_arrays([[1, 1, 2], list("xxz")]))]
    for form in (*indexed, pl.from_pandas(rows), tmp_path / "rows.csv"):
        assert post.predict(form, "y").to_numpy() == approx(post.predict(rows, "y").to_numpy())
        assert post.log_probability(form).tolist() == approx(post.log_probability(rows).tolist())
    for form in (*indexed, rows[:0]):
        for found in (post.predict(form, "k"), post.log_probability(form), post.simulate(covariates=form[["g"]])):
            assert found.index.equals(form.index)


def test_maximising_over_too_many_parents_is_refused():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(9, 41)), columns=[f"x{i}" for i in range(41)])
    with pytest.raises(bn.LimitError, match="too many unknown parents"):
        bn.fit([(name, "x40") for name in rows.columns[:-1]], rows, seed=0).most_probable()
