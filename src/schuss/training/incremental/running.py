"""What `partial_fit` goes on from: running statistics of the columns, and each coefficient's memory."""

from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.data.moments import Moments
from schuss.errors import ModelFileError
from schuss.formulas.penalties import Penalty
from schuss.kernels import sweep_online as layout

Record = dict[str, Any]


def after_fit(moments: Moments, rows: int) -> Record:
    """The state that a batch fit leaves."""
    return {"rows": rows, "weight": float(moments.weight), "mean": moments.mean, "present": moments.present}


def checked(record: Record, name: str, shape: tuple[int, ...]) -> Floats:
    """Kernels check no bounds, and a record may come from a file."""
    array = record.get(name)
    if not (isinstance(array, np.ndarray) and array.dtype == np.float64 and array.shape == shape):
        raise ModelFileError(f"The model's state for partial_fit is damaged: bad {name}.")
    return array if array.flags.carray else array.copy()


class Running(NamedTuple):
    """kernels/sweep_online.py names the entries."""

    table: Floats
    totals: Floats
    outputs: Floats

    @classmethod
    def empty(cls, outputs: int, columns: int) -> "Running":
        return cls(*map(np.zeros, _shapes(outputs, columns)))

    @classmethod
    def read(cls, record: Record, outputs: int, columns: int) -> "Running":
        running = cls(*map(checked, [record] * 3, cls._fields, _shapes(outputs, columns)))
        if not (0 <= running.totals[layout.ROWS] < 2**53 and running.weight >= 0):
            raise ModelFileError("The model's state for partial_fit is damaged: bad weight or rows.")
        return running

    @classmethod
    def from_fit(cls, record: Record, outputs: int, spread: Floats) -> "Running":
        """From `after_fit`'s record and the model's standard deviations."""
        running, (weight, rows) = cls.empty(outputs, len(spread)), (record.get("weight"), record.get("rows"))
        if not (isinstance(weight, float) and isinstance(rows, int) and weight > 0 and rows > 0):
            raise ModelFileError("The model's state for partial_fit is damaged: bad weight or rows.")
        mean, present = (checked(record, name, spread.shape) for name in ("mean", "present"))
        own_mean = mean * (weight / np.where(present > 0, present, weight))
        zeros = np.where(present < weight * (1 - 1e-9), weight - present, 0.0)
        table = running.table[:-1]
        table[:, layout.PRESENT], table[:, layout.MEAN] = weight - zeros, np.where(zeros > 0, own_mean, mean)
        table[:, layout.SQUARES] = np.maximum(spread * spread * weight - zeros * mean * own_mean, 0.0)
        running.totals[[layout.WEIGHT, layout.FITTED, layout.ROWS]] = weight, weight, rows
        return running

    @property
    def weight(self) -> float:
        return float(self.totals[layout.WEIGHT])

    @property
    def rows(self) -> int:
        return int(self.totals[layout.ROWS])

    def moments(self) -> Moments:
        present, mean, squares = self.table[:-1, : layout.GRADIENTS].T
        share = present / (self.weight or 1.0)
        absent = np.where(share < 1 - 1e-9, 1 - share, 0.0)
        return Moments(self.weight, mean * share, squares + present * absent * mean * mean, present)

    def settle(self, params: Floats, penalty: Penalty) -> None:
        """Count the penalty on the rows so far as paid by `params`."""
        pull = penalty.l2 * params + penalty.l1 * np.sign(params)
        self.table[:, layout.PAID :: 2] = self.rows * pull.T


def _shapes(outputs: int, columns: int) -> list[tuple[int, ...]]:
    return [(columns + 1, layout.GRADIENTS + 2 * outputs), (layout.LOSS + 1,), (outputs, layout.SHAPE + 1)]
