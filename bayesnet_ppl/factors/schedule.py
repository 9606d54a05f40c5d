"""An elimination order turned into array operations: which tables meet at each step, and how their axes line up.

Every table keeps its axes in the order of elimination. So the variable to remove is always the first axis, and a
table is lined up with a larger one by adding axes of length 1, with no copy.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from bayesnet_ppl.errors import LimitError
from bayesnet_ppl.factors.order import plan_order

BUDGET = 512 * 2**20  # bytes of working memory, apart from the factors and the result
CELLS_PER_OPERATION = 2**16  # enough to hide the cost of a NumPy call, few enough to stay in cache
SHORTEST_LOOP = 32  # NumPy is slow on a shorter last axis
WORKING_COPIES = 4  # of the largest table, alive at once in a step on logarithms


class Entry(NamedTuple):
    """A factor as its step sees it: transposed by `axes`, then reshaped to `shape` and the batch axes."""

    factor: int
    axes: tuple[int, ...]
    shape: tuple[int, ...]


class Step(NamedTuple):
    """Multiply the entries and the earlier results sent here, and remove the first variable of the clique.

    What is left goes to the step `parent`, where it has the shape `sent`.
    """

    clique: tuple[int, ...]
    shape: tuple[int, ...]
    entries: tuple[Entry, ...]
    parent: int
    sent: tuple[int, ...]


@dataclass(frozen=True)
class Cost:
    """What an elimination takes for one row and one draw.

    `width` is the most variables in one table, less one; `largest` and `work` are the cells of that table and of all
    tables; `memory` is in bytes.
    """

    width: int
    largest: int
    work: int
    memory: int

    def fits(self, budget: int = BUDGET) -> bool:
        """Whether the elimination can run within this many bytes."""
        return self.memory <= budget

    def check(self, budget: int = BUDGET) -> None:
        """Refuse an elimination that cannot."""
        if not self.fits(budget):
            raise LimitError(
                f"Exact elimination has width {self.width}: its largest table has about "
                f"10^{math.log10(self.largest):.1f} cells, and the work does not fit in {budget / 2**20:.3g} MB. "
                "Ask about fewer nodes at once, or use a sparser graph."
            )


@dataclass(frozen=True)
class Schedule:
    """The steps of an elimination. The last one removes nothing: its clique is the kept variables.

    `cost` is that of a pass that drops each table once it is used, `stored_cost` of one that keeps them to walk back.
    """

    steps: tuple[Step, ...]
    cost: Cost
    stored_cost: Cost

    def chunks(self, rows: int, draws: int, budget: int, stored: bool) -> Iterator[tuple[slice, slice]]:
        """Slices of the rows and draws that fit in the budget and, if they can, in the processor's cache."""
        cost = self.stored_cost if stored else self.cost
        cost.check(budget)
        cached = max(CELLS_PER_OPERATION * len(self.steps) // cost.work, SHORTEST_LOOP)
        batch = min(cached, budget // cost.memory)
        along_rows = draws < SHORTEST_LOOP <= rows // SHORTEST_LOOP
        draw_step = 1 if along_rows else _even_step(draws, batch)
        row_step = _even_step(rows, batch // draw_step)
        return (
            (slice(row, row + row_step), slice(draw, draw + draw_step))
            for draw in range(0, draws, draw_step)
            for row in range(0, rows, row_step)
        )


def _even_step(total: int, most: int) -> int:
    return math.ceil(total / math.ceil(total / most)) if total else 1


def schedule_for(
    scopes: Sequence[Sequence[Hashable]],
    sizes: dict[Hashable, int],
    keep: Sequence[Hashable] = (),
    last: Sequence[Hashable] = (),
) -> Schedule:
    """The schedule for factors with these scopes. Variables are numbered by their position in `sizes`."""
    number = {name: i for i, name in enumerate(sizes)}
    for names in (keep, last):
        if len(set(names)) < len(names) or not all(name in number for name in names):
            raise ValueError(f"{names} must be distinct variables, each in the scope of some factor.")
    numbered = [tuple([number[name] for name in names]) for names in (keep, last, *scopes)]
    return _schedule(tuple(numbered[2:]), tuple(sizes.values()), numbered[0], numbered[1])


@lru_cache(maxsize=64)
def _schedule(
    scopes: tuple[tuple[int, ...], ...], sizes: tuple[int, ...], keep: tuple[int, ...], last: tuple[int, ...]
) -> Schedule:
    # A variable with one state needs no axis, and so adds nothing to the width.
    varying = [[v for v in scope if sizes[v] > 1] for scope in scopes]
    kept = tuple(v for v in keep if sizes[v] > 1)
    order = plan_order(varying, dict(enumerate(sizes)), kept, last)
    cliques: list[tuple[int, ...]] = [*order.cliques, kept]  # type: ignore[list-item]
    position = {v: i for i, v in enumerate((*order.variables, *kept))}
    root = len(cliques) - 1

    def place(scope: Sequence[int]) -> tuple[int, tuple[int, ...]]:
        step = min([root, *[position[v] for v in scope]])
        members = set(scope)
        return step, tuple([sizes[v] if v in members else 1 for v in cliques[step]])

    entries: list[list[Entry]] = [[] for _ in cliques]
    for i, scope in enumerate(scopes):
        step, shape = place(varying[i])
        ranks = [position.get(v, -1) for v in scope]
        entries[step].append(Entry(i, (*sorted(range(len(scope)), key=ranks.__getitem__), -2, -1), shape))
    steps = tuple(
        Step(clique, tuple([sizes[v] for v in clique]), tuple(entries[i]), *place(clique[1:]))
        for i, clique in enumerate(cliques)
    )
    cells = WORKING_COPIES * order.largest + _most_cells_waiting(steps)
    return Schedule(
        steps,
        Cost(order.width, order.largest, order.work, 8 * cells),
        Cost(order.width, order.largest, order.work, 8 * (cells + order.work)),
    )


def _most_cells_waiting(steps: Sequence[Step]) -> int:
    """The peak of the cells in results not yet used, and in the copies of one step's factors."""
    received = [0] * len(steps)
    waiting = peak = 0
    for i, step in enumerate(steps):
        peak = max(peak, waiting + sum([math.prod(entry.shape) for entry in step.entries]))
        sent = math.prod(step.sent)
        received[step.parent] += sent
        waiting += sent - received[i]
    return peak
