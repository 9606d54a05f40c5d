"""Models with continuous nodes."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.stats import norm, poisson

from calibration.case import Case, Parameters, Query


class Regression(Case):
    """A normal-inverse-gamma line, and a Poisson rate with exposure."""

    spec = """
        v ~ InverseGamma(3, 2); a ~ Normal(1, var=4 * v); b ~ Normal(0, var=v); rate ~ Gamma(2, 0.5)
        plate row { y ~ Normal(a + b * x, var=v); k ~ Poisson(rate * exp(x)) }
    """
    route = "closed form"
    watched = ("v", "a", "b", "rate")
    queries = (Query("y", given={"x": 3.0}),)

    def prior(self, rng: np.random.Generator) -> Parameters:
        v = 2 / rng.gamma(3, 1, 1)
        return {"v": v, "a": rng.normal(1, 2 * v**0.5), "b": rng.normal(0, v**0.5), "rate": rng.gamma(2, 2, 1)}

    def rows(self, truth: Parameters, rng: np.random.Generator) -> pd.DataFrame:
        x = np.linspace(-1, 2, 8)
        y = rng.normal(truth["a"] + truth["b"] * x, truth["v"] ** 0.5)
        return pd.DataFrame({"x": x, "y": y, "k": rng.poisson(truth["rate"] * np.exp(x))})

    def log_likelihood(self, draws: Parameters, rows: pd.DataFrame) -> np.ndarray:
        x, y, k = (rows[[name]].to_numpy() for name in "xyk")
        line = norm.logpdf(y, draws["a"] + draws["b"] * x, draws["v"] ** 0.5)
        return (line + poisson.logpmf(k, draws["rate"] * np.exp(x))).sum(axis=0)

    def answer(self, query: Query, truth: Parameters, rng: np.random.Generator) -> float:
        return float(rng.normal(truth["a"] + truth["b"] * query.given["x"], truth["v"] ** 0.5)[0])


class Hierarchy(Case):
    """Group means written centred, with little data for each: a funnel."""

    spec = """
        mu ~ Normal(0, 2); tau ~ HalfNormal(1)
        plate group { m ~ Normal(mu, tau); plate row { y ~ Normal(m, 1) } }
    """
    route = "nuts"
    watched = ("mu", "tau", "m[0]", "m[5]")
    queries = (Query("y", given={"group": 0}),)
    groups = np.repeat(range(6), [1, 2, 2, 3, 4, 8])

    def prior(self, rng: np.random.Generator) -> Parameters:
        mu, tau = rng.normal(0, 2, 1), np.abs(rng.normal(0, 1, 1))
        return {"mu": mu, "tau": tau, "m": rng.normal(mu, tau, (1, 6))}

    def rows(self, truth: Parameters, rng: np.random.Generator) -> pd.DataFrame:
        return pd.DataFrame({"group": self.groups, "y": rng.normal(truth["m"][0, self.groups])})

    def log_likelihood(self, draws: Parameters, rows: pd.DataFrame) -> np.ndarray:
        return norm.logpdf(rows["y"].to_numpy(), draws["m"][:, rows["group"]]).sum(axis=1)

    def answer(self, query: Query, truth: Parameters, rng: np.random.Generator) -> float:
        return float(rng.normal(truth["m"][0, query.given["group"]]))


class Mixture(Case):
    """Two Normal classes. The class is missing in the half of the rows with the larger y, and is summed out."""

    spec = """
        w ~ Beta(3, 2); m[z] ~ Normal({0: -1, 1: 1}[z], 0.7)
        plate row { z ~ Bernoulli(w); y ~ Normal(m[z], 1) }
    """
    route = "nuts"
    watched = ("w", "m[0]", "m[1]")
    queries = (Query("z", 1, given={"y": 0.5}),)

    def prior(self, rng: np.random.Generator) -> Parameters:
        return {"w": rng.beta(3, 2, 1), "m": rng.normal([-1, 1], 0.7, (1, 2))}

    def rows(self, truth: Parameters, rng: np.random.Generator) -> pd.DataFrame:
        z = rng.binomial(1, truth["w"][0], 30)
        y = rng.normal(truth["m"][0, z])
        return pd.DataFrame({"z": np.where(y > np.median(y), np.nan, z), "y": y})

    def _densities(self, draws: Parameters, y: np.ndarray) -> np.ndarray:
        """p(z, y), of shape (rows, draws, classes)."""
        return np.stack([1 - draws["w"], draws["w"]], axis=1) * norm.pdf(y[:, None, None], draws["m"])

    def log_likelihood(self, draws: Parameters, rows: pd.DataFrame) -> np.ndarray:
        possible = rows["z"].to_numpy()[:, None, None] != [1, 0]
        return np.log((possible * self._densities(draws, rows["y"].to_numpy())).sum(axis=2)).sum(axis=0)

    def answer(self, query: Query, truth: Parameters, rng: np.random.Generator) -> float:
        both = self._densities(truth, np.array([query.given["y"]]))[0, 0]
        return float(both[query.state] / both.sum())
