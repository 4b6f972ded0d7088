"""The growing mini-batches: nested samples of the rows, each about an eighth of the next."""

from dataclasses import dataclass, replace

import numpy as np

from schuss.data.block import Floats
from schuss.engines import sampling
from schuss.engines.protocol import Engine, pass_cost
from schuss.engines.sampling import Importance
from schuss.solvers.objective import Objective

_GROWTH = 8
_FEWEST_ROWS = 600
_ROWS_PER_COLUMN = 12
_CHEAP_PASS = 4.5e5  # Nanoseconds. Below this, drawing a sample costs more than it saves.
_RARE_ROWS = 300  # A column with fewer non-zeros has too few in an even sample.
_RARE_CLASS = 0.1  # Of an even share.


@dataclass(frozen=True)
class Stages:
    objectives: list[Objective]  # From the smallest sample to all rows.
    importance: Importance  # How to draw further samples for curvature.


def growing_samples(objective: Objective, seed: int) -> Stages:
    """Draw evenly if that represents every column. Otherwise favour outliers and rows with rare columns."""
    objectives, importance = [objective], Importance(_class_factors(objective))
    if objective.moments.present.min() < _RARE_ROWS * objective.moments.weight / objective.engine.shape.rows:
        importance = by_distance(objective, importance)
    # Least squares gains nothing by getting near first, and a sample would add the noise of its targets.
    while not objective.is_least_squares and worth_sampling(objectives[0].engine, objective.size, objective.outputs):
        larger = objectives[0].engine
        engine = sampling.drawn(larger, 1 / _GROWTH, seed + len(objectives), importance)
        moments = objective.moments_of(engine)
        if importance.centre is None and not represents(moments.variance, objective.moments.variance):
            importance = by_distance(objective, importance)
            continue
        # A sample may be separable or singular where all rows are not, so it gets a ridge worth one row.
        floor = objective.moments.variance * (_typical_curvature(objective) / max(engine.shape.rows, 1))
        l2 = np.maximum(objective.penalty.l2, np.append(floor, 0))
        objectives.insert(0, objective.on(engine, moments, l2))
    return Stages(objectives, replace(importance, class_factors=None))


def worth_sampling(engine: Engine, columns: int, outputs: int) -> bool:
    enough = engine.shape.rows / _GROWTH >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * columns, 30 * outputs)
    return enough and pass_cost(engine.shape) * outputs > _CHEAP_PASS + engine.latency


def _typical_curvature(objective: Objective) -> float:
    """On the low side, where the loss sets no scale of its own."""
    if objective.loss.task == "classification":
        return 0.2 * float(np.mean(objective.target_mean * (1 - objective.target_mean)))
    return 0.0 if objective.loss.rounded else 0.05 * min(1.0, float(objective.target_mean.min()) ** 2)


def _class_factors(objective: Objective) -> np.ndarray | None:
    """Half of a sample goes to the classes evenly, if one of them is rare."""
    if objective.loss.task != "classification":
        return None
    mean = objective.target_mean
    shares = np.append(1 - mean, mean) if objective.outputs == 1 else mean
    evenness = shares * len(shares)
    return 1 + 1 / np.maximum(evenness, 1e-12) if evenness.min() < _RARE_CLASS else None


def represents(sampled: Floats, whole: Floats) -> bool:
    """Whether a sample's mean squares are about those of all rows."""
    return bool((np.abs(sampled - whole) <= 0.3 * whole).all())


def by_distance(objective: Objective, importance: Importance) -> Importance:
    width, variance = objective.engine.shape.columns, objective.moments.variance
    centre, precision = np.zeros(width), np.zeros(width)
    centre[objective.used] = objective.moments.mean
    precision[objective.used] = 1 / np.where(variance > 0, variance * objective.size, np.inf)
    return replace(importance, centre=centre, precision=precision)
