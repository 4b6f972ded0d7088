"""How far a point can still lie above the optimum.

Two bounds always hold: the objective is never negative, and the L2 penalty alone makes it strongly convex.
Beyond those there is the decrease that the next step predicts. That misleads where curvature drains away
just ahead, as it does behind an outlying row or near a kink. So it counts only if no score moves far, or
the duality bound confirms it, or, where that would cost too much, no column's curvature falls much.
"""

import math
from typing import NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.engines.dual_rows import largest_change, largest_stand_in
from schuss.engines.protocol import Engine
from schuss.engines.sums import Bend
from schuss.solvers.default.directions import Directions, Proposal
from schuss.solvers.default.duality import dual_bound
from schuss.solvers.default.hessian import Hessian
from schuss.solvers.default.planner import Planner
from schuss.solvers.default.plans import is_complete, step_cost
from schuss.solvers.objective import Objective, Point

_MEASURED, _SAMPLED, _STRUCTURED = 2.0, 3.0, 10.0  # Safety factors, by the kind of Hessian.
_PIECEWISE = 10.0  # A further one for a loss whose curvature jumps.
_KRONECKER = 100.0  # And for classes whose curvature may differ in shape, not only in size.
_LUCKY_DRAW = 30.0  # And at most this for a sample in which one row holds much of the curvature.
_UNMEASURED_CONDITION = 1e3  # Assumed among columns that have only a diagonal entry.
_SMALL_CHANGE = 0.7  # Of a score. A smooth loss's curvature then changes by a factor of 2 at most.
_LARGE_CHANGE = 5.0
_NEARLY_CERTAIN = 20.0  # From here another step or two cost less than any other check.
_STEADY = 2.5  # The most that a column's curvature may have fallen.
_UNSTEADY = 1e6
_EXHAUSTED = 1e-15  # Of the objective: no step will gain more.
_FEW_ROWS, _CHEAP_STEP = 15, 2e6  # Per column, and nanoseconds.
_QUICK_STEPS = 20


class Verdict(NamedTuple):
    excess: float
    stale: bool = False  # A new Hessian would give a lower one.
    costly: bool = False  # Asking again is not worth it until the decrease has fallen well below this one.
    proposal: Proposal | None = None  # A better one than was judged.


def judge(
    objective: Objective,
    point: Point,
    directions: Directions,
    proposal: Proposal,
    planner: Planner,
    wanted: float,
) -> Verdict:
    """Bound the excess. Work stops once it is clear whether the bound is within `wanted`, which may be infinite."""
    hessian = directions.hessian
    gradient = _steepest_gradient(objective, point, hessian.centre)
    certain = _penalty_bound(objective, point, gradient)
    if objective.fit_intercept and certain < point.value:
        certain += max(
            _MEASURED * proposal.decrease,
            _STRUCTURED * _intercept_excess(objective, point, hessian.column_curvature[-1]),
        )
        # That rests on the estimate's centre. With few rows, or after a long fall, it may be far out of date.
        few_rows = objective.engine.shape.rows < _FEW_ROWS * objective.size and step_cost(objective) < _CHEAP_STEP
        if certain <= wanted and (few_rows or planner.last_value > 3 * point.value):
            certain = max(certain, _fresh_penalty_bound(objective, point))
    certain = min(certain, max(point.value, 0.0))
    if certain <= wanted < math.inf:
        return Verdict(certain)
    complete = is_complete(hessian.plan, objective)
    all_rows = hessian.plan.rows >= objective.engine.shape.rows
    estimate = proposal.decrease * (_STRUCTURED if not complete else _MEASURED if all_rows else _SAMPLED)
    unmeasured = 0.0
    if estimate <= wanted:
        estimate *= _optimism(objective, directions) * (1.0 if objective.has_l1 else proposal.doubt)
        unmeasured = _unmeasured_excess(objective, gradient, hessian)
        wanted -= unmeasured
    if estimate > wanted:
        return Verdict(min(certain, estimate + unmeasured), proposal.outgrown)
    if objective.has_l1 or directions.pairs:
        plain = directions.propose(objective, point, careful=True)
        estimate += _SAMPLED * max(plain.decrease - proposal.decrease, 0.0)
        estimate *= plain.doubt if objective.has_l1 else 1.0
        if estimate > wanted:
            misled = plain.decrease > _NEARLY_CERTAIN * proposal.decrease
            return Verdict(
                min(certain, estimate + unmeasured),
                misled and complete,
                objective.has_l1,
                plain if misled else None,
            )
    if complete and hessian.rows.shape.rows < objective.engine.shape.rows:
        is_clear = estimate * _LUCKY_DRAW <= wanted < math.inf
        estimate *= _LUCKY_DRAW if is_clear else _luck(objective, hessian, proposal)
        if estimate > wanted:
            return Verdict(min(certain, estimate + unmeasured))
    if (objective.loss.quadratic and complete) or not objective.loss.convex:
        return Verdict(min(certain, estimate + unmeasured))
    verdict = _confirm(objective, point, hessian, proposal, planner, estimate, certain, wanted)
    return verdict._replace(excess=min(certain, verdict.excess + unmeasured))


