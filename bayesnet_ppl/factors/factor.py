"""A non-negative table over some discrete variables, for each row of data and each posterior draw."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesnet_ppl.errors import QueryError, listing


@dataclass(frozen=True, eq=False)
class Factor:
    """A table of shape (*state sizes, rows, draws), in which either batch axis may have length 1.

    The array is neither copied nor changed. It may be boolean, which suits indicators of evidence.

    >>> Factor(("rain",), np.array([0.8, 0.2]).reshape(2, 1, 1)).sizes
    (2,)
    """

    scope: tuple[Hashable, ...]
    values: np.ndarray
    is_log: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "scope", tuple(self.scope))
        object.__setattr__(self, "values", np.asarray(self.values))
        if self.values.ndim != len(self.scope) + 2 or len(set(self.scope)) < len(self.scope) or 0 in self.sizes:
            raise ValueError(
                f"A factor over {self.scope} needs distinct variables and the shape (*states, rows, draws), "
                f"not {self.values.shape}."
            )
        if self.values.size and not (self.values.max() < np.inf and (self.is_log or self.values.min() >= 0)):
            raise QueryError(
                f"The table over {listing(self.scope)} holds a value that is negative, infinite or not a number. "
                "Check the evidence, and the expressions that give these nodes their probabilities."
            )

    @classmethod
    def from_log(cls, scope: Sequence[Hashable], log_values: ArrayLike) -> Factor:
        """A factor given by its logarithms, which may be of any size; -inf stands for zero."""
        return cls(tuple(scope), np.asarray(log_values), is_log=True)

    def at(self, known: Mapping[Any, int]) -> Factor:
        """The view at the states of those variables that are known. Its cells are not checked again.

        >>> cut = Factor(("a", "b"), np.arange(4).reshape(2, 2, 1, 1)).at({"b": 1, "c": 0})
        >>> cut.scope, cut.values.ravel()
        (('a',), array([1, 3]))
        """
        cut = object.__new__(Factor)
        vars(cut).update(
            scope=tuple([name for name in self.scope if name not in known]),
            values=self.values[tuple([known.get(name, slice(None)) for name in self.scope])],
            is_log=self.is_log,
        )
        return cut

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of states of each variable of the scope."""
        return self.values.shape[:-2]


def state_sizes(factors: Sequence[Factor]) -> dict[Hashable, int]:
    """The number of states of each variable, in order of first appearance."""
    sizes: dict[Hashable, int] = {}
    for factor in factors:
        for name, size in zip(factor.scope, factor.sizes, strict=True):
            if sizes.setdefault(name, size) != size:
                raise ValueError(f"{name!r} has {sizes[name]} states in one factor and {size} in another.")
    return sizes


def batch_shape(factors: Sequence[Factor]) -> tuple[int, int]:
    """The numbers of rows and draws to which the factors broadcast."""
    rows, draws = np.broadcast_shapes((1, 1), *{factor.values.shape[-2:] for factor in factors})
    return rows, draws
