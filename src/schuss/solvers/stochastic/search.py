"""Plain GD's automatic rate: a guess from the last step, shortened until the objective falls."""

import numpy as np

from schuss.formulas import rules
from schuss.solvers.objective import Objective, Point
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic.methods import Method, Start, settled
from schuss.solvers.stochastic.steppers import Measure

_FIRST_FRAME = 8  # Steps. Later frames come half as often each time, up to `_LAST_FRAME`.
_LAST_FRAME = 64
_ROTATE_AFTER = 24
_MOST_ROTATED = 1000
_NARROWING = 0.3
_PATIENCE = 3  # Steps in a row that find nothing lower.


class Search(Method):
    """Proximal steps at Barzilai and Borwein's rate. Kinks are rounded off, ever more narrowly."""

    def __init__(self, objective: Objective, start: Start) -> None:
        start, self.next_review = settled(objective, start), 1
        self.objective, self.frame = objective, frames.first_frame(objective, 0.0)
        if objective.loss.kinked:
            typical = frames.typical_loss(objective, objective.baseline.values)
            self.objective = objective.rounded(1.0 if objective.loss.task == "classification" else typical)
        self.here = self.objective.evaluate(start.params)
        self.rate, self.frame_lasts, self.frame_age = 1.0, _FIRST_FRAME, 0
        self.value_before, self.failures, self.narrowest = (
            self.here.value,
            0,
            1e-12 * self.objective.loss.width,
        )

    def advance(self, step: int, stop: int) -> None:
        for taken in range(step, stop):
            if self.stalled:
                return
            self.frame_age, self.failures = self.frame_age + 1, 0 if self._step() else self.failures + 1
            self.stalled = self.failures > _PATIENCE or self.objective.loss.width < self.narrowest
            if self.frame_age >= self.frame_lasts or self.failures:
                self._refresh(taken)

    def _step(self) -> bool:
        frame, here = self.frame, self.here
        w, gradient = frame.inward(here.params), frame.gradient(here.gradient)
        scale = np.sqrt(frame.precision)
        inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        for _ in range(40):
            change = rules.moved(w, scale * gradient, 1.0, self.rate, scale, frame.penalty.l1) - w
            length = float(np.sum((change * inverse) ** 2))
            if length / self.rate <= 1e-16 * abs(here.value):
                break
            there = self.objective.evaluate(here.params + frame.outward(change))
            turn = (frame.gradient(there.gradient) - gradient) * scale
            bend = float(np.vdot(turn, change * inverse))
            if there.value <= here.value - 1e-4 * length / self.rate:
                long, short = (
                    length / bend if bend > 0 else np.inf,
                    bend / (float(np.vdot(turn, turn)) or 1.0),
                )
                self.rate = min(short if 0 < short < 0.5 * long else long, 100 * self.rate)
                self.here = there
                return True
            guess = length / bend if bend > 0 else 0.0
            self.rate = min(max(guess, 0.01 * self.rate), 0.5 * self.rate)
        self.rate = 1.0
        return False

    def _refresh(self, step: int) -> None:
        objective, here, loss = self.objective, self.here, self.objective.loss
        if not here.values.sum() <= objective.baseline.values.sum():
            constant = objective.evaluate(objective.start())
            here = here if here.value <= constant.value else constant
        if loss.kinked and self.value_before - here.value < 0.1 * here.slack:
            self.objective = objective.rounded(loss.width * _NARROWING)
            here = self.objective.evaluate(here.params)
        rotate = (step >= _ROTATE_AFTER - 1 or self.failures > 0) and objective.size <= _MOST_ROTATED
        self.frame = frames.frame_at(self.objective, here.params, here.values, self.frame, 0.0, float(rotate))
        self.here, self.value_before = here, here.value
        self.frame_age, self.frame_lasts = 0, min(2 * self.frame_lasts, _LAST_FRAME)

    def point(self, measure: Measure) -> Point:
        return self.here

    def review(self, step: int, point: Point) -> Point:
        self.next_review = step + 1
        return point
