"""One step per row of a stream, with column statistics that are updated as the rows arrive.

The rate is AdaGrad's, made free of units by each column's running size (Ross, Mineiro and Langford, 2013).
The penalty is that of all rows so far, as in FTRL-Proximal (McMahan and others, 2013), which gives exact
zeros. A step reads and writes only the row's non-zero columns, and nothing depends on where a chunk ends.
"""

from typing import Any

import numpy as np

from schuss.formulas.losses import Formula
from schuss.formulas.penalties import soft_threshold
from schuss.formulas.primitives import exp, log, maximum, minimum, sqrt
from schuss.kernels.compiler import helper, kernel, once
from schuss.kernels.elementary import callable_in_kernels
from schuss.kernels.passes import Array, Kernel, Layout
from schuss.kernels.sweep_rows import damping, normalise, primitives_of, row_terms

# A column's entries in `table`: the weight, mean and squared deviations of its non-zeros. Then, per output,
# its squared gradients and the penalty that it has paid. The last row of `table` is the intercept's.
PRESENT, MEAN, SQUARES, GRADIENTS, PAID = range(5)
# `totals`: weight and rows seen, the weight that a batch fit saw, and sums since then of weights, squared
# weights, squared row lengths and losses.
WEIGHT, ROWS, FITTED, STREAMED, SQUARED_WEIGHTS, LENGTHS, LOSS = range(7)
# `outputs`: sums of squared slopes and of squared residuals, the largest target, and the loss's shape.
SLOPES, RESIDUALS, LARGEST, SHAPE = range(4)
# `held`, for each column of the row in hand: its number, the value, its centre, its squares about that, their
# root mean, and one over the rate.
COLUMN, VALUE, CENTRE, SPREAD, SIZE, INERTIA, HELD = range(7)
CLASSES, IDENTITY, LOG = range(3)  # What a score stands for.

_YOUNG = 30  # Non-zeros. Before this many, a column's size may be far off.
_FLOOR = 0.03  # The share of a typical gradient that every non-zero counts for.
_SCORES = 2.0  # How far a logit or a logarithm is expected to move.
_BEYOND_THRESHOLD = 0.1786  # The share of normal residuals beyond Huber's 1.345 standard deviations.

soft_threshold = callable_in_kernels(soft_threshold)


@helper
def _spread(column: Array, weight: float, may_centre: bool) -> Any:
    """A column's centre and its squares about that. It is centred for as long as it has no zeros."""
    if may_centre and column[PRESENT] >= weight * (1 - 1e-9):
        return column[MEAN], column[SQUARES]
    return 0.0, column[SQUARES] + column[PRESENT] * column[MEAN] * column[MEAN]


@helper
def _admit(
    table: Array, params: Array, j: int, x: float, u: float, totals: Array, may_centre: bool, learns: bool
) -> None:
    """Add a non-zero to its column's statistics. A young coefficient shrinks if its column proves larger."""
    column, weight = table[j], totals[WEIGHT]
    before = _spread(column, weight - u, may_centre)[1] / maximum(column[PRESENT], 1e-300)
    old_mean, share = column[MEAN], u / (column[PRESENT] + u)
    column[MEAN] = old_mean + (x - old_mean) * share if column[PRESENT] else x
    column[SQUARES] += (x - old_mean) ** 2 * (column[PRESENT] * share)
    column[PRESENT] += u
    if learns and column[PRESENT] * weight < _YOUNG * totals[SQUARED_WEIGHTS] and not totals[FITTED]:
        centre, squares = _spread(column, weight, may_centre)
        if squares > before * column[PRESENT]:
            lost = 1 - sqrt(before * column[PRESENT] / squares)
            for c in range(len(params)):
                params[c, -1] += lost * params[c, j] * (old_mean if centre else 0.0)
                params[c, j] -= lost * params[c, j]


@helper
def _follow_target(own: Array, y: float, z: float, u: float, totals: Array, link: int, may_jump: bool) -> float:
    """Update one regression output's statistics. Returns the jump of a new intercept to the first target."""
    jump = 0.0
    if may_jump and link == IDENTITY and totals[ROWS] == 1:
        jump = y - z
    if may_jump and link == LOG and y > 0 and own[LARGEST] <= 0:
        jump = log(y * u / totals[WEIGHT]) - z
    own[LARGEST] = maximum(own[LARGEST], y)
    own[RESIDUALS] += u * (y - z - jump) ** 2
    return jump


@helper
def _follow_threshold(own: Array, residual: float, rows: float) -> None:
    """Huber's threshold, as a running quantile of the residuals' size."""
    if own[SHAPE] <= 1e-150:
        own[SHAPE] = maximum(abs(residual), 1e-150)
    own[SHAPE] *= exp(((abs(residual) > own[SHAPE]) - _BEYOND_THRESHOLD) * minimum(3 / sqrt(rows), 1.0))


@helper
def _hold(held: Array, i: int, j: int, x: float, centre: float, squares: float, present: float) -> float:
    """Returns the entry's share of the row's squared length, in units of its column's size."""
    held[i, COLUMN], held[i, VALUE], held[i, CENTRE] = j, x, centre
    held[i, SPREAD], held[i, SIZE] = squares, sqrt(squares / present)
    return (x - centre) ** 2 * present / squares if squares > 0 else 0.0


