"""Conditioning rows on their evidence: exactly where that is affordable, by weighted sampling elsewhere."""

from __future__ import annotations

import copy
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesnet_ppl.conjugate.trivial import prior_draws
from bayesnet_ppl.errors import LimitError, QueryError, listing
from bayesnet_ppl.factors.elimination import cost, eliminate
from bayesnet_ppl.factors.factor import Factor
from bayesnet_ppl.model.field import NO_DO, FieldModel
from bayesnet_ppl.model.model import MOST_CELLS, Model
from bayesnet_ppl.model.scope import Scope, Values
from bayesnet_ppl.prediction.cases import Cases
from bayesnet_ppl.prediction.conditional import Conditional
from bayesnet_ppl.prediction.forward import PairedScope, draw_nodes
from bayesnet_ppl.prediction.gaussian import Component, components, integrate, is_linear_gaussian
from bayesnet_ppl.prediction.row import Row
from bayesnet_ppl.prediction.tables import batch_last, evidence_factors, node_factor

MOST_WORK = 2e10
"""The most table cells that exact elimination may visit for one row, over all draws. Past it, rows are sampled."""
_MOST_TABLE = 50_000_000  # cells × draws of one node's factor
_MOST_KEPT = 2_000_000  # cells × draws of a table that is kept between questions
_CHUNK = 4_000_000  # rows × draws × cells handled at a time
_LEAST_REPLICATES = 100  # independent runs of a sampler, from which its error is found
_MOST_SAMPLED_CELLS = 30_000_000  # draws × samples × nodes, for one row


class TooWide(Exception):
    """Exact elimination is past its budget."""


@dataclass(frozen=True)
class Request:
    """What is wanted of each row. `by_draw` asks for answers given each θ, and not only their average."""

    targets: tuple[str, ...]
    rng: np.random.Generator
    samples: int  # per row over all draws, should sampling be needed
    by_draw: bool = False


