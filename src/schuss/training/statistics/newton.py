"""Newton's method with the exact Hessian, from near the optimum of an objective without a penalty."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from schuss.data.block import Block, Floats, Indices
from schuss.engines import factorise, sums
from schuss.engines.sums import Columns
from schuss.formulas.losses import Loss
from schuss.formulas.primitives import where
from schuss.solvers.default import line_search
from schuss.solvers.default.hessian import class_curvature_blocks
from schuss.solvers.exact import least_squares
from schuss.solvers.objective import Objective, Point
from schuss.training.statistics.aliasing import Aliasing, find_aliasing
from schuss.training.statistics.whitening import gram_passes, whiten

_MOST_STEPS = 10
_SETTLED = 3e-5  # The most that a step may still move any score; standard errors are then good to 1e-5.
_WELL_CONDITIONED = 100.0


class Optimum(NamedTuple):
    params: Floats
    values: Floats  # The objective of each output.
    variance: Floats  # The inverse Hessian's diagonal, shaped like `params`. Infinite if it grows without end.
    aliasing: Aliasing


def least_squares_optimum(objective: Objective, params: Floats) -> Optimum:
    design = whiten(objective.engine, objective.used, objective.moments, objective.fit_intercept)
    aliasing, root = find_aliasing(design, objective.moments, objective.fit_intercept), design.root
    if design.condition > _WELL_CONDITIONED and not design.null.size:
        params = least_squares(objective)
        values = objective.evaluate(params).values
    else:
        for _ in range(3):
            point = objective.evaluate(params)
            pull = point.gradient @ root
            gain = 0.5 * np.vecdot(pull, pull)
            params, values = params - pull @ root.T, np.maximum(point.values - gain, 0.0)
            if (gain <= 1e-4 * values).all():  # Otherwise that subtraction has lost digits.
                break
    variance = _variance(root.T, aliasing)
    return Optimum(aliasing.centred(params), values, np.tile(variance, (len(params), 1)), aliasing)


def likelihood_optimum(objective: Objective, params: Floats) -> Optimum:
    """Logistic, softmax or Poisson. Under separation steps never shrink, and some variances keep growing."""
    aliasing, point = Aliasing.none(objective.size), objective.evaluate(params)
    root = _inverse_root(objective, params, aliasing.free)
    if root is None:
        design = whiten(objective.engine, objective.used, objective.moments, objective.fit_intercept)
        aliasing = find_aliasing(design, objective.moments, objective.fit_intercept)
        root = _inverse_root(objective, params, aliasing.free)
    roots: deque[Floats] = deque(maxlen=2)
    for remaining in reversed(range(_MOST_STEPS)):
        if root is None:
            break
        roots.append(root)
        step = -np.tensordot(np.tensordot(root, point.gradient), root, 1)
        move = max(objective.engine.sum(_largest_move, objective.widened(step)))
        if move > 0.5 and objective.loss.task == "classification" and _is_perfect(objective, point.values):
            break
        reached = None if move < _SETTLED else line_search.search(objective, point, step)[0]
        if reached is None and move < 1e-2:  # What is left is too small for the objective to show.
            return Optimum(aliasing.centred(point.params + step), point.values, _variance(root, aliasing), aliasing)
        if reached is None:
            break
        point = reached
        root = _inverse_root(objective, point.params, aliasing.free) if remaining else None
    return _separated(point, list(roots), aliasing)


def _variance(root: Floats, aliasing: Aliasing) -> Floats:
    return np.square(aliasing.centred(root)).sum(axis=0)  # type: ignore[no-any-return]


def _separated(point: Point, roots: list[Floats], aliasing: Aliasing) -> Optimum:
    """The coefficients whose variance has stopped growing tend to their estimates on the other rows."""
    if len(roots) < 2:
        return Optimum(aliasing.centred(point.params), point.values, np.full(point.params.shape, np.inf), aliasing)

    def steady(coding: Aliasing) -> NDArray[np.bool_]:
        return _variance(roots[1], coding) <= 1.01 * _variance(roots[0], coding)

    if len(aliasing.levels):  # One infinite level must not drag along its category's mean, and so the others.
        finite = steady(aliasing.against_commonest())[:, aliasing.levels]
        aliasing = aliasing.among(np.logical_and.reduce(finite))
    variance = _variance(roots[1], aliasing)
    variance[~steady(aliasing) | (variance == 0)] = np.inf  # Zero: a category's only finite level.
    return Optimum(aliasing.centred(point.params), point.values, variance, aliasing)


def _is_perfect(objective: Objective, values: Floats) -> bool:
    return bool(values.sum() < 1e-5 * objective.baseline.values.sum())


def _largest_move(block: Block, step: Floats) -> list[float]:
    moves = np.abs(sums.on_host(sums.operations(block.X).scores(block.X, block.rows, step)))
    return [float((moves if block.weight is None else moves[sums.on_host(block.weight) > 0]).max(initial=0))]


def _by_curvature(block: Block, loss: Loss, params: Floats) -> Block:
    """The true second derivative: the solver's working curvature is raised on badly predicted rows."""
    with np.errstate(all="ignore"):
        curvature, weight = loss.terms(block.y, sums.scores(block, params))[2][:, 0], block.weight
        return replace(block, weight=curvature if weight is None else where(weight > 0, curvature * weight, 0.0))


def _inverse_root(objective: Objective, params: Floats, free: Indices) -> Floats | None:
    """Directions shaped like `params`, whose outer products add up to the inverse Hessian, if any."""
    if objective.loss.normalised:
        narrow = _softmax_root(objective, params, free)
    else:
        rows = objective.engine.map(_by_curvature, objective.loss, objective.widened(params))
        moments = objective.moments_of(rows).of(free)
        if not moments.weight > 0:
            return None
        whitening = whiten(rows, objective.used[free], moments, objective.fit_intercept)
        share = moments.weight / objective.moments.weight
        narrow = None if whitening.null.size else whitening.root.T[:, None, :] / np.sqrt(share)
    if narrow is None:
        return None
    root = np.zeros((len(narrow), *params.shape))
    root[:, :, np.append(free, objective.size)] = narrow
    return root


def _softmax_root(objective: Objective, params: Floats, free: Indices) -> Floats | None:
    """Within parameters that add up to zero over the classes, as a common shift changes no probability."""
    k, width, intercept = objective.outputs, len(free) + 1, objective.fit_intercept
    moments = objective.moments.of(free)
    centre, scale = moments.mean * intercept, moments.second_moment(intercept) ** -0.5
    columns, wide = Columns(objective.used[free], centre, scale), objective.widened(params)
    gram = objective.engine.sum(sums.class_gram, columns, "float64", wide, passes=k * gram_passes(k * width))
    blocks = class_curvature_blocks(gram / moments.weight, k).reshape(k, width, k, width)
    contrasts, kept = linalg.null_space(np.ones((1, k))), width - 1 + intercept
    hessian = np.einsum("ac,aibj,bd->cidj", contrasts, blocks[:, :kept, :, :kept], contrasts, optimize=True)
    values, vectors = factorise.eigh(hessian.reshape((k - 1) * kept, -1))
    if not len(values) or values[0] <= 1e-14 * values[-1]:
        return None
    root = np.zeros((len(values), k, width))
    root[:, :, :kept] = contrasts @ (vectors / np.sqrt(values)).T.reshape(len(values), k - 1, kept)
    root[:, :, :-1] *= scale
    root[:, :, -1] -= root[:, :, :-1] @ centre
    return root
