import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayesnet_ppl as bn

approx = pytest.approx
LINE = "x ~ Normal(0, 2); y ~ Normal(1 + .5 * x, 3)"
MIXTURE = "k ~ Bernoulli(.3); x ~ Normal(4 * k, 1 + k); y ~ Normal(2 * x - k, 1)"


def test_covariance_in_queries_and_simulations():
    post = bn.fit(LINE)
    answer = post.query(["x", "y"])
    assert answer.method == "exact"
    assert answer.covariance.to_numpy() == approx(np.array([[4, 2], [2, 10]]))
    assert answer.interval(0.9).loc["y"].to_numpy() == approx(stats.norm(1, 10**0.5).interval(0.9))
    for rows in (post.simulate(40_000, seed=0), answer.draws):
        error = np.sqrt(np.array([[32, 44], [44, 200]]) / len(rows))
        assert np.all(np.abs(rows.cov().to_numpy() - [[4, 2], [2, 10]]) < 4 * error)


def test_each_coefficient_stands_by_its_own_parent():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"b": rng.normal(size=5000), "a": rng.normal(size=5000)})
    rows["y"] = 1 + 2 * rows.b - 3 * rows.a + rng.normal(size=5000)
    means = bn.fit("b, a -> y", rows).summary("beta_y")["mean"]
    assert means.to_dict() == approx({"beta_y[intercept]": 1, "beta_y[b]": 2, "beta_y[a]": -3}, abs=4 / 5000**0.5)


@given(seed=st.integers(0, 2**32))
def test_linear_gaussian_queries_equal_the_conditional_of_the_joint(seed):
    rng = np.random.default_rng(seed)
    weights = np.tril(rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.5), -1)
    shift, sd, values = rng.normal(size=6), rng.uniform(0.3, 2, 6), rng.normal(size=6)
    terms = ["".join(f" + {weights[i, j]} * x{j}" for j in range(i) if weights[i, j]) for i in range(6)]
    post = bn.fit("; ".join(f"x{i} ~ Normal({shift[i]}{terms[i]}, {sd[i]})" for i in range(6)))
    order = rng.permutation(6)
    targets, seen, fixed = order[:2], order[2:4], order[4]
    weights[fixed], shift[fixed], sd[fixed] = 0, values[fixed], 0
    spread = np.linalg.inv(np.eye(6) - weights)
    mean, cov = spread @ shift, (spread * sd**2) @ spread.T
    gain = cov[np.ix_(targets, seen)] @ np.linalg.inv(cov[np.ix_(seen, seen)])
    answer = post.query([f"x{i}" for i in targets], {f"x{i}": values[i] for i in seen}, {f"x{fixed}": values[fixed]})
    assert answer.mean.to_numpy() == approx(mean[targets] + gain @ (values - mean)[seen])
    expected = cov[np.ix_(targets, targets)] - gain @ cov[np.ix_(seen, targets)]
    assert answer.covariance.to_numpy() == approx(expected, abs=1e-9)


def test_a_continuous_grandchild_informs_a_discrete_node():
    post = bn.fit(MIXTURE)
    joint = np.array([0.7 * stats.norm(0, 5**0.5).pdf(4), 0.3 * stats.norm(7, 17**0.5).pdf(4)])
    assert post.query("k", given={"y": 4}).probability.to_numpy() == approx(joint / joint.sum())
    assert post.log_probability({"y": [4.0]}).item() == approx(np.log(joint.sum()))
    means = np.array([0 + 2 / 5 * 4, 4 + 8 / 17 * (4 - 7)])
    both = post.query(["x", "k"], given={"y": 4})
    assert both.mean == approx(means @ joint / joint.sum())
    assert both.probability.to_numpy() == approx(joint / joint.sum())
    assert list(both.draws.columns) == ["x", "k"]


def test_the_interval_of_a_mixture_has_the_right_tails():
    lower, upper = bn.fit(MIXTURE).query("x").interval(0.9)
    cdf = [0.7 * stats.norm(0, 1).cdf(end) + 0.3 * stats.norm(4, 2).cdf(end) for end in (lower, upper)]
    assert cdf == approx([0.05, 0.95], abs=1e-7)


def test_a_logistic_child_is_sampled_with_an_honest_error():
    post = bn.fit("x ~ Normal(1, 2); y ~ Bernoulli(logit=x - 2)")
    moments = [
        integrate.quad(lambda x, k=k: x**k * stats.norm(1, 2).pdf(x) * special.expit(x - 2), -20, 20)[0] for k in (0, 1)
    ]
    forward = post.query("y")
    assert forward.method == "weighted sampling"
    assert forward.probability[1] == approx(moments[0], abs=5 * forward.stderr[1])
    answers = [post.query("x", given={"y": 1}, seed=seed) for seed in range(30)]
    scores = [(answer.mean - moments[1] / moments[0]) / answer.stderr for answer in answers]
    assert stats.chi2(30).ppf(1e-4) < np.sum(np.square(scores)) < stats.chi2(30).isf(1e-4)


def test_the_predictive_of_a_normal_sample_is_student_t():
    y = np.array([1.0, 2.5, 2.0, 4.0, 3.5])
    spec = "s ~ InverseGamma(3, 2); m ~ Normal(0, var=s); plate r { y ~ Normal(m, var=s) }"
    post = bn.fit(spec, {"y": y}, draws=20_000, seed=0)
    shape, scale = 3 + 2.5, 2 + (y @ y - y.sum() ** 2 / 6) / 2
    exact = stats.t(2 * shape, y.sum() / 6, np.sqrt(scale / shape * (1 + 1 / 6)))
    answer = post.query("y")
    assert answer.mean == approx(exact.mean(), abs=4 * answer.stderr)
    assert answer.interval(0.9).to_numpy() == approx(exact.interval(0.9), abs=10 * answer.stderr)
    logs = post.log_probability({"y": [0.5]})
    assert logs.item() == approx(exact.logpdf(0.5), abs=4 * logs.attrs["stderr"])


def test_a_count_has_a_negative_binomial_predictive():
    post = bn.fit("rate ~ Gamma(1, 1); plate r { x ~ Poisson(rate * t) }", {"x": [1, 2], "t": [1, 1]}, seed=0)
    answer = post.query("x", given={"t": 2})
    assert answer.mean == approx(2 * 4 / 3, abs=4 * answer.stderr)
    assert answer.probability[:5].to_numpy() == approx(stats.nbinom(4, 3 / 5).pmf(range(5)), abs=0.01)
    with pytest.raises(bn.QueryError, match="covariate 't'"):
        post.query("x")


def test_a_formula_of_continuous_nodes_is_a_target_but_not_evidence():
    post = bn.fit(LINE + "; total = x + y")
    answer = post.query("total")
    assert answer.mean == approx(1, abs=4 * answer.stderr)
    assert answer.sd == approx(18**0.5, rel=0.02)
    assert post.query("total", given={"x": 1, "y": 2}).mean == 3
    with pytest.raises(bn.QueryError, match="cannot be given"):
        post.query("x", given={"total": 1})
