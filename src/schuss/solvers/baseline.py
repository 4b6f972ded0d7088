"""The best intercept-only model: where a descent starts, and what its gap is measured against."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from schuss.data.block import Floats
from schuss.engines import sums
from schuss.formulas.losses import SHARP, Loss

if TYPE_CHECKING:
    from schuss.solvers.objective import Objective


class Baseline(NamedTuple):
    intercept: Floats
    values: Floats  # The objective of each output.


def mean_score(loss: Loss, mean: Floats, fit_intercept: bool) -> Floats:
    """The intercept that predicts the mean target."""
    with np.errstate(divide="ignore"):
        score = loss.link.to_score(mean)
    intercept: Floats = np.where(np.isinf(score), 40 * np.sign(score), score) * fit_intercept
    return intercept - intercept.mean() if loss.normalised else intercept


def intercept_only(objective: "Objective", fit_intercept: bool) -> Baseline:
    loss, mean = replace(objective.loss, width=SHARP), objective.target_mean
    intercept = mean_score(loss, mean, fit_intercept)
    if (known := objective.known_totals(intercept)) is not None:
        return Baseline(intercept, known[:, -3] / objective.moments.weight)
    settled = not fit_intercept or (loss.fits_mean and not objective.has_offset)
    if settled and loss.task == "classification" and not objective.has_offset:
        return Baseline(intercept, _from_class_shares(loss, mean, intercept))

    def totals(intercept: Floats) -> Floats:
        return objective.engine.sum(sums.constant_loss_sums, loss, intercept) / objective.moments.weight

    if not settled:
        intercept = (_balance if loss.normalised else _bracket)(totals, intercept, mean)
    return Baseline(intercept, totals(intercept)[:, 1])


def _from_class_shares(loss: Loss, shares: Floats, intercept: Floats) -> Floats:
    """Every row of a class has the same loss, so no pass is needed."""
    values = loss.terms(np.array([[0.0], [1.0]]) + 0 * intercept, np.array([intercept, intercept]))[0]
    return (1 - shares) * values[0] + shares * values[1]  # type: ignore[no-any-return]


Totals = Callable[[Floats], Floats]  # From intercepts to one row of (slope, value, ...) per output.


def _balance(totals: Totals, intercept: Floats, shares: Floats) -> Floats:
    """Softmax with offsets: scale each class until its mean probability is its share."""
    for _ in range(500):
        change = np.log(shares / np.maximum(shares + totals(intercept)[:, 0], 1e-12 * shares))
        intercept = intercept + change - change.mean()
        if np.abs(change).max() < 1e-8:
            break
    return intercept


def _bracket(totals: Totals, intercept: Floats, mean: Floats) -> Floats:
    """Find where each output's slope changes sign. The slope may jump, so this keeps a bracket."""
    first = totals(intercept)
    downhill = -np.sign(first[:, 0])
    near, near_totals = intercept, first
    # A mean loss is a distance in the score's units for the kinked losses, and about 1 or more otherwise.
    step = np.minimum(np.abs(first[:, 1]), np.maximum(np.abs(intercept), 1.0)) + 1e-300
    for _ in range(200):
        far = near + downhill * step
        far_totals = totals(far)
        short = far_totals[:, 0] * downhill < 0
        if not short.any():
            break
        near, near_totals = np.where(short, far, near), np.where(short[:, None], far_totals, near_totals)
        step = np.where(short, 4 * step, step)
    for attempt in range(100):
        (near_slope, near_value), (far_slope, far_value) = near_totals[:, :2].T, far_totals[:, :2].T
        # By convexity, the minimum is no lower than where the tangents at both ends meet.
        with np.errstate(all="ignore"):
            meeting = (far_slope - (far_value - near_value) / (far - near)) / (far_slope - near_slope)
        meeting = np.clip(np.nan_to_num(meeting, nan=0.0), 0, 1)
        lowest = np.minimum(near_value, far_value)
        if (lowest - (near_value + near_slope * meeting * (far - near)) <= 1e-14 * np.abs(lowest)).all():
            break
        with np.errstate(all="ignore"):
            secant = np.clip(np.nan_to_num(near_slope / (near_slope - far_slope), nan=0.5), 1e-3, 1 - 1e-3)
        middle = near + (far - near) * (secant if attempt % 2 else meeting)
        middle_totals = totals(middle)
        short = middle_totals[:, 0] * downhill < 0
        near, near_totals = (
            np.where(short, middle, near),
            np.where(short[:, None], middle_totals, near_totals),
        )
        far, far_totals = np.where(short, far, middle), np.where(short[:, None], far_totals, middle_totals)
    return np.where(near_totals[:, 1] <= far_totals[:, 1], near, far)
