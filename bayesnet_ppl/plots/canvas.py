"""What every plot starts from. matplotlib is imported only when something is drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from bayesnet_ppl.display.style import shortened
from bayesnet_ppl.errors import MethodError
from bayesnet_ppl.model.field import APPROXIMATION, is_approximate
from bayesnet_ppl.model.model import Model

type Axes = Any


def canvas(ax: Axes | None, width: float = 6.4, height: float = 3.2) -> Axes:
    """The user's axes, or new ones of this size in inches."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(label: object, most: int = 60) -> str:
    r"""A user's label as text in which matplotlib finds no mathematics.

    >>> print(plain("$5 to $10"))
    \$5 to \$10
    """
    return shortened(label, most).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object], title: str | None = None) -> None:
    """A legend beside the plot, where it covers nothing."""
    texts = [plain(label, 30) for label in labels]
    ax.legend(handles, texts, title=title and plain(title, 30), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def entitle(ax: Axes, model: Model, title: str = "") -> None:
    """Set the title, with a second line if the fit is an approximation."""
    ax.set_title("\n".join(filter(None, [plain(title), APPROXIMATION * is_approximate(model)])), fontsize="medium")


def assignments(values: Mapping[str, Any] | None) -> str:
    """Such as `traffic = light, day = 3`."""
    return ", ".join(f"{name} = {value}" for name, value in (values or {}).items())


def conditions(given: Mapping[str, Any] | None, do: Mapping[str, Any] | None) -> str:
    """What stands after the bar in a probability."""
    return ", ".join(filter(None, (assignments(given), f"do({assignments(do)})" if do else "")))


def require(value: object, kind: type, plot: str, makers: str) -> None:
    """Refuse to plot the wrong kind of thing."""
    if not isinstance(value, kind):
        raise MethodError(f"plots.{plot} takes what {makers} gives, not a {type(value).__name__}.")
