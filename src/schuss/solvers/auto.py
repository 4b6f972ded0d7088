"""The default solver: preconditioned gradient descent on growing mini-batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from schuss.data.block import Floats
from schuss.formulas.losses import SHARP
from schuss.solvers.default.descent import Descent, Outcome
from schuss.solvers.default.planner import Planner
from schuss.solvers.default.rounding import Rounding
from schuss.solvers.default.stages import Stages, growing_samples
from schuss.solvers.objective import Objective, Point
from schuss.solvers.outputs import solve_separately
from schuss.solvers.protocol import Controls, Progress, Result

DEFAULT_MAX_ITER = 2000
_STEPS_PER_SAMPLE = 60


@dataclass(frozen=True)
class Auto:
    def solve(self, objective: Objective, start: Floats | None, controls: Controls) -> Result:
        joint = objective.loss.normalised or objective.is_least_squares
        if objective.outputs > 1 and not joint:
            parts = [objective.output(output) for output in range(objective.outputs)]
            return solve_separately(self, parts, start, controls)
        reduced = objective.reduced()
        if objective.outputs > 1 and objective.loss.quadratic:
            values = reduced.baseline.values  # Puts targets in small units on a par with the others.
            reduced = replace(reduced, emphasis=1 / np.where(values > 0, values, 1.0))
        with np.errstate(over="ignore", invalid="ignore"):  # Trial steps may overflow, and are then rejected.
            fit = _Fit(reduced, reduced.expand, controls)
            return fit.run(None if start is None else reduced.contract(start, objective.moments))


def _sampling_error(sample: Objective, stages: Stages) -> Callable[[Point], float]:
    """A sample's optimum lies about this far above the true one, so solving closer gains nothing."""
    share = min(0.5 * sample.outputs * (sample.size + 1) / max(sample.engine.shape.rows, 1), 0.05)
    if not sample.loss.piecewise:
        share *= 3  # One more step follows.
    if stages.importance.centre is not None and sample is stages.objectives[-2] and not sample.loss.rounded:
        share /= 300  # It holds every row of a rare column, whose slow convergence is cheapest to sit out here.
    least = 1e-12 * sample.total(sample.baseline.values)
    return lambda point: max(share * point.value, least)


class _Fit:
    """One run of the default solver, from the first sample to the verdict."""

    def __init__(self, objective: Objective, expand: Callable[[Floats], Floats], controls: Controls) -> None:
        self.objective, self.expand, self.controls = objective, expand, controls
        self.tol = controls.gap_wanted(objective.loss.default_tol)
        self.max_iter = controls.max_iter or DEFAULT_MAX_ITER
        self.steps, self.iterations, self.sample_steps, self.epochs = 0, 0, 0, 0.0
        self.stopped_by_user = False

    def run(self, start: Floats | None) -> Result:
        objective = self.objective
        params, values = objective.start(), objective.baseline.values
        if start is not None and objective.loss.normalised and not objective.has_l1:
            start = start - start.mean(axis=0)  # The optimum sums to zero over the classes, and so do steps.
        first = None if start is None else objective.evaluate(start)
        self._report(*((params, values) if first is None else (first.params, first.values)), math.nan)
        if self.stopped_by_user:
            return self._result(params if start is None else start, math.inf, "stopped")
        if not objective.size or not values.any():
            self.steps += first is not None
            self._report(params, values, 0.0)
            return self._result(params, 0.0, "reached")
        if first is not None and objective.loss.convex and not first.value <= objective.total(values):
            first, self.steps = None, 1  # The baseline is a better start.
        point, excess, ending, _ = self._descend(first)
        if ending == "reached" and objective.total(point.values) > objective.total(values):
            point = point._replace(
                params=params, values=values
            )  # The optimum is the baseline, and only rounded kinks led away.
        elif objective.loss.normalised and objective.has_l1:
            point.params[:, -1] -= point.params[:, -1].mean()  # Any common shift is as good.
        gap = objective.gap(point.values, excess)
        if objective.total(point.values) <= objective.total(values):
            gap = min(gap, 1.0)
        self._report(point.params, point.values, gap)
        return self._result(point.params, gap, ending)

    def _descend(self, first: Point | None) -> Outcome:
        objective, seed = self.objective, self.controls.seed
        stages = growing_samples(objective, seed)
        rounding = Rounding(objective, Descent(Planner(stages, seed), self._watch), self._count)
        if first is not None and not objective.loss.kinked:
            rounding.width = SHARP  # A wider Huber threshold is only a way to get near.
        if objective.loss.kinked:
            from schuss.solvers.default import dual_ascent

            if dual_ascent.suits(objective):
                outcome = dual_ascent.ascend(objective, self.tol, rounding.width, seed, self._watch)
                if outcome.ending != "stalled":
                    return outcome
                first = outcome.point if outcome.point.value < objective.baseline.values[0] else first
        params = None if first is None else first.params
        for sample in stages.objectives[:-1] if first is None else ():
            self.sample_steps = 0
            point = self._enter(rounding, sample, params)
            outcome = rounding.settle(sample, point, _sampling_error(sample, stages), certify=False)
            # The next set of rows will try this step, so it need not be tried here.
            params = outcome.point.params + (0.0 if outcome.next_step is None else outcome.next_step)
            self.steps += 1
        known = first is not None and rounding.width == SHARP
        point = first if first is not None and known else self._enter(rounding, objective, params)
        if self.steps:
            self._report(point.params, point.values, math.nan)
        if self.stopped_by_user:
            return Outcome(point, point.value, "stopped")
        return rounding.settle(objective, point, lambda at: self.tol * objective.span(at.values), self.controls.certify)

    def _enter(self, rounding: Rounding, stage: Objective, params: Floats | None) -> Point:
        """Evaluate a smaller sample's answer on more rows. If it misled, go back towards the baseline."""
        point = rounding.evaluate(stage, params)
        if params is None or not params[:, :-1].any():
            return point
        limit = stage.total(stage.baseline.values) * (1.0 if stage is self.objective else 1.2)
        for share in (0.5, 0.1, 0.0):
            if point.value <= limit * (1 + 1e-12):
                break
            point = rounding.evaluate(stage, stage.start() + share * (params - stage.start()))
        return point

    def _count(self, stage: Objective, passes: float = 1) -> None:
        self.epochs += passes * stage.engine.shape.rows / self.objective.engine.shape.rows

    def _watch(self, stage: Objective, point: Point, passes: float, excess: float) -> bool:
        self._count(stage, passes)
        self.steps += 1
        if stage.engine is not self.objective.engine:
            self.sample_steps += 1
            return self.sample_steps >= _STEPS_PER_SAMPLE
        self.iterations += 1
        self._report(point.params, point.values, (excess + point.slack) / stage.span(point.values), interim=True)
        return self.stopped_by_user or self.iterations >= self.max_iter

    def _report(self, params: Floats, values: Floats, gap: float, interim: bool = False) -> None:
        done = min(math.log(max(gap, 1e-300)) / math.log(min(self.tol, 0.5)), 1.0) if 0 <= gap < 1 else 0.0
        expanded = partial(self.expand, params)
        self.stopped_by_user |= self.controls.report(
            Progress(self.steps, self.epochs, sum(values.tolist()), expanded, gap, done, interim=interim)
        )

    def _result(self, params: Floats, gap: float, ending: str) -> Result:
        params, iterations = self.expand(params), max(self.iterations, 1)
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
