"""The stochastic sweep: steps on batches of rows, for every layout, loss and rule.

A step reaches the coefficients in one of three ways.

- DIRECT adds each row straight to them. The penalty is owed until the end of a round of steps.
- EAGER sums the batch's gradient, then takes every column through the rule and the penalty.
- LAZY is EAGER for the plain rule on sparse rows. It updates only the batch's columns, after making up
  exactly for the steps that they missed.
"""

from typing import Any

from schuss.formulas import rules
from schuss.formulas.losses import Formula
from schuss.formulas.penalties import soft_threshold
from schuss.formulas.primitives import exp, maximum
from schuss.kernels.compiler import helper, kernel, once
from schuss.kernels.elementary import callable_in_kernels
from schuss.kernels.passes import Array, Kernel, Layout
from schuss.kernels.sweep_rows import damping, fetch_target, normalise, primitives_of, row_terms

DIRECT, EAGER, LAZY = range(3)
POWERS = 8  # Terms of the series in `_caught_up`.
# Entries of `clock`: steps taken, steps left in the round, rate owed, iterates averaged, and Adam's powers.
STEP, LEFT, OWED, AVERAGED, BETA_POWER, MEMORY_POWER = range(6)
# Rows of `columns`, and planes of `memory`.
CENTRE, PRECISION, SCALE, L1, L2, ONES = range(6)
GRADIENT, VELOCITY, SQUARES, TOTAL = range(4)

moved, shrunk = callable_in_kernels(rules.moved), callable_in_kernels(rules.shrunk)
constants_at = callable_in_kernels(rules.constants_at)


@helper
def _caught_up(w: float, l1: float, l2: float, rates: Array, powers: Array, since: int, now: int) -> float:
    """`w` after the steps from `since` to `now`, in which it had no gradient but the penalty's.

    They multiply |w| + l1/l2 by Π(1 − rate·l2). The logarithm of that is a series in l2, whose coefficients
    Σrateᵏ/k are differences of rows of `powers`. Where it converges too slowly, w soon vanishes instead.
    """
    time = 0.0
    for k in range(POWERS - 1, -1, -1):
        time = time * l2 + (powers[now, k] - powers[since, k])
    square = l2 * l2
    if (powers[now, POWERS - 1] - powers[since, POWERS - 1]) * square * square * square * l2 <= 1e-12 * time:
        x = l2 * time
        rate = time * (1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24)))) if x < 1e-3 else (1 - exp(-x)) / l2
        return soft_threshold(w - rate * l2 * w, rate * l1)  # type: ignore[no-any-return]
    negligible = 1e-18 * abs(w)
    for step in range(since, now):
        w = soft_threshold(w - rates[step] * l2 * w, rates[step] * l1)
        if abs(w) <= negligible:
            return 0.0
    return w


@helper
def _catch_up(w: Array, columns: Array, rates: Array, powers: Array, seen: Array, j: int, now: int) -> None:
    if seen[j] < now:
        for c in range(len(w)):
            if w[c, j] != 0:
                w[c, j] = _caught_up(w[c, j], columns[L1, j], columns[L2, j], rates, powers, seen[j], now)
        seen[j] = now


