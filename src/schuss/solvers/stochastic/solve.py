"""From a GD, SGD or SAGA object to the parts that run it."""

import math
from dataclasses import replace

import numpy as np

from schuss.data import checks
from schuss.data.block import Block, Floats
from schuss.engines import sampling, sweeps
from schuss.errors import InputError
from schuss.formulas import rules
from schuss.solvers.baseline import intercept_only
from schuss.solvers.objective import Objective
from schuss.solvers.outputs import solve_separately
from schuss.solvers.protocol import Controls, Result
from schuss.solvers.steered import GD, SAGA, SGD, Ruled, Steered
from schuss.solvers.stochastic import batches
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic.judge import Validation
from schuss.solvers.stochastic.methods import Budget, Cycles, Method, Rates, Start, Textbook
from schuss.solvers.stochastic.run import Run
from schuss.solvers.stochastic.saga import AutomaticSaga, SagaStepper
from schuss.solvers.stochastic.search import Search
from schuss.solvers.stochastic.steppers import (
    NEVER,
    ArrayStepper,
    Stepper,
    Stepping,
    row_entries,
    step_cost,
    sweeper,
)  # fmt: skip

_LARGE_BATCH = 2e6  # Nanoseconds. From here on, threads gain more than a step in Python costs.
_FEWEST_EPOCHS, _MOST_EPOCHS, _DEFAULT_ROWS = 1000, 10_000, 50_000_000


def solve(solver: Steered, objective: Objective, start: Floats | None, controls: Controls) -> Result:
    on_device = bool(objective.engine.sum(_is_on_device, passes=0))
    _check_pairing(solver, objective, on_device)
    if _needs_own_rates(solver, objective):
        return solve_separately(solver, [objective.output(c) for c in range(objective.outputs)], start, controls)
    if objective.engine.sum(sweeps.weightless_rows, passes=0):
        objective = replace(objective, engine=objective.engine.map(sampling.weighted_rows))
    validation = Validation(objective, solver, controls.seed) if solver.early_stopping else None
    training = validation.training if validation else objective
    stepping = _stepping(solver, training, on_device)
    budget = _budget(solver, training.engine.shape.rows, stepping.size, controls.max_iter)
    run = Run(solver, objective, training, controls, stepping, budget, Rates(solver, budget), validation)
    rng = sampling.generator(controls.seed, 0, 3)
    with np.errstate(over="ignore", invalid="ignore"):  # An overflow is undone, or reported as divergence.
        first = _start(solver, training, start, controls.seed)
        return run.descend(_method(run, first, rng, on_device), first)


def _is_on_device(block: Block) -> int:
    return int(checks.is_on_device(block.X))


def _classes(objective: Objective) -> int:
    return max(objective.outputs, 2) if objective.loss.task == "classification" else 0


def _check_pairing(solver: Steered, objective: Objective, on_device: bool) -> None:
    if isinstance(solver, SAGA) and objective.loss.kinked:
        smooth = "squared_hinge" if _classes(objective) else "huber"
        raise InputError(
            f"solver='saga' needs a smooth loss, but loss={objective.loss.name!r} has a kink. "
            f"Use solver='auto', 'gd' or 'sgd', or loss={smooth!r}."
        )
    if isinstance(solver, SAGA) and on_device:
        raise InputError(
            "solver='saga' takes one row at a time, which a GPU array cannot serve. "
            "Use solver='auto', 'gd' or 'sgd', or pass a NumPy array."
        )
    if isinstance(solver, SGD) and solver.sampling == "stratified":
        if not (classes := _classes(objective)):
            raise InputError("sampling='stratified' needs classes. Use 'shuffle', 'cycle' or 'sample'.")
        if not isinstance(solver.batch_size, str) and solver.batch_size < classes:
            raise InputError(
                f"sampling='stratified' puts each of the {classes} classes in every batch, so batch_size "
                f"must be at least {classes}, not {solver.batch_size}. Raise it, or use sampling='shuffle'."
            )


def _needs_own_rates(solver: Steered, objective: Objective) -> bool:
    """Targets in different units can share an automatic rate only where every step is linear in them."""
    linear = objective.loss.quadratic and not (isinstance(solver, Ruled) and rules.RULES[solver.rule].adaptive)
    return solver.automatic and objective.outputs > 1 and not _classes(objective) and not linear


