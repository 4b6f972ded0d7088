"""How far a point can still lie above the optimum.

Two bounds always hold: the objective is never negative, and the L2 penalty alone makes it strongly convex.
The third is the decrease that the next step predicts. That is only as good as the estimated Hessian, so it
is inflated by the estimate's known errors, and not trusted while curvature is draining away.
"""

import math
from typing import NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.formulas.penalties import soft_threshold
from schuss.solvers.directions import Directions, Proposal
from schuss.solvers.hessian import Hessian
from schuss.solvers.objective import Objective, Point
from schuss.solvers.planner import is_complete

_MEASURED, _SAMPLED, _STRUCTURED = 2.0, 4.0, 10.0  # Safety factors, by the kind of Hessian.
_UNMEASURED_CONDITION = 1e3  # Assumed among columns that have only a diagonal entry.
_STEADY = 2.5  # The most that a column's curvature may have fallen.
_UNSTEADY = 1e6


class Verdict(NamedTuple):
    excess: float
    stale: bool = False  # A new Hessian would give a lower one.


def judge(
    objective: Objective, point: Point, directions: Directions, proposal: Proposal, wanted: float | None
) -> Verdict:
    """Bound the excess. Work stops as soon as it is clear whether the bound is within `wanted`, if given."""
    hessian = directions.hessian
    gradient = _steepest_gradient(objective, point, hessian)
    certain = min(max(point.value, 0.0), _penalty_bound(objective, gradient, hessian, proposal))
    if wanted is None:
        wanted = math.inf
    elif certain <= wanted:
        return Verdict(certain)
    if is_complete(hessian.plan, objective) or (objective.has_l1 and len(hessian.classes) == 1):
        estimate = proposal.decrease * (
            _MEASURED if hessian.plan.rows >= objective.engine.shape.rows else _SAMPLED
        )
    else:
        estimate = proposal.decrease * _STRUCTURED
    if estimate <= wanted:
        estimate = estimate * _optimism(objective, directions) + _unmeasured_excess(
            objective, gradient, hessian
        )
    if estimate > wanted or objective.loss.quadratic:
        return Verdict(min(certain, estimate))
    lost = _curvature_lost(objective, hessian, point.params + 2 * proposal.step)
    if lost <= _STEADY:
        return Verdict(min(certain, estimate * max(1.0, lost / _MEASURED)))
    return Verdict(min(certain, estimate * _UNSTEADY), stale=hessian.params is not point.params)


def _steepest_gradient(objective: Objective, point: Point, hessian: Hessian) -> Floats:
    """The smallest subgradient, in centred coordinates."""
    gradient = hessian.centred(point.gradient).reshape(point.params.shape)
    if objective.emphasis is not None:
        gradient /= np.sqrt(objective.emphasis)[:, None]
    if not objective.has_l1:
        return gradient
    l1 = objective.penalty.l1
    return np.where(point.params == 0, soft_threshold(gradient, l1), gradient + l1 * np.sign(point.params))


def _penalty_bound(objective: Objective, gradient: Floats, hessian: Hessian, proposal: Proposal) -> float:
    """‖g‖² / (2·l2), plus the part of the unpenalised intercept, which the Hessian's estimate covers."""
    l2 = objective.penalty.l2[:-1]
    if not l2.all():
        return math.inf
    coefficients = 0.5 * float(np.vdot(gradient[:, :-1], gradient[:, :-1] / l2))
    return coefficients + _MEASURED * max(proposal.decrease, 0.0) * objective.fit_intercept


def _unmeasured_excess(objective: Objective, gradient: Floats, hessian: Hessian) -> float:
    """Columns outside the head may nearly cancel each other, leaving little but the penalty."""
    if len(hessian.head) >= objective.size:
        return 0.0
    weakest = hessian.diagonal / (_UNMEASURED_CONDITION * len(hessian.classes))
    curvature = np.maximum(objective.penalty.l2, weakest)
    curvature[hessian.head] = curvature[-1] = np.inf
    return 0.5 * float(np.vdot(gradient, gradient / np.where(curvature > 0, curvature, np.inf)))


def _optimism(objective: Objective, directions: Directions) -> float:
    """The most by which the Hessian's estimate overstated the curvature along a recent step."""
    hessian, worst = directions.hessian, 1.0
    for pair in list(directions.pairs)[-4:]:
        step = hessian.centred_step(pair.step)
        expected = (step * (hessian.times(step) + step * hessian.spread(objective.penalty.l2))).sum(axis=1)
        worst = max(
            worst,
            (objective.total(expected) if objective.emphasis is not None else expected.sum()) / pair.product,
        )
    return worst


def _curvature_lost(objective: Objective, hessian: Hessian, ahead: Floats) -> float:
    """The largest factor by which a column's curvature falls between the Hessian's point and `ahead`.

    An outlying row can hold nearly all of a column's curvature, and lose it a little further on. Newton's
    step is then tiny although the optimum is far off.
    """
    before, after = hessian.column_curvature, hessian.column_curvature_at(ahead)
    l2 = objective.penalty.l2
    return float(np.max((before + l2) / np.maximum(after + l2, 1e-300)))
