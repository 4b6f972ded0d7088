"""The inverse of a Gram matrix, as accurate as a QR factorisation at the price of matrix products."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from schuss.data.block import Floats, Indices
from schuss.data.moments import Moments
from schuss.engines import factorise, sums
from schuss.engines.protocol import Engine
from schuss.engines.sums import Bend, Columns
from schuss.formulas.losses import LOSSES

_ONE_PASS_ENOUGH = 1e-6  # The reciprocal condition number down to which a Gram matrix keeps ten digits.
_SINGULAR = 1e-12  # Of the largest singular value.
_AS_WEIGHTED = Bend(LOSSES["squared_error"], np.empty((0, 0)))


class Whitening(NamedTuple):
    """For A = Σu·[x, 1]·[x, 1]ᵀ / Σu plus a ridge, root·rootᵀ is the inverse, or a generalised one."""

    root: Floats  # A row per column and one for the intercept, which is zero if there is none.
    null: Floats  # An orthonormal basis of the dependencies among the columns, in units of `scale`.
    scale: Floats
    condition: float  # About that of the centred and scaled columns, less their dependencies.


def gram_passes(width: int) -> float:
    """The cost of a Gram matrix, in gradient passes."""
    return 2 + 0.04 * width


def whiten(engine: Engine, index: Indices, moments: Moments, intercept: bool, ridge: Floats | float = 0.0) -> Whitening:
    """`moments` are those of the columns `index` under the engine's weights."""
    centre, size = moments.mean * intercept, moments.second_moment(intercept) + ridge
    scale = 1 / np.sqrt(np.where(size > 1e-300, size, 1.0))
    columns, ridge = Columns(index, centre, scale / np.sqrt(moments.weight)), scale * scale * ridge

    root, null, condition = np.empty((0, 0)), np.empty((len(index), 0)), 1.0
    if len(index):
        first = engine.sum(sums.gram, columns, passes=gram_passes(len(index)))[:-1, :-1] + np.diag(ridge)
        factor, failed = factorise.cholesky(first.copy())
        reciprocal = 0.0 if failed else lapack.dpocon(factor, 1.0, uplo="L")[0]
        if reciprocal > _ONE_PASS_ENOUGH:
            root, condition = lapack.dtrtri(factor, lower=1)[0].T, reciprocal**-0.5
        else:
            # Multiplying the rows by a rough inverse before squaring them recovers the digits that were lost.
            values, vectors = factorise.eigh(first)
            lengths = np.sqrt(np.maximum(values, 1e-12 * max(values[-1], 1.0)))
            basis, passes = vectors / lengths, 3 * gram_passes(len(index))
            second = engine.sum(sums.projected_gram, columns, _AS_WEIGHTED, basis, passes=passes)
            values, turn = factorise.eigh(second + basis.T @ (ridge[:, None] * basis))
            _, singular, right = factorise.svd((np.sqrt(np.maximum(values, 0)) * turn).T * lengths)
            directions = vectors @ right.T
            # A column far from zero was rounded relative to its size, not its spread.
            real = singular > _SINGULAR * singular[0] + 1e-15 * (np.abs(centre * scale) @ np.abs(directions))
            root, null = directions[:, real] / singular[real], directions[:, ~real]
            condition = singular[0] / singular[real].min() if real.any() else 1.0
    whole = np.zeros((len(index) + 1, root.shape[1] + intercept))
    whole[:-1, : root.shape[1]] = root * scale[:, None]
    if intercept:
        whole[-1] = -centre @ whole[:-1]
        whole[-1, -1] = 1
    return Whitening(whole, null, scale, float(condition))
