"""What alpha="cv" found."""

from typing import Any

import numpy as np

from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.plot.axes import Axes, literal, prepared
from schuss.plot.inputs import model_of

_MOST_NAMED, _MOST_DRAWN = 10, 200


def _searched(fitted: Any) -> tuple[Model, dict[str, Any]]:
    model = model_of(fitted)
    if model.search is None:
        raise InputError("This plot needs a model that was fitted with alpha='cv'.")
    return model, model.search


def _mark_choice(ax: Axes, model: Model, alphas: Any) -> None:
    if alphas.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=1.0))
    ax.axvline(model.alpha, color="black", linestyle=":", label=f"chosen: {model.alpha:.3g}")
    ax.grid(alpha=0.25)


def coefficient_path(model: Any, *, standardise: bool = True, ax: Axes | None = None) -> Axes:
    """Each coefficient against alpha, times its column's standard deviation. The ten largest are named."""
    model, found = _searched(model)
    ax = prepared(ax, "alpha", "coefficient × standard deviation" if standardise else "coefficient")
    alphas, names = found["alphas"], model.feature_names
    paths = (found["params"][:, :, :-1] * (model.spread if standardise else 1)).reshape(len(alphas), -1)
    chosen = np.abs(paths[np.argmin(np.abs(alphas - model.alpha))])
    order = np.lexsort((-np.abs(paths).max(axis=0), -chosen))[:_MOST_DRAWN]
    ax.plot(alphas, paths[:, order[_MOST_NAMED:]], color="0.75", linewidth=0.6)
    outputs = list(range(len(model.params))) if model.classes is None else model.classes.tolist()
    for entry in order[:_MOST_NAMED]:
        output, column = divmod(int(entry), len(names))
        label = names[column] if len(model.params) == 1 else f"{names[column]} ({outputs[output]})"
        ax.plot(alphas, paths[:, entry], label=literal(label), marker="o" if len(alphas) == 1 else None)
    _mark_choice(ax, model, alphas)
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def validation_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The loss on held-out rows against alpha: each fold, and their mean with its standard error."""
    model, found = _searched(model)
    ax = prepared(ax, "alpha", f"held-out loss ({model.loss.name})")
    alphas, mean = found["alphas"], found["mean"]
    scores = found["scores"][~np.isnan(found["scores"]).all(axis=1)]
    ax.plot(alphas, scores.T, color="0.75", linewidth=0.7)[0].set_label("each fold")
    ax.plot(alphas, mean, "o-", color="C0", markersize=3, label="mean")
    if len(scores) > 1:
        error = scores.std(axis=0, ddof=1) / np.sqrt(len(scores))
        ax.fill_between(alphas, mean - error, mean + error, alpha=0.2, linewidth=0, label="± standard error")
    if 0 < 30 * np.nanmin(mean) < np.nanmax(mean):
        ax.set_yscale("log")
    _mark_choice(ax, model, alphas)
    ax.legend(fontsize="small")
    return ax
