"""Variants of an estimator, run from one start and drawn together."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

from schuss.errors import DivergenceError, InputError
from schuss.plot.axes import Axes
from schuss.plot.curves import clock_label, loss
from schuss.text import inert
from schuss.training.dataset import in_memory
from schuss.training.variants import run_variants, variant_settings


@dataclass(frozen=True, repr=False)
class Comparison:
    ax: Axes
    models: dict[str, Any]  # Fitted estimators, by label.
    diverged: dict[str, DivergenceError]

    def __repr__(self) -> str:
        results = {
            label: f"objective {history.objective[-1]:<12.6g} {history.step[-1]:,} steps, "
            f"{history.epoch[-1]:.3g} epochs, {history.seconds[-1]:.2g} s"
            for label, history in ((label, model.history_) for label, model in self.models.items())
        } | dict.fromkeys(self.diverged, "diverged")
        width = max(map(len, results))
        return "\n".join(f"{inert(label):<{width}}  {result}" for label, result in results.items())


def compare(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    against: str = "step",
    ax: Axes | None = None,
    **values: Any,
) -> Comparison:
    """Fit a copy of `estimator` for every combination of `values`, and plot their losses.

    Each name is a parameter of the estimator or an option of its solver, as in `batch_size=[1, 10, 100]`.
    """
    if isinstance(estimator, type) or not hasattr(estimator, "_settings"):
        raise InputError(f"compare needs a LinearRegressor() or LinearClassifier(), not {estimator!r}.")
    clock_label(against)
    settings, parameters = estimator._settings(), estimator.get_params(deep=False)
    # A table is encoded once, with the columns that the most penalised variant can use.
    penalised = max(variant_settings(settings, values).values(), key=lambda variant: variant.alpha != 0)
    data = in_memory(X, y, penalised, sample_weight, offset)
    models, diverged = {}, {}
    results = run_variants(data, settings, values)
    for label, result in results.items():
        if isinstance(result, DivergenceError):
            diverged[label] = result
            continue
        models[label] = copy.copy(estimator)
        vars(models[label]).update({name: getattr(result.model.settings, name) for name in parameters})
        models[label].model_ = result.model
        if result.shortfall:
            warnings.warn(f"{label}: {result.shortfall}", estimator._shortfall_warning, stacklevel=2)
    return Comparison(loss({label: models.get(label) for label in results}, against, ax=ax), models, diverged)
