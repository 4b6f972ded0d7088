"""Passes over rows, each written once against the row primitives of a `Layout`.

A pass reads the `n` rows `index[:n]`, or `first` to `first + n` when `index` is empty. An empty `weight`
means ones and an empty `offset` zeros. The caller supplies all scratch space.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from schuss.formulas.losses import SHARP, Formula, working_curvature
from schuss.formulas.primitives import exp, log, maximum, sqrt
from schuss.kernels import dense, sparse
from schuss.kernels.compiler import helper, kernel, once
from schuss.kernels.elementary import callable_in_kernels
from schuss.kernels.lanes import WIDTH

Array = Any
Kernel = Callable[..., Any]


class Layout(NamedTuple):
    """What a kernel is specialised for."""

    dtypes: tuple[str, ...]  # Of the dense array, or of data, indices and indptr.
    many: bool = False  # Several outputs.

    @property
    def rows(self) -> Any:
        return sparse if len(self.dtypes) > 1 else dense

    @property
    def products(self) -> tuple[Kernel, Kernel]:
        if self.many:
            return self.rows.product_of_many, self.rows.accumulate_many
        return self.rows.product, self.rows.accumulate


@helper
def _row(index: Array, first: int, n: int, i: int) -> int:
    """The row at position i. Past the end it is the last row, so that callers can look ahead."""
    return index[min(i, n - 1)] if len(index) else first + min(i, n - 1)


@helper
def _next_rows(index: Array, first: int, n: int, start: int, ids: Array) -> None:
    """`_row` for a run of positions. Slices keep Numba's test for a negative index out of the loops."""
    known, count = index[start:], min(len(ids), n - start)
    if len(index):
        for i in range(count):
            ids[i] = known[i]
    else:
        for i in range(count):
            ids[i] = first + start + i
    for i in range(count, len(ids)):
        ids[i] = ids[count - 1]


@helper
def _next_weights(weight: Array, n: int, start: int, u: Array) -> None:
    """Rows past the end weigh nothing."""
    known, count = weight[start:], min(len(u), n - start)
    for i in range(count):
        u[i] = known[i] if len(weight) else 1.0
    for i in range(count, len(u)):
        u[i] = 0.0


@helper
def _normalise(z: Array, peak: Array, mass: Array) -> None:
    """Turn scores into log probabilities along the class axis."""
    outputs, size = z.shape
    for i in range(size):
        peak[i], mass[i] = z[0, i], 0.0
    for c in range(1, outputs):
        for i in range(size):
            peak[i] = maximum(z[c, i], peak[i])
    for c in range(outputs):
        for i in range(size):
            z[c, i] -= peak[i]
            mass[i] += exp(z[c, i])
    for i in range(size):
        mass[i] = log(mass[i])
    for c in range(outputs):
        for i in range(size):
            z[c, i] -= mass[i]


@once
def loss_pass(layout: Layout, formula: Formula, normalised: bool, rounded: bool) -> Kernel:
    """Add the loss's gradient to `gradient`, and four totals per output to `sums`.

    They are the slope and the value, then, for a loss with a width, the sharp value and the squared slope.
    If `bends` is not empty, add each row's weighted working curvature to it instead of taking the gradient.
    If `table` is not empty, `coef` is zero, and the time for a product goes to the work of `moment_pass`.
    `y` is flat, with `columns` entries per row.
    """
    (product, accumulate), fetch_rest = layout.products, layout.rows.fetch_rest
    add_moments = layout.rows.add_moments
    formula, damped = callable_in_kernels(formula), callable_in_kernels(working_curvature)

    def loss_pass(
        X: Array, index: Array, first: int, y: Array, columns: int, weight: Array, offset: Array, coef: Array,
        intercept: Array, shape: float, width: float, gradient: Array, sums: Array, bends: Array, table: Array,
        ids: Array, scratch: Array,
    ) -> None:  # fmt: skip
        u, target, spare, z = scratch[0], scratch[1], scratch[2], scratch[3:]
        n, (outputs, size) = len(y) // columns, z.shape
        for start in range(0, n, size):
            count, next_y, next_bends = min(size, n - start), y[start * columns :], bends[start:]
            _next_rows(index, first, n, start, ids)
            _next_weights(weight, n, start, u)
            if len(table):
                add_moments(X, ids, size, u, table)
            else:
                product(X, ids, size, coef, z)
            for c in range(outputs):
                for i in range(size):
                    z[c, i] = intercept[c] if len(table) else z[c, i] + intercept[c]
                for i in range(count if len(offset) else 0):
                    z[c, i] += offset[start + i, c]
            if normalised:
                _normalise(z, target, spare)
            for c in range(outputs):
                if columns == 1:
                    for i in range(count):
                        target[i] = next_y[i] if outputs == 1 else next_y[i] == c
                else:
                    for i in range(count):
                        target[i] = next_y[i * columns + c]
                values = slopes = sharp_values = squares = 0.0
                for i in range(size):
                    value, slope, spare[i] = formula(target[i], z[c, i], shape, width)
                    # A row without weight may overflow, and must still count for nothing.
                    value, slope = (value, slope) if u[i] > 0 else (0.0, 0.0)
                    if rounded:
                        sharp_values += u[i] * formula(target[i], z[c, i], shape, SHARP)[0] if u[i] > 0 else 0.0
                        squares += u[i] * slope * slope
                    z[c, i], target[i] = u[i] * slope, value
                    values += u[i] * value
                    slopes += u[i] * slope
                sums[0, c] += slopes
                sums[1, c] += values
                sums[2, c] += sharp_values
                sums[3, c] += squares
                for i in range(count if len(bends) else 0):
                    bend = spare[i] if normalised else damped(target[i], z[c, i] / u[i], spare[i], rounded)
                    next_bends[i] += u[i] * bend if u[i] > 0 else 0.0
            if len(bends):
                fetch_rest(X, ids, size)
            else:
                accumulate(X, ids, size, z, gradient)

    return kernel(loss_pass, layout, formula.__name__, normalised, rounded)


