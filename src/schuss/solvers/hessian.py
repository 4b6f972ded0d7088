"""Estimates of the loss's Hessian from sums over a sample of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from schuss.data.block import Floats, Indices
from schuss.data.moments import Moments
from schuss.engines import sampling, sums
from schuss.engines.protocol import Engine, pass_cost
from schuss.engines.sampling import Importance
from schuss.engines.sums import Columns
from schuss.solvers.objective import Objective


class Plan(NamedTuple):
    """How much of the Hessian to measure."""

    rows: int
    head: Indices  # The columns whose products are measured. The others get only a diagonal entry.
    by_class: bool  # Softmax: measure every pair of classes, not a Kronecker product.
    dtype: str
    cost: float


@dataclass(frozen=True)
class Hessian:
    """classes ⊗ A, for columns centred on `centre`, which parts the intercept from the coefficients.

    A is `diagonal`, except among the `head` columns, where it is gram / (scale·scaleᵀ). With `by_class`,
    A is the whole Hessian, over the flattened parameters.
    """

    plan: Plan
    params: Floats  # Where it was measured.
    centre: Floats
    diagonal: Floats
    head: Indices
    scale: Floats
    gram: Floats
    classes: Floats
    source: Objective  # The stage whose rows it was drawn from.
    column_curvature: Floats  # The diagonal summed over the classes, to tell how stale the estimate is.
    remeasure: Callable[[Floats], Floats] | None  # From directions in `gram` to their curvature on all rows.

    def centred(self, gradient: Floats) -> Floats:
        """A gradient in centred coordinates, with one row per row of `classes`."""
        centred = gradient.copy()
        centred[:, :-1] -= gradient[:, -1:] * self.centre
        return centred.reshape(-1, len(self.diagonal))

    def centred_step(self, step: Floats) -> Floats:
        centred = step.copy()
        centred[:, -1] += step[:, :-1] @ self.centre
        return centred.reshape(-1, len(self.diagonal))

    def uncentred_step(self, centred: Floats) -> Floats:
        """The inverse of `centred_step`, in place."""
        step = centred.reshape(self.params.shape)
        step[:, -1] -= step[:, :-1] @ self.centre
        return step

    def spread(self, per_column: Floats) -> Floats:
        """A value per column, laid out like `diagonal`."""
        return np.tile(per_column, len(self.params)) if self.plan.by_class else per_column

    def times(self, centred: Floats) -> Floats:
        product = centred * self.diagonal
        product[:, self.head] = (centred[:, self.head] / self.scale) @ self.gram / self.scale
        return self.classes @ product if len(self.classes) > 1 else product


def weighted_by_curvature(objective: Objective, params: Floats) -> Engine:
    if objective.loss.quadratic:
        return objective.engine
    return objective.engine.map(sums.curvature_weighted, objective.loss, objective.widened(params))


def column_curvature(objective: Objective, moments: Moments, weight: float) -> Floats:
    """The Hessian's diagonal, intercept last, from curvature-weighted moments of rows of total `weight`."""
    return np.append(moments.second_moment(objective.fit_intercept), 1.0) * (moments.weight / weight)


def measure(
    objective: Objective, source: Objective, params: Floats, plan: Plan, importance: Importance, seed: int
) -> Hessian:
    """Estimate the Hessian of `objective` at `params` from the rows of `source`, which is it or a sample of it."""
    weight, partial = source.moments.weight, len(plan.head) < objective.size
    rows = sample = weighted_by_curvature(source, params)
    if len(plan.head) and plan.rows < 0.8 * rows.shape.rows:
        sample = rows.map(sampling.sample, plan.rows / rows.shape.rows, seed, importance)

    def moments_of(engine: Engine) -> Moments:
        return source.moments if engine is source.engine else objective.moments_of(engine)

    sampled = moments_of(sample)
    moments = moments_of(rows) if partial and sample is not rows else sampled
    diagonal = column_curvature(objective, moments, weight)
    centre = moments.mean * objective.fit_intercept
    if moments is not sampled:
        centre[plan.head] = sampled.mean[plan.head] * objective.fit_intercept
        diagonal[plan.head] = column_curvature(objective, sampled.of(plan.head), weight)[:-1]
    diagonal[-1] = diagonal[-1] or 1.0  # No row has any curvature left.

    classes = np.ones((1, 1))
    if objective.loss.normalised and not plan.by_class:
        classes = _class_curvature(sample.sum(sums.class_products, objective.widened(params)))
    size = diagonal[plan.head] + objective.penalty.l2[plan.head]
    unseen = diagonal[-1] * objective.moments.of(plan.head).second_moment(objective.fit_intercept)
    scale = 1 / np.sqrt(np.where(size > 1e-30 * unseen, size, unseen))
    columns = Columns(objective.used[plan.head], centre[plan.head], scale / np.sqrt(weight))

    def remeasure(basis: Floats) -> Floats:
        whole = rows if source.engine is objective.engine else weighted_by_curvature(objective, params)
        products = whole.sum(sums.gram, columns, "float64", basis, passes=4 + 0.1 * basis.shape[1])
        return products * (weight / objective.moments.weight)

    gram = np.empty((0, 0)) if plan.by_class else _gram(sample, columns, sampled.of(plan.head), plan)
    hessian = Hessian(
        plan, params, centre, diagonal, plan.head, scale, gram, classes, source, diagonal, remeasure
    )
    return _with_class_pairs(hessian, objective, sample, columns) if plan.by_class else hessian


