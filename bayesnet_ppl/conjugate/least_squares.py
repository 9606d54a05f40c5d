"""Normal nodes and Normal priors as rows of a weighted least-squares problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from bayesnet_ppl.conjugate.algebra import Copy, Form, Linear, as_linear, as_power
from bayesnet_ppl.conjugate.closed_form import NotConjugate, Rows
from bayesnet_ppl.data.counts import flat_index, stack_codes
from bayesnet_ppl.data.moments import CellRoots, roots_by_cell
from bayesnet_ppl.families.real import standard_deviation
from bayesnet_ppl.model.model import Model, Variable

_CHUNK_NUMBERS = 4_000_000


@dataclass(frozen=True)
class Equations:
    """`count` rows, each saying: residual ~ Normal(0, sd² × scale ** exponent), or sd² alone with no scale."""

    count: int
    residual: Linear
    sd: Any
    scale: Copy | None
    exponent: float
    weights: np.ndarray | None

    @classmethod
    def of(
        cls, node: Variable, value: Any, arguments: dict[str, Any], count: int, weights: np.ndarray | None = None
    ) -> Equations:
        """The rows of `value ~ Normal(arguments)`, if its mean is linear and its variance a power."""
        with np.errstate(all="ignore"):
            residual, sd = as_linear(value - arguments["mean"]), standard_deviation(**arguments)
        if residual is None:
            raise NotConjugate(f"the mean of {node.name} is not linear in the parameters")
        power = as_power(sd)
        if isinstance(sd, Form) and power is None:
            raise NotConjugate(f"the variance of {node.name} is not a known multiple of a power of one parameter")
        numbers = [residual.offset, *(factor for _, factor in residual.terms), power.factor if power else sd]
        if not all(np.isfinite(part).all() for part in numbers) or np.any(numbers[-1] <= 0):
            raise node.node.error(
                f"The mean or spread of {node.name!r} is not a valid number in some rows. "
                "Look for a log of zero, a division by zero or a negative variance."
            )
        if power is None:
            return cls(count, residual, sd, None, 0.0, weights)
        return cls(count, residual, power.factor, power.copy, 2 * power.exponent, weights)

    @property
    def copies(self) -> list[Copy]:
        """Every use of a parameter."""
        return [copy for copy, _ in self.residual.terms] + ([self.scale] if self.scale else [])

    def agree_on(self, axis: str) -> bool:
        """Whether each row uses the same position on this axis in all its parameters."""
        codes = [copy.codes[copy.variable.dims.index(axis)] for copy in self.copies]
        return all(np.all(codes[0] == other) for other in codes[1:])

    def log_sd(self) -> float:
        """Σ weight × log sd."""
        return float(
            np.sum(np.broadcast_to(np.log(self.sd), self.count) * (1 if self.weights is None else self.weights))
        )


def observed_equations(model: Model, observed: Sequence[Variable]) -> tuple[list[tuple[Variable, Equations]], float]:
    """The rows of Normal and LogNormal nodes, and their -Σ log sd, with a LogNormal's -Σ log value."""
    data, constant = [], 0.0
    for node in observed:
        rows = Rows.of(model, node)
        values = np.log(rows.values) if node.distribution.name == "LogNormal" else rows.values
        equations = Equations.of(node, values, rows.arguments, len(values), rows.weights)
        constant -= equations.log_sd() + (0.0 if values is rows.values else rows.log_total(values, node))
        data.append((node, equations))
    return data, constant


class Design:
    """Where each coefficient stands. The problem splits by the `shared` axes; within a cell, all else is a column."""

    def __init__(self, model: Model, coefficients: Sequence[Variable], shared: Sequence[str]) -> None:
        self.model, self.shared = model, tuple(shared)
        self.local = {v.name: tuple(dim for dim in v.dims if dim not in shared) for v in coefficients}
        widths = [math.prod(model.sizes(dims)) for dims in self.local.values()]
        self.start = dict(zip(self.local, np.cumsum([0, *widths]).tolist(), strict=False))
        self.width = sum(widths)

    def locate(self, variable: Variable, codes: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
        """For copies of a parameter: their cells on the shared axes, and their columns."""
        by_axis, local = dict(zip(variable.dims, codes, strict=True)), self.local.get(variable.name, ())
        within = flat_index(stack_codes([by_axis[dim] for dim in local], count), self.model.sizes(local))
        return stack_codes([by_axis[dim] for dim in self.shared], count), self.start.get(variable.name, 0) + within

    def column_names(self, most: int) -> list[str]:
        """The first columns, such as `beta[intercept]`."""
        cells = ((name, cell) for name, dims in self.local.items() for cell in product(*map(self.model.labels, dims)))
        return [name + (f"[{', '.join(map(str, cell))}]" if cell else "") for name, cell in islice(cells, most)]

    def empty(self) -> CellRoots:
        """The statistics of no rows."""
        return roots_by_cell(np.zeros((0, len(self.shared)), dtype=int), np.zeros((0, self.width + 1)))

    def roots(self, equations: Equations) -> CellRoots:
        """By cell, the root R of the rows [A | b], scaled by their sd, where residual = A β - b."""
        count, first = equations.count, equations.copies[0]
        cells = self.locate(first.variable, first.codes, count)[0]
        terms = [(self.locate(c.variable, c.codes, count)[1], factor) for c, factor in equations.residual.terms]
        total, step = self.empty(), max(_CHUNK_NUMBERS // (self.width + 1), self.width + 1)
        for start in range(0, count, step):
            chunk = slice(start, start + step)
            rows = np.zeros((len(cells[chunk]), self.width + 1))
            rows[:, -1] = -np.broadcast_to(equations.residual.offset, count)[chunk]
            for columns, factor in terms:
                rows[np.arange(len(rows)), columns[chunk]] += np.broadcast_to(factor, count)[chunk]
            rows /= np.broadcast_to(equations.sd, count)[chunk, None]
            total += roots_by_cell(cells[chunk], rows, None if equations.weights is None else equations.weights[chunk])
        return total
