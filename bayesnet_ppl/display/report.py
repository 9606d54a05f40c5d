"""A short document that reads well both in a terminal and in a notebook."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Self

import pandas as pd

_WIDTH = 100
_MOST_ROWS = 40


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Facts:
    """Pairs of a short name and a sentence, or some lines of notation."""

    items: Sequence[tuple[str, str | Code]]


type Part = str | Heading | Code | Facts | pd.DataFrame


class Report(str):
    """Plain text that prints without quotes, and that a notebook shows as HTML.

    >>> Report([Heading("Coin"), Facts([("route", "closed form")])])
    Coin
      route: closed form
    """

    parts: tuple[Part, ...]

    def __new__(cls, parts: Iterable[Part]) -> Self:
        parts = tuple(parts)
        report = super().__new__(cls, "\n".join(map(_text, parts)).strip("\n"))
        report.parts = parts
        return report

    def __getnewargs__(self) -> tuple[tuple[Part, ...]]:  # type: ignore[override]
        return (self.parts,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_html, self.parts))}</div>"


class Reported:
    """Gives a class that has a `_report` its text and HTML displays."""

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def _shows_index(frame: pd.DataFrame) -> bool:
    return not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None


def _text(part: Part) -> str:
    match part:
        case Heading(text):
            return "\n" + text
        case Code(text):
            return textwrap.indent(text, "  ")
        case Facts(items):
            width = max((len(name) for name, _ in items), default=0) + 4
            return "\n".join(_fact(f"  {name}:".ljust(width), value) for name, value in items)
        case pd.DataFrame():
            table = part.to_string(index=_shows_index(part), max_rows=_MOST_ROWS, float_format="{:.4g}".format)
            return textwrap.indent(table, "  ")
    return textwrap.fill(part, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _fact(lead: str, value: str | Code) -> str:
    indent = " " * len(lead)
    if isinstance(value, Code):
        return lead + value.text.replace("\n", "\n" + indent)
    return textwrap.fill(value, _WIDTH, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False)


def _html(part: Part) -> str:
    match part:
        case Heading(text):
            return f"<h4>{escape(text)}</h4>"
        case Code(text):
            return f"<pre>{escape(text)}</pre>"
        case Facts(items):
            return f"<dl>{''.join(f'<dt>{escape(name)}</dt><dd>{_html(value)}</dd>' for name, value in items)}</dl>"
        case pd.DataFrame():
            return part.to_html(index=_shows_index(part), max_rows=_MOST_ROWS, float_format="{:.4g}".format)
    return f"<p>{escape(part)}</p>"
