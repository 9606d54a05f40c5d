"""The counting layer: sums over the rows that share a cell, kept only for the cells that occur.

A *cell* is one configuration of some discrete variables. Nothing here grows with the number of
possible cells, so a node with very many parents costs no more than its rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_DENSE_CELLS = 1 << 16  # up to this many possible cells, counting into a full table is fastest
_CHUNK_ROWS = 1 << 16  # rows counted at a time: the work arrays stay in cache


@dataclass(frozen=True)
class CellSums:
    """Vectors of sums by cell: `cells` is (m, variables), distinct and sorted; `sums` is (m, width)."""

    cells: np.ndarray
    sums: np.ndarray

    def __add__(self, other: CellSums) -> CellSums:
        return sum_by_cell(np.concatenate([self.cells, other.cells]), np.concatenate([self.sums, other.sums]))

    def at(self, cells: np.ndarray) -> np.ndarray:
        """The sums of the given (n, variables) cells; zeros for a cell that never occurred."""
        return np.vstack([self.sums, np.zeros(self.sums.shape[1])])[find_cells(self.cells, cells)]

    def dense(self, sizes: Sequence[int]) -> np.ndarray:
        """The full table, of shape (*sizes, width)."""
        table = np.zeros((math.prod(sizes), self.sums.shape[1]))
        table[flat_index(self.cells, sizes)] = self.sums
        return table.reshape(*sizes, self.sums.shape[1])


def all_cells(sizes: Sequence[int]) -> np.ndarray:
    """Every cell, the last variable varying fastest.

    >>> all_cells([2, 2]).tolist()
    [[0, 0], [0, 1], [1, 0], [1, 1]]
    """
    return cells_at(np.arange(math.prod(sizes)), sizes)


def cells_at(flat: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """The cells at the given positions of a flattened table."""
    cells = np.empty((len(flat), len(sizes)), dtype=np.int64)
    for axis in reversed(range(len(sizes))):
        flat, cells[:, axis] = np.divmod(flat, sizes[axis])
    return cells


def flat_index(cells: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """The positions of (n, variables) cells in a flattened table."""
    flat = np.zeros(len(cells), dtype=np.int64)
    for codes, size in zip(cells.T, sizes, strict=True):
        flat = flat * size + codes
    return flat


def stack_codes(codes: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Columns of codes side by side, as (rows, variables) cells."""
    if not codes:
        return np.zeros((rows, 0), dtype=np.int64)
    return np.stack([np.broadcast_to(column, rows) for column in codes], axis=1)


def group_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of an integer array, sorted, and each row's position among them."""
    key, span = np.zeros(len(cells), dtype=np.int64), 1
    for codes in cells.T:
        low = int(codes.min(initial=0))
        size = int(codes.max(initial=0)) - low + 1
        if span * size >= 1 << 62:  # renumber the cells seen so far, which keeps their order
            key, span = np.unique(key, return_inverse=True)[1], len(cells)
        key, span = key * size + codes - low, span * size
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return cells[first].astype(np.int64), group


def find_cells(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted cell among the known, distinct ones; -1 if it is not there."""
    distinct, group = group_cells(np.concatenate([known, wanted]))
    place = np.full(len(distinct), -1)
    place[group[: len(known)]] = np.arange(len(known))
    return place[group[len(known) :]]


def sum_by_cell(cells: np.ndarray, values: np.ndarray) -> CellSums:
    """Add up the (n, width) values of the rows that share a cell."""
    distinct, group = group_cells(cells)
    sums = [np.bincount(group, column, len(distinct)) for column in values.T]
    return CellSums(distinct, np.stack(sums, axis=1).astype(float))


def count_states(
    parents: Sequence[np.ndarray],
    sizes: Sequence[int],
    child: np.ndarray,
    states: int,
    weights: np.ndarray | None = None,
) -> CellSums:
    """N_jk: the weight of the rows with parent configuration j and state k. No code may be missing.

    >>> counts = count_states([np.array([0, 0, 2])], [3], np.array([1, 1, 0]), 2)
    >>> counts.cells.tolist(), counts.sums.tolist()
    ([[0], [2]], [[0.0, 2.0], [1.0, 0.0]])
    """
    total = math.prod(sizes) * states
    if total > _DENSE_CELLS:
        cells, group = group_cells(stack_codes(parents, len(child)))
        counts = np.bincount(group * states + child, weights, len(cells) * states)
        return CellSums(cells, counts.reshape(-1, states).astype(float))
    table = np.zeros(total)
    columns = [np.broadcast_to(codes, len(child)) for codes in (*parents, child)]
    for start in range(0, len(child), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        flat = columns[0][rows].astype(np.min_scalar_type(total))
        for codes, size in zip(columns[1:], (*sizes, states)[1:], strict=True):
            flat *= size
            np.add(flat, codes[rows], out=flat, casting="unsafe")
        table += np.bincount(flat, None if weights is None else weights[rows], total)
    by_cell = table.reshape(-1, states)
    seen = np.flatnonzero(by_cell.any(axis=1))
    return CellSums(cells_at(seen, sizes), by_cell[seen])
