"""Row primitives for CSR, where `X` is (data, indices, indptr). They mirror those in dense.py.

With several outputs, coefficients lie as (columns, outputs) with the outputs padded to whole vectors.
"""

from typing import Any

import numpy as np

from schuss.kernels.compiler import helper
from schuss.kernels.lanes import WIDTH, add_to_four, gather, load, prefetch, scatter, splat, store

Array = Any
_CACHED_COLUMNS = 100_000  # A table of moments for more columns than this misses the cache.
_LEAD = 512  # Entries. Left to itself, the processor fetches rows in order too late.
# Unsigned positions spare Numba's test for a negative index.
_ONE, _TWO, _THREE, _FOUR = (np.uint64(n) for n in (1, 2, 3, 4))


@helper
def extent(X: Array, row: int) -> tuple[Any, Any]:
    return np.uint64(X[2][row]), np.uint64(X[2][row + 1])


@helper
def fetch(X: Array, row: int) -> None:
    """Start loading the head of a row; the processor follows a longer one by itself."""
    start = np.int64(X[2][row])
    for p in range(start, min(np.int64(X[2][row + 1]), start + 16 * WIDTH), 2 * WIDTH):
        prefetch(X[0], p)
        prefetch(X[0], p + WIDTH)
        prefetch(X[1], p)


@helper
def fetch_rest(X: Array, ids: Array, count: int) -> None:
    """A sparse product fetches all that comes next."""


@helper
def _lead(X: Array, ids: Array, count: int, i: int) -> Any:
    """How far from the entries of row `ids[i]` lie those to fetch meanwhile."""
    later = ids[i + count // 4]
    return _LEAD if later == ids[i] + count // 4 else np.int64(X[2][later]) - np.int64(X[2][ids[i]])


@helper
def _fetch_entry(X: Array, p: Any, lead: int) -> None:
    prefetch(X[0], np.int64(p) + lead)
    prefetch(X[1], np.int64(p) + lead)


@helper
def product(X: Array, ids: Array, count: int, coef: Array, z: Array) -> None:
    data, indices, _ = X
    for i in range(count):
        (p, stop), lead = extent(X, ids[i]), _lead(X, ids, count, i)
        even = odd = 0.0
        while p + _THREE < stop:
            _fetch_entry(X, p, lead)
            even += data[p] * coef[0, indices[p]] + data[p + _ONE] * coef[0, indices[p + _ONE]]
            odd += data[p + _TWO] * coef[0, indices[p + _TWO]] + data[p + _THREE] * coef[0, indices[p + _THREE]]
            p += _FOUR
        while p < stop:
            even += data[p] * coef[0, indices[p]]
            p += _ONE
        z[0, i] = even + odd


@helper
def accumulate(X: Array, ids: Array, count: int, r: Array, gradient: Array) -> None:
    data, indices, _ = X
    for i in range(count):
        slope = r[0, i]
        if slope == 0:
            continue
        p, stop = extent(X, ids[i])
        while p + _THREE < stop:
            for q in range(4):
                gradient[0, indices[p + np.uint64(q)]] += slope * data[p + np.uint64(q)]
            p += _FOUR
        while p < stop:
            gradient[0, indices[p]] += slope * data[p]
            p += _ONE


@helper
def product_of_many(X: Array, ids: Array, count: int, coef: Array, z: Array) -> None:
    data, indices, _ = X
    outputs, stride = z.shape[0], coef.shape[1]
    for i in range(count):
        (start, stop), lead = extent(X, ids[i]), _lead(X, ids, count, i)
        for c in range(0, outputs, WIDTH):
            scores = splat(0.0)
            for p in range(start, stop):
                _fetch_entry(X, p, lead)
                scores += splat(data[p]) * load(coef, np.int64(indices[p]) * stride + c, WIDTH)
            scatter(z, c * z.shape[1] + i, z.shape[1], outputs - c, scores)


@helper
def accumulate_many(X: Array, ids: Array, count: int, r: Array, gradient: Array) -> None:
    data, indices, _ = X
    outputs, stride = r.shape[0], gradient.shape[1]
    for i in range(count):
        start, stop = extent(X, ids[i])
        for c in range(0, outputs, WIDTH):
            slopes = gather(r, c * r.shape[1] + i, r.shape[1], outputs - c)
            for p in range(start, stop):
                at = np.int64(indices[p]) * stride + c
                store(gradient, at, WIDTH, load(gradient, at, WIDTH) + slopes * splat(data[p]))


@helper
def add_moments(X: Array, ids: Array, count: int, u: Array, table: Array) -> None:
    """As for dense rows, but `table` has one row per column of X and the sums leave out the zeros."""
    data, indices, _ = X
    for i in range(count):
        (start, stop), lead = extent(X, ids[i]), _lead(X, ids, count, i)
        if len(table) > _CACHED_COLUMNS:
            first, last = extent(X, ids[i + 2])
            for p in range(first, last):
                prefetch(table, 4 * np.int64(indices[p]))
        weight = u[i]
        for p in range(start, stop):
            _fetch_entry(X, p, lead)
            j, x = indices[p], data[p]
            if x != 0:
                deviation = x - table[j, 0]
                add_to_four(table, 4 * np.int64(j), (0.0, weight * deviation, weight * deviation * deviation, weight))


@helper
def distance(X: Array, row: int, centre: Array, precision: Array) -> float:
    data, indices, _ = X
    start, stop = extent(X, row)
    result = 0.0
    for p in range(start, stop):
        result += precision[indices[p]] * data[p] * (data[p] - 2 * centre[indices[p]])
    return result


@helper
def spread(X: Array, row: int, slots: Array, shift: Array, scale: Array, root: float, out: Array, i: int) -> None:
    """`slots` gives each column's place in `out`, or a number past its end."""
    data, indices, _ = X
    for slot in range(len(shift)):
        out[i, slot] = -shift[slot] * scale[slot] * root
    start, stop = extent(X, row)
    for p in range(start, stop):
        slot = slots[indices[p]]
        if slot < len(shift):
            out[i, slot] = (data[p] - shift[slot]) * scale[slot] * root
