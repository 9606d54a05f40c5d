"""Every family against SciPy and PyMC. A new family needs one row in `ROWS`."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from bayesnet_ppl.families import FAMILIES

P = np.array([0.2, 0.5, 0.3])
ROWS = [
    ("Bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
    ("Bernoulli", {"logit": -1.2}, stats.bernoulli(expit(-1.2))),
    ("Categorical", {"p": P}, stats.rv_discrete(values=(range(3), P))),
    ("Categorical", {"logits": 4 * P}, stats.rv_discrete(values=(range(3), softmax(4 * P)))),
    ("Binomial", {"n": 9.0, "p": 0.3}, stats.binom(9, 0.3)),
    ("Binomial", {"n": 9.0, "logit": 0.4}, stats.binom(9, expit(0.4))),
    ("Poisson", {"rate": 3.5}, stats.poisson(3.5)),
    ("Normal", {"mean": 1.0, "sd": 2.0}, stats.norm(1, 2)),
    ("Normal", {"mean": 1.0, "var": 4.0}, stats.norm(1, 2)),
    ("Normal", {"mean": 1.0, "precision": 0.25}, stats.norm(1, 2)),
    ("StudentT", {"nu": 4.0, "mean": 1.0, "sd": 2.0}, stats.t(4, 1, 2)),
    ("Uniform", {"lower": -1.0, "upper": 3.0}, stats.uniform(-1, 4)),
    ("Exponential", {"rate": 4.0}, stats.expon(scale=0.25)),
    ("Gamma", {"shape": 0.6, "rate": 4.0}, stats.gamma(0.6, scale=0.25)),
    ("InverseGamma", {"shape": 3.0, "scale": 4.0}, stats.invgamma(3, scale=4)),
    ("LogNormal", {"mean": 1.0, "sd": 0.5}, stats.lognorm(0.5, scale=np.e)),
    ("HalfNormal", {"sd": 2.0}, stats.halfnorm(scale=2)),
    ("HalfCauchy", {"scale": 2.0}, stats.halfcauchy(scale=2)),
    ("Beta", {"alpha": 2.0, "beta": 5.0}, stats.beta(2, 5)),
    ("Dirichlet", {"alpha": 5 * P}, stats.dirichlet(5 * P)),
]
each_row = pytest.mark.parametrize(("name", "arguments", "peer"), ROWS, ids=[row[0] for row in ROWS])


def peer_density(peer, values):
    return peer.logpmf(values) if hasattr(peer, "logpmf") else peer.logpdf(values.T)


def test_every_family_has_a_row():
    assert {row[0] for row in ROWS} == {name for name, family in FAMILIES.items() if family.proper}


@each_row
def test_density_is_scipys(name, arguments, peer):
    values = peer.rvs(size=20, random_state=0)
    assert FAMILIES[name].support.holds(values).all()
    np.testing.assert_allclose(FAMILIES[name].log_density(values, arguments), peer_density(peer, values))


@each_row
def test_pymc_is_given_the_same_distribution(name, arguments, peer):
    import pymc as pm

    kind, keywords = FAMILIES[name].pymc(**arguments)
    values = peer.rvs(size=5, random_state=0)
    density = pm.logp(getattr(pm, kind).dist(**{k: v for k, v in keywords.items() if v is not None}), values)
    np.testing.assert_allclose(density.eval(mode="FAST_COMPILE"), peer_density(peer, values), rtol=1e-6)


@each_row
def test_draws_follow_the_distribution(name, arguments, peer):
    draws = FAMILIES[name].draw(arguments, (100, 200), np.random.default_rng(0))
    assert draws.shape[:2] == (100, 200)
    if name == "Dirichlet":
        draws, peer = draws[..., 0], stats.beta(1, 4)
    points = peer.ppf(np.linspace(0.05, 0.95, 19))
    gap = np.abs((draws.reshape(-1, 1) <= points).mean(axis=0) - peer.cdf(points)).max()
    assert gap < np.sqrt(np.log(2 / 1e-5) / (2 * draws.size))  # Dvoretzky-Kiefer-Wolfowitz


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Gamma", {"shape": 1e-3, "rate": 1e-3}),
        ("InverseGamma", {"shape": 1e-3, "scale": 1e-3}),
        ("Beta", {"alpha": 1e-4, "beta": 1e-4}),
        ("Dirichlet", {"alpha": np.full(3, 1e-6)}),
    ],
)
def test_draws_of_vague_priors_stay_in_the_support(name, arguments):
    assert FAMILIES[name].support.holds(FAMILIES[name].draw(arguments, (5000,), np.random.default_rng(0))).all()


def test_improper_densities():
    values = np.array([-1.0, 2.0])
    assert FAMILIES["Flat"].log_density(values, {}).tolist() == [0, 0]
    assert FAMILIES["HalfFlat"].log_density(values, {}).tolist() == [-np.inf, 0]
