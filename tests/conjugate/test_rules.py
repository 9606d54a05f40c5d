"""Every conjugate rule against the chain rule, quadrature and NUTS. A new rule needs one row in `RULES`."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesnet_ppl as bn

ROWS = pd.DataFrame(
    {
        "flip": [1, 0, 1, 1, 0, 1],
        "k": [3, 0, 2, 5, 1, 2],
        "n": [5, 2, 4, 9, 3, 2],
        "t": [1.5, 0.4, 2.0, 3.1, 0.8, 1.1],
        "x": [-1.0, 0.3, 0.8, 1.9, -0.4, 1.2],
        "y": [0.2, 1.1, 2.3, 2.9, 0.7, 1.6],
        "c": ["u", "v", "w", "u", "u", "v"],
        "g": ["a", "a", "b", "b", "a", "b"],
        "w": [2, 1, 0, 3, 1, 1],
    }
)
flip, k, n, t, x, y = (ROWS[name].to_numpy()[:, None] for name in ("flip", "k", "n", "t", "x", "y"))
in_a, code = (ROWS["g"] == "a").to_numpy()[:, None], ROWS["c"].map({"u": 0, "v": 1, "w": 2}).to_numpy()
UNIT, LINE, POSITIVE = "unit", "line", "positive"
normal = stats.norm.logpdf

# The priors; the plate's body; the range of each of A and B; log p(A, B); log p(each row | A, B).
RULES = {
    "beta-bernoulli": (
        "A ~ Beta(2, 3)",
        "flip ~ Bernoulli(A)",
        [UNIT],
        stats.beta(2, 3).logpdf,
        lambda A: stats.bernoulli.logpmf(flip, A),
    ),
    "beta-binomial, shared and flipped": (
        "A ~ Uniform(0, 1)",
        "k ~ Binomial(n, 1 - A); flip ~ Bernoulli(logit=logit(A))",
        [UNIT],
        np.zeros_like,
        lambda A: stats.binom.logpmf(k, n, 1 - A) + stats.bernoulli.logpmf(flip, A),
    ),
    "gamma-poisson with exposure": (
        "A ~ Gamma(2, 3)",
        "k ~ Poisson(exp(log(A) + log(t)))",
        [POSITIVE],
        stats.gamma(2, scale=1 / 3).logpdf,
        lambda A: stats.poisson.logpmf(k, A * t),
    ),
    "gamma-exponential and gamma": (
        "A ~ Exponential(2)",
        "t ~ Exponential(A / 2); y ~ Gamma(3, A * n)",
        [POSITIVE],
        stats.expon(scale=0.5).logpdf,
        lambda A: stats.expon.logpdf(t, scale=2 / A) + stats.gamma.logpdf(y, 3, scale=1 / (A * n)),
    ),
    "inverse gamma on a mean life": (
        "A ~ InverseGamma(3, 2)",
        "t ~ Exponential(1 / A)",
        [POSITIVE],
        stats.invgamma(3, scale=2).logpdf,
        lambda A: stats.expon.logpdf(t, scale=A),
    ),
    "normal mean of two nodes": (
        "A ~ Normal(1, 2)",
        "y ~ Normal(A, t); t ~ LogNormal(1 - A / 2, 0.7)",
        [LINE],
        stats.norm(1, 2).logpdf,
        lambda A: normal(y, A, t) + stats.lognorm.logpdf(t, 0.7, scale=np.exp(1 - A / 2)),
    ),
    "regression, dependent priors": (
        "A ~ Normal(1, 2); B ~ Normal(A / 2, precision=4)",
        'y ~ Normal(A * (g == "a") + B * (x - 1) + 1, var=t)',
        [LINE, LINE],
        lambda A, B: normal(A, 1, 2) + normal(B, A / 2, 0.5),
        lambda A, B: normal(y, A * in_a + B * (x - 1) + 1, t**0.5),
    ),
    "variance": (
        "A ~ InverseGamma(3, 2)",
        "y ~ Normal(x, sqrt(A * t))",
        [POSITIVE],
        stats.invgamma(3, scale=2).logpdf,
        lambda A: normal(y, x, (A * t) ** 0.5),
    ),
    "precision": (
        "A ~ Gamma(3, 2)",
        "y ~ Normal(1, 2 * A ** -0.5)",
        [POSITIVE],
        stats.gamma(3, scale=0.5).logpdf,
        lambda A: normal(y, 1, 2 / A**0.5),
    ),
    "normal-inverse-gamma": (
        "A ~ InverseGamma(3, 2); B ~ Normal(1, var=4 * A)",
        "y ~ Normal(B * x, var=A)",
        [POSITIVE, LINE],
        lambda A, B: stats.invgamma.logpdf(A, 3, scale=2) + normal(B, 1, 2 * A**0.5),
        lambda A, B: normal(y, B * x, A**0.5),
    ),
    "normal-gamma": (
        "A ~ Gamma(3, 2); B ~ Normal(0, precision=A / 2)",
        "y ~ Normal(B, precision=A * n)",
        [POSITIVE, LINE],
        lambda A, B: stats.gamma.logpdf(A, 3, scale=0.5) + normal(B, 0, (2 / A) ** 0.5),
        lambda A, B: normal(y, B, (A * n) ** -0.5),
    ),
}
BY_CELL = [
    ("A[g] ~ Dirichlet({w: 3, u: 1, v: 2})", "c ~ Categorical(A[g])"),
    ("A[g] ~ Beta(2, {a: 1, b: 4}[g])", "flip ~ Categorical([1 - A[g], A[g]])"),
    ("A[g] ~ Gamma(2, 1)", "k ~ Poisson(A[g] * t)"),
    ("A[g] ~ Gamma(4, 2); B[c, g] ~ Normal(0, precision=A[g])", "y ~ Normal(B[c, g] * t, precision=A[g])"),
    ("A ~ Normal(0, 2); B[g] ~ Normal(A, 1); C[c] ~ Normal(0, 1)", "y ~ Normal(B[g] + C[c], 1)"),
    ("A ~ Flat; B ~ Flat; C ~ InverseGamma(4, 2)", "y ~ Normal(A + B * x, var=C)"),
]


def nodes_and_log_weights(kind):
    """The trapezoid rule after a change of variable, which converges geometrically."""
    z, step = np.linspace(-12, 12, 401, retstep=True)
    if kind == UNIT:
        p = 1 / (1 + np.exp(-2 * z))
        return p, np.log(2 * step * p * (1 - p))
    return (np.exp(z / 2), z / 2 + np.log(step / 2)) if kind == POSITIVE else (z / 2, np.full(401, np.log(step / 2)))


def spec_of(priors, body):
    return f"{priors}; plate row {{ {body} }}"


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("rule", RULES)
def test_evidence_and_moments_agree_with_quadrature(rule, weights):
    priors, body, kinds, log_prior, log_rows = RULES[rule]
    nodes, log_weights = zip(*map(nodes_and_log_weights, kinds), strict=True)
    grid = [axis.ravel() for axis in np.meshgrid(*nodes)]
    counts = ROWS[weights].to_numpy() if weights else np.ones(len(ROWS))
    logs = sum(np.meshgrid(*log_weights)).ravel() + log_prior(*grid) + counts @ log_rows(*grid)
    post = bn.fit(spec_of(priors, body), ROWS, weights)
    assert set(post.routes.values()) == {"closed form"}
    assert float(post.evidence()) == pytest.approx(logsumexp(logs), abs=1e-5)
    for name, values in zip("AB", grid, strict=False):
        moments = [np.exp(logs - logsumexp(logs)) @ values**power for power in (1, 2)]
        assert [post.exact(name).moment(power) for power in (1, 2)] == pytest.approx(moments, rel=1e-3)


def test_dirichlet_evidence_is_the_chain_rule():
    alpha, total = {g: np.array([1.0, 2.0, 3.0]) for g in "ab"}, 0.0
    for g, state in zip(ROWS["g"], code, strict=True):
        total += np.log(alpha[g][state] / alpha[g].sum())
        alpha[g][state] += 1
    post = bn.fit(spec_of(*BY_CELL[0]), ROWS)
    assert float(post.evidence()) == pytest.approx(total)
    assert post.exact("A", {"g": "b"}).alpha.tolist() == alpha["b"].tolist()


def same(column):
    return np.equal.outer(ROWS[column].to_numpy(), ROWS[column].to_numpy()).astype(float)


def test_gaussian_evidence_is_the_marginal_density_of_all_rows():
    crossed = stats.multivariate_normal(cov=4 + same("g") + same("c") + np.eye(6)).logpdf(ROWS["y"])
    assert float(bn.fit(spec_of(*BY_CELL[4]), ROWS).evidence()) == pytest.approx(crossed)
    shape = (np.eye(6) + same("c") * (t @ t.T)) * 2 / 4
    parts = [stats.multivariate_t(shape=shape[np.ix_(m, m)], df=8).logpdf(y[m, 0]) for m in (in_a[:, 0], ~in_a[:, 0])]
    assert float(bn.fit(spec_of(*BY_CELL[3]), ROWS).evidence()) == pytest.approx(sum(parts))


def test_flat_priors_give_least_squares_and_no_evidence():
    post = bn.fit(spec_of(*BY_CELL[5]), ROWS)
    assert [post.exact(name).mean() for name in "BA"] == pytest.approx(np.polyfit(ROWS["x"], ROWS["y"], 1))
    with pytest.raises(bn.MethodError, match="improper"):
        post.evidence()
    with pytest.raises(bn.DataError, match="improper"):
        bn.fit(spec_of(*BY_CELL[5]), ROWS.assign(x=1.5))


@pytest.mark.parametrize(("priors", "body"), BY_CELL)
def test_weights_are_repeated_rows(priors, body):
    rows = ROWS.astype({"c": "category"})
    weighted = bn.fit(spec_of(priors, body), rows, "w")
    repeated = bn.fit(spec_of(priors, body), rows.loc[rows.index.repeat(rows["w"])])
    pd.testing.assert_frame_equal(weighted.summary(), repeated.summary())


def test_evidence_keeps_its_figures_at_extreme_scales():
    spec = "A ~ Gamma(1e12, {}); plate row {{ t ~ Exponential(A) }}"
    post = bn.fit(spec.format(2e27), {"t": [1e15, 3e15]})
    assert float(post.evidence()) == pytest.approx(stats.expon.logpdf([1e15, 3e15], scale=2e15).sum(), abs=1e-8)


@pytest.mark.parametrize(
    ("priors", "body"),
    [
        ("A ~ Beta(1, 1)", "flip ~ Bernoulli(A / 2)"),
        ("A ~ Beta(1, 1)", "flip ~ Bernoulli(A * A)"),
        ("A ~ Beta(1, 1)", "flip ~ Bernoulli(logit=A)"),
        ("A ~ Beta(1, 1)", "flip ~ Bernoulli(A ** t)"),
        ("A ~ Beta(1, 1)", "flip ~ Bernoulli(A); y ~ Normal(A, 1)"),
        ("A ~ Uniform(0, 0.5)", "flip ~ Bernoulli(A)"),
        ("A[g] ~ Beta(1, 1)", 'flip ~ Bernoulli((A[g] + A["a"]) / 2)'),
        ("A ~ Dirichlet(1)", "c ~ Categorical(logits=A)"),
        ("A ~ Dirichlet(1)", "c ~ Categorical(0.7 * A + 0.1)"),
        ("A ~ Dirichlet(1)", 'c ~ Categorical(A); flip ~ Bernoulli(A["u"])'),
        ("A ~ Gamma(1, 1)", "k ~ Poisson(A + 1)"),
        ("A ~ Gamma(1, 1)", "k ~ Poisson(exp(A))"),
        ("A ~ Gamma(1, 1)", "t ~ Exponential(1 / A)"),
        ("A ~ Gamma(1, 1)", "t ~ Gamma(A, 1)"),
        ("A ~ Gamma(1, 1)", "t ~ Gamma(A, A)"),
        ("A ~ Gamma(1, 1); B ~ Gamma(1, 1)", "k ~ Poisson(A * B)"),
        ("A ~ Gamma(1, 1)", "y ~ Normal(0, A)"),
        ("A ~ Gamma(1, 1)", "y ~ Normal(0, var=A)"),
        ("A ~ Gamma(1, 1)", "y ~ Normal(A, precision=A)"),
        ("A ~ InverseGamma(1, 1)", "y ~ Normal(0, var=A + 1)"),
        ("A ~ InverseGamma(1, 1); B ~ Normal(0, 1)", "y ~ Normal(B, var=A)"),
        ("A ~ InverseGamma(1, 1); B ~ Normal(0, A)", "y ~ Normal(B, var=A)"),
        ("A[g] ~ Gamma(1, 1); B ~ Flat", "y ~ Normal(B, precision=A[g])"),
        ('A[g] ~ Gamma(1, 1); B[g] ~ Normal(0, precision=A["a"])', "y ~ Normal(B[g], precision=A[g])"),
        ("A ~ Normal(0, 1); B ~ Normal(0, 1)", "y ~ Normal(A * B, 1)"),
        ("A ~ Normal(0, 1)", "y ~ Normal(A, exp(A))"),
        ("A ~ Normal(0, 1)", "y ~ Normal(sqrt(A ** 2), 1)"),
        ("A ~ Normal(0, 1)", "y ~ Normal(exp(log(A)), 1)"),
        ("A ~ Normal(0, 1)", "y ~ StudentT(4, A, 1)"),
        ("A ~ HalfNormal(1)", "y ~ Normal(A, 1)"),
    ],
)
def test_what_only_looks_conjugate_is_sampled(priors, body):
    assert set(bn.compile(spec_of(priors, body), ROWS).routes.values()) == {"nuts"}


@pytest.mark.parametrize(
    ("rule", "words"),
    [("normal mean of two nodes", "variance is known"), ("variance", "mean is known"), ("normal-gamma", "multiple of")],
)
def test_each_gaussian_case_has_its_own_reason(rule, words):
    lines = bn.compile(spec_of(*RULES[rule][:2]), ROWS).explain().split("\n")
    assert words in " ".join(" ".join(lines).split()) and max(map(len, lines)) <= 100


@pytest.fixture(scope="module")
def every_rule():
    """One model in which each rule has its own copy of every name."""
    parts = [spec_of(*rule[:2]) for rule in (*RULES.values(), *BY_CELL)]
    own = r"\b([ABC]|flip|[kntxyc])\b"
    spec = "\n".join(re.sub(own, rf"\g<1>{i}", part) for i, part in enumerate(parts))
    data = pd.concat([ROWS[["g"]], *(ROWS.add_suffix(str(i)) for i in range(len(parts)))], axis=1)
    return spec, data


def assert_draws_follow(summary, posterior):
    """Each number's draws fall below its exact quartiles as often as they should, within Monte Carlo error."""
    import arviz as az

    for name in dict.fromkeys(summary.index.str.split("[").str[0]):
        rows = summary[summary.index.str.split("[").str[0] == name]
        draws = posterior[name].to_numpy().reshape(4, -1, len(rows))
        for column, (label, row) in enumerate(rows.iterrows()):
            for quartile, share in ((row["lower"], 0.25), (row["upper"], 0.75)):
                below = (draws[..., column] < quartile).astype(float)
                error = np.sqrt(0.25 * 0.75 / float(az.ess(below, method="mean")))
                assert abs(below.mean() - share) < 4.5 * error, label


def test_exact_draws_follow_the_closed_forms(every_rule):
    post = bn.fit(*every_rule, seed=0)
    assert_draws_follow(post.summary(prob=0.5), post.to_arviz().posterior)


def test_nuts_on_the_pymc_model_agrees_with_the_closed_forms(every_rule):
    import pymc as pm

    with bn.compile(*every_rule).to_pymc():
        trace = pm.sample(1500, tune=700, chains=4, cores=1, random_seed=0, quiet=True, nuts={"target_accept": 0.9})
    assert_draws_follow(bn.fit(*every_rule).summary(prob=0.5), trace.posterior)
