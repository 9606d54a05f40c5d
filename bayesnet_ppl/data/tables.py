"""A user's table, whatever form it came in."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_ppl.data.columns import Column
from bayesnet_ppl.data.files import read_table
from bayesnet_ppl.errors import DataError, listing, nearest


class Table:
    """Named columns of one length. Columns that nobody asks for are never looked at.

    >>> Table.of({"a": [1, 2, 2]})["a"].labels
    (1, 2)
    """

    def __init__(self, frame: pd.DataFrame, from_text: bool = False) -> None:
        self.frame = frame.rename(columns=str)
        self.from_text = from_text
        self.names: tuple[str, ...] = tuple(self.frame.columns)
        self._columns: dict[str, Column] = {}
        if self.frame.columns.has_duplicates:
            twice = self.frame.columns[self.frame.columns.duplicated()].unique()
            raise DataError(f"The data has more than one column named {listing(twice)}. Rename or drop one.")

    @classmethod
    def of(cls, data: Any) -> Table:
        """From a pandas or polars DataFrame, a mapping of columns, or a path."""
        if isinstance(data, Table):
            return data
        if isinstance(data, pd.DataFrame):
            return cls(data)
        if isinstance(data, str | os.PathLike):
            return cls(read_table(data), from_text=True)
        if isinstance(data, Mapping):
            return cls(_from_columns(data))
        if hasattr(data, "to_pandas"):
            return cls(pd.DataFrame(data.to_pandas()))
        raise DataError(f"Data must be a DataFrame, a mapping of columns or a path, not {type(data).__name__}.")

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: object) -> bool:
        return name in self.frame.columns

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            if name not in self:
                raise DataError(
                    f"The data has no column {name!r}.{nearest(name, self.names)} It has {listing(self.names)}."
                )
            self._columns[name] = Column(name, self.frame[name], self.from_text)
        return self._columns[name]

    def select(self, names: Iterable[str]) -> Table:
        """The table with only these columns."""
        return Table(self.frame[list(names)], self.from_text)

    def weights(self, name: str | None) -> np.ndarray | None:
        """The row counts in the named column, checked; None if no column is named."""
        if name is None:
            return None
        if not isinstance(name, str):
            raise DataError(f"weights= takes the name of a column of row counts, not {type(name).__name__}.")
        column = self[name]
        for bad, word in ((column.missing, "missing"), (column.numbers < 0, "negative")):
            if bad.any():
                raise DataError(f"The weight {name!r} is {word} in {column.where(bad)}. Use 0 to leave a row out.")
        return column.numbers


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    for name, values in columns.items():
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
            raise DataError(f"Column {name!r} must be a sequence with one value per row, not {values!r:.60}.")
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise DataError(
            f"The columns differ in length: {lengths}. For plates of different lengths, "
            "pass data={'plate name': frame, ...}."
        )
    frame = pd.DataFrame(dict(columns))
    if lengths and len(frame) != max(lengths.values()):
        raise DataError("The columns are Series with different indexes. Align them, or pass their values.")
    return frame
