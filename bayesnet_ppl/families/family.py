"""What a family of distributions declares, and what follows from the declaration."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

type Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Domain:
    """A set of allowed values: its description, and an elementwise test."""

    words: str
    holds: Callable[[np.ndarray], np.ndarray]


REAL = Domain("a finite number", np.isfinite)
POSITIVE = Domain("positive", lambda x: (x > 0) & np.isfinite(x))
NON_NEGATIVE = Domain("zero or more", lambda x: (x >= 0) & np.isfinite(x))
PROBABILITY = Domain("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
INSIDE_UNIT = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
COUNT = Domain("a whole number, zero or more", lambda x: (x >= 0) & (x == np.floor(x)))
SIMPLEX = Domain("probabilities that sum to 1", lambda x: (x >= 0) & (np.abs(x.sum(-1, keepdims=True) - 1) < 1e-6))


@dataclass(frozen=True)
class Family:
    """One distribution. Arguments are arrays that broadcast; a vector's states are its last axis.

    `parameters` has one entry per position: the keywords that may fill it (the first is the default)
    with their domains. `scipy` and `pymc` map the arguments to a distribution's name and arguments there.
    """

    name: str
    parameters: tuple[Mapping[str, Domain], ...]
    support: Domain
    pymc: Callable[..., tuple[str, dict[str, Any]]]
    scipy: Callable[..., tuple[str, dict[str, Any]]] | None = None
    density: Callable[..., np.ndarray] | None = None  # the log density, where SciPy's is missing or inexact
    sampler: Callable[..., np.ndarray] | None = None
    bounds: Callable[..., tuple[Any, Any]] | None = None  # where the support depends on the arguments
    finite: bool = False  # its values are codes of states
    takes_vector: bool = False
    gives_vector: bool = False

    @property
    def discrete(self) -> bool:
        """Whether its values are states or counts."""
        return self.finite or self.support is COUNT

    @property
    def proper(self) -> bool:
        """Whether its density integrates to one."""
        return self.scipy is not None or self.sampler is not None

    @property
    def signature(self) -> str:
        """How it is written, such as `Normal(mean, sd | var= | precision=)`."""
        slots = [" | ".join(f"{k}=" if i else k for i, k in enumerate(slot)) for slot in self.parameters]
        return f"{self.name}({', '.join(slots)})"

    def domain(self, keyword: str) -> Domain:
        """The values that an argument may take."""
        return next(slot[keyword] for slot in self.parameters if keyword in slot)

    def frozen(self, arguments: Arguments) -> Any:
        """The frozen SciPy distribution."""
        kind, keywords = self._in_scipy(arguments)
        return kind(**keywords)

    def _in_scipy(self, arguments: Arguments) -> tuple[Any, dict[str, Any]]:
        """SciPy's distribution, unfrozen, and its arguments. Freezing costs more than most uses of it."""
        from scipy import stats

        assert self.scipy is not None, f"SciPy has no {self.name}"
        name, keywords = self.scipy(**arguments)
        return getattr(stats, name), keywords

    def log_density(self, value: Any, arguments: Arguments) -> np.ndarray:
        """log p(value | arguments); minus infinity outside the support."""
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            if self.density is not None:
                return self.density(value, **arguments)
            kind, keywords = self._in_scipy(arguments)
            return (kind.logpmf if self.discrete else kind.logpdf)(value, **keywords)

    def draw(self, arguments: Arguments, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Independent draws of the given shape; a vector's states are added as a last axis."""
        if self.sampler is not None:
            return self.sampler(rng, shape, **arguments)
        kind, keywords = self._in_scipy(arguments)
        return np.asarray(kind.rvs(size=shape, random_state=rng, **keywords))
