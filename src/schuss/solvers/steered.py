"""The solvers that users steer. These are only their settings; stochastic/ runs them."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from schuss.errors import InputError
from schuss.formulas.rules import RULES
from schuss.formulas.schedules import SCHEDULES
from schuss.solvers.protocol import Controls, Result

if TYPE_CHECKING:
    from schuss.data.block import Floats
    from schuss.solvers.objective import Objective

SAMPLINGS = ("shuffle", "cycle", "sample", "stratified")
INITS = ("zeros", "uniform")

Check = tuple[Callable[[Any], bool], str]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_positive(value: Any) -> bool:
    return _is_number(value) and value > 0


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and _is_positive(value)


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_among(value: Any, names: Collection[str]) -> bool:
    return isinstance(value, str) and value in names


def _one_of(names: Collection[str]) -> Check:
    return lambda value: _is_among(value, names), f"one of {', '.join(names)}"


_LIMIT: Check = (lambda v: v is None or _is_count(v), "None or a whole number of 1 or more")
_SIZE: Check = (lambda v: v is None or _is_positive(v), "None or a number above 0")
_CHECKS: dict[str, Check] = {
    "learning_rate": (lambda v: _is_among(v, ["auto"]) or _is_positive(v), "'auto' or a number above 0"),
    "init": _one_of(INITS),
    "max_steps": _LIMIT,
    "max_epochs": _LIMIT,
    "gradient_tol": _SIZE,
    "record_every": _LIMIT,
    "early_stopping": (_is_flag, "True or False"),
    "validation_fraction": (lambda v: _is_positive(v) and v < 1, "between 0 and 1"),
    "n_iter_no_change": (_is_count, "a whole number of 1 or more"),
    "schedule": (
        lambda v: v is None or callable(v) or _is_among(v, SCHEDULES),
        f"None, a function of the step, or one of {', '.join(SCHEDULES)}",
    ),
    "decay": _SIZE,
    "rule": _one_of(RULES),
    "momentum": (lambda v: _is_number(v) and 0 <= v < 1, "at least 0 and below 1"),
    "average": (lambda v: _is_flag(v) or _is_count(v), "True, False or the first step to average"),
    "batch_size": (lambda v: _is_among(v, ["auto"]) or _is_count(v), "'auto' or a whole number of 1 or more"),
    "sampling": _one_of(SAMPLINGS),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Steered:
    """The options that GD, SGD and SAGA share. docs/solvers.md describes each."""

    learning_rate: float | str = "auto"
    init: str = "zeros"
    max_steps: int | None = None
    max_epochs: int | None = None
    gradient_tol: float | None = None
    record_every: int | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5

    def __post_init__(self) -> None:
        for name, value in self.get_params().items():
            holds, wording = _CHECKS[name]
            if not holds(value):
                raise InputError(f"{name} must be {wording}, not {value!r}.")

    def __repr__(self) -> str:
        changed = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name. scikit-learn lists them as `solver__learning_rate` and so on."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def automatic(self) -> bool:
        return isinstance(self.learning_rate, str)

    def solve(self, objective: "Objective", start: "Floats | None", controls: Controls) -> Result:
        from schuss.solvers.stochastic.solve import solve

        return solve(self, objective, start, controls)


@dataclass(frozen=True, kw_only=True, repr=False)
class Ruled(Steered):
    """The options that GD and SGD share."""

    schedule: str | Callable[[int], float] | None = None
    decay: float | None = None
    rule: str = "plain"
    momentum: float = 0.9
    average: bool | int = False


@dataclass(frozen=True, kw_only=True, repr=False)
class GD(Ruled):
    """Gradient descent on all rows at every step.

    A numeric `learning_rate` runs the textbook update on the columns as given. "auto" needs no scaling of
    the data. `rule` is "plain", "momentum", "nesterov", "adagrad" or "adam". `schedule` is "constant",
    "inverse_time", "inverse_root", "cosine", "plateau", or a function from the step to a factor on the rate.
    """


@dataclass(frozen=True, kw_only=True, repr=False)
class SGD(Ruled):
    """Stochastic or mini-batch gradient descent, with the options of `GD`.

    `sampling` is "shuffle" (a new order each epoch), "cycle" (consecutive slices, wrapping round), "sample"
    (with replacement) or "stratified" (each batch keeps the class proportions).
    """

    batch_size: int | str = "auto"
    sampling: str = "shuffle"


@dataclass(frozen=True, kw_only=True, repr=False)
class SAGA(Steered):
    """One row a step, corrected by each row's last gradient (Defazio, Bach and Lacoste-Julien, 2014).

    It reaches the optimum of a smooth loss at a constant rate, which "auto" works out.
    """
