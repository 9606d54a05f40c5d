"""Sufficient statistics of Gaussian rows, by cell.

The cross-products Z'Z are kept as a triangular root R with R'R = Z'Z. Forming Z'Z itself would
square the condition number, and lose the variance of a column such as a timestamp.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnet_ppl.data.counts import find_cells, group_cells


@dataclass(frozen=True)
class CellRoots:
    """By cell: `counts` (m,) is the rows' weight and `roots` (m, p, p) is upper triangular."""

    cells: np.ndarray
    counts: np.ndarray
    roots: np.ndarray

    def __add__(self, other: CellRoots) -> CellRoots:
        cells = group_cells(np.concatenate([self.cells, other.cells]))[0]
        first, second = self.at(cells), other.at(cells)
        stacked = np.concatenate([first.roots, second.roots], axis=1)
        return CellRoots(cells, first.counts + second.counts, np.linalg.qr(stacked, mode="r"))

    def at(self, cells: np.ndarray) -> CellRoots:
        """The statistics of the given cells; zeros for a cell that never occurred."""
        place = find_cells(self.cells, cells)
        roots = np.concatenate([self.roots, np.zeros((1, *self.roots.shape[1:]))])
        return CellRoots(cells, np.append(self.counts, 0.0)[place], roots[place])


def roots_by_cell(cells: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None) -> CellRoots:
    """The root of sum_i w_i z_i z_i' over the (n, p) rows of each cell.

    >>> root = roots_by_cell(np.zeros((2, 0), int), np.array([[1.0, 2.0], [1.0, 4.0]])).roots[0]
    >>> (root.T @ root).round(9).tolist()
    [[2.0, 6.0], [6.0, 20.0]]
    """
    distinct, group = group_cells(cells)
    if weights is not None:
        rows = rows * np.sqrt(weights)[:, None]
    sizes = np.bincount(group, minlength=len(distinct))
    order, starts = np.argsort(group, kind="stable"), np.cumsum(sizes) - sizes
    roots = np.zeros((len(distinct), rows.shape[1], rows.shape[1]))
    for size in np.unique(sizes):  # cells with as many rows as each other are factored in one call
        alike = np.flatnonzero(sizes == size)
        root = np.linalg.qr(rows[order[starts[alike, None] + np.arange(size)]], mode="r")
        roots[alike, : root.shape[1]] = root
    return CellRoots(distinct, np.bincount(group, weights, len(distinct)).astype(float), roots)
