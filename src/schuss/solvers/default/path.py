"""Optima at a falling series of penalties. Each starts from the last, with its gradient and its Hessian."""

import itertools
from collections.abc import Iterator

import numpy as np

from schuss.data.block import Block, Floats
from schuss.engines import sums
from schuss.solvers.auto import DEFAULT_MAX_ITER, Auto
from schuss.solvers.default.descent import Descent
from schuss.solvers.default.planner import Planner
from schuss.solvers.default.stages import growing_samples
from schuss.solvers.objective import Objective, Point
from schuss.solvers.protocol import Controls

_OUTLYING = 0.1


def solve_path(unit: Objective, alphas: Floats, controls: Controls) -> Floats:
    """The parameters at each alpha, given the objective at an alpha of 1.

    These models are only scored and drawn, so their gap is certified only where an estimate may be far out.
    """
    path = np.empty((len(alphas), unit.outputs, unit.size + 1))
    reduced = unit.reduced()
    if unit.loss.rounded or not reduced.size or not reduced.baseline.values.any():
        for at, alpha in enumerate(alphas):
            path[at] = Auto().solve(unit.scaled_penalty(alpha), path[at - 1] if at else None, controls).params
        return path
    with np.errstate(over="ignore", invalid="ignore"):
        for at, params in enumerate(_follow(reduced, alphas, controls)):
            path[at] = reduced.expand(params.copy())
    return path


def _follow(unit: Objective, alphas: Floats, controls: Controls) -> Iterator[Floats]:
    objective = unit.scaled_penalty(alphas[0])
    tol, limit = controls.gap_wanted(objective.loss.default_tol), controls.max_iter or DEFAULT_MAX_ITER
    certify, point = not objective.loss.quadratic and _has_outlier(objective), objective.at_start()
    planner = Planner(growing_samples(objective, controls.seed), controls.seed, len(alphas))
    descent = Descent(planner, lambda *_: next(steps) >= limit)
    for number, alpha in enumerate(alphas):
        steps = itertools.count(1)
        if number:
            last, objective = objective, unit.scaled_penalty(alpha)
            point = _repriced(point, last, objective)
            descent.reprice(objective, point)
        point = descent.run(objective, point, lambda at: tol * unit.span(at.values), certify, number > 0).point
        yield point.params


def _has_outlier(objective: Objective) -> bool:
    """A row that holds much of a column's variance can lose its curvature within a step."""
    width, moments = objective.engine.shape.columns, objective.moments
    centre, precision = np.zeros(width), np.zeros(width)
    centre[objective.used] = moments.mean
    precision[objective.used] = moments.present / np.where(moments.squares > 0, moments.squares, np.inf)
    return max(objective.engine.sum(_farthest_row, centre, precision)) > _OUTLYING * moments.weight


def _farthest_row(block: Block, centre: Floats, precision: Floats) -> list[float]:
    distances = sums.operations(block.X).distances(block, centre, precision) * block.weights()
    return [float(sums.on_host(distances).max(initial=0.0))]


def _repriced(point: Point, old: Objective, new: Objective) -> Point:
    """The same point under another penalty, without a pass over the rows."""
    pull, l1_values = point.params * (new.penalty.l2 - old.penalty.l2), new.penalty.l1_value(point.params)
    values = point.values + 0.5 * np.vecdot(pull, point.params) + l1_values - old.penalty.l1_value(point.params)
    return Point(point.params, float(values.sum()), point.gradient + pull, float(l1_values.sum()), 0.0, values)
