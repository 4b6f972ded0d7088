"""Pictures of a fit. Each takes an estimator or its `Model`, draws on `ax` or new axes, and returns them."""

from schuss.plot.curves import excess_loss, loss, metric
from schuss.plot.landscape import contours, surface
from schuss.plot.predictions import decision_boundary, fitted_line
from schuss.plot.search import coefficient_path, validation_curve

__all__ = [
    "coefficient_path", "contours", "decision_boundary", "excess_loss", "fitted_line", "loss", "metric",
    "surface", "validation_curve",
]  # fmt: skip
