"""From what a plot is given to what it draws from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from schuss.data import checks
from schuss.data.block import Floats
from schuss.engines.sums import on_host
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.solvers.objective import Objective
from schuss.tables.schema import is_frame
from schuss.training.dataset import in_memory
from schuss.training.problem import pose


def model_of(fitted: Any) -> Model:
    model = getattr(fitted, "model_", fitted)
    if not isinstance(model, Model):
        raise InputError(
            f"A plot needs a fitted LinearRegressor or LinearClassifier, but this {type(fitted).__name__} "
            "is not one. Call fit first."
        )
    return model


def labelled(models: Any) -> dict[str | None, Model | None]:
    """One model has no label. In a dict, None stands for a fit that diverged."""
    if isinstance(models, list | tuple):
        models = {f"model {number}": model for number, model in enumerate(models, 1)}
    if not isinstance(models, Mapping):
        return {None: model_of(models)}
    if not models:
        raise InputError("There is no model to plot.")
    return {str(label): None if model is None else model_of(model) for label, model in models.items()}


def encoded(model: Model, X: Any) -> tuple[Model, Any]:
    """The matrix of a raw table, or an encoded one as it is, and a model that takes it."""
    plain = replace(model, schema=None)
    return plain, (model if is_frame(X) else plain).matrix(X)


def dense(matrix: Any) -> Floats:
    if checks.is_sparse(matrix):
        matrix = matrix.toarray()
    return checks.finite(on_host(matrix), "X")


def objective_of(model: Model, X: Any, y: Any, sample_weight: Any, offset: Any) -> Objective:
    """What the model's solver minimised, given the rows that it was fitted on."""
    settings, matrix = replace(model.settings, drop=None, column_types=None), encoded(model, X)[1]
    model.targets(y, matrix.shape[0])  # Refuses labels and targets that the model does not know.
    problem = pose(in_memory(matrix, y, settings, sample_weight, offset), settings)
    if model.classes is not None and not np.array_equal(np.asarray(problem.data.classes), model.classes):
        raise InputError("y lacks some of the model's classes. Pass the rows that it was fitted on.")
    if len(model.losses()) > 1:
        raise InputError("With several targets, this plot needs a number for Huber's epsilon.")
    return replace(problem.objective(model.alpha), loss=model.losses()[0])


def history_params(model: Model) -> Floats:
    if not len(model.records.step):
        raise InputError("This model has no history to plot.")
    return model.records.params