def _confirm(
    objective: Objective, point: Point, hessian: Hessian, proposal: Proposal, planner: Planner,
    estimate: float, certain: float, wanted: float,
) -> Verdict:  # fmt: skip
    """Check an estimate that would end the descent, by the cheapest means that can."""
    loss, complete = objective.loss, is_complete(hessian.plan, objective)
    ahead, drifted = point.params + 2 * proposal.step, math.inf
    if complete and not loss.piecewise:
        drift = _largest_change(objective, hessian.rows, ahead - hessian.params)
        # Past drift only scales the curvature, and so the step. But a long step may be the first of many.
        factor = math.exp(min(max(drift - _SMALL_CHANGE, 0.0), _LARGE_CHANGE))
        if factor == 1 or (drift < _LARGE_CHANGE and _is_short(objective, hessian, factor * proposal.step)):
            drifted = estimate * factor
        if drifted <= wanted and drifted < math.inf:
            return Verdict(drifted)
    plan = planner.full_plan(objective, at_any_cost=proposal.decrease < _EXHAUSTED * point.value)
    checks_are_costly = plan is not None or not complete or loss.piecewise
    if checks_are_costly and min(certain, drifted) <= _NEARLY_CERTAIN * wanted < math.inf:
        return Verdict(drifted)
    renewable = plan is not None or hessian.plan.cost <= 2 * step_cost(objective)
    if renewable and complete and not loss.piecewise and hessian.params is not point.params and wanted < math.inf:
        return Verdict(drifted, stale=True)
    if plan is not None:
        bound = dual_bound(objective, point, proposal, plan, hessian.centre, min(wanted, certain))
        return Verdict(bound, stale=complete, costly=True)
    estimate *= (_PIECEWISE if loss.piecewise else 1) * (_KRONECKER if len(hessian.classes) > 1 else 1)
    if not complete:
        # A slow descent shows that the estimate misses flat directions, and the flattest show up last.
        estimate *= max(1, planner.steps / _QUICK_STEPS) ** 3
    if estimate > wanted or loss.quadratic:
        return Verdict(estimate)
    lost = _curvature_lost(objective, hessian, ahead)
    steady = lost <= _STEADY or loss.piecewise
    if not steady and not _is_short(objective, hessian, lost * proposal.step):
        lost = max(lost, _UNSTEADY)
    return Verdict(estimate * max(_MEASURED, lost), lost > 100 and certain > 1e3 * wanted, costly=True)


def _steepest_gradient(objective: Objective, point: Point, centre: Floats) -> Floats:
    """The smallest subgradient, in centred coordinates."""
    gradient = point.gradient.copy()
    gradient[:, :-1] -= gradient[:, -1:] * centre
    if objective.emphasis is not None:
        gradient /= np.sqrt(objective.emphasis)[:, None]
    return objective.penalty.steepest(point.params, gradient) if objective.has_l1 else gradient


def _intercept_excess(objective: Objective, point: Point, curvature: float) -> float:
    """Twice what a Newton step in the intercept would gain. No penalty holds it."""
    slopes = point.gradient[:, -1] / (1.0 if objective.emphasis is None else np.sqrt(objective.emphasis))
    return objective.outputs * float(slopes @ slopes) / (float(curvature) or 1e-300)


