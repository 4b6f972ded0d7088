"""Textbook steps over one chunk of a stream, going on from the steps before."""

from typing import Any

import numpy as np

from schuss.data.block import Block, Floats
from schuss.errors import ModelFileError
from schuss.formulas import rules
from schuss.kernels import sweep
from schuss.solvers.objective import Objective
from schuss.solvers.steered import SGD, Ruled
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic import safety
from schuss.solvers.stochastic.batches import Batches, Draw
from schuss.solvers.stochastic.methods import Budget, Rates, Textbook
from schuss.solvers.stochastic.steppers import NEVER, Stepping, Sweeper


def resume(
    solver: Ruled, objective: Objective, block: Block, params: Floats, memory: Any
) -> tuple[Floats, dict[str, Any]]:
    """GD takes one step on the chunk, and SGD one on each slice. Returns the new parameters and memory."""
    size = len(block) if not isinstance(solver, SGD) else 1 if solver.batch_size == "auto" else int(solver.batch_size)
    rule, rate = rules.RULES[solver.rule], float(solver.learning_rate)
    stepping = Stepping(rule, float(solver.momentum), min(size, len(block)), False, int(solver.average) or NEVER)
    stepper = Sweeper(objective, Batches(iter([Draw(block, np.arange(len(block)))]), stepping.size))
    stepper.restart(params, frames.as_given(objective), stepping)
    kept = {"w": stepper.w, "memory": stepper.memory[sweep.VELOCITY :], "clock": stepper.clock}
    if memory is not None:
        _restore(stepper, kept, memory, solver.rule)
    first = int(stepper.clock[sweep.STEP])
    budget = Budget(solver.max_steps or NEVER, 1.0, True)
    Textbook(stepper, rate, Rates(solver, budget), budget).advance(first, first - (-len(block) // size))
    with np.errstate(over="ignore", invalid="ignore"):
        params = stepper.params()
        value = objective.evaluate(params).value
        if not value <= safety.WILD * (
            objective.evaluate(np.zeros_like(params)).value + objective.target_mean.max() ** 2
        ):
            raise safety.diverged(rate, safety.safe_rate(objective, stepping, False), first + 1, objective)
    return params, {"rule": solver.rule, **kept}


def _restore(stepper: Sweeper, kept: dict[str, Floats], memory: Any, rule: str) -> None:
    for name, array in kept.items():
        if not (isinstance(memory, dict) and getattr(memory.get(name), "shape", None) == array.shape):
            raise ModelFileError(f"The model's state for partial_fit is damaged: bad {name}.")
    clock = memory["clock"]
    if not all(0 <= clock[count] <= NEVER for count in (sweep.STEP, sweep.LEFT, sweep.AVERAGED)):
        raise ModelFileError("The model's state for partial_fit is damaged: bad clock.")
    stepper.clock[sweep.STEP] = clock[sweep.STEP]
    if memory.get("rule") == rule and (clock[sweep.AVERAGED] == 0 or stepper.stepping.averages):
        stepper.clock[sweep.AVERAGED :], kept["memory"][:] = clock[sweep.AVERAGED :], memory["memory"]
        stepper.clock[sweep.LEFT] = min(stepper.clock[sweep.LEFT], max(clock[sweep.LEFT], 1))
        if clock[sweep.AVERAGED]:  # The model holds the average, and the iterate is only here.
            stepper.w[:] = memory["w"]
