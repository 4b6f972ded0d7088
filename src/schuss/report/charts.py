"""The report's pictures, as data URLs. None of them holds a user's text: that stays in the page itself."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from schuss.model.fitted import Model
from schuss.report.scores import Sample

_BLUE, _GREY = "#2563a8", "#8a929c"
_MOST_POINTS = 3000
_BINS = 10
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#e9ecef",
    "legend.frameon": False,
    "svg.hashsalt": "schuss",  # The same fit then gives the same picture.
}


def picture(draw: Callable[..., object], *arguments: Any) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(5.2, 3.6), layout="constrained")
        draw(*arguments, ax=figure.add_subplot())
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def convergence(model: Model, *, ax: Axes) -> None:
    history = model.history
    excess = history.objective - history.objective.min()
    shown = excess > 0
    ax.semilogy(history.epoch[shown], excess[shown], color=_BLUE, marker="o" if shown.sum() < 50 else "")
    ax.set(xlabel="passes over the rows", ylabel="objective above its lowest value")


def calibration(model: Model, sample: Sample, *, ax: Axes) -> None:
    binary = len(model.params) == 1
    forecast = model.loss.link.to_mean(sample.forecast) if binary else sample.forecast
    bins = np.minimum((forecast * _BINS).astype(np.intp), _BINS - 1)
    weight = np.bincount(bins, sample.weight)
    filled = weight > 0
    said, seen = (np.bincount(bins, sample.weight * v)[filled] / weight[filled] for v in (forecast, sample.observed))
    ax.plot([0, 1], [0, 1], "--", color=_GREY, label="perfect")
    ax.plot(said, seen, color=_BLUE, label="model (area: share of rows)")
    ax.scatter(said, seen, 12 + 300 * weight[filled] / weight.sum(), _BLUE, zorder=3, clip_on=False)
    ax.set(xlabel="predicted probability" + (not binary) * " of the chosen class", ylabel="share that came true")
    ax.legend(loc="best")


def _some(sample: Sample) -> Sample:
    rows = np.random.default_rng(0).permutation(len(sample.weight))[:_MOST_POINTS]
    return Sample(*(column[rows] for column in sample))


def residuals(sample: Sample, *, ax: Axes) -> None:
    forecast, observed, _ = _some(sample)
    alpha = 0.7 if len(forecast) < 500 else 0.3
    ax.scatter(forecast, observed - forecast, 10, _BLUE, alpha=alpha, linewidths=0, rasterized=True)
    ax.axhline(0, linestyle="--", color=_GREY)
    ax.locator_params(nbins=6)
    ax.set(xlabel="predicted", ylabel="actual − predicted")


def mean_by_prediction(sample: Sample, *, ax: Axes) -> None:
    groups = np.array_split(np.argsort(sample.forecast), min(_BINS, len(sample.forecast)))
    said, seen = (
        [np.average(values[rows], weights=sample.weight[rows]) for rows in groups]
        for values in (sample.forecast, sample.observed)
    )
    ax.plot([said[0], said[-1]], [said[0], said[-1]], "--", color=_GREY, label="perfect")
    ax.plot(said, seen, "o-", color=_BLUE, label="model")
    ax.locator_params(nbins=6)
    ax.set(xlabel="mean prediction", ylabel="mean actual value")
    ax.legend(loc="best")
