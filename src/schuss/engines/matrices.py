"""From the user's matrix to rows that kernels can read safely, with a copy only where its layout needs one."""

from typing import Any

import numpy as np

from schuss.data import checks
from schuss.data.block import Array, Block, Csr, Floats, Matrix
from schuss.engines import compiled, sums
from schuss.errors import InputError
from schuss.formulas.primitives import namespace
from schuss.threads import in_threads, thread_count

_TILE_ENTRIES = 1 << 15
_ENTRIES_PER_CALL = 1 << 22


def as_matrix(X: Any, threads: int) -> Matrix:
    """Values are not checked here: NaN and infinity show in the first sum over them, for nothing."""
    if isinstance(X, Csr):
        return X
    if checks.is_sparse(X):
        return _canonical(checks.compressed_rows(X), threads)
    if checks.is_on_device(X):
        return sums.operations(X).as_matrix(X)
    X = checks.numbers(X, "X")
    checks.check_shape(X.shape)
    return X if checks.is_ready(X) else _row_major(X, threads)


def _slices(rows: int, entries: int, threads: int) -> list[range]:
    count = 1 if entries < 8 * _TILE_ENTRIES else min(threads * (1 + entries // (threads * _ENTRIES_PER_CALL)), rows)
    return [range(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def _row_major(X: Any, threads: int) -> Floats:
    """Copying in tiles keeps a transposition in cache, which is several times faster than one big copy."""
    out = np.empty(X.shape, checks.float_type(X.dtype))
    tall, wide = max(_TILE_ENTRIES // X.shape[1], 128), _TILE_ENTRIES // 128

    def copy(rows: range) -> None:
        for top in range(rows.start, rows.stop, tall):
            for left in range(0, X.shape[1], wide):
                tile = slice(top, min(top + tall, rows.stop)), slice(left, left + wide)
                out[tile] = X[tile]

    list(in_threads(copy, _slices(len(X), X.size, threads), threads))
    return out


def _canonical(X: Csr, threads: int) -> Csr:
    """Refuse columns out of range, and add up repeated entries in a copy. Unsorted rows are fine as they are."""
    parts = _slices(X.shape[0], len(X.data) // 8, threads)
    if max(in_threads(lambda rows: compiled.first_irregular_row(X, rows), parts, threads)) < 0:
        return X
    if X.indices.max() >= X.shape[1]:
        entry = int(np.argmax(X.indices >= X.shape[1]))
        row, column = (
            np.searchsorted(X.indptr, entry, "right") - 1,
            X.indices.view(f"i{X.indices.itemsize}")[entry],
        )
        raise InputError(f"X is a damaged sparse matrix: row {row} has column {column}, outside 0 to {X.shape[1] - 1}.")
    from scipy.sparse import csr_array

    merged = csr_array((X.data.astype(np.float64), X.indices.astype(np.int64), X.indptr.astype(np.int64)), X.shape)
    merged.sum_duplicates()
    return checks.compressed_rows(merged)


def check_finite(block: Block) -> int:
    """Raise for the first NaN or infinity in the block's rows. It returns 0 so that an engine can sum it."""
    X = block.X
    for start in range(0, len(block), 4096):
        rows = block.rows[start : start + 4096]
        first, stop = int(rows[0]), int(rows[-1]) + 1
        values = X.data[X.indptr[first] : X.indptr[stop]] if isinstance(X, Csr) else sums.on_host(X[first:stop, :])
        if not np.isfinite(values).all():
            where = np.argwhere(~np.isfinite(values))[0]
            if isinstance(X, Csr):
                entry = int(X.indptr[first]) + where[0]
                row, column = np.searchsorted(X.indptr, entry, "right") - 1, X.indices[entry]
            else:
                row, column = first + where[0], where[1]
            raise checks.not_finite("X", values[tuple(where)], (block.key + start + row - first, column))
    return 0


def _column_major_scores(X: Floats, params: Floats) -> Floats:
    """A frame's columns lie as BLAS wants them. It may skip a zero coefficient, so those columns are checked apart."""
    with np.errstate(all="ignore"):
        z = X @ params[:, :-1].T
        z += params[:, -1] + sum(0 * X[:, j].sum() for j in np.flatnonzero(~params[:, :-1].any(axis=0)))
    return z


def checked_scores(X: Any, params: Floats, n_jobs: int | None) -> Array:
    """X·coef + intercept, of shape (rows, outputs). A dense layout that needs a copy gets it piece by piece."""
    piecewise = isinstance(X, np.ndarray) and X.ndim == 2 and X.size > _TILE_ENTRIES and X.dtype.kind in "fiub"
    threads = 1 if X.shape[0] < 64 else thread_count(n_jobs)
    if not piecewise:
        X = as_matrix(X, threads)
    rows = X.shape[0]
    if checks.is_on_device(X):
        z = sums.operations(X).scores(X, range(rows), params)
    elif piecewise and X.dtype == np.float64 and X.flags.f_contiguous and not X.flags.c_contiguous:
        z = _column_major_scores(X, params)
    else:
        z = np.empty((rows, len(params)))

        def score(part: range) -> None:
            if not piecewise or checks.is_ready(X):
                compiled.scores(X, part, params, z[part.start : part.stop])
                return
            size = max(2 * _TILE_ENTRIES // X.shape[1], 128)
            for top in range(part.start, part.stop, size):
                piece = slice(top, min(top + size, part.stop))
                compiled.scores(_row_major(X[piece], 1), range(piece.stop - top), params, z[piece])

        entries = 4 * len(X.data) if isinstance(X, Csr) else X.size
        list(in_threads(score, _slices(rows, entries * (1 + len(params) // 4) // 4, threads), threads))
    xp = namespace(z)
    if not xp.all(xp.isfinite(z)):
        check_finite(Block(X, range(rows), z))
        raise InputError("X holds values so large that a score overflows.")
    return z
