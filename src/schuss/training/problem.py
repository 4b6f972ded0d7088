"""From data and settings to the objective: weights, column statistics and the penalty."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from schuss.data import checks
from schuss.data.block import Block, Floats
from schuss.data.labels import Labels
from schuss.data.moments import Moments
from schuss.engines import sampling, sums
from schuss.engines.matrices import check_finite
from schuss.errors import InputError
from schuss.formulas.links import LOG
from schuss.formulas.losses import Loss
from schuss.formulas.penalties import Penalty
from schuss.model.settings import Settings
from schuss.solvers.baseline import mean_score
from schuss.solvers.default.stages import worth_sampling
from schuss.solvers.objective import FirstPass, Objective
from schuss.training.dataset import Dataset, class_outputs

_ZERO_WEIGHTS = "sample_weight must contain at least one non-zero number: every row has a weight of zero."


@dataclass(frozen=True)
class Problem:
    """Everything about the objective but the penalty's strength."""

    data: Dataset  # With class weights folded into the rows' weights.
    settings: Settings
    loss: Loss
    moments: Moments
    target_mean: Floats
    penalty_scale: Floats  # With a last entry of zero for the intercept.
    first_pass: FirstPass | None = None

    @property
    def alpha(self) -> float:
        """The strength that the settings give. "cv" is resolved by the caller, from this default."""
        alpha = self.settings.alpha
        return 1 / self.moments.weight if isinstance(alpha, str) else float(alpha)

    def objective(self, alpha: float) -> Objective:
        data, settings = self.data, self.settings
        penalty = Penalty.elastic_net(alpha, settings.l1_ratio, self.penalty_scale)
        intercept = bool(settings.fit_intercept)
        return Objective(
            data.engine,
            self.loss,
            data.outputs,
            intercept,
            self.moments,
            penalty,
            self.target_mean,
            data.has_offset,
            self.first_pass,
        )


def pose(data: Dataset, settings: Settings, from_baseline: bool = False) -> Problem:
    """This reads `X` once, and finds any NaN or infinity in it.

    `from_baseline` says that the default solver will set out from the intercept-only model.
    """
    if data.classes is None:
        target_mean = _target_mean(data, settings.find_loss())
    else:
        data, target_mean = _weigh_classes(data, data.classes, settings.class_weight)
    loss, first_pass = settings.find_loss(0 if data.classes is None else len(data.classes)), None
    with np.errstate(over="ignore", invalid="ignore"):
        if from_baseline and _opens_on_all_rows(data, loss, settings):
            start = np.zeros((data.outputs, data.engine.shape.columns + 1))
            start[:, -1] = intercept = mean_score(loss, target_mean, settings.fit_intercept)
            opening = data.engine.sum(sums.opening, loss, start, passes=1 + 0.2 * data.outputs)
            moments, first_pass = opening.moments, FirstPass(data.engine, loss, intercept, opening.totals)
        else:
            moments = data.engine.sum(sums.moments)
        _check_sizes(data, moments)
    scale = np.append(penalty_scale(settings.penalty_scale, moments), 0)
    return Problem(data, settings, loss, moments, target_mean, scale, first_pass)


def _opens_on_all_rows(data: Dataset, loss: Loss, settings: Settings) -> bool:
    """Whether the default solver's first pass is known beforehand, so that it can share this read."""
    shape = data.engine.shape
    if not loss.fits_mean or data.has_offset:
        return False
    if loss.quadratic and not settings.l1_ratio:
        return True
    return (data.outputs == 1 or loss.normalised) and not worth_sampling(data.engine, shape.columns, data.outputs)


def _check_sizes(data: Dataset, moments: Moments) -> None:
    if not math.isfinite(moments.squares.sum() + moments.mean @ moments.mean):
        data.engine.sum(check_finite, passes=0)
        column = np.argmax(np.nan_to_num(moments.squares + moments.mean * moments.mean, nan=np.inf))
        raise InputError(f"X has values too large to square in column {column}. Rescale it.")
    if (tiny := _too_small(moments)).any():
        raise InputError(f"X has values too small to square in column {np.argmax(tiny)}. Rescale or drop it.")


