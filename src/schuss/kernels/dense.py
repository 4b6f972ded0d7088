"""Row primitives for a C-ordered matrix.

Each takes `ids`, the numbers of the rows to work on. `count` is a multiple of four, because four rows
share each load of the coefficients. `ids` goes on past `count` with the rows that come next.
Coefficient rows are padded with zeros to whole vectors.
"""

from typing import Any

from schuss.kernels.compiler import helper
from schuss.kernels.lanes import WIDTH, load, prefetch, splat, store, total, where_nonzero

Array = Any


@helper
def _four_starts(ids: Array, i: int, d: int) -> tuple[int, int, int, int]:
    return ids[i] * d, ids[i + 1] * d, ids[i + 2] * d, ids[i + 3] * d


@helper
def product(X: Array, ids: Array, count: int, coef: Array, z: Array) -> None:
    """z[c, i] = X[ids[i]] · coef[c]"""
    d = X.shape[1]
    for i in range(0, count, 4):
        p0, p1, p2, p3 = _four_starts(ids, i, d)
        for c in range(z.shape[0]):
            s0 = s1 = s2 = s3 = splat(0.0)
            for j in range(0, d, WIDTH):
                w = load(coef, c * coef.shape[1] + j, WIDTH)
                s0 += w * load(X, p0 + j, d - j)
                s1 += w * load(X, p1 + j, d - j)
                s2 += w * load(X, p2 + j, d - j)
                s3 += w * load(X, p3 + j, d - j)
            z[c, i], z[c, i + 1], z[c, i + 2], z[c, i + 3] = total(s0), total(s1), total(s2), total(s3)


@helper
def accumulate(X: Array, ids: Array, count: int, r: Array, gradient: Array) -> None:
    """gradient[c] += Σᵢ r[c, i]·X[ids[i]], while the next rows are fetched from memory."""
    d = X.shape[1]
    for i in range(0, count, 4):
        p0, p1, p2, p3 = _four_starts(ids, i, d)
        n0, n1, n2, n3 = _four_starts(ids, count + i, d)
        for c in range(r.shape[0]):
            r0, r1, r2, r3 = splat(r[c, i]), splat(r[c, i + 1]), splat(r[c, i + 2]), splat(r[c, i + 3])
            for j in range(0, d, WIDTH):
                if c == 0:
                    prefetch(X, n0 + j)
                    prefetch(X, n1 + j)
                    prefetch(X, n2 + j)
                    prefetch(X, n3 + j)
                first = r0 * load(X, p0 + j, d - j) + r1 * load(X, p1 + j, d - j)
                second = r2 * load(X, p2 + j, d - j) + r3 * load(X, p3 + j, d - j)
                at = c * gradient.shape[1] + j
                store(gradient, at, WIDTH, load(gradient, at, WIDTH) + (first + second))


@helper
def add_moments(X: Array, ids: Array, count: int, u: Array, table: Array) -> None:
    """`table` holds a reference row r, then Σu·(x − r), Σu·(x − r)² and Σu where x ≠ 0."""
    d, stride = X.shape[1], table.shape[1]
    for i in range(0, count, 4):
        for j in range(0, d, WIDTH):
            reference = load(table, j, WIDTH)
            first = second = present = splat(0.0)
            for row in range(4):
                prefetch(X, ids[count + i + row] * d + j)
                x, weight = load(X, ids[i + row] * d + j, d - j), splat(u[i + row])
                weighted = weight * (x - reference)
                first += weighted
                second += weighted * (x - reference)
                present += where_nonzero(x, weight)
            store(table, stride + j, WIDTH, load(table, stride + j, WIDTH) + first)
            store(table, 2 * stride + j, WIDTH, load(table, 2 * stride + j, WIDTH) + second)
            store(table, 3 * stride + j, WIDTH, load(table, 3 * stride + j, WIDTH) + present)


@helper
def distance(X: Array, row: int, centre: Array, precision: Array) -> float:
    """Σⱼ precision[j]·(X[row, j] − centre[j])², less its value for a row of zeros."""
    d = X.shape[1]
    result = splat(0.0)
    for j in range(0, d, WIDTH):
        x, middle = load(X, row * d + j, d - j), load(centre, j, d - j)
        result += load(precision, j, d - j) * x * (x - middle - middle)
    return total(result)  # type: ignore[no-any-return]


@helper
def fetch(X: Array, row: int) -> None:
    """Start loading the head of a row; the processor follows a longer one by itself."""
    for j in range(0, min(X.shape[1] + WIDTH - 1, 32 * WIDTH), WIDTH):
        prefetch(X, row * X.shape[1] + j)


@helper
def spread(X: Array, row: int, columns: Array, shift: Array, scale: Array, root: float, out: Array) -> None:
    """out = root·(X[row, columns] − shift)·scale"""
    for slot in range(len(out)):
        out[slot] = (X[row, columns[slot]] - shift[slot]) * scale[slot] * root
