"""Count these candidate families: all that structure learning asks of discrete data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from bayesnet_ppl.data.counts import CellSums, count_states


class Candidates(NamedTuple):
    """A batch of families, in groups that share a child and all parents but one.

    Group i has the child `children[i]` and the parents marked in `parents[i]`. Each mark in `extra[i]` is one
    family, which has that node as a further parent; a mark on the child itself is the family with no further parent.
    The families are numbered in the order of `np.nonzero(extra)`.
    """

    children: np.ndarray
    parents: np.ndarray
    extra: np.ndarray

    @classmethod
    def exactly(cls, children: np.ndarray, parents: np.ndarray) -> Candidates:
        """One family for each row of `parents`."""
        return cls(children, parents, children[:, None] == np.arange(parents.shape[1]))

    def groups(self, which: slice | np.ndarray) -> Candidates:
        """Some of the groups."""
        return Candidates(self.children[which], self.parents[which], self.extra[which])

    def spelled_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The child (families,) and the marked parents (families, nodes) of every family."""
        group, added = np.nonzero(self.extra)
        children, parents = self.children[group], self.parents[group]
        parents[np.arange(len(group)), added] = added != children
        return children, parents


class Tally(NamedTuple):
    """Positive counts, in any order, each with the number of the family that it belongs to."""

    counts: np.ndarray
    family: np.ndarray


class FamilyCounts(NamedTuple):
    """N_jk for the cells that occur, and N_j for the parent configurations that occur."""

    cells: Tally
    totals: Tally

    @classmethod
    def of(cls, tables: list[np.ndarray]) -> FamilyCounts:
        """From each family's (parent configurations, states) table."""
        return cls(_tally(tables), _tally([table.sum(axis=1) for table in tables]))


class Counter(Protocol):
    """Whatever can count candidate families. `count` may be called from several threads at once."""

    def count(self, candidates: Candidates) -> FamilyCounts: ...


@dataclass(frozen=True)
class CodedRows:
    """Complete discrete data. `skipped[node]` marks the rows that do not count where that node is the child."""

    codes: Sequence[np.ndarray]
    sizes: np.ndarray
    weights: np.ndarray | None = None
    skipped: Mapping[int, np.ndarray] = field(default_factory=dict)

    def count(self, candidates: Candidates) -> FamilyCounts:
        """Count family by family, which needs no preparation and so suits a few.

        >>> rows = CodedRows([np.array([0, 0, 1]), np.array([0, 1, 1])], np.array([2, 2]))
        >>> rows.count(Candidates.exactly(np.array([1]), np.array([[True, False]]))).totals.counts.tolist()
        [2.0, 1.0]
        """
        return FamilyCounts.of([table.sums for table in self.tables(candidates)])

    def tables(self, candidates: Candidates) -> list[CellSums]:
        """Each family's counts by cell, which add up over parts of the data."""
        return [self._table(child, marks) for child, marks in zip(*candidates.spelled_out(), strict=True)]

    def _table(self, child: int, marks: np.ndarray) -> CellSums:
        weights = self.weights
        if child in self.skipped:
            weights = np.where(self.skipped[child], 0.0, 1.0 if weights is None else weights)
        parents = [self.codes[parent] for parent in np.flatnonzero(marks).tolist()]
        return count_states(parents, self.sizes[marks].tolist(), self.codes[child], int(self.sizes[child]), weights)


def _tally(tables: list[np.ndarray]) -> Tally:
    counts = [table[table > 0] for table in tables]
    return Tally(np.concatenate([[], *counts]), np.repeat(np.arange(len(counts)), [len(each) for each in counts]))