def _too_small(moments: Moments) -> np.ndarray:
    """Columns whose squares underflow, which would pass for constant ones."""
    tiny = (moments.squares < 1e-290 * moments.weight) & (moments.present > 1e-100 * moments.weight)
    tiny[tiny] = np.abs(moments.mean[tiny]) < 1e-145
    return tiny


def check_targets(block: Block, loss: Loss) -> int:
    """Raise for the first target outside the loss's domain. It returns 0 so that an engine can sum it."""
    if loss.targets is not None and not (valid := sums.on_host(loss.targets.holds(block.y))).all():
        row, column = np.argwhere(valid == 0)[0]
        raise InputError(
            f"y must be {loss.targets.wording} for loss={loss.name!r}, but is "
            f"{sums.on_host(block.y)[row, column]:g} at row {block.key + row}."
        )
    return 0


def _target_mean(data: Dataset, loss: Loss) -> Floats:
    if loss.targets is not None:
        data.engine.sum(check_targets, loss, passes=0)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = data.engine.sum(sums.target_moments, passes=0.2)
    if not moments.weight:
        raise InputError(_ZERO_WEIGHTS)
    if not np.isfinite(moments.squares).all():
        raise InputError("y has values too large to square. Rescale it.")
    if _too_small(moments).any():
        raise InputError("y has values too small to square. Rescale it.")
    if loss.link == LOG and not moments.mean.all():
        raise InputError(f"y is zero in every row, so loss={loss.name!r} has no finite optimum.")
    return moments.mean


def class_factors(class_weight: Any, classes: Labels, totals: Floats) -> Floats:
    """The weight of each class. "balanced" counts sample weights, as if rows were repeated."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf))  # type: ignore[no-any-return]
    known = classes.tolist()
    unknown = [label for label in class_weight if label not in known]
    # A fold may lack a class. But a weight that goes unused while a class has none is probably misspelt.
    if unknown and any(label not in class_weight for label in known):
        raise InputError(f"class_weight names {unknown[0]!r}, which is not among the classes in y: {known[:10]}.")
    return np.array([class_weight.get(label, 1.0) for label in known], np.float64)


def _weigh_classes(data: Dataset, classes: Labels, class_weight: Any) -> tuple[Dataset, Floats]:
    """Apply class weights. A class without any weight is dropped, as its rows are."""
    engine, totals = data.engine, data.engine.sum(sums.class_weights, len(classes), passes=0)
    if not totals.any():
        raise InputError(_ZERO_WEIGHTS)
    if class_weight is not None:
        factors = class_factors(class_weight, classes, totals)
        engine, totals = engine.map(sums.reweighted_by_class, factors), totals * factors
    alive = totals > 0
    if np.count_nonzero(alive) < 2:
        found = f"only one class, {classes[alive].tolist()[0]!r}" if alive.any() else "no class"
        raise InputError(f"y has {found}{'' if alive.all() else ', with any weight'}. A classifier needs two or more.")
    if not alive.all():
        engine = engine.map(sampling.weighted_rows).map(renumbered, alive)
    shares = totals[alive] / totals.sum()
    return replace(data, engine=engine, classes=classes[alive]), shares[-class_outputs(len(shares)) :]


def renumbered(block: Block, alive: np.ndarray) -> Block:
    offset = block.offset
    if offset is not None:
        kept = sums.on_host(offset)[:, alive]
        offset = sums.beside(np.ascontiguousarray(kept if kept.shape[1] > 2 else np.diff(kept)), block.y)
    return replace(block, y=sums.by_class(block, np.cumsum(alive) - 1.0)[:, None], offset=offset)


def penalty_scale(setting: Any, moments: Moments) -> Floats:
    if isinstance(setting, str):
        return moments.penalty_scale()
    if setting is None:
        return np.ones(len(moments.mean))
    return given_scale(setting, len(moments.mean))


def given_scale(setting: Any, columns: int) -> Floats:
    scale = checks.finite(setting, "penalty_scale")
    if scale.shape != (columns,) or scale.min() < 0:
        raise InputError(f"penalty_scale must hold one number of 0 or more for each of the {columns} columns.")
    return scale
