"""Rows in which a node was set by hand. The node's own distribution says nothing there."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_ppl.data.columns import Column
from bayesnet_ppl.data.tables import Table
from bayesnet_ppl.errors import DataError, listing, nearest, notify

type Interventions = str | Mapping[str, Any] | None
type InterventionMarks = str | dict[str, str | None] | None
"""How interventions were given, without the rows: a column, or by node a column, with None for a mask."""


def marks_of(interventions: Interventions) -> InterventionMarks:
    """What a fit remembers of its interventions, for `update`."""
    if isinstance(interventions, Mapping):
        return {node: flags if isinstance(flags, str) else None for node, flags in interventions.items()} or None
    return interventions


def marked_again(marks: InterventionMarks, names: Collection[str]) -> Interventions:
    """The interventions of new rows with these columns, and a notice of those that the rows cannot show."""
    remedy = "Pass interventions= if that is wrong, or interventions={} to confirm it."
    if isinstance(marks, dict):
        found = {node: column for node, column in marks.items() if column in names}
        if lost := [node for node in marks if node not in found]:
            notify(f"No column of the new rows says where {listing(lost)} was set by hand, so it is observed. {remedy}")
        return found
    if marks is not None and marks not in names:
        notify(f"The new rows have no column {marks!r}, so no node counts as set by hand in them. {remedy}")
        return None
    return marks


def intervened_rows(table: Table, interventions: Interventions, nodes: Collection[str]) -> dict[str, np.ndarray]:
    """For each node that was ever set by hand, the mask of those rows.

    `interventions` names a column whose cell holds the node that was set (empty for none, commas between
    several), or maps a node to a boolean column's name or to a mask.

    >>> intervened_rows(Table.of({"set": ["a", None, "a, b"]}), "set", ["a", "b"])["b"].tolist()
    [False, False, True]
    """
    if interventions is None:
        return {}
    if isinstance(interventions, str):
        masks = _from_names(table[interventions], nodes)
    elif isinstance(interventions, Mapping):
        masks = {node: _from_flags(table, node, flags) for node, flags in interventions.items()}
    else:
        raise DataError("interventions= takes a column's name, or a mapping from node to a boolean column.")
    for node in masks:
        if node not in nodes:
            raise DataError(
                f"The interventions name {node!r}, which is not one of the nodes {listing(nodes)}."
                f"{nearest(node, nodes)} Leave the cell empty in a row where nothing was set."
            )
    return masks


def _from_names(column: Column, nodes: Collection[str]) -> dict[str, np.ndarray]:
    codes, masks = column.codes(column.labels), dict[str, np.ndarray]()
    for code, label in enumerate(column.labels):
        names = [str(label)] if str(label) in nodes else [part.strip() for part in str(label).split(",")]
        for name in filter(None, names):
            masks[name] = masks.get(name, False) | (codes == code)
    return masks


def _from_flags(table: Table, node: str, flags: Any) -> np.ndarray:
    column = table[flags] if isinstance(flags, str) else Column(node, pd.Series(flags))
    yes = [code for code, label in enumerate(column.labels) if str(label).lower() in ("true", "1")]
    no = [code for code, label in enumerate(column.labels) if str(label).lower() in ("false", "0")]
    if len(column) != len(table) or column.missing.any() or len(yes) + len(no) != len(column.labels):
        raise DataError(f"The interventions on {node!r} must be True or False in each of the {len(table)} rows.")
    return np.isin(column.codes(column.labels), yes)
