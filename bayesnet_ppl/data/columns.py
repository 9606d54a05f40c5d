"""One column of a user's table, read as labels or as numbers."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from bayesnet_ppl.data.labels import MISSING, Label, Labels, as_label, in_order, unknown_state
from bayesnet_ppl.errors import DataError

MOST_WHOLE_STATES = 10
"""A column of whole numbers with more distinct values than this is continuous by default."""


class Column:
    """A named column. None, NaN and `pd.NA` are missing in every dtype.

    The Series is held, not copied: pandas copies on write, so later edits by the user do not reach it.
    `from_text` says that it was read from a text file, so declared states match its cells by their text.

    >>> column = Column("mode", pd.Series(["car", None, "bus"]))
    >>> column.labels, column.codes(("car", "bus")).tolist()
    (('bus', 'car'), [0, -1, 1])
    """

    def __init__(self, name: str, series: pd.Series, from_text: bool = False) -> None:
        self.name = name
        self.series = series.infer_objects() if series.dtype == object else series
        self.from_text = from_text

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, list[Label]]:
        if isinstance(self.series.dtype, pd.CategoricalDtype):
            codes, values = self.series.array.codes, self.series.dtype.categories
        else:
            try:
                codes, values = pd.factorize(self.series)
            except TypeError:
                raise DataError(f"Column {self.name!r} holds lists or tables; a cell takes one value.") from None
            codes = codes.astype(np.min_scalar_type(-len(values) - 1))
        labels = [as_label(value) for value in values.tolist()]
        for infinity in (np.inf, -np.inf):
            if infinity in labels:
                raise self._infinite(codes == labels.index(infinity))
        return codes, labels

    @cached_property
    def labels(self) -> Labels:
        """The states that the column implies: a Categorical's levels, False and True, or sorted values."""
        values = self._factorized[1]
        if isinstance(self.series.dtype, pd.CategoricalDtype):
            return tuple(values)
        if pd.api.types.is_bool_dtype(self.series) or (values and all(type(v) is bool for v in values)):
            return (False, True)
        return in_order(values)

    @cached_property
    def missing(self) -> np.ndarray:
        """Which cells are missing."""
        return self.series.isna().to_numpy()

    @cached_property
    def is_discrete(self) -> bool:
        """The default reading: text, bool, Categorical, or whole numbers with at most ten values."""
        dtype = self.series.dtype
        if pd.api.types.is_numeric_dtype(dtype) and not pd.api.types.is_bool_dtype(dtype):
            if self.series.iloc[:1000].nunique() > MOST_WHOLE_STATES:
                return False
        elif isinstance(dtype, pd.CategoricalDtype) or any(isinstance(v, str | bool) for v in self.labels):
            return True
        return len(self.labels) <= MOST_WHOLE_STATES and all(isinstance(v, int) for v in self.labels)

    def codes(self, states: Labels) -> np.ndarray:
        """Each cell's position in `states`, or `MISSING`. The result may be a read-only view."""
        codes, values = self._factorized
        places: dict[Label, int] = {state: place for place, state in enumerate(states)}
        spelled = {str(state): place for state, place in places.items()} if self.from_text else {}
        mapping = [places.get(value, spelled.get(str(value), MISSING)) for value in values]
        for code, place in enumerate(mapping):
            if place == MISSING and (rows := codes == code).any():
                raise DataError(
                    f"{unknown_state(values[code], states, self.name)} It is in {self.where(rows)}. Correct it, "
                    f"or declare every state in the spec: {self.name} in {{..., {values[code]!r}}}"
                )
        if mapping == list(range(len(values))):
            return codes
        return np.array([*mapping, MISSING], dtype=np.min_scalar_type(-len(states) - 1))[codes]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The cells as floats, NaN where missing. Text and infinity are refused."""
        if pd.api.types.is_numeric_dtype(self.series) and not pd.api.types.is_complex_dtype(self.series):
            numbers = self.series.to_numpy(dtype=float, na_value=np.nan)
            if (infinite := np.isinf(numbers)).any():
                raise self._infinite(infinite)
            return numbers
        codes, values = self._factorized
        if texts := [value for value in values if isinstance(value, str)]:
            # Prefer to show the cell that kept the column from being numeric.
            text = texts[int(np.argmax(pd.isna(pd.to_numeric(texts, errors="coerce"))))]
            raise DataError(
                f"Column {self.name!r} is used as a number, but holds the text {text!r} in "
                f"{self.where(codes == values.index(text))}. Text labels allow only == and indexing."
            )
        return np.array([*values, np.nan], dtype=float)[codes]

    def where(self, rows: np.ndarray) -> str:
        """Words for the first row of a mask, by the table's own index."""
        first, more = int(np.argmax(rows)), int(rows.sum()) - 1
        return f"row {as_label(self.series.index[first])!r}" + (f" (and {more} more)" if more > 0 else "")

    def _infinite(self, rows: np.ndarray) -> DataError:
        return DataError(f"Column {self.name!r} is infinite in {self.where(rows)}. Correct it or leave it empty.")
