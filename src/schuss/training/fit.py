"""One fit, from a data set to a model."""

import math
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from schuss.data import checks
from schuss.data.block import Floats
from schuss.errors import InputError
from schuss.model.fitted import Model
from schuss.model.settings import Settings
from schuss.solvers.auto import Auto
from schuss.solvers.objective import Objective
from schuss.solvers.outputs import solve_separately
from schuss.solvers.protocol import Controls, Result, Solver
from schuss.solvers.registry import find_solver
from schuss.solvers.steered import Steered
from schuss.solvers.threshold import estimate_threshold
from schuss.threads import single_threaded_blas, thread_count
from schuss.training.dataset import Dataset
from schuss.training.incremental import running
from schuss.training.monitor import Callback, Monitor
from schuss.training.occupied import Occupied
from schuss.training.problem import Problem, pose
from schuss.training.selection.search import search
from schuss.training.statistics.inference import infer


class Fitted(NamedTuple):
    model: Model
    shortfall: str | None  # Set if the fit fell short of its gap. The caller must warn with it.


def train(
    data: Dataset,
    settings: Settings,
    coef_init: Any = None,
    intercept_init: Any = None,
    previous: Model | None = None,
    callback: Callback | None = None,
) -> Fitted:
    """Start from `coef_init` and `intercept_init` where given, else from `previous`, else where the solver likes."""
    solver = find_solver(settings.solver)
    width, asked = data.engine.shape.columns, settings
    # Steered solvers must show what becomes of a start on an empty column.
    if occupied := None if isinstance(solver, Steered) else Occupied.of(data):
        data, settings = occupied.narrow(data, settings)
    with single_threaded_blas():
        is_cold = coef_init is None and intercept_init is None and previous is None and settings.alpha != "cv"
        given, problem = data, pose(data, settings, is_cold and isinstance(solver, Auto))
        data, shape = problem.data, (problem.data.outputs, width + 1)
        start = _start(shape, coef_init, intercept_init, previous, problem)
        start = occupied.narrow_params(start) if occupied and start is not None else start
        monitor = Monitor(shape, data.engine.shape.stored, data.flat, callback, occupied.widen if occupied else np.copy)
        controls = Controls(
            settings.tol, settings.max_iter, settings.seed(), thread_count(settings.n_jobs), monitor.report
        )
        with monitor.progress_bar() if settings.verbose else nullcontext():
            alpha, found = problem.alpha, None
            if settings.alpha == "cv":
                alpha, near, found = search(given, problem, controls)
                start = near if start is None and isinstance(solver, Auto) else start
            result, parts = _solve(solver, problem.objective(alpha), start, controls)
            result, inference = infer(parts[0], settings, solver, result, monitor)
        estimated = math.isnan(problem.loss.shape)
        model = Model(
            settings=asked,
            params=np.array(result.params, np.float64, order="C"),
            classes=data.classes,
            schema=data.schema,
            flat=data.flat,
            alpha=alpha,
            converged=bool(result.converged),
            gap=float(result.gap),
            iterations=int(result.iterations),
            reason=result.reason,
            records=monitor.records(),
            baseline=np.concatenate([part.baseline.intercept for part in parts]),
            spread=problem.moments.deviation(),
            thresholds=np.array([part.loss.shape for part in parts]) if estimated else None,
            state=result.state or running.after_fit(problem.moments, data.engine.shape.rows),
            search=found,
            inference=inference,
        )
    return Fitted(occupied.widen_model(model) if occupied else model, result.shortfall)


def _solve(
    solver: Solver, objective: Objective, start: Floats | None, controls: Controls
) -> tuple[Result, list[Objective]]:
    """The result, and the objectives that were solved: one, or one per target with its own Huber threshold."""
    if not math.isnan(objective.loss.shape):
        return solver.solve(objective, start, controls), [objective]
    whole = [objective] if objective.outputs == 1 else map(objective.output, range(objective.outputs))
    parts, near = zip(*(estimate_threshold(part, controls.seed) for part in whole), strict=True)
    if start is None and isinstance(solver, Auto):
        start = np.vstack(near)
    if len(parts) == 1:
        return solver.solve(parts[0], start, controls), list(parts)
    return solve_separately(solver, parts, start, controls), list(parts)


def _start(
    shape: tuple[int, int], coef: Any, intercept: Any, previous: Model | None, problem: Problem
) -> Floats | None:
    if coef is None and intercept is None and previous is None:
        return None
    start, classes = np.zeros(shape), problem.data.classes
    if previous is not None and problem.data.schema is not None and previous.schema is not None:
        if len(previous.params) == shape[0]:  # Another table may encode to other columns.
            place = {name: j for j, name in enumerate(previous.feature_names)}
            known = np.array([place.get(name, -1) for name in problem.data.schema.feature_names])
            start[:, :-1], start[:, -1] = previous.params[:, known] * (known >= 0), previous.params[:, -1]
    elif previous is not None and previous.params.shape == shape:
        start[:] = previous.params
    elif previous is not None:
        count = "targets" if classes is None else "classes"
        raise InputError(f"warm_start needs the same columns and {count} as the last fit. Set warm_start=False.")
    for name, given, part in (
        ("coef_init", coef, start[:, :-1]),
        ("intercept_init", intercept, start[:, -1]),
    ):
        if given is not None:
            values = checks.finite(given, name)
            if np.squeeze(values).shape != np.squeeze(part).shape:
                raise InputError(f"{name} must have shape {part.shape}, not {values.shape}.")
            part[:] = values.reshape(part.shape)
    start[:, -1] *= problem.settings.fit_intercept
    return start
