"""The default solver's loop on one set of rows: propose a step, decide whether to stop, search, repeat."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from schuss.solvers import certificate, line_search
from schuss.solvers.directions import Directions, Proposal, remember
from schuss.solvers.hessian import Plan
from schuss.solvers.objective import Objective, Point
from schuss.solvers.planner import Planner, is_complete
from schuss.solvers.preconditioner import PrecisionError
from schuss.solvers.proximal import directions_for

Ending = Literal["reached", "stalled", "stopped"]


class Outcome(NamedTuple):
    point: Point
    excess: float
    ending: Ending


class Descent:
    """Keeps the Hessian's estimate from one set of rows, or one width of a kink, to the next."""

    def __init__(self, planner: Planner, watch: Callable[[Objective, Point, int, float], bool]) -> None:
        """`watch` gets each new point, the passes that it took and the expected excess. True stops the descent."""
        self.planner, self.watch = planner, watch
        self.directions: Directions | None = None

    def _measure(self, objective: Objective, point: Point, plan: Plan) -> Directions:
        self.directions = None  # Frees the old estimate first.
        hessian = self.planner.measure(objective, point, plan)
        try:
            self.directions = directions_for(hessian, objective)
        except PrecisionError:
            self.planner.single_precision = False
            return self._measure(objective, point, plan._replace(dtype="float64"))
        return self.directions

    def _first_directions(self, objective: Objective, point: Point) -> Directions:
        plan, old = self.planner.first_plan(objective, point), self.directions
        if plan is None and old is not None and old.hessian.width == objective.loss.width:
            old.pairs.clear()
            return old
        return self._measure(objective, point, plan or self.planner.plan(objective, point))

    def run(
        self, objective: Objective, point: Point, wanted: Callable[[Point], float], certify: bool
    ) -> Outcome:
        """Descend until the excess is within `wanted(point)`: by a bound if `certify`, else by a guess."""
        directions = self._first_directions(objective, point)
        decreases: list[float] = []  # Since the last estimate of the Hessian.
        passes_since, failures, retry_below = 0, 0, math.inf
        while True:
            allowed = wanted(point)
            proposal = directions.propose(objective, point, careful=certify and _is_near(decreases, allowed))
            excess, stale = proposal.decrease, False
            if certify and excess <= allowed and not _creates_zeros(objective, point, proposal, failures):
                if excess <= retry_below or failures:
                    excess, stale, costly = certificate.judge(
                        objective, point, directions, proposal, self.planner, allowed
                    )
                    retry_below = 0.1 * proposal.decrease if costly else math.inf
                else:
                    excess, retry_below = 2 * allowed, 2 * retry_below
            if excess <= allowed and not _creates_zeros(objective, point, proposal, failures):
                return Outcome(point, max(excess, 0.0), "reached")
            decreases.append(proposal.decrease)
            plan = self.planner.plan(objective, point) if stale and excess > allowed else None
            if plan is None and len(decreases) > 1:
                plan = self.planner.next_plan(
                    objective, point, passes_since, _steps_to_go(decreases, allowed)
                )
            if plan is not None:
                pairs = [] if is_complete(plan, objective) else list(directions.pairs)
                del directions  # The old estimate may be large.
                directions = self._measure(objective, point, plan)
                directions.pairs.extend(pairs)  # They hold what a partial estimate cannot.
                decreases, passes_since = [], 0
                continue
            reached, passes = line_search.search(objective, point, proposal.step)
            passes_since += passes
            if reached is None or reached.value >= point.value:
                failures += 1
                if failures > 6:
                    return self._fall_short(objective, point, directions, "stalled")
            if reached is None:
                self.planner.budget *= 4
                directions = self._measure(objective, point, self.planner.plan(objective, point))
                decreases, passes_since = [], 0
                continue
            remember(directions.pairs, point, reached)
            point = reached
            self.planner.steps += objective.engine is self.planner.stages.objectives[-1].engine
            if self.watch(objective, point, passes, excess):
                return self._fall_short(objective, point, directions, "stopped")

    def _fall_short(
        self, objective: Objective, point: Point, directions: Directions, ending: Ending
    ) -> Outcome:
        proposal = directions.propose(objective, point, careful=True)
        return Outcome(
            point,
            certificate.judge(objective, point, directions, proposal, self.planner, math.inf).excess,
            ending,
        )


def _steps_to_go(decreases: list[float], allowed: float) -> float:
    """At the rate of the last few steps."""
    window = min(len(decreases) - 1, 3)
    rate = max(decreases[-1], 1e-300) / max(decreases[-1 - window], 1e-300)
    to_go = max(math.log(max(10 * decreases[-1] / allowed, 1e-300)), 1.0)
    return to_go * window / -math.log(rate) if rate < 1 else math.inf


def _is_near(decreases: list[float], allowed: float) -> bool:
    return not decreases or decreases[-1] < 1e3 * allowed


def _creates_zeros(objective: Objective, point: Point, proposal: Proposal, failures: int) -> bool:
    """Under L1 a coefficient that belongs at zero must get there exactly, however little that gains."""
    return (
        objective.has_l1
        and not failures
        and bool(((point.params == -proposal.step) & (point.params != 0)).any())
    )
