"""Losses with kinks: descend on a rounded-off loss, and narrow the rounding until it no longer matters."""

import math
from collections.abc import Callable

import numpy as np

from schuss.data.block import Floats
from schuss.formulas.losses import SHARP
from schuss.solvers.default.descent import Descent, Outcome
from schuss.solvers.objective import Objective, Point

Wanted = Callable[[Point], float]

_NARROWING = 0.25
_NARROWEST = 1e-13  # Of the first width.
_DOUBTFUL = 0.01
_MOST_STALLS = 3


class Rounding:
    """Keeps its width from one set of rows to the next. A smooth loss passes straight through."""

    def __init__(self, objective: Objective, descent: Descent, count_pass: Callable[[Objective], None]) -> None:
        self.descent, self.count_pass = descent, count_pass
        self.width = self.first_width = _first_width(objective)

    def evaluate(self, stage: Objective, params: Floats | None) -> Point:
        """None stands for the intercept-only model."""
        self.count_pass(stage)
        rounded = stage.rounded(self.width)
        return rounded.at_start() if params is None else rounded.evaluate(params)

    def settle(self, stage: Objective, point: Point, wanted: Wanted, certify: bool) -> Outcome:
        """Descend on one set of rows until the true objective's excess is within `wanted(point)`."""
        loss, stalls = stage.loss, 0
        wider: tuple[float, Floats] | None = None
        while self.width != SHARP:
            point, excess, ending, _ = self._descend(stage.rounded(self.width), point, wanted, certify)
            allowed, stalls = wanted(point), stalls + (ending == "stalled")
            if excess <= allowed:
                return Outcome(point, excess, "reached")
            if ending == "stopped" or stalls >= _MOST_STALLS or self.width < _NARROWEST * self.first_width:
                return Outcome(point, excess, "stopped" if ending == "stopped" else "stalled")
            width = self.width
            self.width *= min(max(_NARROWING, 0.5 * allowed / point.slack), 0.6) if point.slack else _NARROWING
            if not loss.kinked and self.width <= loss.shape:
                self.width = SHARP
            point, wider = self._predict(stage, point.params, width, wider), (width, point.params)
        return self.descent.run(stage, point, wanted, certify)

    def _predict(self, stage: Objective, params: Floats, width: float, wider: tuple[float, Floats] | None) -> Point:
        """The optimum moves in a straight line with the width for as long as the same rows stay in the kink."""
        point = self.evaluate(stage, params)
        if wider is None or self.width == SHARP:
            return point
        ahead = params + (params - wider[1]) * ((self.width - width) / (width - wider[0]))
        if stage.has_l1:
            ahead[:, :-1] = np.where(ahead * params > 0, ahead, 0.0)[:, :-1]
        return min(point, self.evaluate(stage, ahead), key=lambda trial: trial.value)

    def _descend(self, stage: Objective, point: Point, wanted: Wanted, certify: bool) -> Outcome:
        """Solve no closer than the rounding's own error, and certify only a point that may be the last."""
        loss = stage.loss

        def error(point: Point) -> float:
            return point.slack if loss.kinked else 0.03 * loss.width * loss.shape

        def closely(point: Point) -> float:
            allowed = wanted(point)
            return (math.sqrt(allowed) - math.sqrt(min(point.slack, 0.8 * allowed))) ** 2

        # Narrowing further at a point that only looks settled, behind an outlying row, would never recover.
        doubtful = certify and loss.width < _DOUBTFUL * self.first_width and error(point) > 3 * wanted(point)
        doubtful = doubtful and self.descent.planner.full_plan(stage) is not None
        point, excess, ending, _ = self.descent.run(stage, point, lambda at: 0.1 * max(wanted(at), error(at)), False)
        if doubtful and ending == "reached":
            point, excess, ending, _ = self.descent.run(stage, point, lambda at: max(wanted(at), error(at)), True, True)
        if certify and loss.kinked and (ending == "stopped" or point.slack <= 0.6 * wanted(point)):
            if ending != "stopped":
                point, excess, ending, _ = self.descent.run(stage, point, closely, True, resume=True)
        elif certify:
            return Outcome(point, stage.total(point.values), ending)
        # The slack belongs to the rounded optimum; the cross term covers the way there.
        return Outcome(point, (math.sqrt(error(point)) + math.sqrt(excess)) ** 2, ending)


def _first_width(objective: Objective) -> float:
    """Kinks start rounded off over a typical residual. So does a Huber threshold far below that."""
    loss = objective.loss
    if not loss.rounded:
        return SHARP
    if loss.task == "classification":
        return 1.0
    typical = float(objective.baseline.values[0])
    if loss.kinked:
        return max(2 * typical, SHARP)
    return typical / loss.shape if typical > 4 * loss.shape**2 else SHARP
