"""One run of GD, SGD or SAGA: when to look, what to record, when to stop and what to say."""

import math
from dataclasses import dataclass
from functools import partial

from schuss.data.block import Floats
from schuss.engines.protocol import pass_cost
from schuss.solvers.objective import Objective, Point
from schuss.solvers.protocol import Controls, Progress, Result
from schuss.solvers.steered import SGD, Steered
from schuss.solvers.stochastic.judge import Gauge, Validation, gradient_norm, without_gradient
from schuss.solvers.stochastic.methods import Budget, Method, Rates, Start
from schuss.solvers.stochastic.pruning import pruned
from schuss.solvers.stochastic.safety import Watch
from schuss.solvers.stochastic.steppers import NEVER, Measure, Stepping, step_cost

SGD_TOL = 1e-2
_RECORDING_SHARE = 0.05  # Of the time.
_UNNOTICED = 5e5  # Nanoseconds that any fit may spend on records.
_MOST_RECORDS = 200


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
        solver, tol, budget = self.solver, self.controls.tol, self.budget
        self.tol = self.controls.gap_wanted(SGD_TOL if isinstance(solver, SGD) else self.whole.loss.default_tol)
        self.gauge = None if tol is None else Gauge(self.whole, self.tol, self.controls)
        has_own_aim = budget.given or solver.gradient_tol is not None or solver.early_stopping
        self.stops_at_gap = tol is not None and not (tol == "auto" and has_own_aim)
        self.is_full = self.stepping.size >= self.objective.engine.shape.rows
        self.watches_epochs = (
            solver.gradient_tol is not None
            or solver.early_stopping
            or self.rates.schedule == "plateau"
            or (self.stops_at_gap and (self.is_full or (budget.given and not solver.automatic)))
        )
        self.gap, self.step = math.nan, 0
        self.spacing, self.measured = solver.record_every or self._default_spacing(), self._measured()

    def _default_spacing(self) -> int:
        """A full-batch step has the objective for nothing. Otherwise each record costs a pass."""
        if self.is_full and not self.stepping.averages:
            return 1
        shape, outputs = self.objective.engine.shape, self.objective.outputs
        steps = math.ceil(3 * self.budget.per_epoch) if self._is_open_ended else self.budget.steps
        record = 5e4 + outputs * (pass_cost(shape) + 20 * shape.columns)
        work = steps * step_cost(self.objective, self.stepping) + 10 * record * bool(self.gauge)
        records = min(int((_RECORDING_SHARE * work + _UNNOTICED) / record), _MOST_RECORDS)
        return math.ceil(steps / records) if records > 1 else NEVER

    @property
    def _is_open_ended(self) -> bool:
        return not self.budget.given and (self.stops_at_gap or self.watches_epochs)

    def _next_record(self) -> int:
        """With no end in sight, records grow further apart."""
        spacing = self.spacing
        if self._is_open_ended and not (self.solver.record_every or self.is_full):
            spacing <<= (self.step // (8 * spacing)).bit_length() * 2
        return self.step + spacing - self.step % spacing

    def _measured(self) -> Measure:
        """Only `gradient_tol` and pruning read the gradient of a point, so otherwise it is spared."""
        if self.solver.gradient_tol is not None or self.objective.has_l1:
            return self.objective.evaluate
        return partial(without_gradient, self.objective)

    def descend(self, method: Method, start: Start) -> Result:
        watch = Watch(self.solver, self.objective, self.stepping, float(start.values.sum()))
        ending, point = "callback" if self._report(start, keep=True) else "", start
        while not ending:
            reached, ending = self._next_point(method)
            watch.check(reached, self.step, bool(ending))
            if ending:
                reached = self._final(reached)
            point = Start(reached.params, reached.values)
            if ending or self.stops_at_gap:
                self._measure(point)
            asked = bool(self.solver.record_every) and self.step % self.spacing == 0
            if (ending or asked or not self.solver.record_every) and self._report(point, asked):
                ending = ending or "callback"
        if ending == "callback":
            self._measure(point)
        return self._result(point.params, ending)

    def _next_point(self, method: Method) -> tuple[Point, str]:
        """Step on to where something is due, and say why the run ends there, if it does."""
        step, per_epoch, epoch_end = self.step, self.budget.per_epoch, NEVER
        if self.watches_epochs:
            epoch_end = max(math.ceil((math.floor(step / per_epoch + 1e-9) + 1) * per_epoch - 1e-9), step + 1)
        self.step = min(method.next_review, epoch_end, self._next_record(), self.budget.steps)
        method.advance(step, self.step)
        point, over = method.point(self.measured), self.step >= self.budget.steps
        is_review = self.step == method.next_review or over
        if is_review or (self.solver.automatic and not math.isfinite(point.value)):
            point = method.review(self.step, point)
        if (self.step == epoch_end or over) and (ending := self._after_epoch(point)):
            return point, ending
        may_stop = self.stops_at_gap and (is_review or self.step == epoch_end)
        if may_stop and self.gauge and self.gauge.is_enough(self.gauge.gap(self._on_all_rows(point))):
            return point, "gap"
        return point, "budget" if over else "stalled" if method.stalled and not self.budget.given else ""

    def _after_epoch(self, point: Point) -> str:
        self.rates.after_epoch(point.value)
        if self.validation and self.validation.is_exhausted(point):
            return "validation"
        wanted = self.solver.gradient_tol
        return "gradient" if wanted is not None and gradient_norm(self.objective, point) <= wanted else ""

    def _final(self, point: Point) -> Point:
        if self.validation and self.validation.best:
            point = self.validation.best
        is_textbook = not (self.solver.automatic or self.stepping.averages)
        return point if is_textbook or not self.objective.has_l1 else pruned(self.objective, point)

    def _on_all_rows(self, point: Point | Start) -> Floats:
        return point.values if self.validation is None else self.whole.evaluate(point.params).values

    def _measure(self, point: Start) -> None:
        if self.gauge:
            self.gap = self.gauge.gap(self._on_all_rows(point))

    def _report(self, point: Start, keep: bool) -> bool:
        done = self.step / self.budget.steps
        if self.stops_at_gap and 0 < self.gap < 1:
            done = min(max(done, math.log(self.gap) / math.log(min(self.tol, 0.5))), 1.0)
        value, epoch = float(self._on_all_rows(point).sum()), self.step / self.budget.per_epoch
        return self.controls.report(Progress(self.step, epoch, value, lambda: point.params, self.gap, done, keep))

    def _result(self, params: Floats, ending: str) -> Result:
        solver, epochs = self.solver, math.ceil(self.step / self.budget.per_epoch - 1e-9)
        converged = self.gap <= self.tol or (ending == "gradient" and self.gauge is None)
        reason = {
            "callback": "The callback stopped it.",
            "validation": f"The validation loss did not fall for {solver.n_iter_no_change} epochs.",
            "gradient": f"The gradient's norm is within {solver.gradient_tol}.",
            "gap": f"The gap is within {self.tol:g}." if converged else "The optimum is not known more closely.",
            "budget": f"It ran its {self.step:,} steps.",
            "stalled": "Rounding error stopped its progress.",
        }[ending]
        is_users_end = ending not in ("gap", "stalled") and (
            ending != "budget" or self.budget.given or self.controls.max_iter
        )
        shortfall = None
        if self.gauge and not (converged or is_users_end):
            advice = "Raise max_epochs, or use solver='auto'." if ending == "budget" else "Raise tol or alpha."
            shortfall = f"The fit ended at a gap of up to {self.gap:.1e}, above tol={self.tol:g}. {reason} {advice}"
        if not self.whole.loss.convex:
            reason += " The loss is not convex, so a lower minimum may exist."
        return Result(params, self.gap, converged, epochs, reason, shortfall)
