"""Who sets the rates: the user, or cycles of an automatic rate that cools to zero."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.errors import InputError
from schuss.formulas import rules, schedules
from schuss.solvers.objective import Objective, Point
from schuss.solvers.steered import Ruled, Steered
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic.frame import Frame
from schuss.solvers.stochastic.steppers import NEVER, Measure, Stepper, Stepping, round_steps

_RATES_AT_ONCE = 1 << 15
_SHORTEST_CYCLE = 100  # Steps.
_HOPELESS = 1e4  # Times the objective of the intercept-only model.
_ENOUGH_TRAVEL = 8  # Steps times rate times curvature.
_TEMPERING = 0.5
_ROTATE_AFTER = 3  # Cycles.
MOST_ROTATED = 256  # Columns. Rotating a row costs the square of this.


class Budget(NamedTuple):
    steps: int
    per_epoch: float  # Steps.
    given: bool  # By the user, as max_steps or max_epochs.


class Start(NamedTuple):
    params: Floats
    values: Floats


class Method(ABC):
    stepper: Stepper
    next_review: int  # The next step after which `review` is due, and stopping makes sense.
    stalled: bool = False  # Further steps would change nothing.

    @abstractmethod
    def advance(self, step: int, stop: int) -> None: ...

    def point(self, measure: Measure) -> Point:
        """The iterate. `measure` evaluates it, unless a step has done that already."""
        return self.stepper.point(measure)

    @abstractmethod
    def review(self, step: int, point: Point) -> Point:
        """The point to go on from."""


class Rates:
    """The user's schedule, as factors on a rate."""

    def __init__(self, solver: Steered, budget: Budget) -> None:
        self.schedule, decay = (solver.schedule, solver.decay) if isinstance(solver, Ruled) else (None, None)
        self.decay = decay or (1 / budget.per_epoch if solver.automatic else 1.0)
        self.budget, self.patience = budget.steps, solver.n_iter_no_change
        self.cut, self.best, self.waited = 1.0, math.inf, 0

    def factors(self, step: int, stop: int) -> Floats:
        if callable(self.schedule):
            return np.array([self._asked(self.schedule(t), t) for t in range(step, stop)], np.float64)
        schedule = schedules.SCHEDULES[self.schedule or "constant"]
        return self.cut * schedule(np.arange(step, stop, dtype=np.float64), self.budget, self.decay)  # type: ignore[no-any-return]

    @staticmethod
    def _asked(factor: object, step: int) -> float:
        if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
            raise InputError(f"schedule must return a number of 0 or more, but gave {factor!r} at step {step}.")
        return float(factor)

    def after_epoch(self, value: float) -> None:
        """Halve the rate on a plateau."""
        self.waited = 0 if value < self.best else self.waited + 1
        self.best = min(self.best, value)
        if self.schedule == "plateau" and self.waited >= self.patience:
            self.cut, self.waited = self.cut / 2, 0


def in_pieces(step: int, stop: int) -> list[tuple[int, int]]:
    return [(first, min(first + _RATES_AT_ONCE, stop)) for first in range(step, stop, _RATES_AT_ONCE)]