@once
def sweep_pass(
    layout: Layout, formula: Formula, normalised: bool, many: bool, rule: rules.RuleFormula, way: int
) -> Kernel:
    """Take one step per entry of `rates`, each on the next `size` entries of `order`.

    `order` holds positions in `y`, and `ids` the same rows' numbers in `X`. The last entry of each row of
    `w` is the intercept. With `caution` above 0, no row may move its own score past the bottom of its loss.
    """
    extent, entry, fetch, dot, add = primitives_of(layout)
    terms, rule = row_terms(formula), callable_in_kernels(rule)
    direct, eager, lazy = way == DIRECT, way == EAGER, way == LAZY
    remembers = rule is not rules.plain

    @helper
    def update(w: Array, memory: Array, columns: Array, c: int, j: int, rate: float, constants: Any) -> None:
        gradient = columns[SCALE, j] * (memory[GRADIENT, c, j] + columns[L2, j] * w[c, j])
        direction, velocity, squares, gain = rule(gradient, memory[VELOCITY, c, j], memory[SQUARES, c, j], constants)
        w[c, j] = moved(w[c, j], direction, gain, rate, columns[SCALE, j], columns[L1, j])
        memory[GRADIENT, c, j] = 0.0
        if remembers:
            memory[VELOCITY, c, j], memory[SQUARES, c, j] = velocity, squares

    def sweep_pass(
        X: Array, ids: Array, order: Array, y: Array, weight: Array, offset: Array, rates: Array,
        counts: Any, numbers: Any, w: Array, columns: Array, memory: Array, clock: Array, slopes: Array,
        powers: Array, seen: Array,
    ) -> None:  # fmt: skip
        size, least, round_steps, average_from = counts
        shape, unit, caution, max_curvature, secant, beta, epsilon = numbers
        outputs, last = len(w) if many else 1, w.shape[1] - 1
        centre, precision = columns[CENTRE], columns[PRECISION]
        target, factors = (w, precision) if direct else (memory[GRADIENT], columns[ONES])
        left, owed = clock[LEFT], clock[OWED]
        for step in range(len(rates)):
            rate, first = rates[step], step * size
            count = min(size, len(order) - first)
            share = unit / max(count, least)
            for i in range(first, first + count):
                row, at, z = ids[i], order[i], slopes[i - first]
                fetch_target(order, i, y, weight)
                fetch(X, ids, i)
                if lazy:
                    start, stop = extent(X, row)
                    for p in range(start, stop):
                        _catch_up(w, columns, rates, powers, seen, entry(X, row, p)[0], step)
                length = 0.0
                for c in range(outputs):
                    score, length = dot(X, ids, i, w, c, centre, precision)
                    z[c] = score + (w[c, last] + offset[at, c] if len(offset) else w[c, last])
                if normalised:
                    normalise(z)
                u = share * weight[at] if len(weight) else share
                reach = caution * rate * u * (length + precision[last])
                if reach * max_curvature > 1:
                    values = squares = bend = 0.0
                    for c in range(outputs):
                        value, slope, curvature = terms(y, at, c, outputs, z[c], shape)
                        values, squares = values + value, squares + slope * slope
                        # An output that sits exactly on a kink has no slope, and must not stop the others.
                        bend = maximum(curvature if slope != 0 else 0.0, bend)
                    u /= damping(reach, secant, values, squares, bend)
                for c in range(outputs):
                    z[c] = terms(y, at, c, outputs, z[c], shape)[1] * (-rate * u if direct else u)
            for i in range(count):
                for c in range(outputs):
                    if slopes[i, c] != 0:
                        add(X, ids[first + i], slopes[i, c], target, c, centre, factors)
                        target[c, last] += slopes[i, c] * factors[last]
            if remembers:
                clock[BETA_POWER] *= beta if clock[BETA_POWER] > 1e-30 else 0.0
                clock[MEMORY_POWER] *= rules.ADAM_MEMORY if clock[MEMORY_POWER] > 1e-30 else 0.0
            constants = constants_at(beta, epsilon, clock[BETA_POWER], clock[MEMORY_POWER])
            if eager:
                for c in range(outputs):
                    for j in range(last + 1):
                        update(w, memory, columns, c, j, rate, constants)
            if lazy:
                for i in range(first, first + count):
                    start, stop = extent(X, ids[i])
                    for p in range(start, stop):
                        column = entry(X, ids[i], p)[0]
                        if seen[column] == step:
                            seen[column] = step + 1
                            for c in range(outputs):
                                update(w, memory, columns, c, column, rate, constants)
                for c in range(outputs):
                    update(w, memory, columns, c, last, rate, constants)
            left, owed = left - 1, owed + rate
            if lazy and (left <= 0 or step == len(rates) - 1):
                for j in range(last):
                    _catch_up(w, columns, rates, powers, seen, j, step + 1)
            if left <= 0:
                if direct:
                    for c in range(outputs):
                        for j in range(last):
                            w[c, j] = shrunk(w[c, j], owed * precision[j], columns[L1, j], columns[L2, j])
                if clock[STEP] + step + 1 >= average_from:
                    clock[AVERAGED] += 1
                    for c in range(outputs):
                        for j in range(last + 1):
                            memory[TOTAL, c, j] += w[c, j]
                left, owed = round_steps, 0.0
        clock[STEP], clock[LEFT], clock[OWED] = clock[STEP] + len(rates), left, owed

    return kernel(sweep_pass, layout, formula.__name__, normalised, many, rule.__name__, way)
