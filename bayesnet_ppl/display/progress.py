"""One progress bar for every long task."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(task: str, total: float, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the amount done so far.

    `show=None` shows the bar in a terminal or a notebook, and not in a pipe or a log.
    """
    if not ((sys.stderr.isatty() or "ipykernel" in sys.modules) if show is None else show):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        handle = bar.add_task(task, total=total)
        yield lambda done: bar.update(handle, completed=done)
