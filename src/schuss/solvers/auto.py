"""The default solver: preconditioned gradient descent on growing mini-batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from schuss.data.block import Floats
from schuss.formulas.losses import SHARP
from schuss.solvers.descent import Descent, Outcome
from schuss.solvers.objective import Objective, Point
from schuss.solvers.outputs import solve_separately
from schuss.solvers.planner import Planner
from schuss.solvers.protocol import Controls, Progress, Result
from schuss.solvers.stages import Stages, growing_samples

DEFAULT_MAX_ITER = 2000
_STEPS_PER_SAMPLE = 60
_NARROWING = 0.25


@dataclass(frozen=True)
class Auto:
    def solve(self, objective: Objective, start: Floats | None, controls: Controls) -> Result:
        joint = objective.loss.normalised or (objective.loss.quadratic and not objective.has_l1)
        if objective.outputs > 1 and not joint:
            parts = [objective.output(output) for output in range(objective.outputs)]
            return solve_separately(self, parts, start, controls)
        reduced = objective.reduced()
        if objective.outputs > 1 and objective.loss.quadratic:
            values = reduced.baseline.values  # Puts targets in small units on a par with the others.
            reduced = replace(reduced, emphasis=1 / np.where(values > 0, values, 1.0))
        with np.errstate(over="ignore", invalid="ignore"):  # Trial steps may overflow, and are then rejected.
            return _Fit(reduced, controls).run(
                None if start is None else reduced.contract(start, objective.moments)
            )


class _Fit:
    """One run of the default solver, from the first sample to the verdict."""

    def __init__(self, objective: Objective, controls: Controls) -> None:
        self.objective, self.controls = objective, controls
        self.tol = controls.gap_wanted(objective.loss.default_tol)
        self.max_iter = controls.max_iter or DEFAULT_MAX_ITER
        self.steps, self.iterations, self.sample_steps, self.epochs = 0, 0, 0, 0.0
        self.reported: Floats | None = None
        self.stopped_by_user = False
        self.width = self._first_width()

    def run(self, start: Floats | None) -> Result:
        objective = self.objective
        params, values = objective.start(), objective.baseline.values
        if start is not None and objective.loss.normalised and not objective.has_l1:
            start = start - start.mean(axis=0)  # The optimum sums to zero over the classes, and so do steps.
        first = None if start is None else objective.evaluate(start)
        self._report(*((params, values) if first is None else (first.params, first.values)), math.nan)
        if self.stopped_by_user:
            return self._result(self.reported, math.inf if first else 1.0, "stopped")
        if not objective.size or not values.any():
            self._report(params, values, 0.0)
            return self._result(params, 0.0, "reached")
        stages = growing_samples(objective, self.controls.seed)
        self.descent = Descent(Planner(stages, self.controls.seed), self._watch)
        if first is not None and (first.value <= objective.total(values) or not objective.loss.convex):
            params = first.params
        else:
            first = None
            for sample in stages.objectives[:-1]:
                self.sample_steps = 0
                params = self._settle(
                    sample, self._enter(sample, params), self._sampling_error(sample, stages)
                ).point.params
        point = first if first is not None and self.width == SHARP else self._enter(objective, params)
        if self.steps:
            self._report_point(objective.rounded(self.width), point, math.nan)
        outcome = self._settle(objective, point, lambda point: self.tol * objective.span(point.values))
        values = outcome.point.values
        gap = min(
            objective.gap(values, outcome.excess),
            1.0 if objective.total(values) <= objective.total(objective.baseline.values) else math.inf,
        )
        del self.descent  # It refers back to this object, which would keep the rows alive until a collection.
        self._report(outcome.point.params, values, gap)
        return self._result(outcome.point.params, gap, outcome.ending)

    def _first_width(self) -> float:
        """Kinks start rounded off over a typical residual. So does a Huber threshold far below that."""
        loss = self.objective.loss
        if not loss.rounded:
            return SHARP
        if loss.task == "classification":
            return 1.0
        typical = float(self.objective.baseline.values[0])
        if loss.kinked:
            return max(2 * typical, SHARP)
        return typical / loss.shape if typical > 4 * loss.shape**2 else SHARP

    def _enter(self, stage: Objective, params: Floats) -> Point:
        """Evaluate a smaller sample's answer on more rows. If it misled, go back towards the baseline."""
        stage, origin = stage.rounded(self.width), stage.start()
        point, limit = stage.evaluate(params), stage.total(stage.baseline.values)
        self._count(stage, 1)
        for share in (0.5, 0.1, 0.0):
            if (
                point.value <= (limit if stage.engine is self.objective.engine else 1.2 * limit)
                or not self.steps
            ):
                break
            point = stage.evaluate(origin + share * (params - origin))
            self._count(stage, 1)
        return point

    def _sampling_error(self, sample: Objective, stages: Stages) -> Callable[[Point], float]:
        """A sample's optimum lies about this far above the true one, so solving closer gains nothing."""
        share = 0.5 * sample.outputs * (sample.size + 1) / max(sample.engine.shape.rows, 1)
        if stages.importance.centre is not None and sample is stages.objectives[-2]:
            share /= 300  # It holds every row of a rare column, whose slow convergence is cheapest to sit out here.
        return lambda point: max(min(share, 0.05) * point.value, 1e-12 * sample.total(sample.baseline.values))

    def _settle(self, stage: Objective, point: Point, wanted: Callable[[Point], float]) -> Outcome:
        """Descend on one set of rows, narrowing the kinks until their rounding no longer matters."""
        final, loss = stage.engine is self.objective.engine, stage.loss
        while True:
            rounded = stage.rounded(self.width)
            if self.width == SHARP:
                return self.descent.run(rounded, point, wanted, final)
            outcome = self._descend_rounded(rounded, point, wanted, final)
            point, allowed = outcome.point, wanted(outcome.point)
            # The slack belongs to the rounded optimum; the cross term covers the way there.
            excess = (math.sqrt(point.slack) + math.sqrt(outcome.excess)) ** 2 if loss.kinked else point.value
            if outcome.ending == "stopped" or (loss.kinked and excess <= allowed):
                return Outcome(point, excess, outcome.ending if excess > allowed else "reached")
            if not final and not loss.kinked and self.width * loss.shape < 30 * allowed:
                return outcome
            if self.width < 1e-13 * self._first_width():
                return Outcome(point, excess, "stalled")
            self.width *= (
                max(_NARROWING, min(0.6 * allowed / point.slack, 0.7)) if point.slack > 0 else _NARROWING
            )
            if not loss.kinked and self.width <= loss.shape:
                self.width = SHARP
            point = stage.rounded(self.width).evaluate(point.params)
            self._count(stage, 1)

    def _descend_rounded(
        self, stage: Objective, point: Point, wanted: Callable[[Point], float], final: bool
    ) -> Outcome:
        """Solve no closer than the rounding's own error, and certify only a point that may be the last."""

        def loosely(point: Point) -> float:
            return 0.1 * max(
                wanted(point), point.slack if stage.loss.kinked else 0.1 * stage.loss.width * stage.loss.shape
            )

        outcome = self.descent.run(stage, point, loosely, certify=False)
        point = outcome.point
        if (
            not final
            or not stage.loss.kinked
            or outcome.ending == "stopped"
            or point.slack > 0.7 * wanted(point)
        ):
            return (
                outcome if not final or outcome.ending != "reached" else outcome._replace(excess=point.value)
            )

        def closely(point: Point) -> float:
            allowed = wanted(point)
            return (math.sqrt(allowed) - math.sqrt(min(point.slack, 0.8 * allowed))) ** 2

        return self.descent.run(stage, point, closely, certify=True)

    def _count(self, stage: Objective, passes: int) -> None:
        self.epochs += passes * stage.engine.shape.rows / self.objective.engine.shape.rows

    def _watch(self, stage: Objective, point: Point, passes: int, excess: float) -> bool:
        self._count(stage, passes)
        self.steps += 1
        if stage.engine is not self.objective.engine:
            self.sample_steps += 1
            return self.sample_steps >= _STEPS_PER_SAMPLE
        self.iterations += 1
        self._report_point(stage, point, excess)
        return self.stopped_by_user or self.iterations >= self.max_iter

    def _report_point(self, stage: Objective, point: Point, excess: float) -> None:
        self._report(point.params, point.values, stage.gap(point.values, excess))

    def _report(self, params: Floats, values: Floats, gap: float) -> None:
        done = (
            min(max(math.log(max(gap, 1e-300)) / math.log(min(self.tol, 0.5)), 0.0), 1.0) if gap >= 0 else 0.0
        )
        progress = Progress(
            self.steps, self.epochs, float(values.sum()), lambda: self.objective.expand(params), gap, done
        )
        self.stopped_by_user |= self.controls.report(progress)
        self.reported = params

    def _result(self, params: Floats, gap: float, ending: str) -> Result:
        params, iterations = self.objective.expand(params), max(self.iterations, 1)
        if gap <= self.tol:
            reason = f"The gap is within {self.tol:g}."
            if not self.objective.loss.convex:
                reason = "It reached a local minimum. The loss is not convex, so a lower one may exist."
            return Result(params, gap, True, iterations, reason)
        if self.stopped_by_user:
            return Result(params, gap, False, iterations, "The callback stopped it.")
        if ending == "stopped":
            reason, advice = f"It reached max_iter={self.max_iter}.", "Raise max_iter, or alpha."
        else:
            reason = "Rounding error stopped its progress."
            advice = "Raise tol or alpha, or drop columns that nearly repeat others."
        shortfall = f"The fit ended at a gap of up to {gap:.1e}, above tol={self.tol:g}. {reason} {advice}"
        return Result(params, gap, False, iterations, reason, shortfall)
