"""The largest safe learning rate, and the error that names it."""

import math

from schuss.engines import sweeps
from schuss.errors import DivergenceError
from schuss.formulas import rules
from schuss.solvers.objective import Objective, Point
from schuss.solvers.steered import SAGA, Steered
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic.steppers import Stepping

WILD = 1e12  # Times the first objective.


class Watch:
    """Raises if a numeric rate diverges. An automatic one is mended instead."""

    def __init__(self, solver: Steered, objective: Objective, stepping: Stepping, first: float) -> None:
        self.solver, self.objective, self.stepping, self.before = solver, objective, stepping, first
        self.first = max(first, float(objective.baseline.values.sum()), 1e-300)

    def check(self, point: Point, step: int, is_last: bool) -> None:
        if self.solver.automatic:
            return
        certain = not point.value < WILD * self.first
        if certain or (is_last and self._is_suspect(point.value)):
            rate = float(self.solver.learning_rate)
            safe = safe_rate(self.objective, self.stepping, isinstance(self.solver, SAGA))
            if certain or rate > safe:
                raise diverged(rate, safe, step, self.objective)
        self.before = point.value

    def _is_suspect(self, value: float) -> bool:
        """A loss with a bounded slope cannot run away, and may well be noisy at a rate above the safe one."""
        loss, stepping = self.objective.loss, self.stepping
        can_run_away = not (loss.rounded or loss.probabilistic or stepping.rule.adaptive)
        # On a parabola, a safe rate lowers the objective at every plain step on all rows.
        must_fall = loss.quadratic and stepping.is_plain and stepping.size >= self.objective.engine.shape.rows
        return (must_fall and value > self.before + 1e-9 * self.first) or value > self.first * (
            2 if can_run_away else 100
        )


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
