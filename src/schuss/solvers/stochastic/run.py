"""One run of GD, SGD or SAGA: when to look, what to record, when to stop and what to say."""

import math
from dataclasses import dataclass

from schuss.data.block import Floats
from schuss.engines.protocol import pass_cost
from schuss.formulas import rules
from schuss.solvers.objective import Objective, Point
from schuss.solvers.protocol import Controls, Progress, Result
from schuss.solvers.steered import SAGA, SGD, Steered
from schuss.solvers.stochastic import safety
from schuss.solvers.stochastic.judge import Gauge, Validation, gradient_norm
from schuss.solvers.stochastic.methods import Budget, Method, Rates, Start
from schuss.solvers.stochastic.pruning import pruned
from schuss.solvers.stochastic.steppers import NEVER, Stepping, step_cost

_RECORDING_SHARE = 0.05  # Of the time.
_UNNOTICED = 5e5  # Nanoseconds that any fit may spend on records.
_MOST_RECORDS = 200
_WILD = 1e12  # Times the first objective.


@dataclass
class Run:
    solver: Steered
    whole: Objective  # On all rows.
    objective: Objective  # On the rows that train.
    controls: Controls
    stepping: Stepping
    budget: Budget
    rates: Rates
    validation: Validation | None

    def __post_init__(self) -> None:
        solver, tol = self.solver, self.controls.tol
        self.tol = self.controls.gap_wanted(1e-2 if isinstance(solver, SGD) else self.whole.loss.default_tol)
        self.gauge = None if tol is None else Gauge(self.whole, self.tol, self.controls)
        other_aim = self.budget.given or solver.gradient_tol is not None or solver.early_stopping
        self.stops_at_gap = tol is not None and not (tol == "auto" and other_aim)
        self.is_full = self.stepping.size >= self.objective.engine.shape.rows
        self.watches_epochs = (
            solver.gradient_tol is not None
            or solver.early_stopping
            or self.rates.schedule == "plateau"
            or (not solver.automatic and self.stops_at_gap and (self.is_full or self.budget.given))
        )
        self.spacing = solver.record_every or self._default_spacing()
        self.gap, self.step = math.nan, 0

    def _default_spacing(self) -> int:
        """A full-batch step has the objective for nothing. Otherwise each record costs a pass."""
        if self.is_full and self.stepping.average_from == NEVER:
            return 1
        if not self.budget.given and self.gauge:
            return NEVER  # Every review is recorded.
        shape, outputs = self.objective.engine.shape, self.objective.outputs
        record = 5e4 + outputs * (pass_cost(shape) + 20 * shape.columns)
        work = self.budget.steps * step_cost(self.objective, self.stepping) + 10 * record * bool(self.gauge)
        records = min(int((_RECORDING_SHARE * work + _UNNOTICED) / record), _MOST_RECORDS)
        return math.ceil(self.budget.steps / max(records, 1))

    def descend(self, method: Method, start: Start) -> Result:
        self.first_value = max(float(start.values.sum()), float(self.objective.baseline.values.sum()))
        ending, params = "callback" if self._report(start, keep=True) else "", start.params
        if ending and self.gauge:
            self.gap = self.gauge.gap(self._on_all_rows(start).values)
        before = self.first_value
        while not ending:
            point, ending = self._next_point(method)
            if not self.solver.automatic:
                self._check_divergence(point, before, bool(ending))
            before = point.value
            if ending:
                point = self._final(point)
            self._measure(point, bool(ending))
            asked = bool(self.solver.record_every) and self.step % self.spacing == 0
            is_recorded = ending or asked or not self.solver.record_every
            if is_recorded and self._report(point, asked) and not ending:
                ending = "callback"
                self._measure(point, True)
            params = point.params
        return self._result(params, ending)

    def _next_point(self, method: Method) -> tuple[Point, str]:
        step, per_epoch = self.step, self.budget.per_epoch
        epoch_end = math.ceil((math.floor(step / per_epoch + 1e-9) + 1) * per_epoch - 1e-9)
        epoch_end = max(epoch_end, step + 1) if self.watches_epochs else NEVER
        self.step = min(
            method.next_review, epoch_end, step + self.spacing - step % self.spacing, self.budget.steps
        )
        method.advance(step, self.step)
        point, over = method.point(), self.step >= self.budget.steps
        is_review = self.step == method.next_review or over
        if is_review:
            point = method.review(self.step, point)
        if self.step == epoch_end or over:
            self.rates.after_epoch(point.value)
            if self.validation and self.validation.is_exhausted(point):
                return point, "validation"
            wanted = self.solver.gradient_tol
            if wanted is not None and gradient_norm(self.objective, point) <= wanted:
                return point, "gradient"
        if self.gauge and self.stops_at_gap and (is_review or self.step == epoch_end):
            if self.gauge.gap(self._on_all_rows(point).values) <= self.tol:
                return point, "gap"
        return point, "budget" if over else ""

    def _check_divergence(self, point: Point, before: float, is_last: bool) -> None:
        """A loss with a bounded slope cannot run away, and may be noisy at a rate that is above the safe one."""
        loss, rise = self.objective.loss, point.value / max(self.first_value, 1e-300)
        can_run_away = not (loss.rounded or loss.probabilistic)
        steady = self.rates.schedule in (None, "constant") and self.stepping.rule.formula is rules.plain
        # On a parabola, a safe rate lowers the objective at every full step.
        climbs = loss.quadratic and self.is_full and steady and point.value > before + 1e-9 * self.first_value
        certain = not rise < _WILD
        if certain or (is_last and (climbs or rise > (2 if can_run_away else 100))):
            rate = float(self.solver.learning_rate)
            safe = safety.safe_rate(self.objective, self.stepping, isinstance(self.solver, SAGA))
            if certain or rate > safe:
                raise safety.diverged(rate, safe, self.step, self.objective)

    def _final(self, point: Point) -> Point:
        if self.validation and self.validation.best:
            point = self.validation.best
        averaged = self.stepping.average_from != NEVER
        return (
            pruned(self.objective, point)
            if self.objective.has_l1 and (self.solver.automatic or averaged)
            else point
        )

    def _on_all_rows(self, point: Point | Start) -> Point | Start:
        return point if self.validation is None else self.whole.evaluate(point.params)

    def _measure(self, point: Point, is_last: bool) -> None:
        if self.gauge and (is_last or self.stops_at_gap):
            self.gap = self.gauge.gap(self._on_all_rows(point).values)

    def _report(self, point: Point | Start, keep: bool) -> bool:
        done = self.step / self.budget.steps
        if self.stops_at_gap and 0 < self.gap < 1:
            done = min(max(done, math.log(self.gap) / math.log(min(self.tol, 0.5))), 1.0)
        value, epoch = float(self._on_all_rows(point).values.sum()), self.step / self.budget.per_epoch
        return self.controls.report(
            Progress(self.step, epoch, value, lambda: point.params, self.gap, done, keep)
        )

    def _result(self, params: Floats, ending: str) -> Result:
        solver, epochs = self.solver, math.ceil(self.step / self.budget.per_epoch - 1e-9)
        reason = {
            "callback": "The callback stopped it.",
            "validation": f"The validation loss did not fall for {solver.n_iter_no_change} epochs.",
            "gradient": f"The gradient's norm is within {solver.gradient_tol}.",
            "gap": f"The gap is within {self.tol:g}.",
            "budget": f"It ran its {self.step:,} steps.",
        }[ending]
        if not self.whole.loss.convex:
            reason += " The loss is not convex, so the gap is measured from a local minimum."
        converged = self.gap <= self.tol or (ending == "gradient" and self.gauge is None)
        shortfall = None
        if (
            ending == "budget"
            and not (converged or self.budget.given or self.controls.max_iter)
            and self.gauge
        ):
            shortfall = (
                f"{type(solver).__name__} ended at a gap of {self.gap:.1e}, above tol={self.tol:g}, after "
                f"{epochs:,} epochs. Raise max_epochs, or use "
                + ("solver='auto'." if solver.automatic else "learning_rate='auto'.")
            )
        return Result(params, self.gap, converged, epochs, reason, shortfall)
