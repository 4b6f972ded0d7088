"""Huber's threshold, set from the scale of the residuals of the Huber fit itself."""

from dataclasses import replace

import numpy as np

from schuss.data.block import Floats
from schuss.engines import sums
from schuss.formulas.losses import LOSSES
from schuss.solvers.auto import Auto
from schuss.solvers.objective import Objective
from schuss.solvers.protocol import Controls

# 1.345 standard deviations keep 95% of least squares' efficiency on normal noise, whose median size is 0.6745.
_THRESHOLD_PER_MEDIAN = 1.345 / 0.6745
_SETTLED = 0.003
_MOST_ROUNDS = 30
_BINS = 2.0 ** (np.arange(-24 * 64, 12 * 64) / 64)


def estimate_threshold(objective: Objective, seed: int) -> tuple[Objective, Floats]:
    """The objective of one target with its threshold set, and parameters near its optimum."""
    median = replace(objective, loss=replace(LOSSES["quantile"], shape=0.5))
    params, spread = median.start(), 2 * float(median.baseline.values[0])
    if not spread:
        return replace(objective, loss=replace(objective.loss, shape=1.0)), params
    threshold, last_change = _threshold(objective, params, spread), 1.0
    # With about as many coefficients as rows, each round would only fit the rows closer.
    rounds = _MOST_ROUNDS if 2 * objective.size < objective.engine.shape.rows else 2
    for _ in range(rounds):
        objective = replace(objective, loss=replace(objective.loss, shape=threshold))
        params = Auto().solve(objective, params, Controls(1e-7, 100, seed, certify=False)).params
        change = _threshold(objective, params, spread) / threshold
        if abs(change - 1) <= _SETTLED:
            break
        # Going half way stops the threshold from swinging about its resting point.
        threshold *= change**0.5 if (change - 1) * (last_change - 1) < 0 else change
        last_change = change
    return objective, params


def _threshold(objective: Objective, params: Floats, spread: float) -> float:
    """Where most residuals are zero, their median says nothing, and a small share of their mean stands in."""
    edges = spread * _BINS
    weights = objective.engine.sum(sums.residual_histogram, params, edges, passes=3)
    below = np.concatenate(([0], np.cumsum(weights))) / weights.sum()
    end = int(np.searchsorted(below, 0.5 - 1e-9))
    median = np.interp(0.5, below[end - 1 : end + 1], edges[end - 1 : end + 1])
    mean = weights @ edges[1:] / weights.sum()
    return float(_THRESHOLD_PER_MEDIAN * (median if median > edges[1] else max(0.01 * mean, edges[1])))
