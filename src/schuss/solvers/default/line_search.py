"""How far to go along a step. The full step is nearly always taken, at the cost of one pass."""

import math
from typing import NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.solvers.objective import Objective, Point

_SUFFICIENT_DECREASE, _SUFFICIENT_FLATTENING = 1e-4, 0.9
_MOST_TRIALS = 30
_NEAREST, _FARTHEST = 1e-4, 2.0  # Shares of a step. Beyond them, rounding errors would grow from step to step.


class _Trial(NamedTuple):
    length: float
    value: float
    slope: float


def search(objective: Objective, point: Point, step: Floats) -> tuple[Point | None, int]:
    """A point that meets the Wolfe conditions, or None if there is no lower one, and the passes used.

    The L1 penalty is replaced by its chord over the step, a smooth upper bound.
    """
    chord = 0.0
    if objective.has_l1:
        chord = float(((np.abs(point.params + step) - np.abs(point.params)) @ objective.penalty.l1).sum())
    start = low = _Trial(0.0, point.value, float(np.vdot(point.gradient, step)) + chord)
    if not start.slope < 0:
        return None, 0
    high, best, length = None, None, 1.0
    noise = 1e-14 * abs(point.value)
    for trials in range(1, _MOST_TRIALS + 1):
        reached = objective.evaluate(point.params + (step if length == 1 else length * step))
        value = reached.value - reached.l1_value + point.l1_value + length * chord
        trial = _Trial(length, value, float(np.vdot(reached.gradient, step)) + chord)
        if objective.is_least_squares and (bottom := _bottom(objective, point, reached, start, trial)):
            return bottom, trials
        lower = value <= start.value + _SUFFICIENT_DECREASE * length * start.slope + noise
        if lower and math.isfinite(trial.slope):
            if trial.slope >= _SUFFICIENT_FLATTENING * start.slope or (objective.has_l1 and length == 1):
                return reached, trials
            low, best = trial, reached if value < start.value else best
        else:
            high = trial
        length = 4 * length if high is None else _between(low, high, at_kink=trials % 2 == 0)
        if high is not None and np.array_equal(point.params + length * step, point.params + low.length * step):
            break
    return best, trials


def _bottom(objective: Objective, point: Point, reached: Point, start: _Trial, trial: _Trial) -> Point | None:
    """On a parabola, two points give the lowest without another pass. L-BFGS is then conjugate gradients."""
    share = min(start.slope / (start.slope - trial.slope), _FARTHEST) if trial.slope > start.slope else 0.0
    gain = -0.5 * share * trial.length * start.slope
    if not (share > _NEAREST and abs(share - 1) > 0.02 and gain > 1e-12 * point.value):
        return None
    back = (share - 1) * (reached.params - point.params)
    gradient = point.gradient + share * (reached.gradient - point.gradient)
    rises = 0.5 * np.vecdot(gradient + reached.gradient, back)
    values = np.maximum(reached.values + (rises if objective.emphasis is None else rises / objective.emphasis), 0.0)
    return Point(reached.params + back, objective.total(values), gradient, 0.0, 0.0, values)


def _between(low: _Trial, high: _Trial, at_kink: bool) -> float:
    """The next length to try.

    The tangents at both ends meet at the bend. For a parabola the slope rises evenly around it, and for an
    outlying row it jumps there; the guesses alternate between the two.
    """
    width = high.length - low.length
    if not (math.isfinite(high.value) and math.isfinite(high.slope) and high.slope > low.slope):
        return low.length + 0.1 * width
    bend = (high.slope * width - (high.value - low.value)) / (high.slope - low.slope)
    if not 0 < bend < width or (high.value - low.value > -1e4 * low.slope * width and bend > 0.6 * width):
        return low.length + 0.1 * width  # Not convex, or rising exponentially.
    reach = min(bend, width - bend)
    root = bend - reach + 2 * reach * max(-low.slope, 0) / (high.slope - low.slope)
    return low.length + (min(bend, 0.999 * width) if at_kink else min(max(root, 0.02 * bend), 0.9 * width))
