"""Row primitives for a C-ordered matrix.

Each takes `ids`, the numbers of the rows to work on. `count` is a multiple of four, because four rows
share each load of the coefficients. `ids` goes on past `count` with the rows that come next: a product
fetches half of them and an accumulation the rest, so that memory is never idle.
Coefficient rows are padded with zeros to whole vectors, and several outputs to an even number.
"""

from typing import Any

from schuss.kernels.compiler import helper
from schuss.kernels.lanes import WIDTH, load, prefetch, repeat, splat, store, total, where_nonzero

Array = Any
HEAD = 32 * WIDTH  # The entries of a row that `fetch` covers.


@helper
def _four_starts(ids: Array, i: int, d: int) -> tuple[int, int, int, int]:
    return ids[i] * d, ids[i + 1] * d, ids[i + 2] * d, ids[i + 3] * d


@helper
def product(X: Array, ids: Array, count: int, coef: Array, z: Array) -> None:
    """z[0, i] = X[ids[i]] · coef[0]"""
    d = X.shape[1]
    for i in range(0, count, 4):
        p0, p1, p2, p3 = _four_starts(ids, i, d)
        n0, n1 = ids[count + i // 2] * d, ids[count + i // 2 + 1] * d
        s0 = s1 = s2 = s3 = splat(0.0)
        for j in range(0, d, WIDTH):
            prefetch(X, n0 + j)
            prefetch(X, n1 + j)
            w = load(coef, j, WIDTH)
            s0 += w * load(X, p0 + j, d - j)
            s1 += w * load(X, p1 + j, d - j)
            s2 += w * load(X, p2 + j, d - j)
            s3 += w * load(X, p3 + j, d - j)
        z[0, i], z[0, i + 1], z[0, i + 2], z[0, i + 3] = total(s0), total(s1), total(s2), total(s3)


@helper
def accumulate(X: Array, ids: Array, count: int, r: Array, gradient: Array) -> None:
    """gradient[0] += Σᵢ r[0, i]·X[ids[i]]"""
    d = X.shape[1]
    for i in range(0, count, 4):
        p0, p1, p2, p3 = _four_starts(ids, i, d)
        n0, n1 = ids[(3 * count + i) // 2] * d, ids[(3 * count + i) // 2 + 1] * d
        r0, r1, r2, r3 = splat(r[0, i]), splat(r[0, i + 1]), splat(r[0, i + 2]), splat(r[0, i + 3])
        for j in range(0, d, WIDTH):
            prefetch(X, n0 + j)
            prefetch(X, n1 + j)
            first = r0 * load(X, p0 + j, d - j) + r1 * load(X, p1 + j, d - j)
            second = r2 * load(X, p2 + j, d - j) + r3 * load(X, p3 + j, d - j)
            store(gradient, j, WIDTH, load(gradient, j, WIDTH) + (first + second))


@helper
def product_of_many(X: Array, ids: Array, count: int, coef: Array, z: Array) -> None:
    """Loads limit the speed here, so two outputs share each load of X."""
    d, stride = X.shape[1], coef.shape[1]
    for i in range(0, count, 4):
        p0, p1, p2, p3 = _four_starts(ids, i, d)
        for c in range(0, len(coef), 2):
            ahead = ids[count + i + min(c // 2, 3)] * d
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0.0)
            for j in range(0, d, WIDTH):
                prefetch(X, ahead + j)
                v, w = load(coef, c * stride + j, WIDTH), load(coef, (c + 1) * stride + j, WIDTH)
                x0, x1 = load(X, p0 + j, d - j), load(X, p1 + j, d - j)
                x2, x3 = load(X, p2 + j, d - j), load(X, p3 + j, d - j)
                s0, s1, s2, s3 = s0 + v * x0, s1 + v * x1, s2 + v * x2, s3 + v * x3
                t0, t1, t2, t3 = t0 + w * x0, t1 + w * x1, t2 + w * x2, t3 + w * x3
            last = min(c + 1, len(z) - 1)  # An odd output out is written over by its pair.
            z[last, i], z[last, i + 1], z[last, i + 2], z[last, i + 3] = (
                total(t0),
                total(t1),
                total(t2),
                total(t3),
            )
            z[c, i], z[c, i + 1], z[c, i + 2], z[c, i + 3] = total(s0), total(s1), total(s2), total(s3)


@helper
def accumulate_many(X: Array, ids: Array, count: int, r: Array, gradient: Array) -> None:
    d, stride = X.shape[1], gradient.shape[1]
    for i in range(0, count, 4):
        p0, p1, p2, p3 = _four_starts(ids, i, d)
        for c in range(0, len(gradient), 2):
            ahead, last = ids[count + i + max(3 - c // 2, 0)] * d, min(c + 1, len(r) - 1)
            r0, r1, r2, r3 = splat(r[c, i]), splat(r[c, i + 1]), splat(r[c, i + 2]), splat(r[c, i + 3])
            q0, q1, q2, q3 = (
                splat(r[last, i]),
                splat(r[last, i + 1]),
                splat(r[last, i + 2]),
                splat(r[last, i + 3]),
            )
            for j in range(0, d, WIDTH):
                prefetch(X, ahead + j)
                x0, x1 = load(X, p0 + j, d - j), load(X, p1 + j, d - j)
                x2, x3 = load(X, p2 + j, d - j), load(X, p3 + j, d - j)
                a, b = c * stride + j, (c + 1) * stride + j
                store(gradient, a, WIDTH, load(gradient, a, WIDTH) + r0 * x0 + r1 * x1 + r2 * x2 + r3 * x3)
                store(gradient, b, WIDTH, load(gradient, b, WIDTH) + q0 * x0 + q1 * x1 + q2 * x2 + q3 * x3)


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
    for j in range(0, min(X.shape[1] + WIDTH - 1, HEAD), WIDTH):
        prefetch(X, row * X.shape[1] + j)


@helper
def fetch_rest(X: Array, ids: Array, count: int) -> None:
    """For a pass without an accumulation: the next rows that the product does not fetch."""
    d = X.shape[1]
    for i in range(count + count // 2, 2 * count):
        for j in range(0, min(d, HEAD), WIDTH):
            prefetch(X, ids[i] * d + j)


@helper
def spread(X: Array, row: int, columns: Array, shift: Array, scale: Array, root: float, out: Array, i: int) -> None:
    """out[i] = root·(X[row, columns] − shift)·scale"""
    d = len(shift)
    if d == X.shape[1]:  # Columns are in order, so these are all of them.
        for j in range(0, d, WIDTH):
            centred = load(X, row * d + j, d - j) - load(shift, j, d - j)
            store(out, i * out.shape[1] + j, d - j, centred * load(scale, j, d - j) * splat(root))
    else:
        for slot in range(d):
            out[i, slot] = (X[row, columns[slot]] - shift[slot]) * scale[slot] * root


@helper
def add_products(tile: Array, count: int, left: int, top: int, gram: Array) -> None:
    """Add one 8 × 8 square of tile[:count]ᵀ·tile[:count] to `gram`. Both are padded to whole vectors."""
    d = len(gram)
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
    for start in range(0, count * d, d):
        x, at = load(tile, start + left, WIDTH), start + top
        s0, s1 = s0 + x * repeat(tile, at), s1 + x * repeat(tile, at + 1)
        s2, s3 = s2 + x * repeat(tile, at + 2), s3 + x * repeat(tile, at + 3)
        s4, s5 = s4 + x * repeat(tile, at + 4), s5 + x * repeat(tile, at + 5)
        s6, s7 = s6 + x * repeat(tile, at + 6), s7 + x * repeat(tile, at + 7)
    at = top * d + left
    for products in (s0, s1, s2, s3, s4, s5, s6, s7):
        store(gram, at, WIDTH, load(gram, at, WIDTH) + products)
        at += d
