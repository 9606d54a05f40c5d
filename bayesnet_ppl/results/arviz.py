"""A posterior as one labelled DataTree, whatever its routes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesnet_ppl.compiler.naming import Names
from bayesnet_ppl.inference.solution import Solution
from bayesnet_ppl.results.summary import draws_of, reported


def to_arviz(solution: Solution) -> Any:
    """See `Posterior.to_arviz`."""
    import xarray as xr

    model, settings = solution.plan.model, solution.settings
    names = Names(model)
    variables = {
        names.variables[v.name]: (v.axes, draws_of(model, v, solution, settings.total)) for v in reported(model)
    }
    groups = {"posterior": _group(names, variables, settings.chains)}
    if statistics := solution.samples.statistics:
        groups["sample_stats"] = _group(names, {k: ((), v.ravel()) for k, v in statistics.items()}, settings.chains)
    return xr.DataTree.from_dict(groups)


def _group(names: Names, variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]], chains: int) -> Any:
    import xarray as xr

    arrays, coords = {}, {}
    for name, (axes, values) in variables.items():
        values = np.array(values).reshape(chains, len(values) // chains, *values.shape[1:])
        arrays[name] = (("chain", "draw", *(names.dims[axis] for axis in axes)), values)
        coords |= {"chain": np.arange(chains), "draw": np.arange(values.shape[1])}
        coords |= {names.dims[axis]: names.coords(axis) for axis in axes}
    return xr.Dataset(arrays, coords, {"inference_library": "bayesnet_ppl"})
