"""The extreme eigenvalues of the objective's Hessian, and what they promise for gradient descent."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from schuss.data import checks
from schuss.data.block import Floats, Indices
from schuss.engines import sums, sweeps
from schuss.engines.sums import Columns
from schuss.errors import InputError
from schuss.formulas.losses import LOSSES
from schuss.model.settings import Settings
from schuss.solvers.auto import Auto
from schuss.solvers.exact import least_squares
from schuss.solvers.objective import Objective, Point
from schuss.solvers.protocol import Controls
from schuss.solvers.threshold import estimate_threshold
from schuss.threads import single_threaded_blas
from schuss.training.dataset import in_memory
from schuss.training.problem import pose
from schuss.training.statistics.whitening import gram_passes, whiten

MOST_DIRECT_COLUMNS = 1000  # Above this, eigenvalues come from products with the Hessian.
_MOST_PRODUCTS = 500


@dataclass(frozen=True)
class Curvature:
    """The Hessian's eigenvalues always lie from `mu` to `L`. With `exact`, both are eigenvalues."""

    mu: float
    L: float
    exact: bool
    quadratic: bool
    convex: bool
    first_excess: float = 1.0  # The start's objective less the optimum's.
    distance: float = math.inf  # From the start to the optimum.

    @property
    def strongly_convex(self) -> bool:
        return self.mu > 0

    @property
    def condition_number(self) -> float:
        return self.L / self.mu if self.mu else math.inf

    @property
    def learning_rate(self) -> float:
        """1/L. It is zero where the curvature has no limit, as no rate is then safe from every start."""
        return 1 / self.L if self.L else math.inf

    def bound(self, steps: Any, first_excess: float | None = None) -> Any:
        """The most excess loss that can remain after `steps` steps of gradient descent at rate 1/L.

        That is (1 − μ/L)^(2·steps) times the first excess for least squares, and (1 − μ/L)^steps times it
        otherwise. Without strong convexity it is L·distance² / (2·steps), and never above the first excess.
        """
        count = np.asarray(steps, np.float64)
        if not (count >= 0).all():
            raise InputError(f"steps must be 0 or more, not {steps!r}.")
        first = self.first_excess if first_excess is None else first_excess
        if math.isinf(self.L):
            return np.where(count > 0, math.inf, first)[()]
        if self.strongly_convex or not self.convex or first_excess is not None or not self.L:
            return first * max(1 - 1 / self.condition_number, 0.0) ** (count * (2 if self.quadratic else 1))
        slow = self.L * self.distance**2 / (2 * np.maximum(count, 1))
        return np.where(count > 0, np.minimum(slow, first), first)[()]

    def starting_at(self, start: Point, best: Point) -> "Curvature":
        excess, distance = max(start.value - best.value, 0.0), np.linalg.norm(start.params - best.params)
        return replace(self, first_excess=excess, distance=float(distance))


def curvature(
    X: Any,
    y: Any = None,
    loss: str = "squared_error",
    alpha: float | str = 0.0,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    **settings: Any,
) -> Curvature:
    """How the objective curves in the coefficients and the intercept, on the columns as they are given.

    With `y`, `bound` is in the loss's units, for a start at zero. Without it, `bound` is a share of the
    first excess, and a classifier has two classes. `settings` are other parameters, such as `fit_intercept`.
    """
    if not isinstance(loss, str) or loss not in LOSSES:
        raise InputError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}.")
    if isinstance(alpha, str) and alpha == "cv":
        raise InputError("curvature needs a number for alpha, such as a fitted model's alpha_.")
    wanted = Settings(LOSSES[loss].task, loss, alpha, **settings)
    with single_threaded_blas():
        if y is None:
            return curvature_of(_without_targets(X, wanted, sample_weight))
        problem = pose(in_memory(X, y, wanted, sample_weight, offset), wanted)
        objective = problem.objective(problem.alpha)
        if math.isnan(objective.loss.shape):
            if objective.outputs > 1:
                raise InputError("With several targets, curvature needs a number for Huber's epsilon.")
            objective = estimate_threshold(objective, 0)[0]
        start = objective.evaluate(np.zeros((objective.outputs, objective.size + 1)))
        return curvature_of(objective).starting_at(start, optimum_of(objective))


def _without_targets(X: Any, settings: Settings, sample_weight: Any) -> Objective:
    if settings.class_weight is not None:
        raise InputError("class_weight needs y.")
    X = X if hasattr(X, "shape") else checks.numbers(X, "X")
    checks.check_shape(X.shape)
    plain = replace(settings, task="regression", loss="squared_error")
    problem = pose(in_memory(X, np.zeros(X.shape[0]), plain, sample_weight), plain)
    return replace(problem.objective(problem.alpha), loss=settings.find_loss())


def optimum_of(objective: Objective) -> Point:
    """As close to the optimum as is practical, for measuring an excess against."""
    if objective.loss.quadratic and not objective.has_l1 and objective.size <= MOST_DIRECT_COLUMNS:
        reduced = objective.reduced()
        return objective.evaluate(reduced.expand(least_squares(reduced) if reduced.size else reduced.start()))
    controls = Controls(tol=1e-6 if objective.loss.kinked else 1e-12)
    return objective.evaluate(Auto().solve(objective, None, controls).params)


