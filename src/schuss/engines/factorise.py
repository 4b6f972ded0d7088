"""Factorisations that do not hold up Ctrl-C. Large ones use NumPy's LAPACK, as SciPy's keeps the GIL."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from schuss.data.block import Floats
from schuss.threads import interruptibly

_QUICK = 1e10  # Entries times the shorter side, for a Cholesky factor in about 0.1 s.


def _is_slow(matrix: Floats, times_cholesky: float) -> bool:
    return bool(times_cholesky * matrix.size * min(matrix.shape) > _QUICK)


def cholesky(matrix: Floats) -> tuple[Floats, bool]:
    """The lower factor in Fortran order, and whether it failed. It may overwrite `matrix`, which is symmetric."""
    if not _is_slow(matrix, 1):
        factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
        return factor, bool(failed)
    try:
        return interruptibly(np.linalg.cholesky, matrix, upper=True).T, False
    except np.linalg.LinAlgError:
        return matrix, True


def _run(function: Any, times_cholesky: float, matrix: Floats, **options: Any) -> Any:
    slow = _is_slow(matrix, times_cholesky)
    return interruptibly(function, matrix, **options) if slow else function(matrix, **options)


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    return _run(np.linalg.eigh, 20, matrix)  # type: ignore[no-any-return]


def svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    return _run(np.linalg.svd, 50, matrix, full_matrices=False)  # type: ignore[no-any-return]


def squared(rows: Floats) -> Floats:
    """rows·rowsᵀ"""
    return _run(lambda matrix: matrix @ matrix.T, 2, rows)  # type: ignore[no-any-return]


def triangle(matrix: Floats) -> Floats:
    """The R of a QR factorisation."""
    return _run(np.linalg.qr, 6, matrix, mode="r")  # type: ignore[no-any-return]
