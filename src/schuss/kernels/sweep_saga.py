"""SAGA's sweep.

On sparse rows a step touches only the row's columns. Each then gets the mean gradient and the penalty for
all the steps in which it is absent, on average (Pedregosa, Leblond and Lacoste-Julien, 2017).
"""

from schuss.formulas import rules
from schuss.formulas.losses import Formula
from schuss.kernels.compiler import kernel, once
from schuss.kernels.elementary import callable_in_kernels
from schuss.kernels.lanes import prefetch
from schuss.kernels.passes import Array, Kernel, Layout
from schuss.kernels.sweep_rows import fetch_target, later, normalise, primitives_of, row_terms

shrunk = callable_in_kernels(rules.shrunk)


@once
def saga_pass(layout: Layout, formula: Formula, normalised: bool) -> Kernel:
    """One step per entry of `order`. `remembered` holds each row's last slopes, and `mean` their gradient.

    `weight` is each row's share of the objective, `boost` one over its chance to be drawn, and `rarity` one
    over the chance that a drawn row has the column.
    """
    extent, entry, fetch, dot, _ = primitives_of(layout)
    terms, is_dense = row_terms(formula), len(layout.dtypes) == 1

    def saga_pass(
        X: Array, ids: Array, order: Array, y: Array, weight: Array, offset: Array, boost: Array,
        remembered: Array, rates: Array, shape: float, w: Array, mean: Array, centre: Array, precision: Array,
        rarity: Array, l1: Array, l2: Array, z: Array,
    ) -> None:  # fmt: skip
        outputs, last = len(w), w.shape[1] - 1
        for i in range(len(order)):
            row, at, rate, coming = ids[i], order[i], rates[i], later(order, i, 16)
            fetch_target(order, i, y, weight)
            fetch(X, ids, i)
            prefetch(boost, coming)
            prefetch(remembered, coming * outputs)
            for c in range(outputs):
                z[c] = dot(X, ids, i, w, c, centre, precision)[0] + w[c, last]
                z[c] += offset[at, c] if len(offset) else 0.0
            if normalised:
                normalise(z)
            start, stop = extent(X, row)
            for c in range(outputs):
                slope = terms(y, at, c, outputs, z[c], shape)[1]
                change = weight[at] * (slope - remembered[at, c])
                remembered[at, c], boosted = slope, change * boost[at]
                own, own_mean = w[c], mean[c]
                for p in range(start, stop):
                    j, x = entry(X, row, p)
                    x -= centre[j] if is_dense else 0.0
                    # A zero that is stored must count as absent, as it does in `rarity`.
                    steps = 1.0 if is_dense else rarity[j] if x != 0 or rarity[j] == 1 else 0.0
                    pace = rate * precision[j]
                    ahead = own[j] - pace * (boosted * x + steps * own_mean[j])
                    own[j] = shrunk(ahead, pace * steps, l1[j], l2[j])
                    own_mean[j] += change * x
                own[last] -= rate * precision[last] * (boosted + own_mean[last])
                own_mean[last] += change

    return kernel(saga_pass, layout, formula.__name__, normalised)
