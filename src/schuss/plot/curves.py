"""A descent against its steps, epochs or seconds."""

from typing import Any

import numpy as np

from schuss.data.block import Floats
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.plot.axes import Axes, literal, prepared
from schuss.plot.inputs import encoded, history_params, labelled, model_of, objective_of
from schuss.threads import single_threaded_blas
from schuss.training.spectrum import curvature_of, optimum_of

_CLOCKS = {"step": "step", "epoch": "epoch (passes over the rows)", "seconds": "seconds"}
_METRICS = {"mse": "MSE", "rmse": "RMSE", "mae": "MAE", "brier": "Brier score"}
_STYLES = "-", "--", ":", "-."
_MOST_MARKERS = 40


def clock_label(against: str) -> str:
    if not isinstance(against, str) or against not in _CLOCKS:
        raise InputError(f"against must be one of {', '.join(_CLOCKS)}, not {against!r}.")
    return _CLOCKS[against]


def _axes(ax: Axes | None, against: str, ylabel: str) -> Axes:
    ax = prepared(ax, clock_label(against), ylabel)
    ax.grid(alpha=0.25)
    if against == "step" and ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    return ax


def _draw(ax: Axes, model: Model, against: str, values: Floats, label: str | None) -> None:
    """Colours repeat after ten lines, so the style changes then."""
    marker, style = "o" if len(values) <= _MOST_MARKERS else None, _STYLES[len(ax.lines) // 10 % len(_STYLES)]
    ax.plot(getattr(model.records, against), values, label=label, marker=marker, markersize=3, linestyle=style)


def _fitted(ax: Axes, models: dict[str | None, Model | None]) -> list[tuple[str | None, Model]]:
    """The models to draw. The others are only named in the legend."""
    for label in (label for label, model in models.items() if model is None):
        ax.plot([], [], "x", color="grey", label=f"{literal(label)} (diverged)")
    return [(label and literal(label), model) for label, model in models.items() if model is not None]


def _loss_label(models: dict[str | None, Model | None]) -> str:
    return "loss + penalty" if any(model and model.alpha for model in models.values()) else "loss"


def _legend(ax: Axes) -> Axes:
    if ax.get_legend_handles_labels()[1]:
        ax.legend(fontsize="small")
    return ax


def loss(models: Any, against: str = "step", *, ax: Axes | None = None) -> Axes:
    """The objective on the training rows, for one model or a dict of them by label."""
    models = labelled(models)
    drawn: list[float] = []
    ax = _axes(ax, against, f"training {_loss_label(models)}")
    for label, model in _fitted(ax, models):
        history_params(model)
        _draw(ax, model, against, model.records.objective, label)
        drawn.extend(filter(np.isfinite, model.records.objective))
    if drawn and 0 < 30 * min(drawn) < max(drawn):
        ax.set_yscale("log")
    return _legend(ax)


def excess_loss(
    models: Any,
    X: Any,
    y: Any,
    against: str = "step",
    *,
    bound: bool = True,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How far each record lies above the optimum on `X` and `y`, on a log scale, down to rounding error.

    Against steps, `bound` adds the most that GD at rate 1/L can leave, from the first model's start.
    """
    models = labelled(models)
    ax = _axes(ax, against, f"{_loss_label(models)} above the optimum")
    ax.set_yscale("log")
    fitted, promise = _fitted(ax, models), None
    with single_threaded_blas():
        for label, model in fitted:
            objective, path = objective_of(model, X, y, sample_weight, offset), history_params(model)
            best, values = optimum_of(objective), model.records.objective
            if not np.isclose(objective.evaluate(path[-1]).value, values[-1], 1e-13, 0):
                values = np.array([objective.evaluate(params).value for params in path])
            excess, noise = values - min(best.value, values.min()), 1e-14 * best.value + 1e-28 * values[0]
            _draw(ax, model, against, np.where(excess > noise, excess, np.nan), label or "this fit")
            if bound and against == "step" and promise is None:
                promise = curvature_of(objective).starting_at(objective.evaluate(path[0]), best)
    if promise is not None and np.isfinite(promise.L):
        steps = np.unique(np.linspace(0, max(model.records.step[-1] for _, model in fitted), 200).round())
        limits = ax.get_ylim()  # The bound may fall far below what floats can measure.
        ax.plot(steps, promise.bound(steps), "k--", linewidth=1, label="bound for GD at rate 1/L")
        ax.set_ylim(limits)
    return _legend(ax)


def metric(
    model: Any,
    train: tuple[Any, ...] | None = None,
    test: tuple[Any, ...] | None = None,
    metric: str = "loss",
    against: str = "step",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Replay a metric along the history. `train` and `test` are (X, y), or (X, y, sample_weight, offset)."""
    model, curves = model_of(model), {}
    history_params(model)
    if train is None and test is None:
        raise InputError("Give train=(X, y), test=(X, y) or both.")
    for name, rows in (("train", train), ("test", test)):
        if rows is not None:
            if not isinstance(rows, tuple | list) or not 2 <= len(rows) <= 4:
                raise InputError(f"{name} must be a pair (X, y), not a {type(rows).__name__}.")
            plain, matrix = encoded(model, rows[0])
            curves[name] = plain.history.score(matrix, rows[1], metric, *rows[2:])
    ax = _axes(ax, against, _METRICS.get(metric.lower(), metric.lower()))
    for name, values in curves.items():
        _draw(ax, model, against, values, name)
    return _legend(ax)