def _stepping(solver: Steered, objective: Objective, on_device: bool) -> Stepping:
    if not isinstance(solver, Ruled):
        return Stepping(rules.RULES["plain"], 0.0, 1, solver.automatic)
    size = rows = objective.engine.shape.rows
    if isinstance(solver, SGD) and not isinstance(solver.batch_size, str):
        size = int(solver.batch_size)
    elif isinstance(solver, SGD) and on_device:
        size = max(rows // 64, 256, _classes(objective))
    elif isinstance(solver, SGD) and (solver.rule != "plain" or solver.sampling == "stratified"):
        # These rules visit every column at each step, so a batch should hold about as many entries.
        size = max(32, round(objective.size / row_entries(objective)), _classes(objective))
    elif isinstance(solver, SGD):
        size = 1
    rule, average_from = rules.RULES[solver.rule], int(solver.average) or NEVER
    size = min(size, rows)
    has_short_batch = solver.automatic and isinstance(solver, SGD) and solver.sampling == "shuffle"
    fill = rows / (rows + -rows % size) if has_short_batch else 1.0
    return Stepping(rule, float(solver.momentum), size, solver.automatic, average_from, fill)


def _budget(solver: Steered, rows: int, size: int, max_iter: int | None) -> Budget:
    wraps = isinstance(solver, SGD) and solver.sampling != "shuffle"
    per_epoch = rows / size if wraps else math.ceil(rows / size)
    limits = [math.ceil(epochs * per_epoch - 1e-9) for epochs in (solver.max_epochs, max_iter) if epochs]
    limits += [solver.max_steps] if solver.max_steps else []
    epochs = min(max(_DEFAULT_ROWS // rows, _FEWEST_EPOCHS), _MOST_EPOCHS)
    steps = int(min(*limits, NEVER - 1)) if limits else math.ceil(epochs * per_epoch)
    return Budget(steps, per_epoch, bool(solver.max_steps or solver.max_epochs))


def _start(solver: Steered, objective: Objective, params: Floats | None, seed: int) -> Start:
    shape = objective.outputs, objective.size + 1
    if params is None and solver.init == "zeros":
        return Start(np.zeros(shape), intercept_only(objective, False).values)
    if params is None:
        params = sweeps.uniform_start(shape, objective.fit_intercept, seed)
    return Start(params, objective.evaluate(params).values)


def _stepper(run: Run, rng: np.random.Generator, on_device: bool) -> Stepper:
    solver, objective, size = run.solver, run.objective, run.stepping.size
    if not isinstance(solver, SGD) or (run.is_full and solver.sampling != "sample"):
        return ArrayStepper(objective, None, 1)
    stream = batches.Batches(batches.draws(objective.engine, solver.sampling, size, _classes(objective), rng), size)
    if on_device or (size > 256 and step_cost(objective, run.stepping) > _LARGE_BATCH):
        return ArrayStepper(objective, stream, 1 if on_device else run.controls.threads)
    return sweeper(objective, stream, run.stepping)


def _opening_epoch(run: Run, start: Start, rng: np.random.Generator) -> Cycles:
    objective, stepping = run.objective, run.stepping
    stream = batches.Batches(batches.draws(objective.engine, "shuffle", 1, 0, rng), 1)
    budget = run.budget._replace(steps=min(objective.engine.shape.rows, run.budget.steps))
    return Cycles(objective, sweeper(objective, stream, stepping), stepping, run.rates, budget, start)


def _method(run: Run, start: Start, rng: np.random.Generator, on_device: bool) -> Method:
    solver, objective, stepping, budget = run.solver, run.objective, run.stepping, run.budget
    if isinstance(solver, SAGA) and solver.automatic:
        opening = None if start.params.any() else _opening_epoch(run, start, rng)
        return AutomaticSaga(SagaStepper(objective, rng), stepping, budget, start, opening)
    if (
        isinstance(solver, GD)
        and solver.automatic
        and (solver.rule, solver.schedule, solver.average) == ("plain", None, False)
    ):
        return Search(objective, start)
    stepper = SagaStepper(objective, rng) if isinstance(solver, SAGA) else _stepper(run, rng, on_device)
    if solver.automatic:
        return Cycles(objective, stepper, stepping, run.rates, budget, start)
    stepper.restart(start.params, frames.as_given(objective), stepping)
    return Textbook(stepper, float(solver.learning_rate), run.rates, budget)
