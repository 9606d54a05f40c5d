"""A table as the arrays that scores are computed from, and the checks that it makes sense to learn from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesnet_ppl.data.columns import Column
from bayesnet_ppl.data.interventions import Interventions, intervened_rows
from bayesnet_ppl.data.labels import MISSING, Labels, as_label
from bayesnet_ppl.data.tables import Table
from bayesnet_ppl.errors import DataError, LimitError, listing
from bayesnet_ppl.structure.gaussian import COLLINEAR

MOST_STATES = 1000
"""The most states of a column in a search."""

_FEWEST_IDENTIFIERS = 20


@dataclass(frozen=True)
class Observations:
    """Nodes are numbered by name, the discrete ones first, so nothing depends on the order of the columns.

    `values` is (rows, continuous nodes). A gap is a negative code or NaN. `skipped[node]` marks the rows in which the
    node was set by hand.
    """

    table: Table
    names: tuple[str, ...]
    states: tuple[Labels, ...]
    codes: tuple[np.ndarray, ...]
    values: np.ndarray
    weights: np.ndarray | None
    skipped: Mapping[int, np.ndarray]

    @classmethod
    def of(
        cls,
        table: Table,
        nodes: Iterable[str],
        declared: Mapping[str, Labels],
        hidden: Collection[str],
        weights: str | None,
        interventions: Interventions,
    ) -> Observations:
        """Read the nodes' columns. A column with one value is a discrete node with one state."""
        states = {name: declared.get(name) or _states_of(table[name]) for name in sorted(nodes)}
        discrete = {name: labels for name, labels in states.items() if labels is not None}
        continuous = [name for name in states if name not in discrete]
        names, nothing = (*discrete, *continuous), np.full(len(table), MISSING, dtype=np.int8)
        counts = table.weights(weights)
        if not len(table) or (counts is not None and not counts.any()):
            raise DataError("The data has no rows, or none of positive weight, so there is nothing to score.")
        set_by_hand = intervened_rows(table, interventions, names)
        return cls(
            table,
            names,
            tuple(discrete.values()),
            tuple(nothing if name in hidden else table[name].codes(labels) for name, labels in discrete.items()),
            np.array([table[name].numbers for name in continuous]).reshape(len(continuous), len(table)).T,
            counts,
            {names.index(name): rows for name, rows in set_by_hand.items() if rows.any()},
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of states of each discrete node."""
        return np.array([len(labels) for labels in self.states], dtype=np.int64)

    @cached_property
    def row_weights(self) -> np.ndarray:
        """The weights, or ones."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def continuous(self) -> tuple[str, ...]:
        """The names of the continuous nodes."""
        return self.names[len(self.states) :]

    @cached_property
    def with_gaps(self) -> list[str]:
        """The nodes that are missing in a row that counts."""
        counted = self._counted
        gaps = [codes[counted].min() < 0 for codes in self.codes] + list(np.isnan(self.values[counted]).any(axis=0))
        return [name for name, gap in zip(self.names, gaps, strict=True) if gap]

    @cached_property
    def constant(self) -> list[int]:
        """The nodes that are seen in one state only."""
        seen = (codes[self._counted] for codes in self.codes)
        return [node for node, codes in enumerate(seen) if (top := codes.max()) >= 0 and _only(codes, top)]

    @cached_property
    def centres_and_scales(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean and standard deviation of each continuous column's observed cells."""
        weights = self.row_weights[:, None] * ~np.isnan(self.values)
        centres = np.nansum(weights * self.values, axis=0) / weights.sum(axis=0)
        scales = np.sqrt(np.nansum(weights * (self.values - centres) ** 2, axis=0) / weights.sum(axis=0))
        return centres, np.where(scales > 0, scales, 1.0)

    @property
    def length(self) -> int:
        """The number of rows."""
        return len(self.values)

    def standard_root(self) -> tuple[np.ndarray, int]:
        """The root of (1, standardised continuous columns) over complete rows, and about how many of those differ."""
        centres, scales = self.centres_and_scales
        rows = self.values[(self.row_weights > 0) & ~np.isnan(self.values).any(axis=1)]
        root = np.linalg.qr(np.column_stack([np.ones(len(rows)), (rows - centres) / scales]), mode="r")
        return root, len(np.unique(rows[:10_000], axis=0))

    @cached_property
    def _counted(self) -> np.ndarray | slice:
        return slice(None) if self.weights is None else self.weights > 0


def _only(codes: np.ndarray, state: int) -> bool:
    return not ((codes != state) & (codes >= 0)).any()


def _states_of(column: Column) -> Labels | None:
    if column.is_discrete:
        if not column.labels:
            raise DataError(f"Column {column.name!r} is empty in every row. Drop it, or declare a hidden node.")
        return column.labels
    low = np.nanmin(column.numbers)
    return (as_label(low),) if low == np.nanmax(column.numbers) else None


def refuse_identifiers(seen: Observations) -> None:
    """A column that names the rows determines every other column, and so teaches nothing."""
    rows = float(seen.row_weights.sum())
    for name, labels, codes in zip(seen.names, seen.states, seen.codes, strict=False):
        if len(labels) < _FEWEST_IDENTIFIERS:
            continue
        if (distinct := len(np.unique(codes[codes >= 0]))) > max(rows / 2, _FEWEST_IDENTIFIERS - 1):
            raise DataError(
                f"Column {name!r} looks like an identifier: it has {distinct:,} distinct labels in {rows:,.0f} rows. "
                "Drop it, or group its labels into a few states."
            )
        if len(labels) > MOST_STATES:
            raise LimitError(
                f"Column {name!r} has {len(labels):,} states, and a search takes at most {MOST_STATES:,}. "
                "If it is an identifier, drop it; otherwise group its labels."
            )
    for name, values in zip(seen.continuous, seen.values.T, strict=True):
        whole = pd.api.types.is_integer_dtype(seen.table[name].series) and rows == len(values) >= _FEWEST_IDENTIFIERS
        if whole and np.ptp(values) == len(values) - 1 and len(np.unique(values)) == len(values):
            raise DataError(
                f"Column {name!r} looks like an identifier: it numbers the rows from {values.min():.0f} to "
                f"{values.max():.0f}. Drop it, or convert it to floats if it is a measurement."
            )


def refuse_collinear(seen: Observations) -> None:
    """A column that is a linear function of others has no noise for a Gaussian score to measure."""
    if not seen.continuous:
        return
    root, distinct = seen.standard_root()
    # With few rows any columns are collinear, so only those are checked that leave two rows over.
    for column in range(2, min(root.shape[1], distinct - 2)):
        if abs(root[column, column]) <= 100 * COLLINEAR * np.linalg.norm(root[:, column]):
            slopes = np.linalg.lstsq(root[:column, :column], root[:column, column])[0][1:]
            others = [name for name, slope in zip(seen.continuous, slopes, strict=False) if abs(slope) > 1e-6]
            if others:
                raise DataError(
                    f"The columns are collinear: {seen.continuous[column - 1]!r} is an exact linear function of "
                    f"{listing(others)}. Drop one of them."
                )
