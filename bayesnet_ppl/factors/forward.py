"""The forward pass of elimination over one chunk of rows and draws, safe from underflow.

Each step is first tried on plain numbers, with the processor's underflow and overflow flags watched. If one is
raised, that step alone is done again on logarithms. Its result returns to plain numbers, less a common scale, as soon
as its cells are close enough to each other. So no cell is ever rounded to zero, and ordinary tables pay nothing.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from bayesnet_ppl.factors.factor import Factor
from bayesnet_ppl.factors.schedule import Entry, Schedule

LOG_RANGE = 600.0  # cells within exp(-600) of the largest can be held as plain numbers


class Forward(NamedTuple):
    """The result of a pass. Batch axes have length 1 where nothing varies along them.

    `joint` is normalised, or all zeros where `log_total` is -inf. `tables` holds, for each step, weights in proportion
    to the distribution of its variable (the first axis) given the rest of its clique.
    """

    joint: np.ndarray
    log_total: np.ndarray
    tables: list[np.ndarray]


class _Bucket:
    """The tables that one step multiplies."""

    __slots__ = ("logs", "plain")

    def __init__(self) -> None:
        self.plain: list[np.ndarray] = []
        self.logs: list[np.ndarray] = []

    @np.errstate(under="ignore", over="ignore")
    def add_log(self, table: np.ndarray) -> np.ndarray:
        """Add a table of logarithms, and return the log scale that was taken out of it."""
        scale = _finite_max(table, tuple(range(table.ndim - 2)))
        table = table - scale
        if table.min() > -LOG_RANGE or not ((table <= -LOG_RANGE) & (table > -np.inf)).any():
            self.plain.append(np.exp(table, out=table))
        else:
            self.logs.append(table)
        return scale

    def product(self) -> np.ndarray:
        """The product on plain numbers; FloatingPointError if they cannot hold it."""
        if self.logs:
            raise FloatingPointError
        if len(self.plain) > 2:
            self.plain.sort(key=np.size)
        product = self.plain[0]
        for table in self.plain[1:]:
            product = np.multiply(product, table, order="C")
        return product

    @np.errstate(over="ignore")
    def log_product(self) -> np.ndarray:
        total = np.zeros(())
        for table in self.plain:
            total = total + np.log(table)
        return sum(self.logs, total)


def forward(
    schedule: Schedule,
    factors: Sequence[Factor],
    chunk: tuple[slice, slice],
    store: bool = False,
    maximise: Container[int] = (),
) -> Forward:
    """Sum each variable out in turn, or maximise over it if it is in `maximise`."""
    buckets = {i: _Bucket() for i in range(len(schedule.steps))}
    root = buckets[len(buckets) - 1]
    root.plain.append(np.ones((1,) * (len(schedule.steps[-1].clique) + 2)))
    log_scale = np.zeros((1, 1))
    tables = []
    with np.errstate(under="raise", over="raise", divide="ignore"):
        for i, step in enumerate(schedule.steps):
            bucket = buckets.pop(i)
            for entry in step.entries:
                if factors[entry.factor].is_log:
                    log_scale = log_scale + bucket.add_log(_load(factors[entry.factor], entry, chunk))
                else:
                    bucket.plain.append(_load(factors[entry.factor], entry, chunk))
            if bucket is root:
                break
            table, left, shift = _reduce(bucket, np.maximum if step.clique[0] in maximise else np.add, 0)
            if shift is None:
                buckets[step.parent].plain.append(left.reshape(step.sent + left.shape[-2:]))
            else:
                left = np.log(left) + shift
                log_scale = log_scale + buckets[step.parent].add_log(left.reshape(step.sent + left.shape[-2:]))
            if store:
                tables.append(table)
        table, total, shift = _reduce(root, np.add, tuple(range(len(step.clique))))
        log_total = np.log(total) + (log_scale if shift is None else log_scale + shift)
    return Forward(share(table, total), log_total, tables)


def share(table: np.ndarray, total: np.ndarray) -> np.ndarray:
    """table / total, and zero where the total is."""
    with np.errstate(under="ignore"):
        return table / np.where(total > 0, total, 1.0)


def _load(factor: Factor, entry: Entry, chunk: tuple[slice, slice]) -> np.ndarray:
    values = factor.values
    rows, draws = values.shape[-2:]
    if rows > 1 or draws > 1:
        values = values[..., chunk[0] if rows > 1 else slice(None), chunk[1] if draws > 1 else slice(None)]
        if values.strides[-1 if draws > 1 else -2] > values.itemsize:
            values = np.ascontiguousarray(values)
    return values.transpose(entry.axes).reshape(entry.shape + values.shape[-2:]).astype(np.float64, copy=False)


def _reduce(
    bucket: _Bucket, operation: np.ufunc, axes: int | tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The bucket's product and its reduction over the leading `axes`, both divided by exp(shift) if there is one."""
    try:
        table = bucket.product()
        return table, operation.reduce(table, axes), None
    except FloatingPointError:
        table = bucket.log_product()
        shift = _finite_max(table, axes)
        table -= shift
        with np.errstate(under="ignore"):  # what is lost here is negligible beside the 1 that it is added to
            np.exp(table, out=table)
            return table, operation.reduce(table, axes), shift


def _finite_max(table: np.ndarray, axes: int | tuple[int, ...]) -> np.ndarray:
    largest = np.maximum.reduce(table, axes)
    return np.where(largest > -np.inf, largest, 0.0)
