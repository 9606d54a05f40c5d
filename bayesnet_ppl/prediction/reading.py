"""From a user's rows and evidence to cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_ppl.data.labels import as_label, position
from bayesnet_ppl.data.tables import Table
from bayesnet_ppl.errors import DataError, QueryError, listing, nearest
from bayesnet_ppl.model.merge import column_axes
from bayesnet_ppl.model.model import Model
from bayesnet_ppl.prediction.cases import Cases
from bayesnet_ppl.prediction.engine import Predictor
from bayesnet_ppl.prediction.groups import with_members, with_new_groups
from bayesnet_ppl.prediction.row import Row

_BLANK = Table(pd.DataFrame(index=["of the question"]))


def as_mapping(option: str, value: Any) -> dict[str, Any]:
    """The value of `given=`, `do=` or `soft=`."""
    if value is not None and not isinstance(value, Mapping | pd.Series):
        raise QueryError(f"{option}= takes a mapping such as {{'traffic': 'light'}}, not {value!r:.60}.")
    return {} if value is None else dict(value)


def check_cells(row: Row, cells: Mapping[str, Any]) -> None:
    """Refuse a name that the network does not know, or anything but one value for it."""
    for name, value in cells.items():
        if name not in row.nodes:
            known = [*row.nodes, *row.covariates(row.nodes), *column_axes(row.model)]
            known += [column for plate in row.model.plates.values() for column in plate.table.names]
            if name in row.model.variables:
                row.node(name)  # refuses a parameter, with the reason
            if name not in known:
                raise QueryError(f"The network has no node or covariate {name!r}.{nearest(name, known)}")
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            hint = "Likelihoods by state go in soft=." if isinstance(value, Mapping) else "Leave out what is unknown."
            raise QueryError(f"{name!r} needs one value, not {value!r:.60}. {hint}")


def one_row(cells: Mapping[str, Any]) -> Table:
    """The table of one row that holds these cells."""
    columns = {name: [as_label(value)] for name, value in cells.items()}
    return Table(pd.DataFrame(columns, index=_BLANK.frame.index)) if cells else _BLANK


def given_cells(row: Row, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The code or number of each node among these values, as one row."""
    check_cells(row, given)
    cells = {}
    for name in (name for name in given if name in row.nodes):
        if (states := row.states(name)) is not None:
            cells[name] = np.array([position(given[name], states, name)])
        else:
            cells[name] = node_cells(row, one_row({name: given[name]}), name)
    return cells


