"""The coordinates of a step: the columns as given, or centred and scaled by their curvature."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from schuss.data.block import Floats
from schuss.data.moments import Moments
from schuss.engines import factorise, sampling, sums, sweeps
from schuss.engines.protocol import Engine
from schuss.engines.sweeps import View
from schuss.formulas.penalties import Penalty
from schuss.solvers.objective import Objective

_MOST_LOST = 100  # The factor by which a column's curvature may fall from one frame to the next.
_WORTH_ROTATING = 30  # A condition number.
_MOSTLY = 0.8001  # Below this share of non-zeros, a mean is at most twice the standard deviation.
_SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class Frame:
    """Arrays have one entry per coordinate, the intercept last. A step is −rate·precision·gradient."""

    view: View
    precision: Floats
    penalty: Penalty
    curvature: Floats  # The loss's own, along each coordinate.
    rows: Engine  # Weighted so that Σu·x·xᵀ times `per_weight` is the loss's Hessian.
    per_weight: float
    column_curvature: Floats | None = None  # Before any rotation. None for the columns as given.

    @cached_property
    def trace(self) -> float:
        """The mean curvature that one row meets along its own step."""
        return float(self.precision @ self.curvature)

    def inward(self, params: Floats) -> Floats:
        point = params.copy()
        point[:, -1] += params[:, :-1] @ self.view.centre
        if self.view.basis is not None:
            point[:, :-1] = np.linalg.solve(self.view.basis, params[:, :-1].T).T
        return point

    def outward(self, point: Floats) -> Floats:
        params = point.copy()
        if self.view.basis is not None:
            params[:, :-1] = point[:, :-1] @ self.view.basis.T
        params[:, -1] -= params[:, :-1] @ self.view.centre
        return params

    def gradient(self, gradient: Floats) -> Floats:
        """From a gradient in the user's parameters."""
        own = gradient.copy()
        own[:, :-1] -= gradient[:, -1:] * self.view.centre
        if self.view.basis is not None:
            own[:, :-1] = own[:, :-1] @ self.view.basis
        return own

    def steepest(self, iterations: int, tol: float) -> float:
        """The largest eigenvalue of the objective's Hessian in this frame, by power iteration."""
        scale, value = np.sqrt(self.precision), 0.0
        vector = 1 + np.random.default_rng(0).standard_normal((1, len(scale)))
        for _ in range(iterations):
            step = scale * vector / (np.linalg.norm(vector) or 1.0)
            product = self.rows.sum(sweeps.gram_product, self.outward(step)) * self.per_weight
            vector = scale * (self.gradient(product) + self.penalty.l2 * step)
            before, value = value, float(np.linalg.norm(vector))
            if value - before <= tol * value:
                break
        return value


def typical_loss(objective: Objective, values: Floats) -> float:
    """The mean loss of one output, kept off zero so that a perfect fit still has a scale."""
    return max(float(values.mean()), 1e-9 * float(objective.baseline.values.mean()), 1e-300)


def _first_bend(objective: Objective) -> float:
    """The mean curvature at the intercept-only model, without a pass over all rows."""
    loss, intercept = objective.loss, objective.baseline.intercept
    if loss.quadratic:
        return 1.0
    typical = typical_loss(objective, objective.baseline.values)
    if loss.task == "classification":
        shares = objective.target_mean
        if loss.kinked:
            return 0.5
        curvature = loss.terms(np.array([[0.0], [1.0]]) + 0 * intercept, np.array([intercept, intercept]))[2]
        return max(float(((1 - shares) * curvature[0] + shares * curvature[1]).max()), 1e-12)
    share = _SAMPLED_ROWS / objective.engine.shape.rows
    rows = objective.engine if share > 0.2 else sampling.drawn(objective.engine, share, 0)
    bent = rows.map(sweeps.bend_weighted, loss, objective.start(), typical)
    return (bent.sum(sums.target_moments).weight / objective.moments.weight) or 1 / typical


def as_given(objective: Objective, bend: float | None = None) -> Frame:
    """`bend` is the curvature to assume for every row."""
    moments, bend = objective.moments, 1.0 if bend is None else bend
    precision = np.ones(objective.size + 1)
    precision[-1] = objective.fit_intercept
    curvature = bend * np.append(moments.second_moment(False), 1.0)
    view = View(np.zeros(objective.size))
    return Frame(view, precision, objective.penalty, curvature, objective.engine, bend / moments.weight)


