"""The plan for a fit's data together with more rows, under the same priors and states."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from bayesnet_ppl.compiler.plan import Plan, compile
from bayesnet_ppl.compiler.streaming import absorb
from bayesnet_ppl.data.interventions import Interventions
from bayesnet_ppl.errors import DataError, listing, notify
from bayesnet_ppl.model.dataset import Batch, Dataset
from bayesnet_ppl.model.digest import digested
from bayesnet_ppl.model.merge import joined
from bayesnet_ppl.model.model import Model


def updated_plan(plan: Plan, more: Any, weights: str | None, interventions: Interventions) -> Plan:
    """See `Posterior.update`."""
    model = plan.model
    if digested(model):
        return absorb(plan, more, weights, interventions)
    old, plain = model.data, Dataset.of(more)
    if not plain.batches:
        raise DataError("update() needs more rows.")
    if weights is None and old.weights_name in plain.names:
        weights = old.weights_name
    elif weights is None and old.weights_name is not None:
        notify(f"The new rows have no column {old.weights_name!r}, so each counts once.")
    if interventions is None and old.interventions_name in plain.names:
        interventions = old.interventions_name
    tables = {key: batch.table for key, batch in plain.batches.items()}
    new = Dataset.of(tables.get("", tables), weights, interventions, model.variables)
    if old.batches:
        if unknown := [key for key in new.batches if key not in old.batches]:
            raise DataError(f"The first fit had the tables {listing(old.batches)}, not {listing(unknown)}.")
        batches = {k: _joined(model, b, new.batches[k]) if k in new.batches else b for k, b in old.batches.items()}
        new = Dataset(batches, weights, new.interventions_name or old.interventions_name)
    return replace(compile(plan.network, new, method=plan.method), choices=plan.choices)


def _joined(model: Model, first: Batch, second: Batch) -> Batch:
    for name in first.table.names:
        if name not in second.table:
            raise DataError(
                f"The new rows have no column {name!r}.{second.table.suggestion(name)} "
                "If it was not observed in them, add it with empty cells."
            )
    return joined(model, first, second)
