"""Least squares and ridge in closed form, through a QR factorisation that is built block by block."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from schuss.data.block import Floats
from schuss.engines import factorise, sums
from schuss.engines.sums import Columns
from schuss.errors import InputError
from schuss.solvers.objective import Objective
from schuss.solvers.protocol import Controls, Progress, Result
from schuss.threads import interruptibly

MAX_FACTOR_ENTRIES = 10_000**2
_EPSILON = float(np.finfo(np.float64).eps)
_ALWAYS_REFINED = 100_000  # Entries of X. Above this, only an ill-conditioned answer is refined.


@dataclass(frozen=True)
class Exact:
    def solve(self, objective: Objective, start: Floats | None, controls: Controls) -> Result:
        if not objective.loss.quadratic or objective.has_l1:
            raise InputError(
                "solver='exact' solves only loss='squared_error' with l1_ratio=0. Use solver='auto', 'gd' or 'sgd'."
            )
        reduced = objective.reduced()
        if min(objective.engine.shape.rows, reduced.size) * reduced.size > MAX_FACTOR_ENTRIES:
            raise InputError(
                f"solver='exact' would factorise {reduced.size:,} columns, which takes more than "
                f"{MAX_FACTOR_ENTRIES:,} entries. Use solver='auto'."
            )
        controls.report(Progress(0, 0.0, objective.total(objective.baseline.values), objective.start))
        params = reduced.expand(least_squares(reduced) if reduced.size else reduced.start())
        controls.report(Progress(1, 1.0, objective.evaluate(params).value, lambda: params, 0.0, 1.0))
        return Result(params, 0.0, True, 1, "It was solved in closed form.")


def least_squares(objective: Objective) -> Floats:
    """Where the design is singular, the answer whose coefficients have the least norm in the user's units."""
    moments, size, shape = objective.moments, objective.size, objective.engine.shape
    centre, root = moments.mean * objective.fit_intercept, np.sqrt(moments.weight)
    # Powers of two scale without rounding.
    scale = 2.0 ** -np.round(np.log2(moments.second_moment(objective.fit_intercept) + objective.penalty.l2[:-1]) / 2)
    columns, intercept = Columns(objective.used, centre, scale), objective.baseline.intercept
    R = objective.engine.sum(sums.triangle, columns, intercept, passes=10 + 0.5 * size).R / root
    ridge = np.sqrt(objective.penalty.l2[:-1]) * scale
    rounding = _EPSILON * max(min(shape.rows, 100), size, np.abs(centre * scale).max())
    coef, correct, condition = _solve(R[:size, :size], R[:size, size:], ridge, scale, rounding)

    def with_intercept(coef: Floats, intercept: Floats) -> Floats:
        return np.column_stack((coef, intercept - coef @ centre))

    params = with_intercept(coef.T * scale, intercept)
    if correct is None or (shape.rows * size > _ALWAYS_REFINED and condition < 1e4):
        return params
    for _ in range(2):  # Corrected semi-normal equations, on residuals in extended precision.
        pull = objective.engine.sum(sums.residual_products, columns, objective.widened(params), passes=60)
        pull = (pull / moments.weight).astype(np.float64)
        gradient = pull[:, :-1] - params[:, :-1] * objective.penalty.l2[:-1] * scale
        params = params + with_intercept(correct(gradient.T).T * scale, pull[:, -1] * objective.fit_intercept)
    return params


def _solve(
    R: Floats, target: Floats, ridge: Floats, scale: Floats, rounding: float
) -> tuple[Floats, Callable[[Floats], Floats] | None, float]:
    """The scaled coefficients, a solver for the normal equations if they are regular, and the condition number."""
    size = len(ridge)
    if ridge.all() and len(R) < size:  # More columns than rows: never form a square of columns.
        U, singular, Vt = factorise.svd(R / ridge)
        return (
            Vt.T @ ((singular / (singular**2 + 1))[:, None] * (U.T @ target)) / ridge[:, None],
            None,
            np.inf,
        )
    if ridge.any():
        stacked = np.block([[R, target], [np.diag(ridge), np.zeros((size, target.shape[1]))]])
        both = factorise.triangle(stacked)
        R, target = both[:size, :size], both[:size, size:]
    if len(R) == size:
        reciprocal = linalg.lapack.dtrcon(R)[0]
        if reciprocal > 100 * rounding:
            return (
                linalg.solve_triangular(R, target),
                lambda b: linalg.cho_solve((R, False), b),
                1 / reciprocal,
            )
    U, singular, Vt = factorise.svd(R)
    rank = np.count_nonzero(singular > rounding * singular[0])
    known = (U[:, :rank].T @ target) / singular[:rank, None]
    if rank == size:
        return Vt.T @ known, None, np.inf
    # Rank is judged on scaled columns. The least norm is then the shortest w with Vt·(w / scale) = known.
    order = np.argsort(scale)  # Householder QR is accurate on rows of mixed sizes if the large come first.
    Q, T, pivots = interruptibly(linalg.qr, (Vt[:rank] / scale).T[order], mode="economic", pivoting=True)
    coef = np.empty((size, target.shape[1]))
    coef[order] = Q @ linalg.solve_triangular(T, known[pivots], trans="T")
    return coef / scale[:, None], None, np.inf
