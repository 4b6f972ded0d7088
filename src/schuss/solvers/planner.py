"""When to measure the Hessian again, and how much of it.

Each new estimate may cost twice the last, and is made only once the passes since the last have cost about
as much. So curvature never takes most of a fit's time, and a hard problem ends up with Newton's method.
"""

import math

import numpy as np

from schuss.data.block import Indices
from schuss.engines.protocol import pass_cost
from schuss.solvers import hessian
from schuss.solvers.hessian import Hessian, Plan, row_products_cost
from schuss.solvers.objective import Objective, Point
from schuss.solvers.stages import Stages

LARGEST_HEAD = 4096
_LARGEST_CLASS_HEAD = 2048
_ROWS_PER_COLUMN = 5  # Fewer, and a sample's inverse is mostly noise.
_STEP_OVERHEAD, _MEASURE_OVERHEAD = 8e4, 2e5  # Nanoseconds of Python.


def step_cost(objective: Objective) -> float:
    passes = 1 + 0.3 * (objective.outputs - 1)
    return (
        passes * pass_cost(objective.engine.shape) + 40 * objective.outputs * objective.size + _STEP_OVERHEAD
    )


def _diagonal_cost(objective: Objective, head: int) -> float:
    """Sparse columns outside the head get their diagonal from all rows, whatever the budget."""
    return 2 * step_cost(objective) if objective.engine.shape.sparse and head < objective.size else 0.0


class Planner:
    def __init__(self, stages: Stages, seed: int) -> None:
        self.stages, self.seed = stages, seed
        self.budget = 0.0
        self.single_precision = True

    def enter(self, objective: Objective) -> None:
        """Start on a stage. Its first estimate may cost about one of its passes."""
        whole = step_cost(self.stages.objectives[-1])
        self.budget = max(1.2 * step_cost(objective), 0.05 * whole, 3 * _MEASURE_OVERHEAD)

    def measure(self, objective: Objective, point: Point, plan: Plan) -> Hessian:
        """Carry out a plan, on the smallest stage that has the rows for it."""
        self.seed += 1
        self.budget = min(2 * max(self.budget, plan.cost), 1e18)
        self.last_plan, self.last_cost = plan, plan.cost + _diagonal_cost(objective, len(plan.head))
        source = self._source(objective, plan.rows, len(plan.head))
        return hessian.measure(objective, source, point.params, plan, self.stages.importance, self.seed)

    def is_worth_measuring(self, objective: Objective, point: Point, passes: int, remaining: float) -> bool:
        """Whether a new estimate would cost less than the `passes` since the last, and than those to come."""
        affordable = step_cost(objective) * min(2 * passes, 0.6 * (remaining - 2))
        if affordable < min(self.last_cost, self.budget):
            return False
        plan = self.plan(objective, point)
        if (
            objective.loss.quadratic
            and plan.rows <= self.last_plan.rows
            and len(plan.head) <= len(self.last_plan.head)
            and not objective.has_l1
        ):
            self.budget *= 2
            return False
        return plan.cost + _diagonal_cost(objective, len(plan.head)) <= affordable

    def _source(self, objective: Objective, rows: int, head: int) -> Objective:
        if head < objective.size and objective.engine.shape.sparse:
            return objective  # Rare columns need their exact diagonal.
        for stage in self.stages.objectives:
            if 0.8 * rows <= stage.engine.shape.rows < objective.engine.shape.rows:
                return stage.rounded(objective.loss.width)
        return objective

    def plan(self, objective: Objective, point: Point) -> Plan:
        """The best estimate within the budget: the largest head that still gets enough rows."""
        ranked = _ranked_columns(objective, point)
        entries = np.cumsum(objective.moments.present[ranked]) / objective.moments.weight
        sparse, k = objective.engine.shape.sparse, objective.outputs
        if objective.loss.normalised and k * (objective.size + 1) <= _LARGEST_CLASS_HEAD:
            plan = self._priced(objective, np.arange(objective.size), math.inf, by_class=True)
            if plan.cost <= 3 * self.budget:
                return plan
        size = len(ranked)
        while size:
            plan = self._priced(
                objective, np.sort(ranked[:size]), float(entries[size - 1]) if sparse else math.inf
            )
            # All columns are worth far more than most of them.
            if plan.cost <= (8 if size == len(ranked) < LARGEST_HEAD else 1.01) * self.budget:
                return plan
            size = size // 2 if size > 32 and (sparse or size == LARGEST_HEAD) else 0
        return self._priced(objective, ranked[:0], 0.0)

    def _priced(self, objective: Objective, head: Indices, entries: float, by_class: bool = False) -> Plan:
        shape, k = objective.engine.shape, objective.outputs
        size = k * (len(head) + 1) if by_class else len(head)
        single = self.single_precision and size >= 48 and not objective.has_l1 and shape.rows * size**2 > 2e7
        dtype = "float32" if single else "float64"
        reading = (
            (step_cost(objective) - _STEP_OVERHEAD) / shape.rows * (1 if objective.loss.quadratic else 2)
        )
        factorisations = min(k, 5) if objective.loss.normalised and not by_class else 1
        fixed = _MEASURE_OVERHEAD + factorisations * size**2 * (8 + 0.012 * size)
        per_row = min(row_products_cost(size, entries, dtype)) + reading + 20 * k
        fewest = max(_ROWS_PER_COLUMN * size * (8 if _diagonal_cost(objective, len(head)) else 1), 500)
        rows = min(shape.rows, max(int((self.budget - fixed) / per_row), fewest))
        if rows > 0.7 * shape.rows:
            rows = shape.rows
        return Plan(rows, head, by_class, dtype, fixed + rows * per_row)


def _ranked_columns(objective: Objective, point: Point) -> Indices:
    """Candidates for the head, the most frequent first. Under L1, only those that can move."""
    present = objective.moments.present
    candidates = np.arange(objective.size)
    if objective.has_l1 and objective.size > 256:
        near = np.abs(point.gradient) > 0.8 * objective.penalty.l1
        candidates = np.flatnonzero((near | (point.params != 0)).any(axis=0)[:-1])
    if len(candidates) > LARGEST_HEAD:
        candidates = candidates[np.argpartition(-present[candidates], LARGEST_HEAD)[:LARGEST_HEAD]]
    return candidates[np.argsort(-present[candidates], kind="stable")]
