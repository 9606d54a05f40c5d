"""A data file, with the options that settle how it is read."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnet_ppl.data.files import FilePath, extension, local_path, reading
from bayesnet_ppl.data.labels import as_label
from bayesnet_ppl.data.sheets import Cells, csv_cells, csv_layout, excel_cells
from bayesnet_ppl.data.text import Reading
from bayesnet_ppl.errors import FileError, LimitError, MethodError, check_choice, check_count, listing, nearest, notify

MOST_LOADED_BYTES = 1_000_000_000
"""The most of a data file that is unpacked into memory at once."""

_KINDS = {".parquet": "Parquet", ".pq": "Parquet", ".xlsx": "Excel", ".xlsm": "Excel"}
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".json", ".feather", ".sav", ".dta", ".rds", ".nc"}
_OPTIONS = {
    "CSV": {"missing", "decimal", "relabel", "header_row", "separator", "encoding"},
    "Excel": {"missing", "decimal", "relabel", "header_row", "sheet"},
    "Parquet": set(),
}

type Marks = str | Sequence[str]


def read_data(
    path: FilePath,
    *,
    missing: Marks | Mapping[str, Marks] | None = None,
    decimal: str | None = None,
    relabel: Mapping[str, str] | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> DataFile:
    """A CSV, TSV, Excel or Parquet file, to pass as `data` where its bare path could be read two ways.

    Parameters
    ----------
    missing
        The marks that stand for a missing cell, as `["NA", "?"]` or by column as `{"age": ["?"]}`.
        An empty cell is always missing. `[]` says that `NA` and the like are states.
    decimal
        `"."` or `","`. Once it is named, the other may separate thousands.
    relabel
        Cells to replace, as `{"Yes": "yes"}`. `{"Aa": "Aa"}` says that `Aa` is meant to differ from `AA`.
    header_row
        The row that holds the column names, counted from 1. By default the first that is not empty.
    separator
        The character between cells. By default a comma, semicolon, tab or bar, as found in the header.
    encoding
        The text encoding. By default UTF-8.
    sheet
        The name of an Excel sheet. Needed if more than one holds data.

    The rows are read when they are used, so the file may be larger than memory. `.to_pandas()` shows them.
    """
    given = {
        "missing": missing if missing is None else _checked_marks(missing),
        "decimal": decimal,
        "relabel": relabel if relabel is None else _checked_relabel(relabel),
        "header_row": header_row,
        "separator": separator,
        "encoding": encoding if encoding is None else _checked_encoding(encoding),
        "sheet": sheet,
    }
    file = DataFile(str(local_path(path)), {name: value for name, value in given.items() if value is not None})
    if extension(path) in _OTHER_FORMATS:
        raise FileError(f"{path} is in a format that is not read. Save it as CSV, Parquet or .xlsx.")
    if extra := [name for name in file.options if name not in _OPTIONS[file.kind]]:
        raise MethodError(f"{extra[0]}= does not apply to {path}, which is read as {file.kind}.")
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if header_row is not None:
        check_count("header_row", header_row)
    if separator is not None and separator not in set("\t !#$%&'*+,-./:;<=>?@\\^_`|~"):
        raise MethodError(f"separator must be one character such as ';' or '\\t', not {separator!r}.")
    if sheet is not None and not isinstance(sheet, str):
        raise MethodError(f"sheet takes the name of a sheet, not {sheet!r}.")
    with reading(path):
        return file


def _checked_marks(marks: Any, by_column: bool = True) -> Any:
    if by_column and isinstance(marks, Mapping):
        return {str(name): _checked_marks(value, by_column=False) for name, value in marks.items()}
    several = isinstance(marks, Iterable) and not isinstance(marks, str)
    return tuple(str(as_label(mark)).strip() for mark in (marks if several else [marks]))


def _checked_relabel(relabel: Any) -> dict[str, str]:
    if not isinstance(relabel, Mapping):
        raise MethodError(f"relabel takes a mapping such as {{'Yes': 'yes'}}, not {relabel!r:.60}.")
    return {str(old).strip(): "" if new is None else str(new) for old, new in relabel.items()}


def _checked_encoding(encoding: Any) -> str:
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        raise MethodError(f"encoding must be a name such as 'utf-8' or 'cp1252', not {encoding!r}.") from None


@dataclass(frozen=True)
class Origin:
    """Where a table of text came from: the file, each row's number in it, and how each column was read."""

    path: str
    rows: np.ndarray
    readings: Mapping[str, Reading]


