"""The largest safe learning rate, and the error that names it."""

import math

from schuss.engines import sweeps
from schuss.errors import DivergenceError
from schuss.formulas import rules
from schuss.solvers.objective import Objective
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic.steppers import Stepping


def safe_rate(objective: Objective, stepping: Stepping, one_row_memory: bool) -> float:
    """2/L, where L is the curvature that a batch can meet. SAGA, with its `one_row_memory`, needs 1/(3L)."""
    frame, size, rows = frames.bounding(objective), stepping.size, objective.engine.shape.rows
    steepest, beta = frame.steepest(300, 1e-7), stepping.momentum * stepping.rule.heavy
    if size >= rows:
        lookahead = 1 + 2 * beta * (stepping.rule.formula is rules.nesterov)
        return 2 * (1 + beta) / (lookahead * steepest)
    longest = max(frame.rows.sum(sweeps.longest_row, frame.view, frame.precision)) * frame.per_weight * rows
    steepest += (longest + float(objective.penalty.l2.max()) - steepest) / size
    return (1 / 3 if one_row_memory else 2 * (1 - beta)) / steepest


def diverged(rate: float, safe: float, step: int, objective: Objective) -> DivergenceError:
    unit = 10.0 ** (math.floor(math.log10(safe)) - 2) if 0 < safe < math.inf else 1.0
    shown = math.floor(safe / unit) * unit if math.isfinite(safe) else 0.0
    bounded = math.isfinite(objective.loss.max_curvature)
    return DivergenceError(
        f"The descent diverged by step {step:,} at learning_rate={rate:g}. The largest safe rate on these "
        f"columns is {'' if bounded else 'at most about '}{shown:.3g}. Lower the rate, scale the columns, "
        "or use learning_rate='auto'."
    )
