"""A log score with its method and its error."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import total_ordering
from numbers import Real

import pandas as pd

from bayesnet_ppl.display.report import Facts, Part, Report, Reported


@total_ordering
class Score(Reported):
    """A natural-log score; higher is better. `float(score)` is its value.

    Scores compare with each other and with numbers by their values alone, and a difference is a float.

    >>> one, other = Score({"a": -1.5, "b": -2.0}, "closed form"), Score({"a": -4.0}, "closed form")
    >>> float(one), one - other, 1 - one, one > other, -4 >= other, max(other, one) is one, one == -3.5
    (-3.5, 0.5, 4.5, True, True, True, True)
    """

    def __init__(
        self, by_node: Mapping[str, float], method: str, stderr: float = 0.0, problems: Sequence[str] = ()
    ) -> None:
        self._by_node = {name: float(value) for name, value in by_node.items()}
        self._method, self._stderr, self._problems = method, float(stderr), tuple(problems)

    def __float__(self) -> float:
        return math.fsum(self._by_node.values())

    def __eq__(self, other: object) -> bool:
        return float(self) == float(other) if isinstance(other, Score | Real) else NotImplemented

    def __hash__(self) -> int:
        return hash(float(self))

    def __lt__(self, other: Score | float) -> bool:
        return float(self) < float(other) if isinstance(other, Score | Real) else NotImplemented

    def __sub__(self, other: Score | float) -> float:
        return float(self) - float(other) if isinstance(other, Score | Real) else NotImplemented

    def __rsub__(self, other: float) -> float:
        return float(other) - float(self) if isinstance(other, Real) else NotImplemented

    def __format__(self, spec: str) -> str:
        return format(float(self), spec) if spec else str(self)

    @property
    def by_node(self) -> pd.Series:
        """The terms of the sum. Nodes whose parameters are coupled have one term, under all their names."""
        return pd.Series(self._by_node, dtype=float, name="score").rename_axis("node")

    @property
    def method(self) -> str:
        """How it was computed."""
        return self._method

    @property
    def stderr(self) -> float:
        """The Monte Carlo standard error; 0 if the score is exact."""
        return self._stderr

    @property
    def problems(self) -> tuple[str, ...]:
        """Reasons not to trust the value or its error, if there are any."""
        return self._problems

    def _report(self) -> Report:
        error = f" ± {self.stderr:.2g}" if self.stderr else ""
        parts: list[Part] = [f"Log score {float(self):.6f}{error} ({self.method})"]
        parts += [Facts([("problem", text) for text in self.problems])] if self.problems else []
        return Report([*parts, self.by_node.map("{:.4f}".format).to_frame()] if len(self._by_node) > 1 else parts)
