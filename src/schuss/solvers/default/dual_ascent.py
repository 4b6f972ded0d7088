"""Dual coordinate ascent (Hsieh and others, 2008), for a loss with a kink and too many columns for a Hessian.

Most rows soon settle on one side of the kink, so sweeps are short, and the duality gap is the certificate.
"""

import math
from collections.abc import Callable

import numpy as np

from schuss.engines.dual_state import DualState
from schuss.engines.local import LocalEngine
from schuss.engines.sampling import generator
from schuss.engines.sweeps import shuffled
from schuss.solvers.default.descent import Outcome
from schuss.solvers.objective import Objective, Point

_FEWEST_COLUMNS, _MOST_ROWS_PER_COLUMN = 200, 40
_SHORT_SWEEPS = 2.0  # Per round, in passes over all rows.
_MOST_SWEEPS = 100
_PATIENCE = 12  # Rounds in which the gap must halve.


def suits(objective: Objective) -> bool:
    engine, size = objective.engine, objective.size
    many = size >= _FEWEST_COLUMNS and (size > 2000 or engine.shape.rows < _MOST_ROWS_PER_COLUMN * size)
    in_memory = isinstance(engine, LocalEngine) and isinstance(engine.block.y, np.ndarray)
    return many and in_memory and objective.loss.kinked and not objective.has_l1 and objective.penalty.l2[:-1].all()


def ascend(
    objective: Objective,
    tol: float,
    scale: float,
    seed: int,
    watch: Callable[[Objective, Point, float, float], bool],
) -> Outcome:
    """`scale` is a typical residual. A "stalled" outcome is a start for another method."""
    assert isinstance(objective.engine, LocalEngine)
    block, moments, rng = objective.engine.block, objective.moments, generator(seed, 1, 1)
    columns = np.zeros((3, block.X.shape[1]))
    columns[:, objective.used] = 1 / objective.penalty.l2[:-1], moments.mean, moments.variance
    state = DualState(block, objective.loss, columns[0], columns[1], columns[2], objective.fit_intercept)
    state.intercept[0] = objective.baseline.intercept[0]
    best, bound, near, previous = None, 0.0, math.inf, objective.start()
    excesses: list[float] = []
    while True:
        active, visited = state.sweep(shuffled(len(block), rng), near), 0
        for _ in range(_MOST_SWEEPS):
            if not len(active) or visited >= _SHORT_SWEEPS * len(block):
                break
            visited += len(active)
            state.release_intercept()
            active = state.sweep(active[shuffled(len(active), rng)], near)
        params = state.params()
        point = objective.evaluate(params if objective.columns is None else params[:, np.append(objective.used, -1)])
        near = math.sqrt((point.params - previous)[0, :-1] ** 2 @ moments.second_moment(False)) * 0.3
        best = point if best is None or point.value < best.value else best
        bound, previous = max(bound, state.lower_bound(scale)), point.params
        excesses.append(max(best.value - bound, 0.0))
        stopped = watch(objective, best, 2 + visited / len(block), excesses[-1])
        if excesses[-1] <= tol * objective.span(best.values):
            return Outcome(best, excesses[-1], "reached")
        if stopped or (len(excesses) > _PATIENCE and not excesses[-1] < 0.5 * excesses[-1 - _PATIENCE]):
            return Outcome(best, excesses[-1], "stopped" if stopped else "stalled")
