"""Discrete networks, small enough to simulate and to query by writing out their joint table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from calibration.case import Case, Parameters, Query


class Discrete(Case):
    """Each node is one letter, so a factor's scope is a subscript of `einsum`."""

    sizes: ClassVar[Mapping[str, int]]
    count = 40

    @abstractmethod
    def factors(self, draws: Parameters) -> dict[str, np.ndarray]:
        """Tables by scope. In a DAG a scope ends with the child."""

    def joint(self, draws: Parameters, do: Mapping[str, int]) -> np.ndarray:
        """The probability of every joint state, of shape (draws, *sizes), with the tables of `do` replaced."""
        factors = {scope: table for scope, table in self.factors(draws).items() if scope[-1] not in do}
        factors |= {name: np.eye(self.sizes[name])[[state]] for name, state in do.items()}
        joint = np.einsum(
            ",".join(f"...{scope}" for scope in factors) + "->..." + "".join(self.sizes), *factors.values()
        )
        return joint / joint.sum(axis=tuple(range(1, joint.ndim)), keepdims=True)

    def probability(self, joint: np.ndarray, cells: Mapping[str, float]) -> np.ndarray:
        """The probability of the cells that are not missing, for each draw."""
        index = [slice(None) if np.isnan(cell := cells.get(name, np.nan)) else int(cell) for name in self.sizes]
        return joint[:, *index].reshape(len(joint), -1).sum(axis=1)

    def rows(self, truth: Parameters, rng: np.random.Generator) -> pd.DataFrame:
        joint = self.joint(truth, {})[0]
        cells = np.unravel_index(rng.choice(joint.size, self.count, p=joint.ravel()), joint.shape)
        return self.conceal(pd.DataFrame(dict(zip(self.sizes, cells, strict=True))), rng)

    def conceal(self, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """What is seen of the complete rows."""
        return rows

    def log_likelihood(self, draws: Parameters, rows: pd.DataFrame) -> np.ndarray:
        joint = self.joint(draws, {})
        return np.log([self.probability(joint, row) for row in rows.to_dict("records")]).sum(axis=0)

    def answer(self, query: Query, truth: Parameters, rng: np.random.Generator) -> float:
        joint = self.joint(truth, query.do)
        both = self.probability(joint, {**query.given, query.target: query.state})
        return float(both[0] / self.probability(joint, query.given)[0])


def _two_states(second: np.ndarray) -> np.ndarray:
    return np.stack([1 - second, second], axis=-1)


class Tables(Discrete):
    """A confounded effect, with gaps only in the leaf."""

    spec = """
        a in {0, 1, 2}; b in {0, 1}; c in {0, 1}; a -> b; a, b -> c
        theta_a ~ Dirichlet(1, 2, 3); theta_b[a] ~ Beta(2, 1); theta_c[a, b] ~ Beta(0.5, 0.8)
    """
    route = "closed form"
    sizes: ClassVar[Mapping[str, int]] = {"a": 3, "b": 2, "c": 2}
    watched = ("theta_a[0]", "theta_b[1]", "theta_b[2]", "theta_c[2, 1]", "theta_c[0, 0]")
    queries = (Query("a", 2, given={"c": 1}), Query("c", 1, do={"b": 1}))

    def prior(self, rng: np.random.Generator) -> Parameters:
        return {
            "theta_a": rng.dirichlet([1, 2, 3], 1),
            "theta_b": rng.beta(2, 1, (1, 3)),
            "theta_c": rng.beta(0.5, 0.8, (1, 3, 2)),
        }

    def factors(self, draws: Parameters) -> dict[str, np.ndarray]:
        return {"a": draws["theta_a"], "ab": _two_states(draws["theta_b"]), "abc": _two_states(draws["theta_c"])}

    def conceal(self, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        return rows.assign(c=rows["c"].mask(rng.random(len(rows)) < 0.2))


class Gaps(Tables):
    """The parents go missing, far more often where the child is 1: at random, but not completely so."""

    route = "gibbs"

    def conceal(self, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        chance = np.where(rows["c"] == 1, 0.5, 0.1)
        chance[0] = 1  # so that every data set has a gap
        return rows.assign(**{name: rows[name].mask(rng.random(len(rows)) < chance) for name in "ab"})


class Classes(Discrete):
    """A hidden class with a symmetric prior. Only what does not depend on its labels can be calibrated."""

    spec = "hidden h in {0, 1}; x in {0, 1}; y in {0, 1}; z in {0, 1}; h -> x, y, z"
    route = "gibbs"
    sizes: ClassVar[Mapping[str, int]] = dict.fromkeys("hxyz", 2)
    watched = ()
    queries = (Query("x", 1), Query("x", 1, given={"y": 1}), Query("z", 0, given={"x": 1, "y": 0}))

    def prior(self, rng: np.random.Generator) -> Parameters:
        return {"theta_h": rng.random(1), **{f"theta_{name}": rng.random((1, 2)) for name in "xyz"}}

    def factors(self, draws: Parameters) -> dict[str, np.ndarray]:
        return {scope: _two_states(draws[f"theta_{scope[-1]}"]) for scope in ("h", "hx", "hy", "hz")}

    def conceal(self, rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        return rows.drop(columns="h")


class Cycle(Discrete):
    """The smallest Markov field that is not decomposable. Each effect is a centred table of Normal cells."""

    spec = "a in {0, 1, 2}; b in {0, 1}; c in {0, 1}; d in {0, 1}; a -- b -- c -- d -- a; prior LogLinear(0.8)"
    route = "nuts"
    sizes: ClassVar[Mapping[str, int]] = {"a": 3, "b": 2, "c": 2, "d": 2}
    scopes = ("a", "b", "c", "d", "ab", "bc", "cd", "ad")
    watched = ("lambda_a[0]", "lambda_c[1]", "lambda_a_b[2, 1]", "lambda_c_d[1, 1]")
    queries = (Query("a", 0, given={"c": 1}), Query("d", 1))

    def prior(self, rng: np.random.Generator) -> Parameters:
        effects = {}
        for scope in self.scopes:
            table = rng.normal(0, 0.8, [self.sizes[name] for name in scope])
            for axis in range(table.ndim):
                table -= table.mean(axis, keepdims=True)
            effects["_".join(["lambda", *scope])] = table[None]
        return effects

    def factors(self, draws: Parameters) -> dict[str, np.ndarray]:
        return {scope: np.exp(draws["_".join(["lambda", *scope])]) for scope in self.scopes}
