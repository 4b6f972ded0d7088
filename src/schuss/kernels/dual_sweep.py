"""One sweep of dual coordinate ascent, for a piecewise linear loss under an L2 penalty."""

from schuss.formulas.losses import SHARP, Formula
from schuss.kernels.compiler import kernel, once
from schuss.kernels.elementary import callable_in_kernels
from schuss.kernels.lanes import prefetch
from schuss.kernels.passes import Array, Kernel, Layout
from schuss.kernels.sweep_rows import later, primitives_of

_AHEAD = 16


@once
def dual_sweep(layout: Layout, formula: Formula) -> Kernel:
    """Visit the rows `ids`, whose positions are `order`. Write those near a kink to `kept`, and count them.

    A row of `table` holds the row's target, share of the weight and offset, then the slope and the height at
    zero of the line that stands in for its loss. The best new slope is that of the loss rounded off over
    the distance by which a slope of 1 moves the row's own score. `intercept` holds its value and its precision.
    """
    _, _, fetch, dot, add = primitives_of(layout)
    formula = callable_in_kernels(formula)

    def dual_sweep(
        X: Array, ids: Array, order: Array, table: Array, w: Array, intercept: Array, centre: Array,
        precision: Array, shape: float, near: float, kept: Array,
    ) -> int:  # fmt: skip
        count = 0
        for i in range(len(order)):
            fetch(X, ids, i)
            prefetch(table, later(order, i, _AHEAD) * table.shape[1])
            prefetch(table, later(order, i, _AHEAD) * table.shape[1] + 4)
            row = table[order[i]]
            y, share, old = row[0], row[1], row[3]
            score, length = dot(X, ids, i, w, 0, centre, precision)
            z, reach = score + intercept[0] + row[2], max(share * (length + intercept[1]), SHARP)
            value, slope, _ = formula(y, z + reach * old, shape, reach)
            if slope != old:
                row[3], row[4] = slope, value + slope * (0.5 * reach * slope - z - reach * old)
                add(X, ids[i], share * (old - slope), w, 0, centre, precision)
                intercept[0] += share * (old - slope) * intercept[1]
            kept[count] = order[i]
            below, above = formula(y, z - near, shape, SHARP)[1], formula(y, z + near, shape, SHARP)[1]
            count += abs(slope - old) + abs(above - below) > 1e-12
        return count

    return kernel(dual_sweep, layout, formula.__name__)
