"""Fitting, predicting and scoring for whatever `X` is: in memory, in files or in a Dask collection.

The modules for files and Dask are imported only when they are needed.
"""

import operator
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from schuss.data import checks
from schuss.data.block import Array, Block, Floats
from schuss.data.moments import Moments
from schuss.engines import sums
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.model.settings import Settings
from schuss.training.dataset import in_memory
from schuss.training.fit import Fitted, train
from schuss.training.monitor import Callback


def _is_files(X: Any) -> bool:
    module = sys.modules.get("schuss.training.from_files.files")
    return module is not None and isinstance(X, module.Files)


def _is_dask(X: Any) -> bool:
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(X))


def _refuse_beside_files(y: Any = None, sample_weight: Any = None, offset: Any = None) -> None:
    given = ("y", "target", y), ("sample_weight", "weight", sample_weight), ("offset", "offset", offset)
    for name, option, value in given:
        if value is not None:
            raise InputError(f"With Files, {name} is one of their columns: name it with Files(..., {option}=).")


def fit_any(
    X: Any,
    y: Any,
    settings: Settings,
    sample_weight: Any = None,
    offset: Any = None,
    coef_init: Any = None,
    intercept_init: Any = None,
    previous: Model | None = None,
    callback: Callback | None = None,
) -> Fitted:
    start = coef_init, intercept_init, previous, callback
    if _is_files(X):
        from schuss.training.from_files.loading import load_files

        _refuse_beside_files(y, sample_weight, offset)
        options = {"drop": settings.drop, "column_types": settings.column_types, "n_jobs": settings.n_jobs}
        with load_files(X, settings.task, penalised=settings.alpha != 0, **options) as loaded:
            return loaded.train(settings, *start)
    if _is_dask(X):
        from schuss.engines.workers import Workers
        from schuss.training.on_dask.loading import on_workers

        with closing(Workers.current()) as workers:
            return train(on_workers(workers, X, y, settings, sample_weight, offset), settings, *start)
    return train(in_memory(X, y, settings, sample_weight, offset), settings, *start)


def predict_any(model: Model, X: Any, offset: Any, finish: Callable[[Model, Array], Array]) -> Array:
    """`finish(model, scores)`. Files are read in batches, and a Dask collection gives a lazy array."""
    if _is_files(X):
        from schuss.training.from_files.scoring import scored_batches

        _refuse_beside_files(offset=offset)
        return np.concatenate([finish(model, batch.z) for batch in scored_batches(model, X)])
    if _is_dask(X):
        from schuss.training.on_dask.predictions import lazy_predictions

        return lazy_predictions(model, X, offset, finish)
    return finish(model, model.scores(X, offset))


@dataclass(frozen=True)
class _Errors:
    """What accuracy and R² need, in a form that adds up over rows."""

    total: Floats  # Per target: the weight of the wrong rows, or the weighted squared error.
    targets: Moments

    @classmethod
    def of(cls, model: Model, y: Floats, z: Floats, weight: Floats | None) -> "_Errors":
        block = Block(y, range(len(y)), y, weight)
        if model.classes is None:
            errors = np.square(model.loss.link.to_mean(z) - y)
        else:
            errors = model.class_numbers(z)[:, None] != y
        return cls(block.weights() @ errors, sums.target_moments(block))

    def __add__(self, other: "_Errors") -> "_Errors":
        return _Errors(self.total + other.total, self.targets + other.targets)

    def score(self, model: Model) -> float:
        if not self.targets.weight:
            raise InputError("There is nothing to score: no row has both a target and a weight above zero.")
        if model.classes is not None:
            return float(1 - self.total[0] / self.targets.weight)
        spread = self.targets.squares  # As in scikit-learn, a constant target scores 1 if it is met, else 0.
        return float(np.where(spread > 0, 1 - self.total / np.where(spread > 0, spread, 1), self.total == 0).mean())


def _errors(model: Model, X: Any, y: Any, weight: Any, offset: Any) -> _Errors:
    z = sums.on_host(model.scores(X, offset))
    targets = model.targets(y, len(z), unknown=-1)
    return _Errors.of(model, targets, z, checks.weights(sums.on_host(weight), len(z)))


def _partition_errors(model: Model, start: int, X: Any, y: Any, weight: Any, offset: Any) -> _Errors:
    from schuss.engines.workers import located
    from schuss.training.on_dask.loading import place, plain

    with located(place(start)):
        return _errors(model, plain(X), y, weight, offset)


def score_any(model: Model, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
    """Accuracy or R². Files and Dask collections are scored without collecting the predictions."""
    if _is_files(X):
        from schuss.training.from_files.scoring import scored_batches

        _refuse_beside_files(y, sample_weight, offset)
        batches = scored_batches(model, X, labelled=True)
        return reduce(operator.add, (_Errors.of(model, b.y, b.z, b.weight) for b in batches)).score(model)  # type: ignore[arg-type]
    checks.check_target_given(y)
    if not _is_dask(X):
        return _errors(model, X, y, sample_weight, offset).score(model)
    from schuss.engines.workers import Workers
    from schuss.training.on_dask.partitions import partitions
    from schuss.training.on_dask.predictions import for_workers

    workers, model = Workers.current(), for_workers(model)
    parts = partitions(workers, X, y=y, sample_weight=sample_weight, offset=offset)
    return float(workers.add("score", partial(_partition_errors, model), parts).score(model))
