"""The data, with what the model makes of it."""

from typing import Any

import numpy as np

from schuss.data.block import Floats
from schuss.engines.sums import on_host
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.plot.axes import Axes, literal, prepared
from schuss.plot.inputs import dense, encoded, model_of

_MOST_POINTS = 4000
_MOST_NAMED_CLASSES = 20


def _shown(rows: int) -> Any:
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, _MOST_POINTS), replace=False))


def _dots(rows: int) -> dict[str, Any]:
    return {"s": 16, "alpha": 0.75, "linewidths": 0} if rows < 500 else {"s": 6, "alpha": 0.4, "linewidths": 0}


def _span(values: Floats, count: int) -> Floats:
    margin = 0.06 * np.ptp(values) or 0.5
    return np.linspace(values.min() - margin, values.max() + margin, count)


def _target_name(y: Any) -> str:
    return str(getattr(y, "name", None) or "y")


def fitted_line(model: Any, X: Any, y: Any, *, offset: Any = None, ax: Axes | None = None) -> Axes:
    """The rows and the fitted mean against the one column. Other regressions get predicted against actual."""
    model = model_of(model)
    plain, matrix = encoded(model, X)
    targets, shown = model.targets(y, matrix.shape[0]), _shown(matrix.shape[0])
    if model.classes is not None and (model.n_features > 1 or len(model.classes) > 2 or offset is not None):
        raise InputError(
            "fitted_line draws a classifier only with one column, two classes and no offset. "
            "For two columns, use decision_boundary."
        )
    if model.n_features > 1 or offset is not None:
        predicted = on_host(model.loss.link.to_mean(plain.scores(matrix, offset)))
        return _against_actual(predicted[shown], targets[shown], _target_name(y), ax)
    x, name = dense(matrix)[:, 0], _target_name(y)
    if model.classes is not None:
        name = f"share of {model.classes.tolist()[1]!r}"
    ax = prepared(ax, model.feature_names[0], name)
    grid = _span(x, 200)
    means, count = model.loss.link.to_mean(plain.scores(grid[:, None])), targets.shape[1]
    for k in range(count):
        which = f", target {k}" * (count > 1)
        ax.scatter(x[shown], targets[shown, k], color=f"C{k}", label=f"data{which}", **_dots(len(shown)))
        ax.plot(grid, means[:, k], color="C3" if count == 1 else f"C{k}", label=f"fit{which}")
    ax.legend(fontsize="small")
    return ax


def _against_actual(predicted: Floats, actual: Floats, name: str, ax: Axes | None) -> Axes:
    ax = prepared(ax, f"predicted {name}", f"actual {name}")
    for k in range(actual.shape[1]):
        label = "data" if actual.shape[1] == 1 else f"target {k}"
        ax.scatter(predicted[:, k], actual[:, k], label=label, **_dots(len(actual)))
    ends = _span(predicted, 2)
    ax.plot(ends, ends, color="C3", label="perfect fit")
    ax.legend(fontsize="small")
    return ax


def decision_boundary(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The rows by class, over the regions where each class is predicted."""
    model = model_of(model)
    if model.classes is None or model.n_features != 2:
        found = "a regression" if model.classes is None else f"one with {model.n_features} column(s)"
        raise InputError(f"decision_boundary needs a classifier fitted on two columns, not {found}.")
    plain, matrix = encoded(model, X)
    points = dense(matrix)
    numbers = model.targets(y, len(points))[:, 0]
    ax = prepared(ax, *model.feature_names)
    colours = _class_colours(len(model.classes))
    _shade_regions(ax, plain, points, colours)
    shown = _shown(len(points))
    for number, label in enumerate(model.classes.tolist()):
        own = np.flatnonzero(numbers == number)
        own = own if len(own) < 200 else np.intersect1d(own, shown)  # A rare class is drawn whole.
        ax.scatter(*points[own].T, color=colours[number], label=literal(label), **_dots(len(shown)))
    if len(colours) <= _MOST_NAMED_CLASSES:
        ax.legend(title=literal(_target_name(y)), fontsize="small")
    return ax


def _class_colours(count: int) -> Any:
    from matplotlib import colormaps

    return colormaps["tab10"](np.arange(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count))


def _shade_regions(ax: Axes, model: Model, points: Floats, colours: Any) -> None:
    """A class's lead over its best rival is continuous, so a coarse grid gives a straight boundary."""
    across, up = np.meshgrid(_span(points[:, 0], 200), _span(points[:, 1], 200))
    z = model.scores(np.column_stack((across.ravel(), up.ravel())))
    z = np.hstack((-z, z)) if z.shape[1] == 1 else z
    winner, (second, first) = z.argmax(axis=1), np.partition(z, -2, axis=1)[:, -2:].T
    for number in np.unique(winner):
        lead = (z[:, number] - np.where(winner == number, second, first)).reshape(across.shape)
        ax.contourf(across, up, lead, [0, lead.max() + 1], colors=[colours[number]], alpha=0.15, zorder=0)
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, [0], colors="0.2", linewidths=1)
