"""Primitives for sweeps, which take one row at a time, and the shuffle that orders the rows.

`w` has one row per output, padded to whole vectors. Dense rows are centred as they are read. Sparse rows
arrive centred, from `centring_pass`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from schuss.formulas.losses import SHARP, Formula
from schuss.formulas.primitives import exp, log, maximum
from schuss.kernels import dense, sparse
from schuss.kernels.compiler import helper, kernel, once
from schuss.kernels.elementary import callable_in_kernels
from schuss.kernels.lanes import WIDTH, load, prefetch, splat, store, total
from schuss.kernels.passes import Array, Kernel, Layout

_ONE, _TWO = np.uint64(1), np.uint64(2)
_AHEAD = 20  # Rows. A fetch from memory takes as long as several short steps.
_LONG_ROW = dense.HEAD


@helper
def _dense_extent(X: Array, row: int) -> tuple[Any, Any]:
    return np.uint64(0), np.uint64(X.shape[1])


@helper
def _dense_entry(X: Array, row: int, p: int) -> tuple[int, float]:
    return p, np.float64(X[row, p])


@helper
def later(ids: Array, i: int, steps: int) -> int:
    return ids[np.uint64(min(i + steps, len(ids) - 1))]  # type: ignore[no-any-return]


@helper
def _dense_fetch(X: Array, ids: Array, i: int) -> None:
    if X.shape[1] <= _LONG_ROW:
        dense.fetch(X, later(ids, i, _AHEAD))


@helper
def streams(X: Array, ids: Array, i: int) -> Any:
    """Where to fetch long rows: a quarter of each of the next four, which memory serves faster than one."""
    d = X.shape[1]
    quarter = WIDTH * ((d + 31) >> 5)
    return (
        later(ids, i, 4) * d,
        later(ids, i, 3) * d + quarter,
        later(ids, i, 2) * d + 2 * quarter,
        later(ids, i, 1) * d + 3 * quarter,
    )


@helper
def fetch_line(X: Array, places: Any) -> Any:
    """Fetch a line from the first of `streams`, which then goes to the back."""
    if X.shape[1] > _LONG_ROW:
        prefetch(X, places[0])
        return places[1], places[2], places[3], places[0] + WIDTH
    return places


@helper
def _dense_dot(X: Array, ids: Array, i: int, w: Array, c: int, centre: Array, precision: Array) -> Any:
    """The product of the centred row `ids[i]` with w[c], and its squared length under `precision`."""
    d, row, places = X.shape[1], ids[i], streams(X, ids, i)
    score = length = splat(0.0)
    for j in range(0, d, WIDTH):
        places = fetch_line(X, places)
        x = load(X, row * d + j, d - j) - load(centre, j, WIDTH)
        score += x * load(w, c * w.shape[1] + j, WIDTH)
        length += x * x * load(precision, j, WIDTH)
    return total(score), total(length)


@helper
def _dense_add(X: Array, row: int, amount: float, w: Array, c: int, centre: Array, precision: Array) -> None:
    """w[c] += amount·precision·(the centred row)"""
    d = X.shape[1]
    for j in range(0, d, WIDTH):
        x = (load(X, row * d + j, d - j) - load(centre, j, WIDTH)) * load(precision, j, WIDTH)
        at = c * w.shape[1] + j
        store(w, at, WIDTH, load(w, at, WIDTH) + splat(amount) * x)


@helper
def _sparse_entry(X: Array, row: int, p: int) -> tuple[int, float]:
    return X[1][p], np.float64(X[0][p])


@helper
def _sparse_fetch(X: Array, ids: Array, i: int) -> None:
    prefetch(X[2], later(ids, i, _AHEAD))
    row = later(ids, i, _AHEAD // 2)
    start, stop = np.int64(X[2][row]), np.int64(X[2][row + 1])
    for p in range(start, min(stop + WIDTH, start + _LONG_ROW), WIDTH):
        prefetch(X[0], min(p, stop - 1))
        prefetch(X[1], min(p, stop - 1))


@helper
def _sparse_dot(X: Array, ids: Array, i: int, w: Array, c: int, centre: Array, precision: Array) -> Any:
    data, indices, _ = X
    p, stop = sparse.extent(X, ids[i])
    own = w[c]
    even = odd = even_length = odd_length = 0.0
    while p + _ONE < stop:
        x, j, next_x, next_j = np.float64(data[p]), indices[p], np.float64(data[p + _ONE]), indices[p + _ONE]
        even += x * own[j]
        odd += next_x * own[next_j]
        even_length += x * x * precision[j]
        odd_length += next_x * next_x * precision[next_j]
        p += _TWO
    if p < stop:
        even += data[p] * own[indices[p]]
        even_length += np.float64(data[p]) * data[p] * precision[indices[p]]
    return even + odd, even_length + odd_length


@helper
def _sparse_add(X: Array, row: int, amount: float, w: Array, c: int, centre: Array, precision: Array) -> None:
    data, indices, _ = X
    start, stop = sparse.extent(X, row)
    own = w[c]
    for p in range(start, stop):
        own[indices[p]] += amount * data[p] * precision[indices[p]]


class RowPrimitives(NamedTuple):
    extent: Kernel
    entry: Kernel
    fetch: Kernel
    dot: Kernel
    add: Kernel


def primitives_of(layout: Layout) -> RowPrimitives:
    if layout.rows is sparse:
        return RowPrimitives(sparse.extent, _sparse_entry, _sparse_fetch, _sparse_dot, _sparse_add)
    return RowPrimitives(_dense_extent, _dense_entry, _dense_fetch, _dense_dot, _dense_add)


@helper
def fetch_target(order: Array, i: int, y: Array, weight: Array) -> None:
    at = later(order, i, _AHEAD)
    prefetch(y, at * y.shape[1])
    if len(weight):
        prefetch(weight, at)


@once
def row_terms(formula: Formula) -> Callable[..., Any]:
    """A helper for the loss's value, slope and curvature at output `c` of the row at position `at`."""
    formula = callable_in_kernels(formula)

    def terms(y: Array, at: int, c: int, outputs: int, score: float, shape: float) -> Any:
        target = y[at, c] if y.shape[1] == outputs else np.float64(y[at, 0] == c)
        return formula(target, score, shape, SHARP)

    return helper(terms)