def curvature_of(objective: Objective) -> Curvature:
    """An L1 penalty adds no curvature: a proximal step takes care of it."""
    loss, l2, moments = objective.loss, objective.penalty.l2[:-1], objective.moments
    # Under a penalty, a column of zeros keeps its coefficient of zero and so does not count.
    index = np.flatnonzero((moments.present > 0) | (l2 > 0) | (not l2.any()))
    direct = len(index) <= MOST_DIRECT_COLUMNS
    top, exact = math.inf, False
    if math.isfinite(loss.max_curvature):
        top = (_largest_directly if direct else _largest_iteratively)(objective, index)
    if loss.quadratic:
        bottom, exact = (_smallest_directly if direct else _smallest_iteratively)(objective, index)
    else:  # Far from the optimum the loss is flat or straight, which leaves only the penalty.
        bottom = 0.0 if objective.fit_intercept or not loss.convex or not len(index) else l2[index].min()
    quadratic = loss.quadratic and not objective.has_l1
    return Curvature(float(min(bottom, top)), float(top), exact, quadratic, loss.convex)


def _largest_directly(objective: Objective, index: Indices) -> float:
    moments, size = objective.moments, len(index)
    columns = Columns(index, np.zeros(size), np.ones(size))
    hessian = objective.engine.sum(sums.gram, columns, passes=gram_passes(size)) / moments.weight
    if not objective.fit_intercept:
        hessian[-1] = hessian[:, -1] = 0
    ridge = np.diag(np.append(objective.penalty.l2[index], 0.0))
    return float(np.linalg.eigvalsh(objective.loss.max_curvature * hessian + ridge)[-1])


def _smallest_directly(objective: Objective, index: Indices) -> tuple[float, bool]:
    """Through the inverse: on columns in mixed units, the smallest eigenvalue drowns in rounding."""
    moments, ridge = objective.moments.of(index), objective.penalty.l2[index]
    whitening = whiten(objective.engine, index, moments, objective.fit_intercept, ridge)
    if whitening.null.size or not whitening.root.size:
        return 0.0, True
    return float(np.linalg.norm(whitening.root, 2)) ** -2, True


def _hessian_product(objective: Objective, index: Indices) -> tuple[Callable[[Floats], Floats], Indices]:
    free = np.append(index, objective.size) if objective.fit_intercept else index
    factor, ridge = objective.loss.max_curvature / objective.moments.weight, objective.penalty.l2[free]

    def product(vector: Floats) -> Floats:
        params = np.zeros((1, objective.size + 1))
        params[0, free] = vector.ravel()
        gradient = objective.engine.sum(sweeps.gram_product, params)[0, free]
        return (factor * gradient + ridge * vector.ravel()).reshape(vector.shape)  # type: ignore[no-any-return]

    return product, free


def _largest_iteratively(objective: Objective, index: Indices) -> float:
    from scipy.sparse.linalg import LinearOperator, eigsh

    if not objective.fit_intercept and not objective.moments.present.any():
        return float(objective.penalty.l2.max())
    product, free = _hessian_product(objective, index)
    start = np.random.default_rng(0).standard_normal(len(free))
    operator = LinearOperator((len(free), len(free)), product, dtype=np.float64)
    return float(eigsh(operator, 1, which="LA", v0=start, tol=1e-9, return_eigenvectors=False)[0])


def _smallest_iteratively(objective: Objective, index: Indices) -> tuple[float, bool]:
    """An unfinished iteration overstates μ, which breaks the bound. The penalty's share then stands in."""
    from scipy.sparse.linalg import lobpcg

    moments, intercept = objective.moments.of(index), objective.fit_intercept
    l2, centre = objective.penalty.l2[index], moments.mean * intercept
    diagonal = moments.second_moment(intercept) + l2
    if not diagonal.all() or np.count_nonzero(l2 == 0) + intercept > objective.engine.shape.rows:
        return 0.0, True
    certain = 1 / (1 / l2.min() + intercept + centre @ (centre / l2)) if l2.all() else 0.0
    product, free = _hessian_product(objective, index)

    def precondition(residual: Floats) -> Floats:
        """The inverse Hessian, if the columns were uncorrelated."""
        last = residual[-1] * intercept
        step = (residual[: len(index), 0] - last * centre) / diagonal
        return np.append(step, last - step @ centre)[: len(free), None]

    start = precondition(np.random.default_rng(0).standard_normal((len(free), 1)))
    start /= np.linalg.norm(start)
    rough = float(np.vdot(start, product(start)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The residual is judged below.
        values, vector = lobpcg(product, start, M=precondition, tol=1e-7 * rough, maxiter=_MOST_PRODUCTS, largest=False)
    value, error = float(values[0]), float(np.linalg.norm(product(vector) - values[0] * vector))
    if error > 0.01 * value:
        return float(certain), False
    return max(value - error, float(certain)), error < 1e-4 * value