@dataclass(frozen=True)
class TextBatch:
    """Rows of a CSV file or a sheet under their column names, not yet typed."""

    names: list[str]
    columns: list[pa.Array]
    origin: Origin

    @classmethod
    def joined(cls, batches: Sequence[TextBatch]) -> TextBatch:
        """Batches, one below another."""
        columns = [pa.concat_arrays(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
        rows = np.concatenate([batch.origin.rows for batch in batches])
        return cls(batches[0].names, columns, replace(batches[0].origin, rows=rows))

    def typed(self, as_text: Iterable[str] = ()) -> pd.DataFrame:
        """The rows as a frame. The columns in `as_text` stay text even if these rows hold only numbers."""
        readings, as_text = self.origin.readings, set(as_text)
        pairs = zip(self.names, self.columns, strict=True)
        columns = [readings[name].typed(cells, name in as_text) for name, cells in pairs]
        frame = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(len(self.origin.rows)), copy=False)
        return frame.set_axis(self.names, axis="columns")


@dataclass(frozen=True)
class DataFile:
    """What `read_data` returns. Pass it as `data`, or look at it with `to_pandas()`."""

    path: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"read_data({self.path!r}{''.join(f', {name}={value!r}' for name, value in self.options.items())})"

    def to_pandas(self) -> pd.DataFrame:
        """The whole table. What could be read two ways is left as text."""
        return self.load()[0]

    @property
    def kind(self) -> str:
        return _KINDS.get(extension(self.path), "CSV")

    def load(self, names: Sequence[str] | None = None) -> tuple[pd.DataFrame, Origin | None]:
        """Every row of the named columns, or of all, and for text where they came from."""
        if self.kind == "Parquet":
            with parquet(self.path) as file:
                wanted = len(file.schema_arrow) if names is None else len(names)
                self._check_size(file.metadata.num_rows * wanted)
                return arrow_frame(file.read(names)), None
        batches, size = [], 0
        for batch in self.text_batches(names):
            batches.append(batch)
            self._check_size(size := size + batch.origin.rows.nbytes + sum(column.nbytes for column in batch.columns))
        whole = TextBatch.joined(batches)
        return whole.typed(), whole.origin

    def _check_size(self, size: int) -> None:
        if size > MOST_LOADED_BYTES:
            raise LimitError(
                f"{self.path} unpacks to more than {MOST_LOADED_BYTES:,} bytes, the limit for a call that needs every "
                "row in memory. Read the rows and columns that you need yourself, and pass the DataFrame."
            )

    def text_batches(self, names: Sequence[str] | None = None) -> Generator[TextBatch]:
        """The rows below the header that are not empty, in batches; at least one batch."""
        option, separator = self.options.get, None
        if self.kind == "Excel":
            source = excel_cells(self.path, option("sheet"), option("header_row"), option("decimal", "."))
        else:
            encoding = option("encoding", "utf-8")
            layout = csv_layout(self.path, encoding, option("separator"), option("header_row"))
            source, separator = csv_cells(self.path, encoding, layout), layout.separator
        header: list[str] = []
        last: Cells | None = None
        for cells in source:
            if not header:
                first = pa.array(column[0] for column in cells.columns)
                header = Reading(separator=separator).clean(first).fill_null("").to_pylist()
                self._check_header(header, cells)
                readings = self._readings(header, separator)
                kept = [place for place, name in enumerate(header) if name and (names is None or name in names)]
                cells = Cells([column[1:] for column in cells.columns], cells.rows[1:])
            self._check_rows(header, cells)
            filled = ~_rows_like(cells, [""] * len(header))
            columns = [cells.columns[place] if filled.all() else cells.columns[place].filter(filled) for place in kept]
            yield TextBatch([header[place] for place in kept], columns, Origin(self.path, cells.rows[filled], readings))
            if filled.any():
                last = Cells([cells.columns[0].filter(filled)], cells.rows[filled])
        if last is not None:
            self._check_total(last)

    def _readings(self, header: list[str], separator: str | None) -> dict[str, Reading]:
        option, marks = self.options.get, self.options.get("missing")
        by_column = marks if isinstance(marks, Mapping) else dict.fromkeys(header, marks)
        for name in by_column:
            if name not in header:
                raise FileError(f"missing= names {name!r}, but {self.path} has no such column.{nearest(name, header)}")
        return {
            name: Reading(by_column.get(name), option("decimal"), option("relabel", {}), separator) for name in header
        }

    def _check_header(self, header: list[str], cells: Cells) -> None:
        """A first column with no name holds row names; others are left out, unless they show a title to be there."""
        unnamed = [
            place + 1
            for place, (name, column) in enumerate(zip(header, cells.columns, strict=True))
            if place and not name and pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py()
        ]
        named = [name for name in header if name]
        if len(unnamed) >= len(named) and "header_row" not in self.options:
            raise FileError(
                f"{self.path}, row {cells.rows[0]}: {listing(named)} looks like a title, as {len(unnamed)} filled "
                "columns have no name. Say which row holds the column names: bn.read_data(path, header_row=...)."
            )
        if unnamed:
            notify(f"{self.path}: column number {listing(unnamed)} has no name in the header, and is left out.")

    def _check_total(self, cells: Cells) -> None:
        word = cells.columns[0][-1].as_py().strip()
        if not re.fullmatch(r"(grand )?(totals?|sum):?", word, re.IGNORECASE) or word in self.options.get(
            "relabel", {}
        ):
            return
        if _rows_like(cells, [word]).sum() == 1:
            raise FileError(
                f"{self.path}, row {cells.rows[-1]} begins with {word!r}, and looks like a sum of the rows above. "
                f"Remove it, or keep it as data with bn.read_data(path, relabel={{{word!r}: {word!r}}})."
            )

    def _check_rows(self, header: list[str], cells: Cells) -> None:
        if len(header) > 1 and (again := _rows_like(cells, header)).any():
            raise FileError(
                f"{self.path}, row {cells.rows[again][0]} repeats the first row. The file needs one header of "
                "column names, at the top: remove the second one, or add the first."
            )
        if self.kind == "CSV":  # an open quote in the last column swallows whole rows, and leaves the count right
            swallowed = pc.match_substring_regex(
                cells.columns[-1], rf"[\r\n]([^\r\n]*[,;\t|]){{{min(len(header) - 1, 99)}}}"
            )
            if pc.any(swallowed).as_py():
                row = cells.rows[pc.index(swallowed, True).as_py()]
                notify(
                    f"{self.path}, row {row}: a quoted cell takes in what look like rows. Check that its quote closes."
                )


def _rows_like(cells: Cells, words: list[str]) -> np.ndarray:
    """Which rows hold just these words."""
    alike = np.ones(len(cells.rows), dtype=bool)
    for column, word in zip(cells.columns, words, strict=True):
        if alike.any():
            alike &= pc.equal(pc.utf8_trim_whitespace(column), word).to_numpy(zero_copy_only=False)
    return alike


@contextmanager
def parquet(path: str | os.PathLike[str], **options: Any) -> Iterator[Any]:
    """An open Parquet file. Any fault in reading it becomes a FileError."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(pa.OSFile(str(path)), **options) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise FileError(f"{path} is cut off, damaged or not a Parquet file: {error}") from error


def arrow_frame(table: pa.Table) -> pd.DataFrame:
    """An Arrow table as a frame, with decimals as floats."""
    for place, column in enumerate(table.schema):
        if pa.types.is_decimal(column.type):
            table = table.set_column(place, column.name, table[place].cast(pa.float64()))
    return table.to_pandas(split_blocks=True)