@helper
def _set_rates(held: Array, table: Array, c: int, pull: float, pace: float, typical: float, past: float) -> float:
    """Returns how far a slope of 1 would move the row's score.

    `typical` is the mean squared slope. `past` is how much of it to assume per unit of a column's squares.
    """
    reach = 0.0
    for i in range(len(held)):
        column, x, size = table[np.int64(held[i, COLUMN])], held[i, VALUE] - held[i, CENTRE], held[i, SIZE]
        column[GRADIENTS + 2 * c] += (pull * x) ** 2
        assumed = typical * (past * held[i, SPREAD] + size * size)
        held[i, INERTIA] = size * sqrt(column[GRADIENTS + 2 * c] + assumed) / pace
        reach += x * x / held[i, INERTIA] if held[i, INERTIA] > 0 else 0.0
    return reach


@helper
def _squared_scale(table: Array, j: int, weight: float, scale: Array, unscaled: bool) -> float:
    if j == len(table) - 1:
        return 0.0
    if unscaled or len(scale):
        return 1.0 if unscaled else scale[j] ** 2
    absent = 1 - table[j, PRESENT] / weight
    between = table[j, MEAN] ** 2 * absent if absent > 1e-9 else 0.0
    return table[j, SQUARES] / table[j, PRESENT] + between  # type: ignore[no-any-return]


@helper
def _move(own: Array, column: Array, held: Array, paid: int, pull: float, l1: float, l2: float) -> None:
    """Step one coefficient. The intercept makes up for the column's centre."""
    j, inertia = np.int64(held[COLUMN]), held[INERTIA]
    old = own[j]
    force = old * inertia + column[paid] - pull * (held[VALUE] - held[CENTRE])
    new = soft_threshold(force, l1) / (inertia + l2)
    column[paid], own[j] = force - new * inertia, new
    own[len(own) - 1] -= (new - old) * held[CENTRE]


@once
def online_pass(layout: Layout, formula: Formula, normalised: bool) -> Kernel:
    """The strengths in `options` are against the sum of losses if `summed`, else against their mean."""
    extent, entry = primitives_of(layout).extent, primitives_of(layout).entry
    terms = row_terms(formula)

    def online_pass(
        X: Array, first: int, stop: int, y: Array, weight: Array, offset: Array, options: Any, scale: Array,
        params: Array, table: Array, totals: Array, outputs: Array, z: Array, held: Array,
    ) -> None:  # fmt: skip
        l1, l2, link, summed, has_intercept, follows_threshold, unscaled, learns = options
        last, may_jump = len(table) - 1, has_intercept and learns and totals[FITTED] == 0
        secant = 0.0 if normalised else 1.0 if link == LOG else 0.5
        for row in range(first, stop):
            u = weight[row] if len(weight) else 1.0
            if u == 0:
                continue
            totals[WEIGHT], totals[ROWS], totals[STREAMED] = (
                totals[WEIGHT] + u,
                totals[ROWS] + 1,
                totals[STREAMED] + u,
            )
            totals[SQUARED_WEIGHTS] += u * u
            seen, unit = totals[WEIGHT], totals[WEIGHT] / totals[ROWS]
            start, end = extent(X, row)
            count, length = 0, 0.0
            for p in range(start, end):
                j, x = entry(X, row, p)
                if x != 0:
                    _admit(table, params, j, x, u, totals, has_intercept, learns)
                    centre, squares = _spread(table[j], seen, has_intercept)
                    length += _hold(held, count, j, x, centre, squares, table[j, PRESENT])
                    count += 1
            if has_intercept:
                length += _hold(held, count, last, 1.0, 0.0, seen, seen)
                count += 1
            totals[LENGTHS] += u * length
            for c in range(len(z)):
                z[c] = offset[row, c] if len(offset) else 0.0
                for i in range(count):
                    z[c] += held[i, VALUE] * params[c, np.int64(held[i, COLUMN])]
            if normalised:
                normalise(z)
            for c in range(len(z)):
                own, score = outputs[c], z[c]
                if link != CLASSES:
                    jump = _follow_target(own, y[row, c], score, u, totals, link, may_jump)
                    params[c, last], score = params[c, last] + jump, score + jump
                if link == LOG:  # One overflow would stop AdaGrad for good.
                    if own[LARGEST] <= 0:
                        continue
                    score = minimum(maximum(score, log(maximum(y[row, c], 1e-100)) - 5), log(own[LARGEST]) + 3)
                if follows_threshold:
                    _follow_threshold(own, y[row, c] - score, totals[ROWS])
                value, slope, curvature = terms(y, row, c, len(z), score, own[SHAPE])
                own[SLOPES], totals[LOSS] = own[SLOPES] + u * slope * slope, totals[LOSS] + u * value
                distance = own[RESIDUALS] if link == IDENTITY else _SCORES**2 * totals[STREAMED]
                pace = sqrt(distance / totals[LENGTHS])
                if not (learns and pace > 0 and own[SLOPES] > 0):
                    continue
                pull, past = slope * u / unit, (_FLOOR + totals[FITTED] / seen) / unit
                reach = _set_rates(held[:count], table, c, pull, pace, own[SLOPES] / totals[STREAMED], past)
                pull /= damping(reach * u / unit, secant, value, slope * slope, curvature)
                strength = (1.0 if summed else seen) / unit
                for i in range(count):
                    if held[i, INERTIA] > 0:
                        k = int(held[i, COLUMN])
                        square = _squared_scale(table, k, seen, scale, unscaled)
                        owed_l1, owed_l2 = strength * l1 * sqrt(square), strength * l2 * square
                        _move(params[c], table[k], held[i], PAID + 2 * c, pull, owed_l1, owed_l2)

    return kernel(online_pass, layout, formula.__name__, normalised)
