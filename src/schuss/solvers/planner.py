"""When to measure the Hessian again, and how much of it.

Each new estimate may cost twice the last, and is made only once the passes since the last have cost about
as much. So curvature never takes most of a fit's time, and a hard problem ends up with Newton's method.
"""

import math

import numpy as np

from schuss.data.block import Floats, Indices
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import pass_cost
from schuss.solvers import hessian
from schuss.solvers.hessian import Hessian, Plan, row_products_cost
from schuss.solvers.objective import Objective, Point
from schuss.solvers.stages import Stages

LARGEST_HEAD = 4096
_LARGEST_CLASS_HEAD = 2560
_MOST_FACTORS = 3000
_FEW_COLUMNS = 192
_ROWS_PER_COLUMN = 6  # Fewer, and a sample's inverse is mostly noise.
_STEP_OVERHEAD, _MEASURE_OVERHEAD = 1e5, 2e5  # Nanoseconds of Python, counted for two threads.
_WORTH_OF_ALL_COLUMNS = 12  # In passes over all rows.
_CHEAP = 4e7
_MOVED = 0.02  # A fall in the objective by this share has changed the curvature.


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
        self.whole_step = step_cost(stages.objectives[-1])
        self.budget, self.single_precision = 0.0, True
        self.centre = stages.objectives[-1].moments.mean * stages.objectives[-1].fit_intercept
        self.frequent = _most_frequent(stages.objectives[-1].moments.present, np.arange(len(self.centre)))
        whole = stages.objectives[-1]
        self.entries = np.cumsum(whole.moments.present[self.frequent]) / whole.moments.weight
        self.steps = 0  # Taken on all rows.
        self.last: Plan | None = None
        self.last_value, self.patience = math.inf, 16

    def first_plan(self, objective: Objective, point: Point) -> Plan | None:
        """What to measure on starting with a set of rows, or None if the last estimate will do."""
        self.budget = max(0.8 * step_cost(objective), 0.03 * self.whole_step, 3 * _MEASURE_OVERHEAD)
        plan, last = self.plan(objective, point), self.last
        if last is None:
            if _diagonal_cost(objective, len(plan.head)) > 40 * _MEASURE_OVERHEAD and not objective.has_l1:
                return self._priced(
                    objective, plan.head[:0], 0.0
                )  # The first steps change the curvature most.
            return plan
        cheap = plan.cost < 1.5 * step_cost(objective) + 3 * _MEASURE_OVERHEAD
        return plan if cheap or self._is_richer(plan, last) else None

    @staticmethod
    def _is_richer(plan: Plan, last: Plan) -> bool:
        return (
            plan.by_class > last.by_class
            or len(plan.head) + plan.rank > 1.4 * (len(last.head) + last.rank)
            or plan.rows > 1.9 * last.rows
        )

    def next_plan(self, objective: Objective, point: Point, passes: int, remaining: float) -> Plan | None:
        """A plan that costs less than the `passes` since the last, and pays for itself in the `remaining` ones."""
        last, step = self.last, step_cost(objective)
        assert last is not None
        affordable = step * min(1.5 * passes, 0.5 * (remaining - 2))
        if affordable < min(last.cost, self.budget):
            return None
        plan = self.plan(objective, point)
        if plan.cost + _diagonal_cost(objective, len(plan.head)) > affordable:
            return None
        wider = plan.by_class > last.by_class or len(plan.head) + plan.rank > 1.4 * (
            len(last.head) + last.rank
        )
        moved = not objective.loss.quadratic and self.last_value - point.value > _MOVED * abs(point.value)
        if is_complete(plan, objective):
            return (
                plan
                if wider or plan.rows > last.rows or not objective.loss.quadratic
                else self._hold_back(passes)
            )
        # The error of a diagonal or a Kronecker product does not shrink with fresher or more rows.
        return (
            plan
            if moved or (wider and remaining > 12) or passes >= self.patience
            else self._hold_back(passes)
        )

    def full_plan(self, objective: Objective) -> Plan | None:
        """The whole Hessian on all rows, if that costs little beside the descent so far."""
        by_class, size = objective.loss.normalised, objective.size
        if not by_class and (plan := self._by_rows(objective)) is not None:
            return plan
        if (objective.outputs * (size + 1) if by_class else size) > _LARGEST_CLASS_HEAD:
            return None
        shape, moments = objective.engine.shape, objective.moments
        entries = moments.present.sum() / moments.weight if shape.sparse and not by_class else math.inf
        plan = self._priced(objective, np.arange(size), entries, by_class, whole=True)
        share = min(self.steps / 30, 1.0) * (4 if by_class else 2)
        return (
            plan
            if plan.cost + 24 * (self.whole_step - _STEP_OVERHEAD)
            <= max(_CHEAP, share * self.steps * self.whole_step)
            else None
        )

    def plan_after_failure(self, objective: Objective, point: Point) -> Plan:
        self.budget *= 4
        return self.plan(objective, point)

    def is_last(self, objective: Objective) -> bool:
        return objective.engine is self.stages.objectives[-1].engine

    def count_step(self, objective: Objective) -> None:
        self.steps += self.is_last(objective)

    def _hold_back(self, passes: int) -> None:
        self.budget = max(self.budget, 0.5 * passes * self.whole_step)

    def measure(self, objective: Objective, point: Point, plan: Plan) -> Hessian:
        """Carry out a plan, on the smallest stage that has the rows for it."""
        self.seed += 1
        self.budget = min(2 * max(self.budget, plan.cost), 1e18)
        if self.last_value - point.value <= _MOVED * abs(point.value):
            self.patience *= 2
        self.last, self.last_value = plan, point.value
        source = objective
        if not _diagonal_cost(objective, len(plan.head)):
            source = next(
                (s for s in self._samples(objective) if plan.rows <= s.engine.shape.rows), objective
            )
        estimate = hessian.measure(
            objective, source, point.params, plan, self.stages.importance, self.seed, self.centre
        )
        self.centre = estimate.centre
        return estimate

    def _samples(self, objective: Objective) -> list[Objective]:
        return [
            stage for stage in self.stages.objectives if stage.engine.shape.rows < objective.engine.shape.rows
        ]

    def plan(self, objective: Objective, point: Point) -> Plan:
        """The best estimate within the budget: the largest head that still gets enough rows."""
        size, sparse = objective.size, objective.engine.shape.sparse
        if objective.loss.normalised and objective.outputs * (size + 1) <= _LARGEST_CLASS_HEAD:
            plan = self._priced(objective, np.arange(size), math.inf, by_class=True)
            if plan.cost <= 2 * self.budget:
                return plan
        if objective.has_l1 and size > _FEW_COLUMNS:
            return self._plan_for_l1(objective, point)
        if (plan := self._by_rows(objective)) is not None:
            return plan
        if size <= LARGEST_HEAD:
            plan = self._priced(objective, np.arange(size), self.entries[-1])
            if (
                plan.cost <= max(1.3 * self.budget, _WORTH_OF_ALL_COLUMNS * self.whole_step)
                or objective.has_l1
            ):
                return plan
        return (
            self._largest_head(objective, self.frequent, self.entries) if sparse else self._sketch(objective)
        )

    def _largest_head(self, objective: Objective, candidates: Indices, entries: Floats) -> Plan:
        size = len(candidates)
        while size >= min(32, len(candidates)) > 0:
            plan = self._priced(objective, np.sort(candidates[:size]), float(entries[size - 1]))
            if plan.cost <= 1.3 * self.budget:
                return plan
            size //= 2
        return self._priced(objective, candidates[:0], 0.0)

    def _plan_for_l1(self, objective: Objective, point: Point) -> Plan:
        """The head holds only columns that can move: the frequent ones if sparse, else the most pressing."""
        moving = (point.params[:, :-1] != 0).any(axis=0)
        pull = np.abs(point.gradient[:, :-1] - point.gradient[:, -1:] * self.centre).max(axis=0)
        l1, moments = objective.penalty.l1[:-1], objective.moments
        if objective.engine.shape.sparse:
            candidates = _most_frequent(moments.present, np.flatnonzero(moving | (pull > 0.8 * l1)))
            return self._largest_head(
                objective, candidates, np.cumsum(moments.present[candidates]) / moments.weight
            )
        spread = np.sqrt(moments.second_moment(objective.fit_intercept)) + 1e-300
        pressure, count = np.where(moving, np.inf, (pull - l1) / spread), np.count_nonzero(moving)
        size = min(
            count + max(min(np.count_nonzero(~moving & (pull > 0.7 * l1)), 2 * count), _FEW_COLUMNS),
            LARGEST_HEAD,
        )
        everything = 1.5 * size >= len(l1) and len(l1) <= LARGEST_HEAD
        head = np.arange(len(l1)) if everything else np.sort(np.argpartition(-pressure, size)[:size])
        return self._priced(objective, head, math.inf)

    def _by_rows(self, objective: Objective) -> Plan | None:
        """With fewer rows than columns, the whole Hessian is cheaper by way of the rows."""
        shape, size = objective.engine.shape, objective.size
        few = (
            shape.rows < min(0.7 * size, _MOST_FACTORS)
            and size > 64
            and isinstance(objective.engine, LocalEngine)
        )
        if not few or objective.has_l1 or shape.rows * size > max(4 * shape.stored, 1 << 20):
            return None
        cost = _MEASURE_OVERHEAD + shape.rows * (3 * size + 0.014 * shape.rows * (size + shape.rows))
        if cost > max(1.3 * self.budget, 2 * _WORTH_OF_ALL_COLUMNS * self.whole_step):
            return None
        return Plan(shape.rows, np.arange(0), False, "float64", cost, shape.rows)

    def _sketch(self, objective: Objective) -> Plan:
        """The more factors, the more rows it takes to tell them from noise."""
        shape, size = objective.engine.shape, objective.size

        def plan(rank: int) -> Plan:
            rows = min(shape.rows, 48 * rank or shape.rows)
            cost = _MEASURE_OVERHEAD + size * (rows * (2.5 + 0.06 * rank) + 0.2 * rank**2)
            return Plan(rows, np.arange(0), False, "float32", cost, rank)

        rank = 32
        while (
            2 * rank <= min(_MOST_FACTORS, shape.rows // 4, size // 4)
            and plan(2 * rank).cost <= 1.3 * self.budget
        ):
            rank *= 2
        return plan(rank if min(shape.rows, size) > 2 * rank else 0)

    def _priced(
        self, objective: Objective, head: Indices, entries: float, by_class: bool = False, whole: bool = False
    ) -> Plan:
        shape, k = objective.engine.shape, objective.outputs
        size = k * (len(head) + 1) if by_class else len(head)
        single = (
            self.single_precision
            and not whole
            and size >= 16
            and not objective.has_l1
            and shape.rows * size**2 > 1e7
        )
        dtype = "float32" if single else "float64"
        factorisations = min(k, 5) if objective.loss.normalised and not by_class else 1
        fixed = _MEASURE_OVERHEAD + factorisations * size**2 * (10 + 0.014 * size)
        per_row = (
            min(row_products_cost(size, entries if shape.sparse else math.inf, dtype))
            + (step_cost(objective) - _STEP_OVERHEAD) / shape.rows
            + 10
        )
        fewest = max(_ROWS_PER_COLUMN * size * (8 if _diagonal_cost(objective, len(head)) else 1), 500)
        rows = shape.rows if whole else min(shape.rows, max(int((self.budget - fixed) / per_row), fewest))
        # A sample that is already drawn saves reading its source.
        for drawn in [] if whole else [*self._samples(objective), objective]:
            if 0.6 * drawn.engine.shape.rows <= rows <= 2.2 * drawn.engine.shape.rows:
                rows = drawn.engine.shape.rows
                break
        return Plan(rows, head, by_class, dtype, fixed + rows * per_row)


def is_complete(plan: Plan, objective: Objective) -> bool:
    """Whether the plan's only error is that of sampling."""
    whole = len(plan.head) == objective.size or plan.rank >= objective.engine.shape.rows
    return plan.by_class or (whole and not objective.loss.normalised)


def _most_frequent(present: np.ndarray, columns: Indices) -> Indices:
    if len(columns) > LARGEST_HEAD:
        columns = columns[np.argpartition(-present[columns], LARGEST_HEAD)[:LARGEST_HEAD]]
    return columns[np.argsort(-present[columns], kind="stable")]
