"""The colours and the labels that diagrams and plots share."""

from __future__ import annotations

INK, FAINT, SHADE, ACCENT = "#22262b", "#c5c9cf", "#cfd3d9", "#d55e00"

SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a7f87")
"""After Okabe and Ito: colours that colour-blind readers can tell apart."""


def shortened(label: object, most: int = 40) -> str:
    r"""A label on one line of at most `most` characters, with what cannot be printed spelled out.

    >>> print(shortened("a\nb"), shortened("temperature", 7))
    a\nb tem…ure
    """
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
