"""The sweep's commonest case, plain steps on single rows with one output, with the waiting taken out.

Each step needs the score that the last step changed. A dense row is therefore scored before the last step is
added to the coefficients, and its product with that step's row makes up the difference: the iterates are
the same, but the vector work overlaps the loss's exponential. Sparse rows wait for memory instead, so each
coefficient lies beside its precision, and both are fetched a row ahead.
"""

from typing import Any

import numpy as np

from schuss.formulas.losses import Formula
from schuss.kernels import sparse
from schuss.kernels.compiler import helper, kernel, once
from schuss.kernels.lanes import WIDTH, load, prefetch, splat, store, total
from schuss.kernels.passes import Array, Kernel, Layout
from schuss.kernels.sweep import AVERAGED, LEFT, OWED, STEP, shrunk
from schuss.kernels.sweep_rows import (
    damping,
    fetch_line,
    fetch_target,
    later,
    primitives_of,
    row_terms,
    streams,
)

# Rows of a dense table. The last two hold the centred rows of the last two steps, times their precision.
# A sparse table has a row of pairs (coefficient, precision), and one for the entries of the last step.
W, PRECISION, CENTRE, RECENT = range(4)
_ONE, _TWO = np.uint64(1), np.uint64(2)


@helper
def _dense_score(X: Array, ids: Array, i: int, newer: float, older: float, table: Array) -> Any:
    """Add the step before last, and return the score and squared length of row `ids[i]`."""
    d, stride, row, places = X.shape[1], table.shape[1], ids[i], streams(X, ids, i)
    own, other = (RECENT + i % 2) * stride, (RECENT + 1 - i % 2) * stride
    score = cross = length = splat(0.0)
    for j in range(0, d, WIDTH):
        places = fetch_line(X, places)
        x = load(X, row * d + j, d - j) - load(table, CENTRE * stride + j, WIDTH)
        w = load(table, j, WIDTH) + splat(older) * load(table, own + j, WIDTH)
        scaled = x * load(table, PRECISION * stride + j, WIDTH)
        store(table, j, WIDTH, w)
        store(table, own + j, WIDTH, scaled)
        score += x * w
        cross += x * load(table, other + j, WIDTH)
        length += x * scaled
    return total(score) + newer * total(cross), total(length)


@helper
def _dense_finish(X: Array, row: int, i: int, newer: float, older: float, table: Array) -> None:
    """Add the steps that are still pending before step `i`."""
    for j in range(X.shape[1]):
        table[W, j] += older * table[RECENT + i % 2, j] + newer * table[RECENT + 1 - i % 2, j]


@helper
def _sparse_finish(X: Array, row: int, i: int, newer: float, older: float, table: Array) -> None:
    start, stop = sparse.extent(X, row)
    for p in range(start, stop if newer != 0 else start):
        table[0, _TWO * X[1][p]] += newer * table[1, p - start]


@helper
def _sparse_score(X: Array, ids: Array, i: int, newer: float, older: float, table: Array) -> Any:
    data, indices, _ = X
    if table.shape[1] > 1 << 17:  # Beyond the second-level cache.
        start, stop = sparse.extent(X, later(ids, i, 2))
        for p in range(start, stop):
            prefetch(table, 2 * np.int64(indices[p]))
    _sparse_finish(X, ids[max(i - 1, 0)], i, newer, older, table)
    start, stop = sparse.extent(X, ids[i])
    score = length = 0.0
    for p in range(start, stop):
        x, at = np.float64(data[p]), _TWO * indices[p]
        score += x * table[0, at]
        table[1, p - start] = scaled = x * table[0, at + _ONE]
        length += x * scaled
    return score, length


@once
def chain_pass(layout: Layout, formula: Formula) -> Kernel:
    """`sweep_pass` the DIRECT way. `intercept` also holds its precision. `summed` adds up iterates."""
    is_sparse = layout.rows is sparse
    score, finish = (_sparse_score, _sparse_finish) if is_sparse else (_dense_score, _dense_finish)
    fetch, terms = primitives_of(layout).fetch, row_terms(formula)

    def chain_pass(
        X: Array, ids: Array, order: Array, y: Array, weight: Array, offset: Array, rates: Array,
        counts: Any, numbers: Any, table: Array, intercept: Array, l1: Array, l2: Array, summed: Array,
        clock: Array,
    ) -> None:  # fmt: skip
        _, _, round_steps, average_from = counts
        shape, unit, caution, max_curvature, secant, _, _ = numbers
        b, b_precision, first = intercept[0], intercept[1], 0
        while first < len(order):
            stop = first + min(len(order) - first, int(clock[LEFT]))
            newer = older = owed = 0.0
            for i in range(first, stop):
                at = order[i]
                fetch_target(order, i, y, weight)
                fetch(X, ids, i)
                z, length = score(X, ids, i, newer, older, table)
                z += b + offset[at, 0] if len(offset) else b
                value, slope, curvature = terms(y, at, 0, 1, z, shape)
                pace = rates[i] * (unit * weight[at] if len(weight) else unit)
                reach = caution * pace * (length + b_precision)
                if reach * max_curvature > 1:
                    pace /= damping(reach, secant, value, slope * slope, curvature)
                older, newer = newer, -pace * slope
                b, owed = b + newer * b_precision, owed + rates[i]
            finish(X, ids[stop - 1], stop, newer, older, table)
            clock[STEP] += stop - first
            clock[LEFT] -= stop - first
            owed, first = owed + clock[OWED], stop
            clock[OWED] = owed
            if clock[LEFT] <= 0:
                clock[LEFT], clock[OWED] = round_steps, 0.0
                for j in range(len(l1) - 1):
                    if is_sparse:
                        table[0, 2 * j] = shrunk(table[0, 2 * j], owed * table[0, 2 * j + 1], l1[j], l2[j])
                    else:
                        table[W, j] = shrunk(table[W, j], owed * table[PRECISION, j], l1[j], l2[j])
                if clock[STEP] >= average_from:
                    clock[AVERAGED] += 1
                    summed[len(l1) - 1] += b
                    for j in range(len(l1) - 1):
                        summed[j] += table[0, 2 * j if is_sparse else j]
        intercept[0] = b

    return kernel(chain_pass, layout, formula.__name__)