def bounding(objective: Objective) -> Frame:
    """The columns as given, with the most curvature that the loss can have, where it has a most."""
    most = objective.loss.max_curvature
    return as_given(objective, most if np.isfinite(most) else _first_bend(objective))


def first_frame(objective: Objective, tempering: float) -> Frame:
    bend = _first_bend(objective) / objective.moments.weight
    return _diagonal(objective, objective.engine, objective.moments, bend, None, tempering)


def frame_at(
    objective: Objective, params: Floats, values: Floats, last: Frame, tempering: float, too_flat: float
) -> Frame:
    """Follow the curvature at `params`: an outlying row stops mattering once its loss is flat.

    Columns are rotated if some direction has less than `too_flat` times the curvature of a single column.
    """
    rows, moments = objective.engine, objective.moments
    if not objective.loss.quadratic:
        rows = rows.map(sweeps.bend_weighted, objective.loss, params, typical_loss(objective, values))
        moments = rows.sum(sums.moments)
        if not (moments.weight > 0 and np.isfinite(moments.squares).all()):
            return last
    frame = _diagonal(objective, rows, moments, 1 / objective.moments.weight, last, tempering)
    return _rotated(objective, frame, moments, too_flat) if too_flat and not objective.has_l1 else frame


def idle_columns(objective: Objective) -> np.ndarray:
    """Constant columns, which add nothing to an intercept, and columns of zeros."""
    moments = objective.moments
    return (moments.squares == 0) & (objective.fit_intercept | (moments.mean == 0))  # type: ignore[no-any-return]


def _diagonal(
    objective: Objective,
    rows: Engine,
    moments: Moments,
    per_weight: float,
    last: Frame | None,
    tempering: float,
) -> Frame:
    """Only columns that are mostly non-zero are centred, so that sparse rows stay sparse.

    A rare column has little curvature, and so a long step, which rests on few rows. `tempering` is the power
    of its share of rows by which that step is shortened.
    """
    share = objective.moments.present / objective.moments.weight
    centre = np.where(share > _MOSTLY if objective.fit_intercept else False, moments.mean, 0.0)
    curvature = np.full(objective.size + 1, moments.weight * per_weight)
    curvature[:-1] *= np.square(moments.mean - centre) + moments.variance
    if last is not None and last.column_curvature is not None:
        np.maximum(curvature, last.column_curvature / _MOST_LOST, out=curvature)
    precision = np.append(share**tempering, objective.fit_intercept)
    precision[:-1][idle_columns(objective)] = 0.0
    precision /= curvature + objective.penalty.l2 + 1e-300
    return Frame(View(centre), precision, objective.penalty, curvature, rows, per_weight, curvature)


def _rotated(objective: Objective, frame: Frame, moments: Moments, too_flat: float) -> Frame:
    """Undo the columns' correlations, in a basis where L2 is still one strength per coordinate."""
    size, l2, live = objective.size, objective.penalty.l2[:-1], frame.precision[:-1] > 0
    centre = moments.mean * objective.fit_intercept
    own = frame.per_weight * moments.weight * moments.second_moment(objective.fit_intercept)
    floor = np.maximum(own, frame.curvature[:-1] / _MOST_LOST * (not objective.loss.quadratic))
    scale = np.where(live, 1 / np.sqrt(np.maximum(floor + l2, 1e-300)), 1.0)
    columns = sums.Columns(np.arange(size), centre, scale * live)
    hessian = frame.rows.sum(sums.gram, columns, passes=1 + size / 16)[:-1, :-1] * frame.per_weight
    hessian += np.diag((floor - own + l2) * scale * scale * live)
    values, vectors = factorise.eigh(hessian)
    kept = values > 1e-13 * size * values[-1]
    if not kept.any() or values[kept][0] > min(values[-1] / _WORTH_ROTATING, too_flat):
        return frame
    basis = scale[:, None] * vectors
    whitened = (basis[:, kept] / np.sqrt(values[kept])) * live[:, None]
    strengths = np.zeros(size + 1)
    strengths[:-1][kept], turn = factorise.eigh(whitened.T @ (l2[:, None] * whitened))
    basis[:, kept], strengths = whitened @ turn, np.clip(strengths, 0.0, 1.0)
    return replace(
        frame,
        view=View(centre, basis),
        precision=np.append(kept, frame.precision[-1]),
        penalty=Penalty(np.zeros(size + 1), strengths),
        curvature=np.append(kept - strengths[:-1], frame.curvature[-1]),
    )
