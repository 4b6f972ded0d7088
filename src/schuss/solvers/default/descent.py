"""The default solver's loop on one set of rows: propose a step, decide whether to stop, search, repeat."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.solvers.default import line_search
from schuss.solvers.default.certificate import Verdict, judge
from schuss.solvers.default.directions import Directions, Pair, Proposal, remember
from schuss.solvers.default.hessian import Hessian, Plan
from schuss.solvers.default.planner import Planner
from schuss.solvers.default.plans import is_complete
from schuss.solvers.default.preconditioner import PrecisionError
from schuss.solvers.default.proximal import directions_for
from schuss.solvers.objective import Objective, Point

_MOST_FAILURES = 8  # Steps in a row that gain nothing.

Ending = Literal["reached", "stalled", "stopped"]


class Outcome(NamedTuple):
    point: Point
    excess: float
    ending: Ending
    next_step: Floats | None = None  # The step that it would have tried next.


class Descent:
    """Keeps the Hessian's estimate from one set of rows, or one width of a kink, to the next."""

    def __init__(self, planner: Planner, watch: Callable[[Objective, Point, int, float], bool]) -> None:
        """`watch` gets each new point, the passes that it took and the expected excess. True stops the descent."""
        self.planner, self.watch = planner, watch
        self.directions: Directions | None = None
        self.judge_below = math.inf

    def _measure(self, objective: Objective, point: Point, plan: Plan) -> Directions:
        self.directions = None  # Frees the old estimate first.
        return self._use(self.planner.measure(objective, point, plan), objective, point)

    def _use(self, hessian: Hessian, objective: Objective, point: Point) -> Directions:
        try:
            self.directions, self.l2 = directions_for(hessian, objective), objective.penalty.l2
        except PrecisionError:
            self.planner.plans.single_precision = False
            return self._measure(objective, point, hessian.plan._replace(dtype="float64"))
        return self.directions

    def _first_directions(self, objective: Objective, point: Point) -> Directions:
        plan, old = self.planner.first_plan(objective, point), self.directions
        if plan is not None or old is None or old.hessian.width != objective.loss.width:
            return self._measure(objective, point, plan or self.planner.plan(objective, point))
        old.pairs.clear()
        if np.array_equal(self.l2, objective.penalty.l2):
            return old
        return self._use(old.hessian, objective, point)  # A sample's ridge must not carry over.

    def reprice(self, objective: Objective, point: Point) -> None:
        """Keep the estimate and its pairs for the same rows under another penalty. `run` may then resume."""
        old, change = self._current, objective.penalty.l2 - self.l2
        new = self._use(old.hessian, objective, point)
        for pair in old.pairs:
            moved = pair.change + change * pair.step
            if (product := float(np.vdot(pair.step, moved))) > 1e-3 * pair.product:
                new.pairs.append(Pair(pair.step, moved, product))

    def run(
        self,
        objective: Objective,
        point: Point,
        wanted: Callable[[Point], float],
        certify: bool,
        resume: bool = False,
    ) -> Outcome:
        """Descend until the excess is within `wanted(point)`: by a bound if `certify`, else by a guess.

        `resume` goes on with the objective of the last run.
        """
        if not resume:
            self._first_directions(objective, point)
        decreases: list[float] = []  # Since the last estimate of the Hessian.
        passes_since = failures = 0
        self.judge_below = math.inf
        while True:
            allowed, proposal = wanted(point), self._propose(objective, point)
            verdict = Verdict(proposal.decrease, proposal.outgrown)
            if proposal.decrease <= allowed and certify:
                proposal, verdict = self._judge(objective, point, proposal, allowed, impatient=failures > 0)
            if verdict.excess <= allowed:
                return Outcome(point, max(verdict.excess, 0.0), "reached", proposal.step)
            decreases.append(proposal.decrease)
            plan = self.planner.plan_again(objective, point) if verdict.stale and self._has_moved(point) else None
            if plan is None and len(decreases) > 1:
                plan = self.planner.next_plan(objective, point, passes_since, _steps_to_go(decreases, allowed))
            if plan is None:
                reached, passes = line_search.search(objective, point, proposal.step)
                passes_since += passes
                gain = 0.0 if reached is None else point.value - reached.value
                failures = failures + 1 if gain <= 1e-14 * abs(point.value) else 0
                if failures > _MOST_FAILURES:
                    return self._fall_short(objective, point, "stalled")
                if reached is not None:
                    remember(self._current.pairs, point, reached)
                    point = reached
                    self.planner.count_step(objective)
                    if self.watch(objective, point, passes, verdict.excess):
                        return self._fall_short(objective, point, "stopped")
                if failures:
                    plan = self.planner.plan_after_failure(objective, point)
            if plan is not None:
                # Pairs hold what a partial estimate cannot.
                pairs = [] if failures or is_complete(plan, objective) else list(self._current.pairs)
                self._measure(objective, point, plan).pairs.extend(pairs)
                decreases, passes_since = [], 0
                self.judge_below = math.inf if verdict.stale else self.judge_below

    @property
    def _current(self) -> Directions:
        assert self.directions is not None
        return self.directions

    def _propose(self, objective: Objective, point: Point, careful: bool = False) -> Proposal:
        return self._current.propose(objective, point, careful)

    def _has_moved(self, point: Point) -> bool:
        return self._current.hessian.params is not point.params

    def _judge(
        self, objective: Objective, point: Point, proposal: Proposal, allowed: float, impatient: bool
    ) -> tuple[Proposal, Verdict]:
        """A check that cost a pass and failed is not repeated until it may succeed."""
        # Under L1 a coefficient that belongs at zero must get there exactly, however little that gains.
        makes_zeros = objective.has_l1 and ((point.params == -proposal.step) & (point.params != 0)).any()
        if not impatient and (makes_zeros or proposal.decrease > self.judge_below):
            self.judge_below *= 1.5
            return proposal, Verdict(2 * allowed, proposal.outgrown)
        verdict = judge(objective, point, self._current, proposal, self.planner, allowed)
        if verdict.costly:
            self.judge_below = proposal.decrease * min(max(0.5 * allowed / (verdict.excess or allowed), 0.03), 0.5)
        return verdict.proposal or proposal, verdict

    def _fall_short(self, objective: Objective, point: Point, ending: Ending) -> Outcome:
        if not self.planner.is_last(objective):
            return Outcome(point, point.value, ending)
        verdict = judge(objective, point, self._current, self._propose(objective, point), self.planner, math.inf)
        return Outcome(point, verdict.excess, ending)


def _steps_to_go(decreases: list[float], allowed: float) -> float:
    """At the rate of the last few steps, or half that of several more: L-BFGS pauses now and then."""
    levels = [math.log(max(decrease, 1e-300)) for decrease in decreases[-9:]]
    window = min(len(levels) - 1, 3)
    rate = max((levels[-1 - window] - levels[-1]) / window, 0.5 * (levels[0] - levels[-1]) / (len(levels) - 1))
    return max(levels[-1] + math.log(10 / allowed), 1.0) / rate if rate > 0 else math.inf