@helper
def damping(reach: float, secant: float, value: float, squared_slope: float, curvature: float) -> float:
    """The divisor that keeps a row from moving its own score past the bottom of its loss.

    `reach` is how far a slope of 1 would move that score. The loss is never negative, which also limits
    a step along a straight stretch.
    """
    bend = maximum(secant * squared_slope / maximum(value, 1e-300), curvature)
    return maximum(reach * bend, 1.0)  # type: ignore[no-any-return]


@helper
def normalise(z: Array) -> None:
    """Turn one row's scores into log probabilities."""
    peak, mass = z[0], 0.0
    for c in range(len(z)):
        peak = maximum(z[c], peak)
    for c in range(len(z)):
        mass += exp(z[c] - peak)
    mass = log(mass)
    for c in range(len(z)):
        z[c] = (z[c] - peak) - mass


@once
def shuffle_pass() -> Kernel:
    """Fill `order` with a permutation: Fisher and Yates's, inside out, on a SplitMix64 stream."""
    step, first, second = (np.uint64(n) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))

    def shuffle_pass(order: Array, seed: int) -> None:
        state = np.uint64(seed)
        for i in range(len(order)):
            state += step
            bits = (state ^ (state >> np.uint64(30))) * first
            bits = (bits ^ (bits >> np.uint64(27))) * second
            share = np.int64(bits >> np.uint64(12)) * 2.0**-52
            j = np.uint64(np.int64(share * (i + 1)))
            order[i] = order[j]
            order[j] = i

    return kernel(shuffle_pass)


@once
def centring_pass(layout: Layout) -> Kernel:
    """Copy sparse rows with the `columns` centred, and so stored in every row. `slots` gives their places."""

    def centring_pass(
        X: Array, ids: Array, columns: Array, slots: Array, centre: Array, data: Array, indices: Array,
        indptr: Array,
    ) -> None:  # fmt: skip
        end, count = np.uint64(0), np.uint64(len(columns))
        for i in range(len(ids)):
            _sparse_fetch(X, ids, i)
            first = end
            for j in columns:
                data[end], indices[end] = -centre[j], j
                end += _ONE
            start, stop = sparse.extent(X, ids[i])
            for p in range(start, stop):
                column = X[1][p]
                slot = np.uint64(slots[column])
                is_other = np.uint64(slot == count)  # Arithmetic, since a branch here would be unpredictable.
                place = first + slot + is_other * (end - first - slot)
                data[place], indices[place] = X[0][p] - centre[column], column
                end += is_other
            indptr[i + 1] = end

    return kernel(centring_pass, layout)
