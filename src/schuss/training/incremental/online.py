"""`partial_fit`: learn from a stream, a chunk at a time."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from schuss.data import checks
from schuss.data.block import Block, Csr, Floats
from schuss.engines import sweeps
from schuss.engines.compiled import layout_of, per_row, storage
from schuss.engines.local import LocalEngine
from schuss.engines.matrices import as_matrix
from schuss.errors import InputError
from schuss.formulas import links
from schuss.formulas.penalties import Penalty
from schuss.kernels import sweep_online as online
from schuss.model.fitted import Model
from schuss.model.history import Records
from schuss.model.settings import Settings
from schuss.solvers.objective import Objective
from schuss.solvers.registry import find_solver
from schuss.solvers.steered import Ruled
from schuss.solvers.stochastic.resuming import resume
from schuss.training.dataset import class_outputs, encoded
from schuss.training.incremental import chunks
from schuss.training.incremental.running import Running
from schuss.training.problem import penalty_scale

_ENTRIES_PER_CALL = 2_000_000  # Ctrl-C waits for a kernel to return.
_HISTORY_NUMBERS, _SMALL_MODEL = 1 << 19, 4096
_REASON = "It is learning from a stream, so no gap is measured."
_NO_SCALE = np.empty(0)


def learn(
    model: Model | None,
    settings: Settings,
    X: Any,
    y: Any,
    classes: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Model:
    """The model after these rows. It takes over the state of `model`, which an error leaves as it was."""
    started = time.perf_counter()
    checks.check_target_given(y)
    if model is None:
        model = _blank(settings, X, y, classes)
    elif classes is not None and model.classes is not None:
        _check_same_classes(model, classes)
    if settings is not model.settings or "table" not in (model.state or ()):
        model = _adopted(model, settings)
    block = chunks.as_block(model, chunks.matrix_of(model, X), y, sample_weight, offset)
    state = model.state or {}
    running, params = Running.read(state, len(model.params), model.n_features), model.params.copy()
    by_hand = isinstance(settings.solver, Ruled) and not settings.solver.automatic
    rows, _, entries, _ = block.shape
    rows_per_call = max(_ENTRIES_PER_CALL * rows // (entries * len(params) + 32 * rows), 1)
    if by_hand or rows > rows_per_call:  # These can fail, or be interrupted, half way.
        running = Running(*map(np.copy, running))
    _sweep(model, block, params, running, rows_per_call, learns=not by_hand)
    state = running._asdict() | ({"steps": state["steps"]} if by_hand and "steps" in state else {})
    if by_hand and running.weight:
        objective = _objective(model, block, running)
        params, state["steps"] = resume(settings.solver, objective, block, params, state.get("steps"))
        running.settle(params, objective.penalty)
    model = _updated(model, params, running, state)
    _record(model, running, entries, time.perf_counter() - started)
    return model


def _blank(settings: Settings, X: Any, y: Any, classes: Any) -> Model:
    (schema, X), flat, known = encoded(X, settings, penalised=True), False, None
    rows, columns = as_matrix(X, 1).shape
    if settings.task == "classification":
        known = chunks.declared_classes(classes)
        outputs = class_outputs(len(known))
    else:
        y = checks.numbers(y, "y")
        outputs, flat = checks.per_row(y, "y", rows).shape[1], y.ndim == 1
    params = np.zeros((outputs, columns + 1))
    if getattr(settings.solver, "init", "") == "uniform":
        params = sweeps.uniform_start(params.shape, settings.fit_intercept, settings.seed())
    records = _first_record(params, 0)
    return Model(
        settings, params, known, schema, flat, math.nan, False, math.nan, 0, _REASON, records,
        np.zeros(outputs), np.zeros(columns),
    )  # fmt: skip


def _first_record(params: Floats, rows: int) -> Records:
    return Records(np.array([rows], np.intp), np.zeros(1), np.zeros(1), np.full(1, np.nan), params[None].copy())


def _check_same_classes(model: Model, classes: Any) -> None:
    if classes is not model.classes and not np.array_equal(classes, model.classes):  # type: ignore[arg-type]
        given = chunks.declared_classes(classes)
        if not np.array_equal(given, model.classes):  # type: ignore[arg-type]
            raise InputError(f"classes is {given}, which is not the same as on the last call: {model.classes}.")


def _check_settings(settings: Settings, model: Model) -> None:
    solver = find_solver(settings.solver)
    if settings.solver != "auto" and not isinstance(solver, Ruled):
        raise InputError(f"solver={settings.solver!r} needs all rows at once. Use 'auto', 'sgd' or 'gd', or fit.")
    if settings.alpha == "cv" and math.isnan(model.alpha):
        raise InputError("alpha='cv' needs all rows at once. Give a number or 'auto', or call fit first.")
    if isinstance(settings.class_weight, str):
        raise InputError("class_weight='balanced' needs all rows at once. Give partial_fit a dict of weights.")
    if isinstance(solver, Ruled) and (solver.early_stopping or solver.schedule == "plateau"):
        raise InputError("early_stopping and schedule='plateau' need all rows at once. Use fit.")
    if isinstance(solver, Ruled) and solver.schedule == "cosine" and solver.max_steps is None:
        raise InputError("In partial_fit, schedule='cosine' needs max_steps, the step at which it reaches zero.")


def _adopted(model: Model, settings: Settings) -> Model:
    """A new model, one from `fit`, or one whose settings have changed, made ready to go on."""
    _check_settings(settings, model)
    state, (outputs, width), last = model.state or {}, model.params.shape, model
    model = replace(model, settings=settings, search=model.search if settings.alpha == "cv" else None, inference=None)
    if "table" in state:
        running = Running(*map(np.copy, Running.read(state, outputs, width - 1)))
    else:
        running = Running.from_fit(state, outputs, model.spread) if state else Running.empty(outputs, width - 1)
        running.settle(model.params, _penalty(model, running))
        model.records = _first_record(model.params, running.rows)
        running.outputs[:, online.LARGEST] = np.exp(np.minimum(model.baseline, 200)) * bool(state)
    penalty_scale(settings.penalty_scale, running.moments())  # Refuses a bad one.
    follows = math.isnan(model.loss.shape)
    running.outputs[:, online.SHAPE] = (
        model.loss.shape if not follows else 0 if last.thresholds is None else last.thresholds
    )
    model.state = (state if "table" in state else {}) | running._asdict()
    return model


def _alpha(model: Model, running: Running) -> float:
    alpha = model.settings.alpha
    return model.alpha if alpha == "cv" else 1 / (running.weight or 1.0) if alpha == "auto" else float(alpha)


def _penalty(model: Model, running: Running) -> Penalty:
    scale = np.append(penalty_scale(model.settings.penalty_scale, running.moments()), 0.0)
    return Penalty.elastic_net(_alpha(model, running), model.settings.l1_ratio, scale)


def _sweep(model: Model, block: Block, params: Floats, running: Running, rows_per_call: int, learns: bool) -> None:
    settings, loss, X = model.settings, model.loss, block.X
    summed, scale = settings.alpha == "auto", settings.penalty_scale
    alpha, ratio = 1.0 if summed else _alpha(model, running), float(settings.l1_ratio)
    link = online.CLASSES if model.classes is not None else online.LOG if loss.link == links.LOG else online.IDENTITY
    flags = summed, bool(settings.fit_intercept), math.isnan(loss.shape), scale is None, learns
    given = _NO_SCALE if scale is None or isinstance(scale, str) else np.array(scale, np.float64)
    rows, longest = X.shape[0], min(len(X.data), X.shape[1]) if isinstance(X, Csr) else X.shape[1]
    scratch = np.empty(len(params)), np.empty((longest + 1, online.HELD))
    step = online.online_pass(layout_of(X), loss.formula, loss.normalised)
    for first in range(0, rows, rows_per_call):
        step(
            storage(X), first, min(first + rows_per_call, rows), *per_row(block),
            (alpha * ratio, alpha * (1 - ratio), link, *flags), given, params, *running, *scratch,
        )  # fmt: skip


def _objective(model: Model, block: Block, running: Running) -> Objective:
    """The chunk's loss, with weights against the mean weight so far, and the penalty of all rows so far."""
    loss, outputs = model.loss, len(model.params)
    if math.isnan(loss.shape):
        raise InputError("With a numeric learning_rate, partial_fit needs epsilon for loss='huber'.")
    moments = replace(running.moments(), weight=running.weight * len(block) / running.rows)
    means = np.maximum(running.outputs[:, online.LARGEST], 1e-3) if model.classes is None else np.full(outputs, 0.5)
    intercept, has_offset = bool(model.settings.fit_intercept), block.offset is not None
    return Objective(LocalEngine(block), loss, outputs, intercept, moments, _penalty(model, running), means, has_offset)