def row_products_cost(columns: int, entries: float, dtype: str) -> tuple[float, float]:
    """Nanoseconds per row for a Gram matrix: by BLAS on dense rows, and by pairs of `entries` non-zeros."""
    return columns * (0.6 + columns * (0.006 if dtype == "float32" else 0.012)), entries * (4 + 0.6 * entries)


def _gram(sample: Engine, columns: Columns, moments: Moments, plan: Plan) -> Floats:
    size, shape = len(columns.index), sample.shape
    if not size:
        return np.empty((0, 0))
    dense, pairs = row_products_cost(size, moments.present.sum() / (moments.weight or 1.0), plan.dtype)
    per_pass = shape.rows / (pass_cost(shape) or 1.0)
    if not shape.sparse or dense < pairs:
        return sample.sum(sums.gram, columns, plan.dtype, passes=1 + dense * per_pass)
    # Columns with zeros are centred afterwards. That loses nothing, as their mean cannot dwarf their spread.
    shift = np.where(moments.present >= moments.weight * (1 - 1e-12), columns.shift, 0.0)
    gram = sample.sum(sums.half_sparse_gram, replace(columns, shift=shift), passes=1 + pairs * per_pass)
    remainder = (columns.shift - shift) * columns.scale * np.sqrt(moments.weight / 2)
    gram -= np.outer(remainder, remainder)
    return gram + gram.T


def _class_curvature(products: Floats) -> Floats:
    """The mean of diag(p) − p·pᵀ with trace 1. Its rows sum to zero, which gives the diagonal exactly."""
    np.fill_diagonal(products, 0)
    curvature = np.diag(products.sum(axis=1)) - products
    return curvature / (np.trace(curvature) or 1.0)  # type: ignore[no-any-return]


def _with_class_pairs(hessian: Hessian, objective: Objective, sample: Engine, columns: Columns) -> Hessian:
    """The full softmax Hessian. As in `_class_curvature`, the diagonal blocks follow from the others."""
    k, width, shape = objective.outputs, objective.size + 1, sample.shape
    passes = row_products_cost(k * width, 0, hessian.plan.dtype)[0] * shape.rows / (pass_cost(shape) or 1.0)
    params = objective.widened(hessian.params)
    gram = -sample.sum(
        sums.class_gram, columns, hessian.plan.dtype, params, objective.fit_intercept, passes=passes
    )
    blocks, classes = gram.reshape(k, width, k, width), np.arange(k)
    blocks[classes, :, classes, :] = 0
    blocks[classes, :, classes, :] = -blocks.sum(axis=2)
    unit = np.tile(np.append(hessian.scale, np.sqrt(hessian.source.moments.weight)), k)
    diagonal = np.diag(gram) / unit**2
    size = diagonal + np.tile(objective.penalty.l2, k)
    typical = np.tile(np.append(hessian.scale**-2, hessian.diagonal[-1]), k)
    scale = 1 / np.sqrt(np.where(size > 1e-30 * typical, size, typical))
    gram *= np.outer(scale / unit, scale / unit)
    return replace(
        hessian, diagonal=diagonal, head=np.arange(k * width), scale=scale, gram=gram, remeasure=None
    )
