"""Exact zeros under L1, which the noise of a last batch, or an average, would leave only nearly zero."""

import numpy as np

from schuss.solvers.objective import Objective, Point
from schuss.solvers.stochastic import frame as frames


def pruned(objective: Objective, point: Point) -> Point:
    """Drop the coefficients that would each do best at zero, as far as that does not raise the objective."""
    first = frames.first_frame(objective, 0.0)
    frame = frames.frame_at(objective, point.params, point.values, first, tempering=0.0, too_flat=0.0)
    curvature, l1 = frame.curvature + frame.penalty.l2, frame.penalty.l1
    for caution in (1, 1, 1, 4, 16, 64):
        w = frame.inward(point.params)
        needless = (np.abs(caution * curvature * w - frame.gradient(point.gradient)) <= l1) & (l1 > 0) & (w != 0)
        if not needless.any():
            break
        trial = objective.evaluate(frame.outward(np.where(needless, 0.0, w)))
        if trial.values.sum() <= point.values.sum():
            point = trial
    return point
