"""When to measure the Hessian again, and with what budget.

Each new estimate may cost twice the last, and is made only once the passes since the last have cost about
as much. So curvature never takes most of a fit's time, and a hard problem ends up with Newton's method.
"""

import math
from dataclasses import replace

from schuss.solvers.default import hessian
from schuss.solvers.default.hessian import Hessian, Plan
from schuss.solvers.default.plans import (
    MEASURE_OVERHEAD,
    STEP_OVERHEAD,
    Plans,
    diagonal_cost,
    is_complete,
    is_wider,
    step_cost,
)
from schuss.solvers.default.stages import Stages, by_distance, represents
from schuss.solvers.objective import Objective, Point

_MOVED = 0.02  # A fall in the objective by this share has changed the curvature.
_SMALL_BUDGET = 3 * MEASURE_OVERHEAD
_AMPLE_ROWS = 1000  # Per coefficient.
_CHEAP_CHECK = 4e7
_PASSES_PER_CHECK = 24  # What the duality bound reads, besides its Hessian.


class Planner:
    def __init__(self, stages: Stages, seed: int, uses: int = 1) -> None:
        """`uses` is the number of penalties that will be solved."""
        self.stages, self.seed, self.uses, self.whole = stages, seed, uses, stages.objectives[-1]
        self.plans = Plans(self.whole, [stage.engine.shape.rows for stage in stages.objectives])
        self.centre = self.whole.moments.mean * self.whole.fit_intercept
        self.budget, self.steps = 0.0, 0  # Only steps on all rows count.
        self.spent = 0.0  # On estimates.
        self.last: Plan | None = None
        self.last_value, self.patience = math.inf, 16

    def plan(self, objective: Objective, point: Point) -> Plan:
        return self.plans.best(objective, point, self.centre, self.budget)

    def first_plan(self, objective: Objective, point: Point) -> Plan | None:
        """What to measure on starting with a set of rows, or None if the last estimate will do."""
        step, last = step_cost(objective), self.last
        self.budget = max(0.8 * step, 0.03 * self.plans.whole_step, _SMALL_BUDGET + objective.engine.latency)
        if objective.is_least_squares:
            share = 0.8 if objective.engine.shape.sparse else 0.1  # Dense rows are counted out by the plan.
            self.budget = max(share * step, 6 * _SMALL_BUDGET + objective.engine.latency)
        if last is None and (exact := self._worth_exact(objective)) is not None:
            return exact
        plan = self.plan(objective, point)
        if last is None:
            if diagonal_cost(objective, len(plan.head)) < 40 * MEASURE_OVERHEAD or objective.has_l1:
                return plan
            # The first diagonal is free, and serves words well. But indicators come in groups that add up to
            # one, which makes flat directions that only their products show.
            self.budget *= 2.5 if self.plans.mostly_indicators() else 1
            return self.plan(objective, point) if self.plans.mostly_indicators() else self.plans.diagonal(objective)
        drawn = max((rows for rows in self.plans.drawn if rows < objective.engine.shape.rows), default=0)
        if _AMPLE_ROWS * objective.outputs * objective.size < drawn < plan.rows:  # More would not save a step.
            plan = plan._replace(rows=drawn, cost=plan.cost * drawn / plan.rows)
        richer = is_wider(plan, last) or plan.rows > 1.9 * last.rows
        return plan if richer or plan.cost < 1.5 * step + _SMALL_BUDGET else None

    def _worth_exact(self, objective: Objective) -> Plan | None:
        """A quadratic loss's exact Hessian solves any penalty in one step, which pays under L1 and along a path."""
        if not objective.loss.quadratic or objective.engine.shape.sparse or (self.uses == 1 and not objective.has_l1):
            return None
        plan, steps = self.plans.exact(objective), 4 * self.uses + 12 * objective.has_l1
        return plan if plan is not None and plan.cost <= steps * step_cost(objective) else None

    def next_plan(self, objective: Objective, point: Point, passes: int, remaining: float) -> Plan | None:
        """A plan that costs less than the `passes` since the last, and pays for itself in the `remaining` ones."""
        if (plan := self._past_sketches(objective, remaining)) is not None:
            return plan
        last, affordable = self.last, step_cost(objective) * min(1.5 * passes, 0.4 * (remaining - 2))
        if last is None or affordable < min(last.cost, self.budget):
            return None
        plan = self.plan(objective, point)
        if plan.cost + diagonal_cost(objective, len(plan.head)) > affordable:
            return None
        if is_complete(plan, objective):
            overdue = plan.cost < 4 * step_cost(objective) + _SMALL_BUDGET or passes >= 8
            useful = is_wider(plan, last) or plan.rows > 1.3 * last.rows or (not objective.loss.quadratic and overdue)
        else:  # The error of a diagonal or a Kronecker product does not shrink with fresher or more rows.
            moved = not objective.loss.quadratic and self._has_moved(point)
            useful = moved or (is_wider(plan, last) and remaining > 12) or passes >= self.patience
        if not useful:
            self.budget = max(self.budget, 0.5 * passes * self.plans.whole_step)
        return plan if useful else None

    def _past_sketches(self, objective: Objective, remaining: float) -> Plan | None:
        """Where a few factors do not serve, twice as many seldom do. All products are then bought early."""
        if self.last is None or not self.last.rank or is_complete(self.last, objective):
            return None
        if (plan := self.plans.complete(objective)) is None:
            return None
        step, remaining = step_cost(objective), 2 * remaining  # A sketch must go further to prove its gap.
        price = plan.cost / step * (1 if objective.loss.quadratic else 2)  # Other curvature goes stale.
        stake = self.steps + self.spent / step + 0.5 * min(remaining, 30 + 4 * self.steps)
        return plan if price < min(stake, 2 * remaining) else None

    def plan_again(self, objective: Objective, point: Point) -> Plan:
        """For an estimate that is stale, not too small."""
        self.budget = max(self.budget / 2, _SMALL_BUDGET)
        return self.plan(objective, point)

    def plan_after_failure(self, objective: Objective, point: Point) -> Plan:
        self.budget *= 4
        return self.plan(objective, point)

    def full_plan(self, objective: Objective, at_any_cost: bool = False) -> Plan | None:
        """The plan for the duality bound, if that costs little beside the descent so far.

        A slow descent earns a larger share, as it is likelier to have missed a flat direction.
        """
        step, plan = self.plans.whole_step, self.plans.exact(objective)
        if plan is None:
            return None
        share = min(self.steps / 30, 1.0) * (4 if plan.by_class else 2)
        cost = plan.cost + _PASSES_PER_CHECK * (step - STEP_OVERHEAD)
        return plan if at_any_cost or cost <= max(_CHEAP_CHECK, share * self.steps * step) else None

    def is_last(self, objective: Objective) -> bool:
        return objective.engine is self.whole.engine

    def count_step(self, objective: Objective) -> None:
        self.steps += self.is_last(objective)

    def _has_moved(self, point: Point) -> bool:
        return self.last_value - point.value > _MOVED * abs(point.value)

    def measure(self, objective: Objective, point: Point, plan: Plan) -> Hessian:
        """Carry out a plan, on the smallest stage that has the rows for it."""
        self.seed, self.spent = self.seed + 1, self.spent + plan.cost
        self.budget = min(2 * max(self.budget, plan.cost), 1e18)
        self.patience *= 1 if self._has_moved(point) else 2
        self.last, self.last_value = plan, point.value
        source, rows = objective, objective.engine.shape.rows
        if not diagonal_cost(objective, len(plan.head)):
            source = next((s for s in self.stages.objectives if plan.rows <= s.engine.shape.rows < rows), source)
        importance = self.stages.importance
        if self.steps > 3 and importance.centre is None:  # An even sample did not serve, and may lack an outlier.
            importance = by_distance(objective, importance)
        estimate = hessian.measure(objective, source, point.params, plan, importance, self.seed, self.centre)
        if importance.centre is None and objective.loss.quadratic and source.engine is not estimate.rows:
            # Here the true diagonal is known, and shows at once whether the sample lacks an outlier.
            squares = objective.moments.of(plan.head).second_moment(objective.fit_intercept)
            if not represents(estimate.diagonal[plan.head], squares):
                self.stages = replace(self.stages, importance=by_distance(objective, importance))
                return self.measure(objective, point, plan)
        self.centre = estimate.centre
        return estimate
