"""What can be measured of a Hessian, and the best of that within a budget.

Costs are rough nanoseconds of one core, from a formula and never from a clock, so that fits repeat.
"""

import math
from functools import cached_property

import numpy as np

from schuss.data.block import Floats, Indices
from schuss.engines.compiled import NARROW
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import pass_cost
from schuss.solvers.default.hessian import Plan, row_products_cost
from schuss.solvers.objective import Objective, Point

LARGEST_HEAD = 4096
LARGEST_CLASS_HEAD = 2560
STEP_OVERHEAD, MEASURE_OVERHEAD = 1e5, 2e5  # Python's part, counted for two threads.
_MOST_FACTORS, _FEWEST_FACTORS, _ROWS_PER_FACTOR = 3000, 32, 48
_FEW_COLUMNS = 192
_ROWS_PER_COLUMN = 6  # Fewer, and a sample's inverse is mostly noise.
_WORTH_OF_ALL_COLUMNS = 12  # In passes over all rows.
_NO_HEAD = np.arange(0)


def step_cost(objective: Objective) -> float:
    reading = (1 + 0.3 * (objective.outputs - 1)) * pass_cost(objective.engine.shape)
    return reading + 40 * objective.outputs * objective.size + STEP_OVERHEAD


def diagonal_cost(objective: Objective, head: int) -> float:
    """Sparse columns outside the head get their diagonal from all rows, whatever the budget."""
    return 2 * step_cost(objective) if objective.engine.shape.sparse and head < objective.size else 0.0


def is_complete(plan: Plan, objective: Objective) -> bool:
    """Whether the plan's only error is that of sampling."""
    whole = len(plan.head) == objective.size or plan.rank >= objective.engine.shape.rows
    return plan.by_class or (whole and not objective.loss.normalised)


def is_wider(plan: Plan, other: Plan) -> bool:
    return plan.by_class > other.by_class or len(plan.head) + plan.rank > 1.4 * (len(other.head) + other.rank)


