"""Solving with an estimated Hessian plus the L2 penalty."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import blas, lapack

from schuss.data.block import Floats
from schuss.engines import factorise
from schuss.engines.sampling import generator
from schuss.solvers.default.hessian import Hessian
from schuss.solvers.default.lowrank import woodbury
from schuss.solvers.default.score_space import correction
from schuss.solvers.objective import Objective

# The smallest eigenvalue, against a unit diagonal, that products in each precision still resolve.
_RESOLVED = {"float32": 1e-5, "float64": 1e-11}
UNRESOLVED = 1e6  # The doubt in a decrease, where flat directions were lost to rounding.
_CLASS_STEP = 1.4  # Class eigenvalues within this ratio share one factorisation.

Remeasure = Callable[[Floats], Floats | None]


class PrecisionError(Exception):
    """Single precision cannot resolve this Hessian."""


class Preconditioner:
    def __init__(self, hessian: Hessian, objective: Objective) -> None:
        self.hessian, self.objective, self.emphasis = hessian, objective, objective.emphasis
        self.l2 = hessian.spread(objective.penalty.l2)
        self.doubt = 1.0 if hessian.factors is None else hessian.factors.doubt
        self.rotation: Floats | None = None
        self.groups: list[tuple[slice | np.ndarray, Callable[[Floats], Floats]]] = []
        if len(hessian.classes) == 1:
            self._add_group(slice(None), 1.0)
            return
        k = len(hessian.classes)
        # Shifting all classes alike changes no probability, and no gradient points that way.
        strengths, self.rotation = np.linalg.eigh(hessian.classes + 1 / k**2)
        levels = np.round(np.log(np.maximum(strengths, 1e-12)) / np.log(_CLASS_STEP))
        for level in np.unique(levels):
            self._add_group(np.flatnonzero(levels == level), _CLASS_STEP**level)
        self.correction = correction(hessian, objective, (self.rotation * _CLASS_STEP**levels) @ self.rotation.T)

    def _remeasure(self, basis: Floats) -> Floats | None:
        """From here on the estimate rests on all rows, so all of them must be watched for drift."""
        if self.hessian.remeasure is None:
            self.doubt = UNRESOLVED
            return None
        products = self.hessian.remeasure(self.objective, basis)
        self.hessian = replace(self.hessian, rows=self.objective.engine)
        return products

    def _add_group(self, rows: slice | np.ndarray, strength: float) -> None:
        hessian = self.hessian
        total = strength * hessian.diagonal + self.l2
        inverse = 1 / np.where(total > 0, total, np.inf)
        coupled: slice | np.ndarray = hessian.head
        if hessian.factors is not None:
            coupled, solve_coupled = slice(-1), woodbury(hessian.factors, strength, total[:-1])
        elif len(hessian.head):
            solve_scaled = _head_solver(hessian, strength, self.l2[hessian.head], self._remeasure)
            coupled = slice(len(hessian.head)) if hessian.head[-1] == len(hessian.head) - 1 else hessian.head

            def solve_coupled(gradient: Floats) -> Floats:
                return solve_scaled(gradient * hessian.scale) * hessian.scale

        def solve(gradient: Floats) -> Floats:
            step = gradient * inverse
            if hessian.factors is not None or len(hessian.head):
                step[:, coupled] = solve_coupled(gradient[:, coupled])
            return step

        self.groups.append((rows, solve))

    def solve(self, gradient: Floats) -> Floats:
        """The step that would change the gradient by `gradient`."""
        centred = self.hessian.centred(gradient)
        if self.rotation is None:
            centred = self.groups[0][1](centred)
        else:
            extra = 0.0 if self.correction is None else self.correction(centred)
            centred = self.rotation.T @ centred
            for rows, solve in self.groups:
                centred[rows] = solve(centred[rows])
            centred = self.rotation @ centred + extra
        if self.emphasis is not None:
            centred /= self.emphasis[:, None]
        return self.hessian.uncentred_step(centred)


def _head_solver(hessian: Hessian, strength: float, l2: Floats, remeasure: Remeasure) -> Callable[[Floats], Floats]:
    """A function that solves, row by row, with strength·gram plus the penalty."""
    ridge = l2 * hessian.scale**2

    def matrix() -> Floats:
        result = hessian.gram * strength
        result.flat[:: len(ridge) + 1] += ridge
        if hessian.plan.by_class:
            _pin_common_shift(result, hessian)
        return result

    factor, failed = factorise.cholesky(matrix())
    floor = _RESOLVED[hessian.plan.dtype] * strength
    if not failed and (ridge.min() > floor or _is_resolved(factor, floor)):
        return lambda rows: _cholesky_solve(factor, rows)
    if hessian.plan.dtype == "float32":
        raise PrecisionError
    directions, curvatures = _resolved_spectrum(matrix(), hessian, strength, ridge, remeasure)
    return lambda rows: (rows @ directions / curvatures) @ directions.T


def _is_resolved(factor: Floats, floor: float) -> bool:
    """LAPACK's estimate of the smallest eigenvalue is too low by up to √size. Rounding also grows with that root."""
    if (estimate := lapack.dpocon(factor, 1.0, uplo="L")[0]) > floor or estimate * len(factor) ** 0.5 < floor:
        return bool(estimate > floor)
    vector = generator(0).standard_normal((1, len(factor)))
    for _ in range(6):
        vector = _cholesky_solve(factor, vector / np.linalg.norm(vector))
    return bool(1 / np.linalg.norm(vector) > floor * max(0.2 * len(factor) ** 0.5, 4))


