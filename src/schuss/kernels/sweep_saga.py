"""SAGA's sweep.

On sparse rows a step touches only the row's columns. Each then gets the mean gradient and the penalty for
all the steps in which it is absent, on average (Pedregosa, Leblond and Lacoste-Julien, 2017).
"""

from schuss.formulas.losses import Formula
from schuss.formulas.penalties import soft_threshold
from schuss.kernels.compiler import helper, kernel, once
from schuss.kernels.elementary import callable_in_kernels
from schuss.kernels.lanes import prefetch
from schuss.kernels.passes import Array, Kernel, Layout
from schuss.kernels.sweep_rows import fetch_target, later, normalise, primitives_of, row_terms

# A column's factors: its rate, that rate over the chance that a drawn row has the column, and what the
# penalty then takes off and leaves.
PACE, CATCHING_UP, THRESHOLD, KEPT = range(4)

soft_threshold = callable_in_kernels(soft_threshold)


@once
def saga_pass(layout: Layout, formula: Formula, normalised: bool) -> Kernel:
    """One step per entry of `order`. `remembered` holds each row's last slopes, and `mean` their gradient.

    `weight` is each row's share of the objective, and `boost` one over its chance to be drawn. A sparse
    column's `factors` lie side by side; dense columns have a row of each.
    """
    extent, entry, fetch, dot, _ = primitives_of(layout)
    terms, is_dense = row_terms(formula), len(layout.dtypes) == 1

    @helper
    def factor(factors: Array, which: int, j: int) -> float:
        return factors[which, j] if is_dense else factors[j, which]  # type: ignore[no-any-return]

    def saga_pass(
        X: Array, ids: Array, order: Array, y: Array, weight: Array, offset: Array, boost: Array,
        remembered: Array, shape: float, w: Array, mean: Array, centre: Array, factors: Array, z: Array,
    ) -> None:  # fmt: skip
        outputs, last, intercept_pace = len(w), w.shape[1] - 1, factor(factors, PACE, -1)
        for i in range(len(order)):
            row, at, coming = ids[i], order[i], later(order, i, 16)
            fetch_target(order, i, y, weight)
            fetch(X, ids, i)
            prefetch(boost, coming)
            prefetch(remembered, coming * outputs)
            start, stop = extent(X, row)
            for p in range(start, start if is_dense else stop):
                prefetch(factors, 4 * entry(X, row, p)[0])
            for c in range(outputs):
                z[c] = dot(X, ids, i, w, c, centre, centre)[0] + w[c, last]
                z[c] += offset[at, c] if len(offset) else 0.0
            if normalised:
                normalise(z)
            for c in range(outputs):
                slope = terms(y, at, c, outputs, z[c], shape)[1]
                change = weight[at] * (slope - remembered[at, c])
                remembered[at, c], boosted = slope, change * boost[at]
                own, own_mean = w[c], mean[c]
                for p in range(start, stop):
                    j, x = entry(X, row, p)
                    x -= centre[j] if is_dense else 0.0
                    pace, catching_up = factor(factors, PACE, j), factor(factors, CATCHING_UP, j)
                    if is_dense or x != 0 or pace == catching_up:  # A stored zero counts as absent.
                        ahead = own[j] - pace * boosted * x - catching_up * own_mean[j]
                        own[j] = soft_threshold(ahead, factor(factors, THRESHOLD, j)) * factor(factors, KEPT, j)
                        own_mean[j] += change * x
                own[last] -= intercept_pace * (boosted + own_mean[last])
                own_mean[last] += change

    return kernel(saga_pass, layout, formula.__name__, normalised)