class Plans:
    """The plans for one fit. `drawn` holds the sizes of the samples that exist already, ascending."""

    def __init__(self, whole: Objective, drawn: list[int]) -> None:
        self.moments, self.whole_step, self.drawn = whole.moments, step_cost(whole), drawn
        self.entries = float(whole.moments.present.sum()) / whole.moments.weight
        self.single_precision = True
        # Indicators often add up to the intercept. Without a penalty, single precision would then be wasted.
        unpenalised = whole.penalty.l2[:-1] * whole.moments.weight < 1e-5 * whole.moments.squares
        self.may_be_singular = self.entries < whole.size and bool(unpenalised.any())

    def mostly_indicators(self) -> bool:
        """Whether most of the frequent columns hold only zeros and ones."""
        moments = self.moments.of(self._frequent[:_FEW_COLUMNS])
        return bool(np.isclose(moments.mean * moments.weight, moments.present, rtol=0.01).mean() > 0.5)

    def best(self, objective: Objective, point: Point, centre: Floats, budget: float) -> Plan:
        size, everything = objective.size, np.arange(min(objective.size, LARGEST_HEAD))
        if objective.loss.normalised and objective.outputs * (size + 1) <= LARGEST_CLASS_HEAD:
            plan = self._priced(objective, everything, math.inf, budget, by_class=True)
            if plan.cost <= 2 * budget:
                return plan
        if objective.has_l1 and size > _FEW_COLUMNS:
            return self._for_l1(objective, point, centre, budget)
        worth = _WORTH_OF_ALL_COLUMNS * (2.5 if objective.loss.quadratic else 1)  # It never goes stale then.
        generous = max(1.3 * budget, worth * self.whole_step)
        if (by_rows := _by_rows(objective)) is not None and by_rows.cost <= 2 * generous:
            return by_rows
        if size <= LARGEST_HEAD:
            plan = self._priced(objective, everything, self.entries, budget)
            if plan.cost <= generous or objective.has_l1:
                return plan
        if objective.engine.shape.sparse:
            return self._largest_head(objective, self._frequent, budget)
        return _sketch(objective, budget)

    def diagonal(self, objective: Objective) -> Plan:
        return self._priced(objective, _NO_HEAD, 0.0, 0.0)

    def complete(self, objective: Objective) -> Plan | None:
        """The cheapest plan whose only error is that of sampling, for one output's curvature."""
        if objective.loss.normalised:
            return None
        if (plan := _by_rows(objective)) is None and objective.size <= LARGEST_HEAD:
            return self._priced(objective, np.arange(objective.size), self.entries, MEASURE_OVERHEAD)
        return plan

    def exact(self, objective: Objective) -> Plan | None:
        """The whole Hessian on all rows, unless it is too large."""
        by_class, size = objective.loss.normalised, objective.size
        if not by_class and (plan := _by_rows(objective)) is not None:
            return plan
        if (objective.outputs * (size + 1) if by_class else size) > LARGEST_CLASS_HEAD:
            return None
        return self._priced(objective, np.arange(size), math.inf if by_class else self.entries, None, by_class)

    @cached_property
    def _frequent(self) -> Indices:
        return self._by_frequency(np.arange(len(self.moments.present)))

    def _by_frequency(self, columns: Indices) -> Indices:
        present = self.moments.present
        if len(columns) > LARGEST_HEAD:
            columns = columns[np.argpartition(-present[columns], LARGEST_HEAD)[:LARGEST_HEAD]]
        return columns[np.argsort(-present[columns], kind="stable")]

    def _largest_head(self, objective: Objective, ranked: Indices, budget: float) -> Plan:
        size, entries = len(ranked), np.cumsum(self.moments.present[ranked]) / self.moments.weight
        while size >= min(32, len(ranked)) > 0:
            plan = self._priced(objective, np.sort(ranked[:size]), float(entries[size - 1]), budget)
            if plan.cost <= 1.3 * budget:
                return plan
            size //= 2
        return self.diagonal(objective)

    def _for_l1(self, objective: Objective, point: Point, centre: Floats, budget: float) -> Plan:
        """The head holds only columns that can move: the frequent ones if sparse, else the most pressing."""
        moving, l1 = (point.params[:, :-1] != 0).any(axis=0), objective.penalty.l1[:-1]
        pull = np.abs(point.gradient[:, :-1] - point.gradient[:, -1:] * centre).max(axis=0)
        waiting = ~moving & (pull > 0.8 * l1)
        if objective.engine.shape.sparse:
            return self._largest_head(objective, self._by_frequency(np.flatnonzero(moving | waiting)), budget)
        count = int(moving.sum())
        size = min(count + max(min(int(waiting.sum()), 2 * count), _FEW_COLUMNS // 2), LARGEST_HEAD)
        if 1.2 * size >= len(l1) and len(l1) <= LARGEST_HEAD:
            return self._priced(objective, np.arange(len(l1)), math.inf, budget)
        pressure = (pull - l1) / np.sqrt(self.moments.second_moment(objective.fit_intercept))
        head = np.argpartition(np.where(moving, -np.inf, -pressure), size)[:size]
        return self._priced(objective, np.sort(head), math.inf, budget)

    def _priced(
        self,
        objective: Objective,
        head: Indices,
        entries: float,
        budget: float | None,
        by_class: bool = False,
    ) -> Plan:
        """As many rows as `budget` buys, but enough for the head. None buys all of them, in double precision."""
        shape, k = objective.engine.shape, objective.outputs
        size = k * (len(head) + 1) if by_class else len(head)
        large = size > (15 if by_class else NARROW) and shape.rows * size**2 > (1e9 if self.may_be_singular else 1e7)
        dtype = "float32" if large and self.single_precision and budget and not objective.has_l1 else "float64"
        factorisations = min(k, 5) if objective.loss.normalised and not by_class else 1
        fixed = MEASURE_OVERHEAD + factorisations * size**2 * (10 + 0.014 * size)
        reading = (step_cost(objective) - STEP_OVERHEAD) / shape.rows + 10
        per_row = reading + min(row_products_cost(size, entries if shape.sparse else math.inf, dtype, by_class))
        rows = shape.rows
        if budget is not None:
            fewest = max(_ROWS_PER_COLUMN * size * (8 if diagonal_cost(objective, len(head)) else 1), 500)
            if len(head) == objective.size and objective.is_least_squares:
                step = step_cost(objective) + objective.engine.latency
                fewest = max(fewest, _best_rows_for_least_squares(size, rows, per_row, step))
            elif len(head) == objective.size and not objective.has_l1 and (by_class or not objective.loss.normalised):
                fewest = max(fewest, _best_rows(size, per_row, step_cost(objective)))
            rows = min(rows, max(int((budget - fixed) / per_row), fewest))
            # A sample that is already drawn saves reading its source.
            rows = next((n for n in self.drawn if n <= shape.rows and 0.6 * n <= rows <= 2.2 * n), rows)
        return Plan(rows, head, by_class, dtype, fixed + rows * per_row)


def _best_rows(size: int, per_row: float, step: float) -> int:
    """Each step shrinks the gap by about 2·size/rows. This balances the cost of the rows with that of the steps."""
    return size * min(
        (6, 9, 14, 20, 30, 50), key=lambda times: times * size * per_row + step * 12 / math.log(times / 2)
    )


def _best_rows_for_least_squares(size: int, rows: int, per_row: float, step: float) -> int:
    """As `_best_rows`, but the count of steps is known: all rows need one, and a sample just enough for its count."""
    needed = {steps: 1 / (2e-7 ** (1 / steps) / (1.5 * size) + 1 / rows) for steps in range(2, 12)} | {1: rows}
    return round(needed[min(needed, key=lambda steps: needed[steps] * per_row + steps * step)])


def _by_rows(objective: Objective) -> Plan | None:
    """With fewer rows than columns, the whole Hessian is cheaper by way of the rows, if they are at hand."""
    rows, size, stored = objective.engine.shape.rows, objective.size, objective.engine.shape.stored
    few = rows < min(0.7 * size, _MOST_FACTORS) and size > 64 and rows * size <= max(4 * stored, 1 << 20)
    if not few or objective.has_l1 or not isinstance(objective.engine, LocalEngine):
        return None
    cost = MEASURE_OVERHEAD + rows * (3 * size + 0.014 * rows * (size + rows))
    return Plan(rows, _NO_HEAD, False, "float64", cost, rows)


def _sketch(objective: Objective, budget: float) -> Plan:
    """The more factors, the more rows it takes to tell them from noise."""
    all_rows, size = objective.engine.shape.rows, objective.size

    def plan(rank: int) -> Plan:
        rows = min(all_rows, _ROWS_PER_FACTOR * rank or all_rows)
        cost = MEASURE_OVERHEAD + size * (rows * (2.5 + 0.06 * rank) + 0.2 * rank**2)
        return Plan(rows, _NO_HEAD, False, "float32", cost, rank)

    rank = _FEWEST_FACTORS
    while 2 * rank <= min(_MOST_FACTORS, all_rows // 4, size // 4) and plan(2 * rank).cost <= 1.3 * budget:
        rank *= 2
    return plan(rank if min(all_rows, size) > 2 * rank else 0)
