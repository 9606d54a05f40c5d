"""A model written twice: in the notation, and as plain NumPy that shares no code with the package."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

type Parameters = Mapping[str, np.ndarray]
"""Arrays by name, each with a leading axis of draws. Labels are 0, 1, ..., so they are positions too."""


@dataclass(frozen=True)
class Query:
    """The probability of one state of a target; or with no state, a new value of a continuous target."""

    target: str
    state: int | None = None
    given: Mapping[str, Any] = field(default_factory=dict)
    do: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        known = [f"{k}={v}" for k, v in self.given.items()] + [f"do({k}={v})" for k, v in self.do.items()]
        condition = f" | {', '.join(known)}" if known else ""
        return f"new {self.target}{condition}" if self.state is None else f"P({self.target}={self.state}{condition})"


class Case(ABC):
    """`watched` names the numbers to rank, as rows of `summary()`. `route` is the one that the fit must take."""

    spec: str
    route: str
    watched: tuple[str, ...]
    queries: tuple[Query, ...]

    @abstractmethod
    def prior(self, rng: np.random.Generator) -> Parameters:
        """One draw from the prior."""

    @abstractmethod
    def rows(self, truth: Parameters, rng: np.random.Generator) -> pd.DataFrame:
        """A data set, given one draw."""

    @abstractmethod
    def log_likelihood(self, draws: Parameters, rows: pd.DataFrame) -> np.ndarray:
        """log p(observed cells | θ) for each draw, up to a constant."""

    @abstractmethod
    def answer(self, query: Query, truth: Parameters, rng: np.random.Generator) -> float:
        """The true probability, or a new value, given one draw."""
