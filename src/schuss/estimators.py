"""The scikit-learn estimators: thin shells round `training` and `model`."""

import os
import warnings
from collections.abc import Callable
from dataclasses import fields
from operator import is_
from types import MethodType
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.utils.metaestimators import available_if

from schuss.data.block import Array, Floats
from schuss.errors import InputError
from schuss.formulas.losses import LOSSES, Task
from schuss.model.fitted import Model
from schuss.model.history import History
from schuss.model.settings import Settings
from schuss.model.summary import Summary, summarise
from schuss.solvers.registry import find_solver, solver_name, with_options
from schuss.training import dispatch
from schuss.training.monitor import Callback


class _UnavailableError(InputError, AttributeError):
    """Says why a method cannot be used, while `hasattr` tells scikit-learn that it is not there."""


class _IfIncremental:
    """Like `available_if`, which would hide the reason."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: Any, owner: type | None = None) -> Callable[..., Any]:
        if estimator is None:
            return self.method
        solver = estimator.solver if isinstance(estimator.solver, str) else solver_name(estimator.solver)
        if solver in ("exact", "saga"):
            raise _UnavailableError(f"solver={solver!r} needs all rows at once. Use 'auto', 'sgd' or 'gd', or fit.")
        return MethodType(self.method, estimator)


class _LinearModel(BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[Task]
    _shortfall_warning: ClassVar[type[Warning]] = ConvergenceWarning  # For `compare`.
    warm_start: bool
    solver: Any

    def _store(self, parameters: dict[str, Any]) -> None:
        for name, value in parameters.items():
            if name != "self":
                setattr(self, name, value)

    def _settings(self) -> Settings:
        """Checking them anew would take longer than a one-row `partial_fit`, so unchanged ones are reused."""
        given = vars(self)
        if "model_" in given:
            last = vars(self.model_.settings)
            if all(map(is_, map(given.get, last, last.values()), last.values())):
                return self.model_.settings
        return Settings(self._task, **{f.name: given[f.name] for f in fields(Settings) if f.name in given})

    def set_params(self, **params: Any) -> Self:
        """`solver__batch_size` and the like also work on a solver that was given by name."""
        options = {
            name.removeprefix("solver__"): params.pop(name) for name in list(params) if name.startswith("solver__")
        }
        super().set_params(**params)
        if options:
            self.solver = with_options(find_solver(self.solver), options)
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Fit to an array, a sparse matrix, a raw DataFrame, a GPU array or a Dask collection.

        `offset` is added to each row's score. `callback` gets a `Snapshot` of each record, and stops the fit
        by returning True. A fit that fails or is interrupted leaves the last model in place.
        """
        settings = self._settings()
        if self._task == "classification" and len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        previous = vars(self).get("model_") if self.warm_start else None
        self.model_, shortfall = dispatch.fit_any(
            X, y, settings, sample_weight, offset, coef_init, intercept_init, previous, callback
        )
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class, or the target's mean. For a Dask collection the result is lazy."""
        return dispatch.predict_any(self._model, X, offset, Model.predictions)

    def summary(self, confidence: float = 0.95) -> Summary:
        """The named coefficients. Unpenalised least squares, logistic and Poisson fits also get standard errors."""
        return summarise(self._model, confidence)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `schuss.load` opens. It appears whole or not at all."""
        self._model.save(path)

    @property
    def coef_(self) -> Floats:
        return self._model.params[0, :-1] if self._model.flat else self._model.params[:, :-1]

    @coef_.setter
    def coef_(self, values: Any) -> None:
        self._model.params[:, :-1] = values

    @property
    def intercept_(self) -> Any:
        return self._model.params[0, -1] if self._model.flat else self._model.params[:, -1]

    @intercept_.setter
    def intercept_(self, values: Any) -> None:
        self._model.params[:, -1] = values

    @property
    def alpha_(self) -> float:
        """The penalty's strength that was used."""
        return self._model.alpha

    def _found(self, name: str) -> Floats:
        if self._model.search is None:
            raise AttributeError("This attribute is set only by a fit with alpha='cv'.")
        return self._model.search[name]  # type: ignore[no-any-return]

    @property
    def alphas_(self) -> Floats:
        """The strengths that alpha="cv" tried, falling."""
        return self._found("alphas")

    @property
    def cv_scores_(self) -> Floats:
        """The mean loss on held-out rows, of shape (folds, alphas). Lower is better."""
        return self._found("scores")

    @property
    def coef_path_(self) -> Floats:
        """`coef_` at each of `alphas_`."""
        return self._found("params")[:, 0, :-1] if self._model.flat else self._found("params")[:, :, :-1]

    @property
    def converged_(self) -> bool:
        return self._model.converged

    @property
    def gap_(self) -> float:
        """An estimate, from above, of (f − f*) / (f₀ − f*): 0 at the optimum, 1 for the best constant."""
        return self._model.gap

    @property
    def stop_reason_(self) -> str:
        return self._model.reason

    @property
    def n_iter_(self) -> int:
        return self._model.iterations

    @property
    def history_(self) -> History:
        return self._model.history

    @property
    def n_features_in_(self) -> int:
        schema = self._model.schema
        return self._model.n_features if schema is None else len(schema.input_names)

    @property
    def feature_names_in_(self) -> Any:
        if self._model.schema is None:
            raise AttributeError("feature_names_in_ is set only by a fit on a DataFrame.")
        return np.array(self._model.schema.input_names, object)

    @property
    def coef_names_(self) -> Any:
        """A readable name for each column of `coef_`."""
        return np.array(self._model.feature_names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, _LinearModel):  # type: ignore[misc]
    """A linear model of one or several quantities. By default, ordinary least squares.

    Parameters
    ----------
    loss : "squared_error", "huber", "quantile", "epsilon_insensitive", "poisson", "gamma" or "tweedie"
    alpha : float, "auto" or "cv"
        The penalty's strength against the mean loss. "auto" is 1 / total weight; "cv" searches `alphas` over `cv`.
    l1_ratio : float
        0 is ridge, 1 the lasso.
    penalty_scale : "auto", None or array
        "auto" makes the model independent of the columns' units. None penalises raw coefficients.
    epsilon, quantile, power : float
        The parameter of the Huber or epsilon-insensitive, the quantile, and the Tweedie loss.
    solver : "auto", "exact", "gd", "sgd", "saga", or a GD, SGD or SAGA object
    tol : float, "auto" or None
        The gap to reach. "auto" is 1e-6, or 1e-4 for a loss with a kink.

    docs/estimators.md describes the other parameters and the fitted attributes.
    """

    _task = "regression"

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        alpha: float | str = 0.0,
        l1_ratio: float = 0.0,
        penalty_scale: Any = "auto",
        fit_intercept: bool = True,
        epsilon: float | None = None,
        quantile: float = 0.5,
        power: float = 1.5,
        solver: Any = "auto",
        tol: float | str | None = "auto",
        max_iter: int | None = None,
        alphas: Any = 20,
        cv: Any = 5,
        standard_errors: bool | str = "auto",
        drop: Any = None,
        column_types: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    @_IfIncremental
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from these rows once, going on from the model so far. Columns need no scaling."""
        from schuss.training.incremental import online

        self.model_ = online.learn(vars(self).get("model_"), self._settings(), X, y, None, sample_weight, offset)
        return self

    @property
    def epsilon_(self) -> Any:
        """The Huber threshold that was estimated, per target."""
        if self._model.thresholds is None:
            raise AttributeError("epsilon_ is set only for loss='huber' with epsilon=None.")
        return self._model.thresholds[0] if self._model.flat else self._model.thresholds

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """R², averaged over the targets."""
        return dispatch.score_any(self._model, X, y, sample_weight, offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = getattr(LOSSES.get(str(self.loss)), "targets", None) is not None
        return tags


def _gives_probabilities(estimator: Any) -> bool:
    return getattr(LOSSES.get(str(estimator.loss)), "probabilistic", False)


class LinearClassifier(ClassifierMixin, _LinearModel):  # type: ignore[misc]
    """A linear model of class labels of any type. By default, logistic regression: softmax above two classes.

    Parameters
    ----------
    loss : "log_loss", "hinge", "squared_hinge", "modified_huber" or "brier"
        Above two classes, all but the first fit each class against the rest.
    alpha : float, "auto" or "cv"
        The penalty's strength against the mean loss. "auto" is 1 / total weight, like scikit-learn's C=1.
    class_weight : None, "balanced" or dict

    The other parameters are those of `LinearRegressor`; docs/estimators.md describes them all.
    """

    _task = "classification"

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        penalty_scale: Any = "auto",
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: Any = "auto",
        tol: float | str | None = "auto",
        max_iter: int | None = None,
        alphas: Any = 20,
        cv: Any = 5,
        standard_errors: bool | str = "auto",
        drop: Any = None,
        column_types: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    @_IfIncremental
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from these rows once, going on from the model so far. The first call needs all `classes`."""
        from schuss.training.incremental import online

        self.model_ = online.learn(vars(self).get("model_"), self._settings(), X, y, classes, sample_weight, offset)
        return self

    @property
    def classes_(self) -> Any:
        return self._model.classes

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The linear scores: one per row for two classes, else one per row and class."""
        return dispatch.predict_any(self._model, X, offset, Model.decisions)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        return dispatch.predict_any(self._model, X, offset, Model.probabilities)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        return dispatch.predict_any(self._model, X, offset, Model.log_probabilities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """Accuracy. A label that the model never saw counts as a miss."""
        return dispatch.score_any(self._model, X, y, sample_weight, offset)


def load(path: str | os.PathLike[str]) -> LinearRegressor | LinearClassifier:
    """Open a model file, whether Python or the command line saved it."""
    from schuss.model.file import load_model

    model = load_model(path)
    estimator = LinearRegressor() if model.classes is None else LinearClassifier()
    estimator.set_params(**{name: getattr(model.settings, name) for name in estimator.get_params(deep=False)})
    estimator.model_ = model
    return estimator