class Textbook(Method):
    """The user's rate on the columns as given."""

    def __init__(self, stepper: Stepper, rate: float, rates: Rates, budget: Budget) -> None:
        self.stepper, self.rate, self.rates, self.budget = stepper, rate, rates, budget
        self.next_review = NEVER if budget.given else math.ceil(budget.per_epoch)

    def advance(self, step: int, stop: int) -> None:
        for piece in in_pieces(step, stop):
            self.stepper.advance(self.rate * self.rates.factors(*piece))

    def review(self, step: int, point: Point) -> Point:
        epochs = round(step / self.budget.per_epoch)
        self.next_review = math.ceil((epochs + 1 + epochs // 8) * self.budget.per_epoch)
        return point


def settled(objective: Objective, start: Start) -> Start:
    """Where an automatic descent sets out: idle columns join the intercept.

    Zeros, and a start too wild to be worth mending, give way to the intercept-only model.
    """
    if not (start.params.any() and start.values.sum() <= _HOPELESS * objective.baseline.values.sum()):
        return Start(objective.start(), objective.baseline.values)
    params, idle = start.params.copy(), frames.idle_columns(objective)
    params[:, -1] += params[:, :-1] @ (objective.moments.mean * idle)
    params[:, :-1] *= ~idle
    return Start(params, start.values)


class Cycles(Method):
    """Cycles of doubling length. Each measures the curvature anew, and one that does harm is undone."""

    def __init__(
        self,
        objective: Objective,
        stepper: Stepper,
        stepping: Stepping,
        rates: Rates,
        budget: Budget,
        start: Start,
    ) -> None:
        self.objective, self.stepper, self.stepping = objective, stepper, stepping
        self.rates, self.budget, self.start = rates, budget, settled(objective, start)
        self.first_value = self.start.values.sum()
        self.cycles, self.boldness = 0, 1.0
        self.length = round(budget.per_epoch * math.ceil(_SHORTEST_CYCLE / budget.per_epoch))
        self.tempering = _TEMPERING * (1 - stepping.size / objective.engine.shape.rows)
        self.frame = frames.first_frame(objective, self.tempering)
        self._begin(0)

    def _begin(self, step: int) -> None:
        is_last = step + 3 * self.length > self.budget.steps
        self.began, self.next_review = step, self.budget.steps if is_last else step + self.length
        frame, stepping = self.frame, self.stepping
        plain = self.plain = self.boldness * self._plain_rate(frame)
        self.rate = self._rule_rate(plain)
        if stepping.is_plain:
            # The penalty is paid once a round, so no column may run up more than its own size in one.
            owed = frame.penalty.l2 * frame.precision * (plain * round_steps(self.objective, stepping))
            if owed.max() > 1:
                frame = replace(frame, precision=frame.precision / np.maximum(owed, 1.0))
        stepping = replace(
            stepping,
            average_from=max(stepping.average_from - step, 1) if stepping.averages else NEVER,
            epsilon=rules.EPSILON * self._distance(),
            caution=plain / self.rate,
        )
        self.stepper.restart(self.start.params, frame, stepping)

    def _plain_rate(self, frame: Frame) -> float:
        """One over a batch's curvature: the objective's, and the part of one row's that a batch keeps."""
        size, rows = self.stepping.size, self.objective.engine.shape.rows
        noise = frame.trace / size * (size < rows)
        whole = 1 + frame.trace / size if size <= 4 else frame.steepest(8, 0.03)
        return self.stepping.fill / max(whole + noise, 1e-300)

    def _distance(self) -> float:
        """Where the curvature is 1, the optimum lies no further away than this."""
        return math.sqrt(2 * frames.typical_loss(self.objective, self.start.values))

    def _rule_rate(self, plain: float) -> float:
        rule, size = self.stepping.rule, self.stepping.size
        if rule.formula is rules.adagrad:
            return self.boldness * self._distance() / math.sqrt(1 + self.frame.trace)
        if rule.adaptive:  # Adam divides by the size of a batch's gradient.
            return plain * self._distance() * max(1 / math.sqrt(size), 0.03)
        return plain * (1 - self.stepping.momentum * rule.heavy * (size < self.objective.engine.shape.rows))

    def advance(self, step: int, stop: int) -> None:
        for first, last in in_pieces(step, stop):
            if self.rates.schedule is None:
                steps = np.arange(first - self.began, last - self.began, dtype=np.float64)
                factors = schedules.cooling(steps, self.next_review - self.began, 0.0)
            else:
                factors = self.rates.factors(first, last)
            self.stepper.advance(self.rate * factors)

    def _fights_noise(self) -> bool:
        """Whether longer cycles should start lower. AdaGrad sees to that itself, as does a schedule."""
        stepping, is_full = self.stepping, self.stepping.size >= self.objective.engine.shape.rows
        is_noisy = not is_full or self.objective.loss.kinked or stepping.rule.adaptive
        is_ours = self.rates.schedule is None or stepping.averages
        return is_noisy and is_ours and stepping.rule.formula is not rules.adagrad

    def review(self, step: int, point: Point) -> Point:
        objective, over = self.objective, step >= self.budget.steps
        value, before = point.values.sum(), self.start.values.sum()
        if self.rates.schedule is not None or (over and not self.cycles):
            before = max(before, 2 * self.first_value if over else self.first_value)  # Noise is no harm.
        if not value <= before:
            point, self.boldness = objective.evaluate(self.start.params), self.boldness / 4
        elif self._fights_noise():
            self.boldness *= 0.7
        if not over and not point.values.sum() <= objective.baseline.values.sum():
            point = objective.evaluate(objective.start())
        self.start, self.cycles, self.length = (
            Start(point.params, point.values),
            self.cycles + 1,
            2 * self.length,
        )
        if not over:
            rotate = self.cycles >= _ROTATE_AFTER and objective.size <= MOST_ROTATED
            # Rotated rows are slower, so they are for directions along which a cycle would get nowhere.
            too_flat = rotate * _ENOUGH_TRAVEL / (self.plain * self.length)
            self.frame = frames.frame_at(objective, *self.start, self.frame, self.tempering, too_flat)
            self._begin(step)
        return point