def _fresh_penalty_bound(objective: Objective, point: Point) -> float:
    moments = objective.moments
    if not objective.loss.quadratic:
        moments = objective.moments_of(objective.engine, Bend(objective.loss, objective.widened(point.params)))
    bound = _penalty_bound(objective, point, _steepest_gradient(objective, point, moments.mean))
    return bound + _intercept_excess(objective, point, moments.weight / objective.moments.weight)


def _penalty_bound(objective: Objective, point: Point, gradient: Floats) -> float:
    """What the penalty alone guarantees, at the best intercept.

    Under L2 that is ‖g‖² / (2·l2). Under L1 it is g·(w − w*), as the optimum's penalty is below the objective here.
    """
    l1, l2, pull, bound = objective.penalty.l1[:-1], objective.penalty.l2[:-1], gradient[:, :-1], math.inf
    if l2.all():
        bound = 0.5 * float(np.vdot(pull, pull / l2))
    if objective.has_l1 and l1.all():
        bound = min(bound, float(np.abs(pull / l1).max()) * (point.l1_value + point.value))
    return bound


def _unmeasured_excess(objective: Objective, gradient: Floats, hessian: Hessian) -> float:
    """Columns outside the head may nearly cancel each other, leaving little but the penalty."""
    if len(hessian.head) >= objective.size or hessian.plan.rank >= objective.engine.shape.rows:
        return 0.0
    curvature = np.maximum(
        objective.penalty.l2, hessian.column_curvature / (_UNMEASURED_CONDITION * len(hessian.classes))
    )
    curvature[hessian.head] = curvature[-1] = np.inf
    return 0.5 * float(np.vdot(gradient, gradient / np.where(curvature > 0, curvature, np.inf)))


def _optimism(objective: Objective, directions: Directions) -> float:
    """The most by which the Hessian's estimate overstated the curvature along a recent step."""
    hessian, worst = directions.hessian, 1.0
    for pair in list(directions.pairs)[-2 if is_complete(hessian.plan, objective) else -4 :]:
        step = hessian.centred_step(pair.step)
        expected = np.vecdot(step, hessian.times(step) + step * hessian.spread(objective.penalty.l2))
        worst = max(worst, objective.total(expected) / (directions.gain * pair.product))
    return worst


def _luck(objective: Objective, hessian: Hessian, proposal: Proposal) -> float:
    """A safety factor for curvature that rests on a few sampled rows, each of which stands for many."""
    step = proposal.step / math.sqrt(objective.outputs if objective.loss.normalised else 1)
    if objective.emphasis is not None:
        step = step * np.sqrt(objective.emphasis)[:, None]
    bend, plain = Bend(objective.loss, objective.widened(hessian.params)), objective.moments.weight
    claims = hessian.rows.sum(
        largest_stand_in, bend, objective.widened(step), plain / objective.engine.shape.rows, passes=2
    )
    share = max(claims, default=0.0) / hessian.weight / max(2 * proposal.decrease, 1e-300)
    return min(1 + _LUCKY_DRAW * min(3 * share, 1.0) ** 2, _LUCKY_DRAW)


def _is_short(objective: Objective, hessian: Hessian, step: Floats) -> bool:
    return _largest_change(objective, hessian.rows, 2 * step) <= _SMALL_CHANGE


def _largest_change(objective: Objective, rows: Engine, change: Floats) -> float:
    """The most that `change` moves a row's score, or for softmax its log probabilities."""
    largest = max(rows.sum(largest_change, objective.widened(change)), default=0.0)
    return largest * (1 + objective.loss.normalised)


def _curvature_lost(objective: Objective, hessian: Hessian, ahead: Floats) -> float:
    """The largest factor by which a column's curvature falls between the Hessian's point and `ahead`."""
    before, after, l2 = hessian.column_curvature, hessian.column_curvature_at(ahead), objective.penalty.l2
    moving = (ahead != 0).any(axis=0)
    return float(np.max((before + l2) / np.maximum(after + l2, 1e-300), where=moving, initial=1.0))
