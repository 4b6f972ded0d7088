"""Measurements that never move a descent: the gap, the gradient's norm and the loss on held-out rows."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from schuss.data.block import Floats
from schuss.engines import sweeps
from schuss.errors import InputError
from schuss.solvers.auto import Auto
from schuss.solvers.objective import Objective, Point
from schuss.solvers.protocol import Controls
from schuss.solvers.steered import Steered


class Gauge:
    """The gap, against a lower bound on the optimum that the default solver finds."""

    def __init__(self, objective: Objective, tol: float, controls: Controls) -> None:
        self.objective, self.tol, self.controls = objective, tol, controls

    @cached_property
    def _optimum(self) -> tuple[Floats, float]:
        """Each output's objective at the default solver's answer, and the gap that is left there."""
        loss = self.objective.loss
        wanted = min(loss.default_tol, self.tol / (2 if loss.kinked or self.tol < 1e-9 else 20))
        controls = Controls(wanted, seed=self.controls.seed, threads=self.controls.threads)
        result = Auto().solve(self.objective, None, controls)
        return self.objective.evaluate(result.params).values, result.gap

    @cached_property
    def _spans(self) -> Floats:
        """One for the whole, or one per target, since a target in small units must be fitted as well."""
        objective, best = self.objective, self._optimum[0]
        if objective.outputs == 1 or objective.loss.task == "classification":
            return np.array([objective.span(best)])
        return np.array([objective.output(c).span(best[c : c + 1]) for c in range(objective.outputs)])

    def gap(self, values: Floats) -> float:
        best, left = self._optimum
        excess = values - best if len(self._spans) > 1 else (values - best).sum()
        return max(float((excess / self._spans).max()) + left, 0.0)

    def is_enough(self, gap: float) -> bool:
        """Where the optimum is not known to within `tol`, it is enough to match the default solver."""
        left = self._optimum[1]
        return gap <= self.tol + left * (left >= self.tol)


def without_gradient(objective: Objective, params: Floats) -> Point:
    """`objective.evaluate` in about half the time, where there is no L1 penalty."""
    values = objective.engine.sum(sweeps.loss_totals, objective.loss, params) / objective.moments.weight
    values += 0.5 * np.vecdot(params * objective.penalty.l2, params)
    return Point(params, float(values.sum()), np.empty((len(params), 0)), 0.0, 0.0, values)


def gradient_norm(objective: Objective, point: Point) -> float:
    """Under L1, that of the smallest subgradient."""
    return float(np.linalg.norm(objective.penalty.steepest(point.params, point.gradient)))


class Validation:
    """Holds rows out of `training`, and remembers the model that did best on them."""

    def __init__(self, objective: Objective, solver: Steered, seed: int) -> None:
        share, by_class = solver.validation_fraction, objective.loss.task == "classification"
        kept, self.rows = (objective.engine.map(sweeps.split, share, seed, by_class, held) for held in (False, True))
        if not (kept.shape.rows and self.rows.shape.rows):
            raise InputError(
                f"validation_fraction={share:g} of {objective.engine.shape.rows} rows with weight leaves "
                f"none to {'validate' if kept.shape.rows else 'train'} on."
            )
        self.training = replace(objective, engine=kept, moments=objective.moments_of(kept))
        self.patience, self.waited, self.lowest = solver.n_iter_no_change, 0, math.inf
        self.best: Point | None = None

    def is_exhausted(self, point: Point) -> bool:
        loss = float(self.rows.sum(sweeps.loss_totals, self.training.loss, point.params).sum())
        self.waited = 0 if loss < self.lowest * (1 - 1e-6) else self.waited + 1
        if loss < self.lowest:
            self.lowest, self.best = loss, point
        return self.waited >= self.patience
