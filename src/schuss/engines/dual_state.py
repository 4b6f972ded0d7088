"""The rows' dual variables for coordinate ascent, in memory."""

import numpy as np

from schuss.data.block import Block, Csr, Floats, Indices
from schuss.engines import compiled
from schuss.formulas.losses import Loss
from schuss.kernels.dual_sweep import dual_sweep
from schuss.kernels.lanes import WIDTH

_ENTRIES_PER_CALL = 1 << 23  # Ctrl-C waits for a kernel to return.
_INTERCEPT_SHARE = 0.1  # Of a typical row's squared length.


class DualState:
    """Coefficients are always −precision·Σ share·slope·x, for rows that are centred if they are dense."""

    def __init__(
        self, block: Block, loss: Loss, precision: Floats, mean: Floats, squares: Floats, intercept: bool
    ) -> None:
        """`precision` is 1/l2 per column, and `squares` the columns' mean squares about `mean`."""
        self.block, self.loss, self.width = block, loss, block.X.shape[1]
        self.table = np.zeros((len(block), 5))
        self.table[:, 0], self.table[:, 1] = block.y[:, 0], block.weights() / block.weights().sum()
        self.table[:, 2] = 0.0 if block.offset is None else block.offset[:, 0]
        self.w, self.centre, self.precision = np.zeros((3, self.width + WIDTH))
        self.precision[: self.width] = precision
        if intercept and not isinstance(block.X, Csr):
            self.centre[: self.width] = mean
        length = precision @ (squares + (mean - self.centre[: self.width]) ** 2)
        self.intercept = np.array([0.0, _INTERCEPT_SHARE * length * intercept])

    def sweep(self, order: Indices, near: float) -> Indices:
        """Update the rows at the positions `order`. Return those that moved or lie within `near` of a kink."""
        X, rows = self.block.X, self.block.rows
        ids = order + rows.start if isinstance(rows, range) else rows[order]
        kernel, kept, count = dual_sweep(compiled.layout_of(X), self.loss.formula), np.empty_like(order), 0
        size = max(_ENTRIES_PER_CALL * len(self.block) // max(self.block.shape.stored, 1), 1)
        state = self.table, self.w[None], self.intercept, self.centre, self.precision, self.loss.shape, near
        for start in range(0, len(order), size):
            cut = slice(start, start + size)
            count += kernel(compiled.storage(X), ids[cut], order[cut], *state, kept[count:])
        return kept[:count]

    def release_intercept(self) -> None:
        """The sweep tethers the intercept like a coefficient. Moving the tether to it lets it go free in time."""
        self.intercept[0] -= self.intercept[1] * self._imbalance()

    def _imbalance(self) -> float:
        return float(self.table[:, 1] @ self.table[:, 3])

    def params(self) -> Floats:
        return np.append(self.w[: self.width], self.intercept[0] - self.w @ self.centre)[None]

    def lower_bound(self, intercept_error: float) -> float:
        """The dual objective, less what an intercept that is off by `intercept_error` could take from it."""
        _, share, offset, slope, height = self.table.T
        penalty = 0.5 * self.w @ np.divide(self.w, self.precision, out=np.zeros_like(self.w), where=self.precision > 0)
        imbalance = self._imbalance() * bool(self.intercept[1])
        return float(
            share @ (height + slope * offset)
            - penalty
            + imbalance * self.intercept[0]
            - abs(imbalance) * intercept_error
        )