def _cholesky_solve(factor: Floats, rows: Floats) -> Floats:
    if len(rows) == 1:  # The matrix routine would repack the whole factor for one vector.
        return blas.dtrsv(factor, blas.dtrsv(factor, rows[0], lower=1), lower=1, trans=1)[None]  # type: ignore[no-any-return]
    return lapack.dpotrs(factor, rows.T, lower=1)[0].T  # type: ignore[no-any-return]


def _pin_common_shift(matrix: Floats, hessian: Hessian) -> None:
    """Give curvature to shifting one column's coefficient in all classes alike, which the loss ignores."""
    k, width = hessian.params.shape
    # In the user's units the added term is a constant times 1·1ᵀ, so steps keep summing to zero.
    weights = hessian.scale.reshape(k, width)
    weights = weights / np.linalg.norm(weights, axis=0)
    columns = np.arange(width)
    matrix.reshape(k, width, k, width)[:, columns, :, columns] += np.einsum("aj,bj->jab", weights, weights)


def _resolved_spectrum(
    matrix: Floats, hessian: Hessian, strength: float, ridge: Floats, remeasure: Remeasure
) -> tuple[Floats, Floats]:
    """Eigenvectors and eigenvalues of a nearly singular matrix, less its true null space.

    A flat direction may be one that the sample missed, or that squaring the columns drowned in rounding.
    Multiplying all rows by it before squaring shows its real curvature.
    """
    curvatures, directions = factorise.eigh(matrix)
    flat = curvatures < 10 * _RESOLVED["float64"] * strength
    basis = directions[:, flat]
    if not flat.any() or (products := remeasure(basis)) is None:
        return directions, np.maximum(curvatures, 1e-13 * strength)
    measured, turn = factorise.eigh(strength * products + basis.T @ (ridge[:, None] * basis))
    basis = basis @ turn
    # A column far from zero was rounded relative to its size, not its spread.
    offsets = (hessian.centre[hessian.head] * hessian.scale) ** 2 * hessian.diagonal[-1]
    real = measured > strength * (1e-22 + 1e-25 * (offsets @ basis**2)) + 1e-15 * measured[-1]
    return np.hstack((directions[:, ~flat], basis[:, real])), np.append(curvatures[~flat], measured[real])
