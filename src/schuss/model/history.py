"""The record of a descent."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from schuss.data import checks
from schuss.data.block import Floats, Indices
from schuss.engines.sums import on_host
from schuss.model.metrics import find_metric

if TYPE_CHECKING:
    from schuss.model.fitted import Model

_SCORES_AT_ONCE = 1 << 22


class Records(NamedTuple):
    step: Indices
    epoch: Floats
    seconds: Floats
    objective: Floats
    params: Floats  # (records, outputs, columns + 1)


@dataclass(frozen=True, repr=False)
class History:
    """Copies of the model along its descent, from step 0 to the last. Each array has one entry per record."""

    step: Indices
    epoch: Floats  # Passes over the rows so far.
    seconds: Floats
    objective: Floats  # On all training rows, penalty included.
    params: Floats
    model: "Model"

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"History({len(self)} records" + (f", steps {self.step[0]} to {self.step[-1]})" if len(self) else ")")

    @property
    def coef(self) -> Floats:
        """Each record has the shape of `coef_`."""
        return self.params[:, 0, :-1] if self.model.flat else self.params[:, :, :-1]

    @property
    def intercept(self) -> Floats:
        return self.params[:, 0, -1] if self.model.flat else self.params[:, :, -1]

    def score(self, X: Any, y: Any, metric: str = "loss", sample_weight: Any = None, offset: Any = None) -> Floats:
        """Replay `metric` on any data: "loss" (without the penalty), "mse", "rmse", "mae", "accuracy" or "brier"."""
        model, (records, outputs, width) = self.model, self.params.shape
        measure, X = find_metric(metric, model.settings.task), model.matrix(X)
        rows = X.shape[0]
        y, weight, shift = (
            model.targets(y, rows),
            checks.scoring_weights(sample_weight, rows),
            checks.offsets(offset, rows, outputs),
        )
        values, together = [], max(1, _SCORES_AT_ONCE // (rows * outputs))
        for first in range(0, records, together):  # Several records share one read of X.
            z = on_host(model.scores_with(X, self.params[first : first + together].reshape(-1, width)))
            for one in z.reshape(rows, -1, outputs).swapaxes(0, 1):
                values.append(measure.of(model, y, one if shift is None else one + shift, weight))
        return np.array(values)
