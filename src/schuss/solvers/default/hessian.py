"""Estimates of the loss's Hessian from sums over a sample of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from schuss.data.block import Floats, Indices
from schuss.data.moments import Moments
from schuss.engines import sampling, sums
from schuss.engines.compiled import NARROW
from schuss.engines.local import LocalEngine
from schuss.engines.protocol import Engine, pass_cost
from schuss.engines.sampling import Importance
from schuss.engines.sums import Bend, Columns
from schuss.formulas.links import LOGIT, MULTINOMIAL
from schuss.solvers.default import lowrank
from schuss.solvers.objective import Objective

_ROWS_FOR_CLASSES = 2000


class Plan(NamedTuple):
    """How much of the Hessian to measure."""

    rows: int
    head: Indices  # The columns whose products are measured. The others get only a diagonal entry.
    by_class: bool  # Softmax: measure every pair of classes, not a Kronecker product.
    dtype: str
    cost: float
    rank: int = 0  # Without a head: how many factors to add to the diagonal.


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
    rows: Engine  # The sample that it was measured on.
    weight: float  # What the sample's weights add up to, on average.
    width: float  # Of the loss's kinks at the time.
    # These two tell how stale the estimate is: the diagonal summed over the classes, and the same elsewhere.
    column_curvature: Floats
    column_curvature_at: Callable[[Floats], Floats]
    remeasure: Callable[[Objective, Floats], Floats] | None  # The curvature of directions in `gram`, on all rows.
    factors: lowrank.Factors | None = None  # Added to A.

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
        step = centred.reshape(-1, self.params.shape[1])
        step[:, -1] -= step[:, :-1] @ self.centre
        return step

    def spread(self, per_column: Floats) -> Floats:
        """A value per column, laid out like `diagonal`."""
        return np.tile(per_column, len(self.params)) if self.plan.by_class else per_column

    def column_product(self, centred: Floats) -> Floats:
        """Each row times A."""
        product = centred * self.diagonal
        product[:, self.head] = (centred[:, self.head] / self.scale) @ self.gram / self.scale
        if self.factors is not None:
            product[:, :-1] += self.factors.times(centred[:, :-1])
        return product

    def times(self, centred: Floats) -> Floats:
        product = self.column_product(centred)
        return self.classes @ product if len(self.classes) > 1 else product


def measure(
    objective: Objective,
    source: Objective,
    params: Floats,
    plan: Plan,
    importance: Importance,
    seed: int,
    guess: Floats,
) -> Hessian:
    """Estimate the Hessian of `objective` at `params` from the rows of `source`, which is it or a sample of it.

    `guess` is roughly the centre.
    """
    bend, weight, head = Bend(objective.loss, objective.widened(params)), source.moments.weight, plan.head
    partial = len(head) < objective.size
    exact_diagonal = partial and source.engine.shape.sparse
    rows, level = source.engine.shape.rows, not params[:, :-1].any() and not objective.has_offset
    sample = source.engine
    if plan.rows < 0.8 * rows and (len(head) or not exact_diagonal):
        favoured = Importance() if exact_diagonal else replace(importance, bend=None if level else bend)
        sample = sampling.drawn(sample, plan.rows / rows, seed, favoured)
    diagonal_rows = source.engine if exact_diagonal else sample

    def curvature_at(params: Floats) -> tuple[Floats, Floats]:
        moments = objective.moments_of(diagonal_rows, Bend(objective.loss, objective.widened(params)))
        return _centre_and_diagonal(objective, moments, moments.weight / weight)

    if not partial:
        centre, diagonal = np.zeros(objective.size), np.zeros(objective.size + 1)
    elif not plan.rank and (objective.loss.quadratic or (level and objective.loss.link in (LOGIT, MULTINOMIAL))):
        # Every row has the same curvature, so the columns' own statistics serve.
        mean = objective.loss.terms(np.zeros((1, len(params))), params[:, -1:].T)[2]
        centre, diagonal = _centre_and_diagonal(
            objective, objective.moments, float(mean[0, 0] if objective.loss.quadratic else mean.sum())
        )
    else:
        centre, diagonal = curvature_at(params)
    gram, scale = np.empty((0, 0)), np.empty(0)
    spread = objective.moments.of(head).second_moment(objective.fit_intercept)
    if len(head):
        gram, centre[head], total = _centred_gram(objective, sample, bend, plan, guess[head], 1 / np.sqrt(spread))
        measured = gram.diagonal() * (spread / weight)
        # Where the whole diagonal is known, it makes up for outlying rows that the sample missed.
        missed = np.maximum(diagonal[head] - 2 * measured, 0.0)
        diagonal[head], diagonal[-1] = measured + missed, diagonal[-1] or total / weight
        scale = _unit_scale(diagonal[head] + objective.penalty.l2[head], (diagonal[-1] or 1.0) * spread)
        factor = scale * np.sqrt(spread / weight)
        gram *= factor
        gram *= factor[:, None]
        gram.flat[:: len(head) + 1] += missed * scale * scale
    diagonal[-1] = diagonal[-1] or 1.0  # No row has any curvature left.
    classes = np.ones((1, 1))
    if objective.loss.normalised and not plan.by_class:
        products = sample.sum(sums.class_products, bend.params, _ROWS_FOR_CLASSES, passes=0)
        classes = class_curvature_blocks(np.array(products), len(params))
        classes /= np.trace(classes) or 1.0
    columns = Columns(objective.used[head], centre[head], scale)

    def remeasure(objective: Objective, basis: Floats) -> Floats:
        products = objective.engine.sum(sums.projected_gram, columns, bend, basis, passes=4 + 0.1 * basis.shape[1])
        return products / objective.moments.weight

    hessian = Hessian(
        plan, params, centre, diagonal, head, scale, gram, classes, sample, weight, objective.loss.width, diagonal,
        lambda params: curvature_at(params)[1], remeasure,
    )  # fmt: skip
    if plan.rank:
        return _with_factors(hessian, objective, sample, bend, weight, seed)
    return _with_class_pairs(hessian, objective, sample, columns, weight) if plan.by_class else hessian


def _centre_and_diagonal(objective: Objective, moments: Moments, curvature: float) -> tuple[Floats, Floats]:
    diagonal = np.empty(objective.size + 1)
    diagonal[:-1], diagonal[-1] = moments.second_moment(objective.fit_intercept), 1.0
    return moments.mean * objective.fit_intercept, diagonal * curvature


def _unit_scale(diagonal: Floats, typical: Floats) -> Floats:
    """The scale that makes a diagonal 1. A column without curvature gets its typical scale."""
    return 1 / np.sqrt(np.where(diagonal > 1e-30 * typical, diagonal, typical))


def row_products_cost(columns: int, entries: float, dtype: str, by_class: bool = False) -> tuple[float, float]:
    """Nanoseconds per row for a Gram matrix: on dense rows, and by pairs of `entries` non-zeros."""
    by_blas = by_class or columns > NARROW
    linear, square = (1.2, 0.007 if dtype == "float32" else 0.014) if by_blas else (0.5, 0.01)
    return columns * (linear + columns * square), entries * (6 + 0.5 * entries)


def _centred_gram(
    objective: Objective, sample: Engine, bend: Bend, plan: Plan, shift: Floats, scale: Floats
) -> tuple[Floats, Floats, float]:
    """The Gram matrix of scaled columns about their curvature-weighted mean, that mean, and the total curvature.

    One read gives all three. If `shift` was so far off that centring afterwards cancels, it is read again.
    """
    shape, whole = sample.shape, objective.moments.of(plan.head)
    dense, pairs = row_products_cost(len(shift), whole.present.sum() / whole.weight, plan.dtype)
    by_pairs, per_pass = shape.sparse and pairs < dense, shape.rows / (pass_cost(shape) or 1.0)
    for _ in range(3):
        if by_pairs:
            shift = np.where(whole.present >= whole.weight * (1 - 1e-12), shift, 0.0)  # Zeros must stay zeros.
            columns = Columns(objective.used[plan.head], shift, scale)
            products = sample.sum(sums.half_sparse_gram, columns, bend, passes=2 + pairs * per_pass)
            products = products + products.T
        else:
            columns = Columns(objective.used[plan.head], shift, scale)
            products = sample.sum(sums.gram, columns, plan.dtype, bend, passes=2 + dense * per_pass)
        gram, total = products[:-1, :-1].astype(np.float64), float(products[-1, -1])
        if not objective.fit_intercept or not total:
            return gram, shift, total
        mean = products[-1, :-1].astype(np.float64) / total
        blas.dger(-total, mean, mean, a=gram.T, overwrite_a=1)
        shift = shift + mean / scale
        if (gram.diagonal() >= (1e-2 if products.dtype == np.float32 else 1e-4) * total * mean * mean).all():
            break
        by_pairs = False
    gram.flat[:: len(gram) + 1] = np.maximum(gram.diagonal(), 0.0)
    return gram, shift, total


def _with_factors(
    hessian: Hessian, objective: Objective, sample: Engine, bend: Bend, weight: float, seed: int
) -> Hessian:
    diagonal, l2 = hessian.diagonal.copy(), objective.penalty.l2[:-1]
    typical = diagonal[-1] * objective.moments.second_moment(objective.fit_intercept)
    columns = Columns(objective.used, hessian.centre, _unit_scale(diagonal[:-1] + l2, typical))
    if hessian.plan.rank >= objective.engine.shape.rows:
        assert isinstance(sample, LocalEngine)
        factors = lowrank.all_rows(sample, bend, columns, diagonal[:-1], l2, weight)
        diagonal[:-1] = 0
    else:
        factors = lowrank.sketch(sample, bend, columns, hessian.plan.rank, weight, seed)
        explained = np.einsum("ij,ij->j", factors.rows, factors.rows) / factors.scale**2
        diagonal[:-1] = np.maximum(diagonal[:-1] - explained, 1e-3 * np.maximum(diagonal[:-1], 1e-3 * typical))
    return replace(hessian, diagonal=diagonal, factors=factors)


def class_curvature_blocks(products: Floats, k: int) -> Floats:
    """From Σ (p ⊗ x)·(p ⊗ x)ᵀ to Σ (diag(p) − p·pᵀ) ⊗ x·xᵀ, in place.

    Each row of blocks sums to zero, which gives the diagonal blocks without cancellation.
    """
    blocks, classes = np.negative(products, out=products).reshape(k, len(products) // k, k, -1), np.arange(k)
    blocks[classes, :, classes, :] = 0
    blocks[classes, :, classes, :] = -blocks.sum(axis=2)
    return products


def _with_class_pairs(
    hessian: Hessian, objective: Objective, sample: Engine, columns: Columns, weight: float
) -> Hessian:
    """The full softmax Hessian."""
    k, width, shape = objective.outputs, objective.size + 1, sample.shape
    passes = row_products_cost(k * width, 0, hessian.plan.dtype, True)[0] * shape.rows / (pass_cost(shape) or 1.0)
    products = sample.sum(
        sums.class_gram, columns, hessian.plan.dtype, objective.widened(hessian.params), passes=passes
    )
    gram = class_curvature_blocks(np.divide(products, weight, dtype=np.float64), k)
    blocks, classes = gram.reshape(k, width, k, width), np.arange(k)
    if not objective.fit_intercept:
        blocks[:, -1] = blocks[..., -1] = 0
        blocks[classes, -1, classes, -1] = 1
    unit = np.tile(np.append(hessian.scale, 1.0), k)
    diagonal = gram.diagonal() / unit**2
    scale = _unit_scale(diagonal + np.tile(objective.penalty.l2, k), unit**-2)
    gram *= scale / unit
    gram *= (scale / unit)[:, None]
    return replace(hessian, diagonal=diagonal, head=np.arange(k * width), scale=scale, gram=gram, remeasure=None)