def soft_evidence(row: Row, soft: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Likelihoods by state, as arrays."""
    found = {}
    for name, by_state in soft.items():
        if (states := row.states(row.node(name).name)) is None or not isinstance(by_state, Mapping | pd.Series):
            raise QueryError(
                f"Soft evidence on {name!r} needs a discrete node, and a mapping from state to likelihood."
            )
        likelihood = np.full(len(states), np.nan)
        for label, value in by_state.items():
            likelihood[position(label, states, name)] = pd.to_numeric(value, errors="coerce")
        if not (np.isfinite(likelihood) & (likelihood >= 0)).all():
            raise QueryError(
                f"Soft evidence on {name!r} needs a likelihood of 0 or more for each of {listing(states)}."
            )
        found[name] = likelihood
    return found


def read_cases(
    predictor: Predictor,
    table: Table,
    evidence: Mapping[str, np.ndarray],
    targets: Sequence[str],
    rng: np.random.Generator,
    do: Mapping[str, Any] | None = None,
    soft: Mapping[str, Any] | None = None,
) -> tuple[Predictor, Cases]:
    """The cases of a table: the `evidence` by node, the nodes set by `do`, and the covariates that matter.

    The predictor that comes back also knows the groups that are new in these rows.
    """
    row, cases = predictor.row, Cases(len(table), evidence, soft=soft_evidence(predictor.row, soft or {}))
    check_cells(row, do or {})
    for name, value in (do or {}).items():
        predictor.check_do(name)
        if name not in row.nodes:
            table = Table(table.frame.assign(**{name: as_label(value)}), table.from_text)
        else:
            cell = (
                one_row({name: value})[name].numbers
                if row.nodes[name].formula
                else given_cells(row, {name: value})[name]
            )
            cases = cases.having({name: np.repeat(cell, len(table))})
    relevant = predictor.relevant(cases.take(np.arange(cases.size)), targets)
    needed = row.covariates(relevant)
    needed += [str(row.nodes[name].plate) for name in relevant if _belongs_to_group(row, name, targets)]
    if not needed:
        return predictor, cases
    table = with_members(predictor.model, table, needed)
    predictor = with_new_groups(predictor, table, needed, rng)
    model = predictor.model
    cases = replace(cases, cells={**cases.cells, **{name: _covariate(model, table, name) for name in needed}})
    for name in (name for name in relevant if _belongs_to_group(row, name, targets) and not cases.is_set(name)):
        fitted = model.values(model.variables[name])[cases.cells[str(row.nodes[name].plate)]]
        own = cases.present(name)
        filled = Cases(cases.size, {name: np.where(own, cases.cells.get(name, fitted), fitted)})
        unscored = {**cases.unscored, name: filled.present(name) & ~own}
        cases = replace(cases, cells={**cases.cells, **filled.cells}, unscored=unscored)
    return predictor, cases


def _belongs_to_group(row: Row, name: str, targets: Sequence[str]) -> bool:
    """Whether a node was observed once for a whole group, so that the group's new rows share that value."""
    node = row.nodes[name]
    return (
        node.observed
        and not node.per_row
        and any(row.model.variables[c].per_row for c in row.model.children[name])
        and (name not in targets or len(targets) > 1)
    )


def node_cells(row: Row, table: Table, name: str) -> np.ndarray:
    """A node's column as codes, or as numbers within its support."""
    node, column = row.nodes[name], table[name]
    if (states := row.states(name)) is not None:
        return column.codes(states)
    if node.family is None:
        raise QueryError(f"{name!r} is a formula of continuous values, so it cannot be given. Give its parents.")
    if (bad := ~(node.family.support.holds(column.numbers) | column.missing)).any():
        raise DataError(
            f"{name!r} is {as_label(column.numbers[bad][0])!r} in {column.where(bad)}, "
            f"but a {node.family.name} value must be {node.family.support.words}."
        )
    return column.numbers


def _covariate(model: Model, table: Table, name: str) -> np.ndarray:
    """A covariate's codes or numbers: from the rows, or else from the fitted group that each row is in."""
    coded = name in model.axes
    if all(key in table for key in (model.axes[name].columns if coded else (name,))):
        cells = model.axes[name].codes(table) if coded else table[name].numbers
    else:
        cells = np.full(len(table), -1 if coded else np.nan)
    for plate, group in model.plates.items():
        gaps = cells < 0 if coded else np.isnan(cells)
        if (
            gaps.any()
            and not group.per_row
            and name in group.table
            and all(k in table for k in model.axes[plate].columns)
        ):
            members = model.axes[plate].codes(table)
            cells = np.where(
                gaps & (members >= 0), (model.codes if coded else model.numbers)(plate, name)[members], cells
            )
    if (gaps := cells < 0 if coded else np.isnan(cells)).any():
        where = f", and it is missing in {table[name].where(gaps)}" if name in table else ""
        raise QueryError(
            f"The answer depends on the covariate {name!r}, which has no distribution{where}. Give its value."
        )
    return cells


def fitted_cases(row: Row, plate: str) -> Cases:
    """The members of a plate as they were fitted."""
    model = row.model
    cells = {name: model.values(node) for name, node in row.nodes.items() if node.observed}
    for name in row.covariates(row.nodes):
        if name in model.variables and model.variables[name].is_parameter:
            cells[plate] = model.codes(plate, plate)
        else:
            cells[name] = (model.codes if name in model.axes or name == plate else model.numbers)(plate, name)
    unscored = {name: mask for name, mask in model.plates[plate].intervened.items() if name in row.nodes}
    return Cases(model.size(plate), cells, unscored)
