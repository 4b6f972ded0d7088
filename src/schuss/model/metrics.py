"""Scores of predictions, each a weighted mean over rows or a function of such means."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.errors import InputError

if TYPE_CHECKING:
    from schuss.model.fitted import Model


def _indicators(y: Floats, count: int) -> Floats:
    return np.asarray(y == np.arange(count), np.float64)


def _loss(model: "Model", y: Floats, z: Floats) -> Floats:
    targets = y if y.shape == z.shape else _indicators(y, z.shape[1])
    losses = model.losses()
    if len(losses) == 1:
        return losses[0].terms(targets, z)[0].sum(axis=1)  # type: ignore[no-any-return]
    return np.sum([loss.terms(targets[:, c], z[:, c])[0] for c, loss in enumerate(losses)], axis=0)  # type: ignore[no-any-return]


def _squared_error(model: "Model", y: Floats, z: Floats) -> Floats:
    if model.classes is not None:
        return _brier(model, y, z)
    return np.square(model.loss.link.to_mean(z) - y).mean(axis=1)  # type: ignore[no-any-return]


def _absolute_error(model: "Model", y: Floats, z: Floats) -> Floats:
    return np.abs(model.loss.link.to_mean(z) - y).mean(axis=1)  # type: ignore[no-any-return]


def _correct(model: "Model", y: Floats, z: Floats) -> Floats:
    return (model.class_numbers(z) == y[:, 0]).astype(np.float64)  # type: ignore[no-any-return]


def _brier(model: "Model", y: Floats, z: Floats) -> Floats:
    """As in scikit-learn: summed over the classes, and halved for two."""
    p = model.probabilities(z)
    return np.square(p - _indicators(y, p.shape[1])).sum(axis=1) / (2 if p.shape[1] == 2 else 1)  # type: ignore[no-any-return]


class Metric(NamedTuple):
    per_row: Callable[["Model", Floats, Floats], Floats]  # From encoded targets and scores.
    tasks: tuple[str, ...] = ("regression", "classification")
    finish: Callable[[float], float] = float

    def of(self, model: "Model", y: Floats, z: Floats, weight: Floats | None = None) -> float:
        with np.errstate(over="ignore"):
            return float(self.finish(np.average(self.per_row(model, y, z), weights=weight)))


METRICS = {
    "loss": Metric(_loss),
    "mse": Metric(_squared_error),
    "rmse": Metric(_squared_error, finish=np.sqrt),
    "mae": Metric(_absolute_error, ("regression",)),
    "accuracy": Metric(_correct, ("classification",)),
    "brier": Metric(_brier, ("classification",)),
}


def find_metric(name: str, task: str) -> Metric:
    names = [known for known, metric in METRICS.items() if task in metric.tasks]
    if not isinstance(name, str) or name.lower() not in names:
        raise InputError(f"metric must be one of {', '.join(names)} for {task}, not {name!r}.")
    return METRICS[name.lower()]
