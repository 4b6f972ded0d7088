"""alpha="cv": a warm-started path on each fold, scored by the loss on the rows that it left out."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from schuss.data.block import Block, Floats
from schuss.engines import sampling, sums
from schuss.errors import InputError
from schuss.formulas.losses import Loss
from schuss.solvers.default.path import solve_path
from schuss.solvers.objective import Objective
from schuss.solvers.protocol import Controls
from schuss.solvers.threshold import estimate_threshold
from schuss.training.dataset import Dataset
from schuss.training.problem import Problem, class_factors, pose, renumbered
from schuss.training.selection.folds import Split, splits
from schuss.training.selection.grid import alpha_grid


class Search(NamedTuple):
    alpha: float
    params: Floats  # Near the optimum on all rows at `alpha`.
    record: dict[str, Any]  # For `Model.search`.


def search(data: Dataset, problem: Problem, controls: Controls) -> Search:
    """`problem` was posed from `data`. The default solver runs the paths, whichever fits the model."""
    folds = splits(data, problem.settings.cv, controls.seed)
    controls = Controls(controls.tol, controls.max_iter, controls.seed, controls.threads)
    losses = _losses(problem, controls.seed)
    alphas = alpha_grid(problem, _parts(problem, losses))
    factors = _class_factors(data, problem)
    results = [_cross_validate(data, problem, split, losses, alphas, factors, controls) for split in folds]
    if not any(weight for _, weight in results):
        raise InputError(
            "cv gives no split that has rows to test on and enough to fit, such as two classes. "
            "Give alpha a number, or cv a fresh list of splits."
        )
    totals, weights = (np.array(column) for column in zip(*results, strict=True))
    mean = totals.sum(axis=0) / weights.sum()
    best = int(np.argmin(np.where(np.isnan(mean), np.inf, mean)))  # Of equals, the strongest penalty.
    path = _path(problem, losses, alphas, controls)
    scores = totals / np.where(weights > 0, weights, np.nan)[:, None]
    record = {"alphas": alphas, "scores": scores, "mean": mean, "params": path}
    return Search(float(alphas[best]), path[best].copy(), record)


def _losses(problem: Problem, seed: int) -> list[Loss]:
    """One loss, or one per target. Huber's threshold is set once, as scores under two cannot be compared."""
    if not math.isnan(problem.loss.shape):
        return [problem.loss]
    mild = 0.0 if problem.data.engine.shape.rows > 4 * len(problem.moments.mean) else problem.alpha
    whole = problem.objective(mild)
    return [estimate_threshold(whole.output(output), seed)[0].loss for output in range(whole.outputs)]


def _parts(problem: Problem, losses: list[Loss]) -> list[Objective]:
    """The objectives that can be solved apart, at an alpha of 1."""
    whole = replace(problem.objective(1.0), loss=losses[0])
    if whole.outputs == 1 or whole.loss.normalised:
        return [whole]
    return [replace(whole.output(k), loss=losses[k % len(losses)]) for k in range(whole.outputs)]


def _path(problem: Problem, losses: list[Loss], alphas: Floats, controls: Controls) -> Floats:
    """Shape (alphas, outputs, columns + 1)."""
    return np.concatenate([solve_path(part, alphas, controls) for part in _parts(problem, losses)], axis=1)


def _class_factors(data: Dataset, problem: Problem) -> Floats | None:
    if data.classes is None:
        return None
    totals = data.engine.sum(sums.class_weights, len(data.classes), passes=0)
    return class_factors(problem.settings.class_weight, data.classes, totals)


def _cross_validate(
    data: Dataset,
    problem: Problem,
    split: Split,
    losses: list[Loss],
    alphas: Floats,
    factors: Floats | None,
    controls: Controls,
) -> tuple[Floats, float]:
    """The test rows' weighted sum of losses at each alpha, and their weight: zero for a useless split."""
    rows = data.engine.map(split.train)
    try:  # Column statistics and class weights come from the training rows alone.
        fold = pose(replace(data, engine=rows), problem.settings) if rows.shape.rows else None
    except InputError:  # All rows passed, so these have one class only, or counts that are all zero.
        fold = None
    if fold is None:
        return np.zeros(len(alphas)), 0.0
    if data.classes is not None and fold.data.classes is not None and factors is not None:
        # No alpha can predict a class that the training rows lack, so its rows are not scored.
        factors = factors * np.isin(data.classes, fold.data.classes)
        losses = [fold.loss]
    path = _path(fold, losses, alphas, controls)
    totals = data.engine.sum(_test_losses, split.test, factors, losses, path, passes=0.2 * len(alphas))
    return totals[:-1], float(totals[-1])


def _test_losses(block: Block, test: Any, factors: Floats | None, losses: list[Loss], path: Floats) -> Floats:
    """The sum of losses at each point of the path, then the weight. A block on disk is read once for all."""
    block = test(block)
    if factors is not None:
        block = sums.reweighted_by_class(block, factors)
        if not factors.all():
            block = renumbered(sampling.weighted_rows(block), factors > 0)
    totals = np.zeros(len(path) + 1)
    if len(block):
        for k, loss in enumerate(losses):
            own, outputs = block, slice(None)
            if len(losses) > 1:
                own, outputs = sums.one_output(block, len(losses), k), slice(k, k + 1)
            totals[:-1] += [sums.loss_sums(own, loss, params[outputs])[:, -3].sum() for params in path]
        totals[-1] = sums.on_host(block.weights()).sum()
    return totals
