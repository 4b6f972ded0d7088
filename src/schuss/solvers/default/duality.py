"""A bound on the excess objective that holds however fast curvature changes.

A Newton step on all rows predicts a slope for each row. If the loss really takes those slopes nearby, they
are a feasible dual point, and the predicted decrease is about the duality gap. A row that objects loses its
curvature, or, if its loss is about to vanish anyway, is dropped at the price of that loss. Then the step is
solved again.
"""

import math
from dataclasses import replace

from schuss.data.block import Floats
from schuss.engines import dual_rows
from schuss.engines.sampling import Importance
from schuss.solvers.default import hessian
from schuss.solvers.default.directions import Proposal
from schuss.solvers.default.hessian import Plan
from schuss.solvers.default.proximal import directions_for
from schuss.solvers.objective import Objective, Point

_ROUNDS = 6


def dual_bound(
    objective: Objective, point: Point, proposal: Proposal, plan: Plan, centre: Floats, wanted: float
) -> float:
    """Infinite if it is not found to be within `wanted`. `plan` covers all rows and columns."""
    loss, engine, params = objective.loss, objective.engine, objective.widened(point.params)
    steps = [objective.widened(proposal.step)]
    for _ in range(_ROUNDS):
        kept = replace(objective, engine=engine.map(dual_rows.relieved, loss, params, tuple(steps), False))
        curved = replace(objective, engine=engine.map(dual_rows.relieved, loss, params, tuple(steps), True))
        lower = kept.evaluate(point.params)
        estimate = hessian.measure(curved, curved, point.params, plan, Importance(), 0, centre)
        proposal = directions_for(estimate, curved).propose(kept, lower, careful=True)
        excess = max(point.value - lower.value, 0.0) + 2 * max(proposal.decrease, 0.0) * proposal.doubt
        if not excess <= wanted:
            break
        step = objective.widened(proposal.step)
        objecting, work = engine.sum(dual_rows.objections, loss, params, tuple(steps), step, passes=6)
        if not objecting:
            return excess + (_shifted_slack(point, -work / objective.moments.weight) if loss.kinked else 0.0)
        steps.append(step)
    return math.inf


def _shifted_slack(point: Point, growth: float) -> float:
    """The excess that makes (√slack + √excess)² cover the slack's growth at the new dual point."""
    return min(growth, growth**2 / (4 * point.slack or growth)) if growth > 0 else 0.0
