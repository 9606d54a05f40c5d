"""Tables from files."""

from __future__ import annotations

import os

import pandas as pd

from bayesnet_ppl.errors import FileError


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a CSV file. Only an empty cell is missing; a column is numeric if every cell is, else text."""
    try:
        with open(path, "rb") as file:
            packed = "gzip" if os.fspath(path).endswith(".gz") else None
            cells = pd.read_csv(file, header=None, dtype=str, keep_default_na=False, na_values=[""], compression=packed)
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot read {os.fspath(path)!r} as a table: {error}") from error
    frame = cells.iloc[1:].reset_index(drop=True).apply(_numbers_if_all)
    return frame.set_axis(cells.iloc[0].tolist(), axis="columns")


def _numbers_if_all(cells: pd.Series) -> pd.Series:
    try:
        return pd.to_numeric(cells)
    except ValueError:
        return cells