def _updated(model: Model, params: Floats, running: Running, state: dict[str, Any]) -> Model:
    thresholds = running.outputs[:, online.SHAPE].copy() if math.isnan(model.loss.shape) else None
    updated = object.__new__(Model)  # A quick shallow copy, which keeps the cached loss.
    vars(updated).update(
        vars(model), params=params, alpha=_alpha(model, running), converged=False, gap=math.nan, iterations=1,
        reason=_REASON, thresholds=thresholds, state=state,
    )  # fmt: skip
    return updated


def _record(model: Model, running: Running, entries: int, seconds: float) -> None:
    """The last record follows the model, and is left behind once it has twice the rows of the one before it.

    Work on every column is spared after a chunk with far fewer entries than that.
    """
    records, rows, size = model.records, running.rows, model.params.size
    step = records.step
    is_new = len(step) < 2 or (step[-1] > 2 * step[-2] and records.params.size < _HISTORY_NUMBERS)
    if is_new or not records.params.flags.writeable:
        records = Records._make(np.concatenate((column, column[-1:][: int(is_new)])) for column in records)
    records.seconds[-1] += seconds
    if is_new or size <= _SMALL_MODEL + entries:
        loss = running.totals[online.LOSS] / (running.totals[online.STREAMED] or 1.0)
        records.step[-1], records.epoch[-1], records.objective[-1] = rows, 1.0, loss
        records.params[-1] = model.params
    if is_new or 4 * size <= entries or not rows % _SMALL_MODEL:
        model.spread = running.moments().deviation()
    model.records = records
