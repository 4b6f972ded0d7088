"""What the user asked for. The fields are the estimators' parameters, and the command line's options."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from schuss.errors import InputError
from schuss.formulas.losses import Loss, Task, find_loss


@dataclass(frozen=True)
class Settings:
    task: Task
    loss: str
    alpha: float | str
    l1_ratio: float = 0.0
    penalty_scale: Any = "auto"
    fit_intercept: bool = True
    class_weight: Any = None
    epsilon: float | None = None
    quantile: float = 0.5
    power: float = 1.5
    solver: Any = "auto"
    tol: Any = "auto"
    max_iter: int | None = None
    alphas: Any = 20
    cv: Any = 5
    standard_errors: bool | str = "auto"
    drop: Any = None
    column_types: Any = None
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    @classmethod
    def for_task(cls, task: Task, **given: Any) -> "Settings":
        """The task's default loss and alpha, unless they are given."""
        defaults = ("squared_error", 0.0) if task == "regression" else ("log_loss", "auto")
        return cls(task, given.pop("loss", defaults[0]), given.pop("alpha", defaults[1]), **given)

    def __post_init__(self) -> None:
        self.find_loss()
        self._require(
            "alpha", _is_word(self.alpha, "auto", "cv") or _within(self.alpha, 0), "0 or more, 'auto' or 'cv'"
        )
        self._require("l1_ratio", _within(self.l1_ratio, 0, 1), "from 0 to 1")
        self._require("fit_intercept", isinstance(self.fit_intercept, bool | np.bool_), "True or False")
        scale, weight, tol, limit = self.penalty_scale, self.class_weight, self.tol, self.max_iter
        self._require(
            "penalty_scale", _is_word(scale, "auto") or not isinstance(scale, str), "'auto', None or an array"
        )
        self._require(
            "class_weight",
            weight is None
            or _is_word(weight, "balanced")
            or (isinstance(weight, Mapping) and all(_within(value, 0) for value in weight.values())),
            "None, 'balanced' or a dict from labels to weights of 0 or more",
        )
        self._require("tol", tol is None or _is_word(tol, "auto") or _within(tol, 1e-300), "above 0, 'auto' or None")
        self._require("max_iter", limit is None or (isinstance(limit, Integral) and _within(limit, 1)), "1 or more")
        self._require("standard_errors", self.standard_errors in ("auto", True, False), "'auto', True or False")
        state = self.random_state
        self._require(
            "random_state",
            state is None
            or isinstance(state, np.random.RandomState | np.random.Generator)
            or (isinstance(state, Integral) and _within(state, 0)),
            "None, an integer of 0 or more, or a NumPy generator",
        )

    def _require(self, name: str, holds: bool, wording: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {wording}, not {getattr(self, name)!r}.")

    def find_loss(self, n_classes: int = 0) -> Loss:
        return find_loss(
            self.loss, self.task, n_classes, epsilon=self.epsilon, quantile=self.quantile, power=self.power
        )

    def seed(self) -> int:
        """None gives a fixed seed, so that the same input gives the same model."""
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            return int.from_bytes(self.random_state.bytes(4))
        return int(self.random_state or 0)


def _is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def _within(value: Any, low: float, high: float = math.inf) -> bool:
    return isinstance(value, float | int | Real) and low <= float(value) <= high and math.isfinite(value)