class Predictor:
    """A model with `count` joint draws of its parameters.

    `means` gives the exact posterior mean of each table that is independent of all other parameters. A row's
    probability is linear in a table that only one of its nodes uses, so there the mean integrates it out exactly.
    `efficiency` is the draws' effective size over their number.
    """

    caveat = ""  # words to add to the method of every answer
    factorised = True  # whether each node has a distribution of its own, given its parents

    def __init__(
        self,
        model: Model,
        values: Values,
        count: int,
        means: Mapping[str, Callable[[], Any]] | None = None,
        efficiency: float = 1.0,
    ) -> None:
        self.model, self.values, self.count, self.efficiency = model, values, count, efficiency
        self.means = dict(means or {})
        self.row = Row(model)
        self._tables: dict[tuple[Any, ...], tuple[Factor | None, list[Any]]] = {}

    def at_fitted(self, plate: str, values: Values) -> Self:
        """The predictor for the rows of a plate that were fitted, under the given draws."""
        other = copy.copy(self)
        other.row, other.values, other._tables = Row(self.model, plate), values, {}
        return other

    def prior_values(self, rng: np.random.Generator) -> Values:
        """As many draws of the parameters from their prior."""
        return prior_draws(self.model, self.model.parameters, self.count, rng)

    def check_do(self, name: str) -> None:
        """Refuse an intervention that cannot be carried out within one row."""
        if isinstance(self.model, FieldModel):
            raise QueryError(NO_DO)
        if outside := [child for child in self.model.children.get(name, ()) if child not in self.row.nodes]:
            raise QueryError(f"Setting {name!r} would change its group's {listing(outside)}. Give it for a new group.")

    def relevant(self, cases: Cases, targets: Sequence[str]) -> list[str]:
        """The nodes whose distributions are needed."""
        return self.row.relevant(cases, targets)

    def factors(self, values: Values, cases: Cases, names: Sequence[str]) -> list[Factor]:
        """The distributions of these nodes, over the discrete nodes that some row does not know."""
        single = cases.size == 1 and not cases.unscored
        sliced = (self._sliced(values, cases, name) if single else None for name in names)
        return [found or node_factor(self.row, values, cases, name) for found, name in zip(sliced, names, strict=True)]

    def _sliced(self, values: Values, cases: Cases, name: str) -> Factor | None:
        """A single row's factor as a slice of the node's whole table, which is kept laid out for elimination."""
        node, nodes = self.row.nodes[name], self.row.nodes
        used = [values[parent] for parent in node.parents if parent in values]  # its draws, or its exact means
        if (key := (name, *map(id, used))) not in self._tables:
            plain = all(other in nodes and nodes[other].finite for other in (name, *node.reads))
            draws = max((value.shape[0] for value in used), default=1)
            small = plain and math.prod(map(self.row.size, (name, *node.reads))) * draws <= _MOST_KEPT
            self._tables[key] = (node_factor(self.row, values, Cases(1, {}), name) if small else None, used)
        whole = self._tables[key][0]
        if whole is None or not any(other in cases.cells for other in whole.scope):
            return whole
        index = tuple(cases.cells[str(other)][0] if other in cases.cells else slice(None) for other in whole.scope)
        return Factor(tuple(other for other in whole.scope if other not in cases.cells), whole.values[index])

    def largest_table(self, cases: Cases, names: Sequence[str]) -> int:
        """The cells of the largest of those factors."""
        unknown = {name: self.row.size(name) or 1 for name in names if not cases.knows(name)}
        scopes = (self.row.parents(name) for name in names)
        sizes = (math.prod(unknown.get(parent, 1) for parent in scope) for scope in scopes)
        return max((size * (self.row.size(name) or 1) for name, size in zip(names, sizes, strict=True)), default=1)

    def averaged(self, names: Sequence[str]) -> tuple[Values, int]:
        """Values that give these nodes' predictive distribution, with means where that is exact; and their count."""
        users = Counter(
            parent for name in names for parent in self.row.nodes[name].parents if parent not in self.row.nodes
        )
        tables = {parent for name in names if self.row.nodes[name].finite for parent in self.row.nodes[name].parents}
        exact = {
            name: self.means[name]() for name, n in users.items() if n == 1 and name in tables and name in self.means
        }
        return ChainMap(exact, self.values), self.count if len(exact) < len(users) else 1  # type: ignore[arg-type]

    def simulate(self, cases: Cases, names: Sequence[str], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The named nodes in independent predictive rows, each under its own draw of the parameters."""
        scope = PairedScope(self.model, self.averaged([name for name in names if not cases.is_set(name)])[0])
        scope.chosen = np.resize(rng.permutation(self.count), cases.size)
        return draw_nodes(self.row, scope, cases, names, (cases.size,), rng)

    def replicate(self, cases: Cases, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Every node again, of shape (draws, rows): the rows of one replicate share their parameters."""
        return draw_nodes(
            self.row, Scope(self.model, self.values), cases, self.row.nodes, (self.count, cases.size), rng
        )

    def condition(self, cases: Cases, request: Request) -> Iterator[tuple[np.ndarray, Conditional]]:
        """Groups of rows that cover the cases, each with its targets' conditional distribution."""
        numeric = [name for name in cases.cells if name in self.row.nodes and self.row.states(name) is None]
        for rows in cases.patterns(numeric) if cases.size else ():
            alike = cases.take(rows)
            try:
                yield from self._chunks(rows, alike, request, wide=False)
            except TooWide:  # with each pattern of gaps on its own, fewer nodes are unknown
                for some in alike.patterns(list(alike.cells)):
                    try:
                        yield from self._chunks(rows[some], alike.take(some), request, wide=False)
                    except TooWide:
                        yield from self._chunks(rows[some], alike.take(some), request, wide=True)

    def _chunks(
        self, rows: np.ndarray, cases: Cases, request: Request, wide: bool
    ) -> Iterator[tuple[np.ndarray, Conditional]]:
        relevant = self.relevant(cases, request.targets)
        values, draws = (self.values, self.count) if request.by_draw else self.averaged(relevant)
        exact, sampled = self._divide(values, cases, relevant, request.targets, wide)
        if any(name in cases.cells and self.row.nodes[name].family for name in sampled):
            raise TooWide  # some rows know a node that others must sample
        samples = 1
        if any(self.row.nodes[name].family for name in sampled):
            draws = draws if draws > 1 else _LEAST_REPLICATES
            samples = max(1, min(request.samples, _MOST_SAMPLED_CELLS // len(sampled)) // draws)
        rest = [name for name in relevant if name not in sampled]
        table = self.largest_table(cases.having(dict.fromkeys(sampled, np.zeros(cases.size, dtype=int))), rest)
        if table * draws * samples > _MOST_TABLE and not wide:
            raise TooWide
        states = math.prod(self.row.size(name) or 1 for name in request.targets)
        if states * draws * samples > MOST_CELLS:
            raise LimitError(
                f"The targets {listing(request.targets)} have {states:,} joint states, too many to hold for "
                f"{draws * samples:,} draws. Ask about fewer at once, or use most_probable() or simulate()."
            )
        parts = max((math.prod(map(self.row.size, c.discrete)) * len(c.nodes) for c in exact), default=1)
        step = max(1, _CHUNK // (draws * samples * max(table, states * parts, len(sampled))))
        for start in range(0, cases.size, step):
            chunk = np.arange(start, min(start + step, cases.size))
            some = cases if len(chunk) * samples == cases.size == len(chunk) else self._repeated(cases, chunk, samples)
            if sampled:
                scope = Scope(self.model, values)
                some = some.having(draw_nodes(self.row, scope, some, sampled, (draws, some.size), request.rng, samples))
            yield rows[chunk], self._solve(values, some, rest, exact, sampled, request.targets, samples)

    @staticmethod
    def _repeated(cases: Cases, chunk: np.ndarray, samples: int) -> Cases:
        rows = np.repeat(chunk, samples)
        cells = {name: column[rows] for name, column in cases.cells.items()}
        return Cases(len(rows), cells, {name: mask[rows] for name, mask in cases.unscored.items()}, cases.soft)

    def _divide(
        self, values: Values, cases: Cases, relevant: list[str], targets: Sequence[str], wide: bool
    ) -> tuple[list[Component], list[str]]:
        """The continuous nodes that are integrated out exactly, and the nodes that are sampled."""
        row = self.row
        found = components(row, cases, relevant, [name for name in targets if row.states(name) is None])
        exact = [] if wide else [c for c in found if is_linear_gaussian(row, values, cases, c)]
        hard = relevant if wide else [name for c in found if c not in exact for name in c.unknown]
        if not hard:
            return exact, []
        known = [name for name in cases.cells if cases.knows(name)]
        needed = row.ancestors(hard, known)
        sampled = [name for name in needed if name not in known and row.tabulated(name) is None]
        exact = [Component(c.unknown, c.nodes, tuple(d for d in c.discrete if d not in sampled)) for c in exact]
        return exact, sampled

    def _solve(
        self,
        values: Values,
        cases: Cases,
        names: list[str],
        exact: list[Component],
        sampled: list[str],
        targets: Sequence[str],
        samples: int,
    ) -> Conditional:
        row, gaussian = self.row, {name for component in exact for name in component.nodes}
        discrete = [name for name in targets if row.states(name) is not None]
        continuous = [name for name in targets if name not in discrete]
        factors = self.factors(values, cases, [name for name in names if name not in gaussian])
        factors += evidence_factors(row, cases, [*names, *sampled], discrete)
        keep, mean, root = list(discrete), None, None
        for component in exact:
            wanted = [name for name in continuous if name in component.unknown]
            integrated = integrate(row, values, cases, component, wanted)
            factors += integrated.factors
            if wanted:
                keep += [name for name in component.discrete if name not in keep]
                mean, root = (_aligned(part, component.discrete, keep) for part in (integrated.mean, integrated.root))
        if continuous and mean is None:
            mean = _aligned(np.stack([batch_last(cases.cells[name], 1) for name in continuous], axis=-1), (), keep)
        draws = max((len(cases.cells[name]) for name in sampled), default=1)
        draws = max(
            draws, *(factor.values.shape[-1] for factor in factors), 1 if mean is None else mean.shape[len(keep) + 1]
        )
        factors.append(Factor((), np.ones((cases.size, 1))))
        factors.append(Factor((), np.ones((1, draws))))
        if not (work := cost(factors, keep)).fits() or work.work * draws * samples > MOST_WORK:
            raise TooWide
        joint, log_z = eliminate(factors, keep)

        def arranged(array: np.ndarray) -> np.ndarray:
            """From (*kept states, rows × samples, draws, ...) to (rows, draws, samples, states, parts, ...)."""
            batch, extra = array.shape[len(keep) : len(keep) + 2], array.shape[len(keep) + 2 :]
            array = np.broadcast_to(array, (*joint.shape[:-2], *batch, *extra))
            split = (batch[0] // samples, samples) if batch[0] > 1 else (1, 1)
            array = array.reshape(math.prod(joint.shape[: len(discrete)]), -1, *split, batch[1], *extra)
            return np.moveaxis(array, (2, 4, 3), (0, 1, 2))

        return Conditional(
            log_z.reshape(-1, samples, draws).transpose(0, 2, 1),
            arranged(joint),
            None if mean is None else arranged(mean),
            None if root is None else arranged(root),
            any(row.nodes[name].family for name in sampled),
        )


def _aligned(array: np.ndarray, axes: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """An array whose leading axes are named `axes`, with them spread out to the `wanted` ones."""
    added = [name for name in wanted if name not in axes]
    array = array.reshape((1,) * len(added) + array.shape)
    return np.moveaxis(array, range(len(wanted)), [wanted.index(name) for name in (*added, *axes)])
