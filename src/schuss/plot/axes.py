"""Axes, and users' text on them."""

from typing import Any

from schuss.errors import InputError
from schuss.text import inert

Axes = Any  # Matplotlib's, flat or 3-D. It is imported only when there are none to draw on.
_LONGEST_LABEL = 60


def prepared(ax: Axes | None, xlabel: str, ylabel: str, zlabel: str | None = None) -> Axes:
    """`ax`, or the axes of a new figure, labelled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot(projection=None if zlabel is None else "3d")
    elif (ax.name == "3d") != (zlabel is not None):
        raise InputError("`surface` needs axes made with projection='3d'; every other plot needs flat ones.")
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    if zlabel is not None:
        ax.set(zlabel=zlabel)
    return ax


def literal(text: object) -> str:
    """Matplotlib reads dollar signs as mathematics, and hides legend entries with a leading underscore."""
    shown = inert(text)
    if len(shown) > _LONGEST_LABEL:
        shown = f"{shown[: _LONGEST_LABEL // 2]}…{shown[-_LONGEST_LABEL // 2 :]}"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")
