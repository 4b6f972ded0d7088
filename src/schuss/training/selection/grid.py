"""The values of alpha that a search tries."""

from numbers import Integral

import numpy as np

from schuss.data import checks
from schuss.data.block import Block, Floats
from schuss.engines import sums
from schuss.errors import InputError
from schuss.formulas.losses import Loss
from schuss.formulas.primitives import namespace
from schuss.solvers.objective import Objective
from schuss.training.problem import Problem

MOST_ALPHAS = 10_000
# The weakest ridge, in rows' worth of curvature. Less gains little on separable classes, and is slow.
_WEAKEST_RIDGE = {"classification": 1e-2, "regression": 1e-4}


def alpha_grid(problem: Problem, parts: list[Objective]) -> Floats:
    """Falling values. A count is spread from an almost constant model to an almost free one."""
    alphas = problem.settings.alphas
    if isinstance(alphas, Integral) and 1 <= int(alphas) <= MOST_ALPHAS:
        ends = np.array([_ends(problem, part) for part in parts])
        return np.geomspace(ends[:, 0].max(), ends[:, 1].min(), int(alphas))
    values = checks.finite(alphas, "alphas") if np.iterable(alphas) and not isinstance(alphas, str) else None
    if values is None or values.ndim != 1 or not 1 <= len(values) <= MOST_ALPHAS or values.min() < 0:
        raise InputError(f"alphas must be a count from 1 to {MOST_ALPHAS:,}, or values of 0 or more, not {alphas!r}.")
    return np.unique(values)[::-1].copy()


def _slope_sums(block: Block, loss: Loss, intercept: Floats) -> Floats:
    """For the constant model: the weighted sum of squared slopes, and the number of rows with weight."""
    xp, weight, targets = namespace(block.y), block.weights(), block.targets(len(intercept))
    z = 0 * targets + sums.beside(intercept, block.y)
    slope = loss.terms(targets, z if block.offset is None else z + block.offset)[1]
    return np.array([float(xp.sum(weight[:, None] * slope * slope)), float(xp.count_nonzero(weight))])


def _ends(problem: Problem, objective: Objective) -> tuple[float, float]:
    moments, baseline, ratio = objective.moments, objective.baseline, problem.settings.l1_ratio
    natural, scale = moments.penalty_scale(), problem.penalty_scale[:-1]
    held = (scale > 0) & (natural > 0)
    if not held.any() or not baseline.values.any():
        return 1.0, 1e-4
    natural, scale = natural[held], scale[held]
    squares, rows = objective.engine.sum(_slope_sums, objective.loss, baseline.intercept)
    # slope² / (2·loss) is the curvature of a parabola, and serves as one for a loss with a kink.
    curvature = float(squares / (2 * moments.weight * baseline.values.sum())) or 1.0
    smallest = float((natural / scale).min())  # The column that the penalty holds most tightly.
    strong = 3 * curvature * float((moments.second_moment(objective.fit_intercept)[held] / scale**2).sum())
    weak = _WEAKEST_RIDGE[objective.loss.task] * curvature * smallest**2 / max(moments.weight, rows)
    if ratio < 1:
        strong, weak = strong / (1 - ratio), weak / (1 - ratio)
    pull = _pull_at_baseline(objective)[held] if ratio else np.zeros(1)
    if not pull.any():
        return strong, weak
    all_zero = float((pull / scale).max()) / ratio * (1 + 1e-6)
    # Wide dense rows are fitted perfectly early on, and the rest of the path is slow.
    depth = 1e-4 if rows > held.sum() or objective.engine.shape.sparse else 1e-3
    few_zero = float((pull / natural).max()) * smallest * depth / ratio
    return (all_zero, few_zero) if ratio == 1 else (min(strong, all_zero), min(weak, few_zero))


def _pull_at_baseline(objective: Objective) -> Floats:
    """The L1 strength that keeps each coefficient at zero. At a kink the intercept keeps a slope."""
    gradient = objective.evaluate(objective.start()).gradient
    return np.abs(gradient[:, :-1] - gradient[:, -1:] * objective.moments.mean).max(axis=0)  # type: ignore[no-any-return]