@once
def score_pass(layout: Layout) -> Kernel:
    """out[i, c] = X[row i] · coef[c] + intercept[c], with `out` flat."""
    product, fetch_rest = layout.products[0], layout.rows.fetch_rest

    def score_pass(
        X: Array, index: Array, first: int, coef: Array, intercept: Array, out: Array, ids: Array, z: Array
    ) -> None:
        outputs, size = z.shape
        n = len(out) // outputs
        for start in range(0, n, size):
            count, next_out = min(size, n - start), out[start * outputs :]
            _next_rows(index, first, n, start, ids)
            fetch_rest(X, ids, size)
            product(X, ids, size, coef, z)
            if outputs == 1:
                for i in range(count):
                    next_out[i] = z[0, i] + intercept[0]
            else:
                for i in range(count):
                    row = next_out[i * outputs :]
                    for c in range(outputs):
                        row[c] = z[c, i] + intercept[c]

    return kernel(score_pass, layout)


@once
def moment_pass(layout: Layout) -> Kernel:
    """Fill `table` as `add_moments` describes."""
    add_moments = layout.rows.add_moments

    def moment_pass(
        X: Array, index: Array, first: int, n: int, weight: Array, table: Array, ids: Array, u: Array
    ) -> None:
        for start in range(0, n, len(u)):
            _next_rows(index, first, n, start, ids)
            _next_weights(weight, n, start, u)
            add_moments(X, ids, len(u), u, table)

    return kernel(moment_pass, layout)


@once
def distance_pass(layout: Layout) -> Kernel:
    distance, fetch = layout.rows.distance, layout.rows.fetch

    def distance_pass(X: Array, index: Array, first: int, centre: Array, precision: Array, out: Array) -> None:
        n = len(out)
        for i in range(n):
            fetch(X, _row(index, first, n, i + 8))
            out[i] = distance(X, _row(index, first, n, i), centre, precision)

    return kernel(distance_pass, layout)


@once
def spread_pass(layout: Layout, dtype: str) -> Kernel:
    """Write chosen columns, shifted, scaled and times the root of each row's weight, to the dense array `out`.

    The column after them, which is for the intercept, gets that root itself. If `gram` is not empty, `out` is
    only a tile, and its products are added to `gram`.
    """
    spread, fetch, add_products = layout.rows.spread, layout.rows.fetch, dense.add_products

    def spread_pass(
        X: Array, index: Array, first: int, n: int, weight: Array, columns: Array, shift: Array, scale: Array,
        out: Array, gram: Array,
    ) -> None:  # fmt: skip
        for start in range(0, n, len(out)):
            count = min(len(out), n - start)
            for i in range(count):
                fetch(X, _row(index, first, n, start + i + 16))
                root = sqrt(weight[start + i]) if len(weight) else 1.0
                spread(X, _row(index, first, n, start + i), columns, shift, scale, root, out, i)
                out[i, len(shift)] = root
            if summed:
                for top in range(0, len(gram), WIDTH):
                    for left in range(0, top + 1, WIDTH):
                        add_products(out, count, left, top, gram)
        for row in range(len(gram)):
            for column in range(row):
                gram[column, row] = gram[row, column]

    summed = dtype == "d"
    return kernel(spread_pass, layout, dtype)


@once
def sparse_gram_pass(layout: Layout) -> Kernel:
    """Add each pair of a row's chosen entries to one side of `gram` or the other, and half of each square.

    The last slot is a column of ones.
    """
    extent, fetch = sparse.extent, sparse.fetch

    def sparse_gram_pass(
        X: Array, index: Array, first: int, n: int, weight: Array, slots: Array, shift: Array, scale: Array,
        gram: Array, places: Array, values: Array,
    ) -> None:  # fmt: skip
        data, indices, _ = X
        for i in range(n):
            fetch(X, _row(index, first, n, i + 4))
            start, stop = extent(X, _row(index, first, n, i))
            found = 0
            for p in range(start, stop):
                places[found], values[found] = slots[indices[p]], data[p]
                found += places[found] < len(gram) - 1
            for a in range(found):
                values[a] = (values[a] - shift[places[a]]) * scale[places[a]]
            places[found], values[found] = len(gram) - 1, 1.0
            for a in range(found + 1):
                row, weighted = gram[places[a]], values[a] * (weight[i] if len(weight) else 1.0)
                row[places[a]] += 0.5 * weighted * values[a]
                for b in range(a):
                    row[places[b]] += weighted * values[b]

    return kernel(sparse_gram_pass, layout)


@once
def structure_pass(layout: Layout) -> Kernel:
    """Return the first row of a CSR matrix with a column out of range or repeated, or −1.

    `indptr` is already checked. `last_seen` has one zero per column.
    """
    extent = sparse.extent

    def structure_pass(X: Array, first: int, n: int, last_seen: Array) -> int:
        indices = X[1]
        for row in range(first, first + n):
            start, stop = extent(X, row)
            entries = indices[start:stop]
            falls = 0
            for p in range(len(entries) - 1):
                falls += entries[p] >= entries[p + 1]
            if falls or (len(entries) and entries[len(entries) - 1] >= len(last_seen)):
                for j in entries:
                    if j >= len(last_seen) or last_seen[j] == row + 1:
                        return row
                    last_seen[j] = row + 1
        return -1

    return kernel(structure_pass, layout)
