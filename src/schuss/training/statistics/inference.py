"""Standard errors, worked out while the rows are at hand, as a model does not keep them."""

from dataclasses import replace
from typing import Any

import numpy as np

from schuss.data.block import Floats
from schuss.model.settings import Settings
from schuss.model.summary import LIKELIHOODS, Status
from schuss.solvers.auto import Auto
from schuss.solvers.exact import Exact
from schuss.solvers.objective import Objective
from schuss.solvers.protocol import Result, Solver
from schuss.training.monitor import Monitor
from schuss.training.statistics.newton import Optimum, least_squares_optimum, likelihood_optimum

CHEAP_PRODUCTS = 1e9  # About rows × coefficients², up to which standard_errors="auto" computes them.
MOST_COEFFICIENTS = 5000
_NEAR = 1e-5  # The gap within which another solver's coefficients pass for the estimate.
_POLISHED_GAP = 1e-12


def infer(
    objective: Objective, settings: Settings, solver: Solver, result: Result, monitor: Monitor
) -> tuple[Result, dict[str, Any] | None]:
    """The result, polished to the last digits if it is the default solver's, and `Model.inference`."""
    penalty = objective.penalty
    if objective.loss.name not in LIKELIHOODS or penalty.l2.any() or penalty.l1.any():
        return result, None
    reduced, polish = objective.reduced(), isinstance(solver, Auto)
    if obstacle := _obstacle(reduced, settings, result, polish):
        return result, {"unavailable": obstacle}
    with np.errstate(all="ignore"):
        optimum = _optimum(reduced, reduced.contract(result.params, objective.moments))
    if polish:
        result = _polished(result, reduced.expand(optimum.params.copy()), optimum, settings)
        monitor.amend(result.params, float(optimum.values.sum()))
    return result, _record(reduced, optimum, levels_add_up=polish or isinstance(solver, Exact))


def _obstacle(objective: Objective, settings: Settings, result: Result, polish: bool) -> str | None:
    size = objective.size * (objective.outputs if objective.loss.normalised else 1)
    cut_short = not result.converged and (result.shortfall is None or settings.max_iter is not None)
    if not settings.standard_errors:
        return "They were turned off. Fit with standard_errors=True."
    if cut_short if polish else not result.gap <= _NEAR:
        return "They hold only at the optimum, and this fit stopped short of it. Use the default solver."
    if objective.moments.weight <= objective.size + objective.fit_intercept:
        return "They need more rows than coefficients. A weight counts as that many rows."
    if size > MOST_COEFFICIENTS:
        return f"They are computed for at most {MOST_COEFFICIENTS:,} coefficients."
    # Reading a row costs about as much as 20 more columns, and factorising as 10 rows per column.
    products = (objective.engine.shape.rows + 10 * size) * (size + 20) ** 2
    if settings.standard_errors == "auto" and products > CHEAP_PRODUCTS:
        return "On data of this size they take longer than the fit. Fit with standard_errors=True."
    return None


def _optimum(objective: Objective, params: Floats) -> Optimum:
    if objective.loss.quadratic:
        return least_squares_optimum(objective, params)
    if objective.loss.normalised or objective.outputs == 1:
        return likelihood_optimum(objective, params)
    parts = [likelihood_optimum(objective.output(k), params[k : k + 1]) for k in range(objective.outputs)]
    params, values, variance = (np.concatenate(field) for field in list(zip(*parts, strict=True))[:3])
    return Optimum(params, values, variance, parts[0].aliasing)


def _polished(result: Result, params: Floats, optimum: Optimum, settings: Settings) -> Result:
    """Polishing may also finish a fit that rounding error had stalled."""
    if not np.isfinite(optimum.variance).all():
        return replace(result, params=params)
    result = replace(result, params=params, gap=min(result.gap, _POLISHED_GAP))
    if result.converged or (settings.tol not in (None, "auto") and settings.tol < result.gap):
        return result
    return replace(result, converged=True, reason="Newton's method finished it.", shortfall=None)


def _record(objective: Objective, optimum: Optimum, levels_add_up: bool) -> dict[str, Any]:
    weight, aliasing = objective.moments.weight, optimum.aliasing
    rank = len(aliasing.free) + objective.fit_intercept
    variance = optimum.variance / weight
    if objective.loss.quadratic:
        variance = variance * (2 * optimum.values * weight / (weight - rank))[:, None]
    status = np.full(variance.shape, Status.ESTIMATED)
    status[:, aliasing.levels] = Status.LEVEL if levels_add_up else Status.ALIASED
    status[np.isinf(variance)] = Status.SEPARATED
    status[:, aliasing.undetermined] = Status.ALIASED
    if len(aliasing.levels) and not levels_add_up:
        status[:, -1] = Status.ALIASED
    # Constant columns were left out, and come back as zeros: `Status.CONSTANT`.
    status = objective.widened(status).astype(np.int8)
    if objective.stand_in is not None:
        status[:, objective.stand_in[0]] = status[:, -1]
    if objective.stand_in is not None or not objective.fit_intercept:
        status[:, -1] = Status.CONSTANT
    known = (status == Status.ESTIMATED) | (status == Status.LEVEL)
    deviance, null_deviance = (2 * weight * values for values in (optimum.values, objective.baseline.values))
    return {
        "std_error": np.where(known, np.abs(objective.expand(np.sqrt(variance))), np.nan),
        "status": status,
        "observations": float(weight),
        "degrees_of_freedom": float(weight - rank),
        "deviance": deviance,
        "null_deviance": null_deviance,
    }
