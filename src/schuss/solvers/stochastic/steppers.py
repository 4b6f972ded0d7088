"""Steps at given rates: in a compiled sweep for small batches, and on whole arrays for large ones."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from schuss.data.block import Floats
from schuss.engines import sums, sweeps
from schuss.engines.compiled import layout_of, read_only, storage
from schuss.engines.local import LocalEngine
from schuss.formulas import rules
from schuss.formulas.links import LOG
from schuss.formulas.rules import Rule
from schuss.kernels import sweep
from schuss.solvers.objective import Objective, Point
from schuss.solvers.stochastic.batches import Batches
from schuss.solvers.stochastic.frame import Frame

NEVER = 1 << 52  # A count of steps.
LONGEST_CALL = 3e7  # Nanoseconds. Ctrl-C waits for a kernel to return.
_NARROW = 1024  # Up to this many columns, visiting them all costs about as much as a sparse step.


@dataclass(frozen=True)
class Stepping:
    """What a stepper needs besides the data and the rates."""

    rule: Rule
    momentum: float
    size: int  # Rows in a batch.
    automatic: bool
    average_from: int = NEVER
    epsilon: float = rules.EPSILON
    caution: float = 0.0  # Times the rate, this is the rate of the plain rule that moves as far.


class Stepper(Protocol):
    def restart(self, params: Floats, frame: Frame, stepping: Stepping) -> None:
        """Forget the rule's memory and the average."""

    def advance(self, rates: Floats) -> None: ...

    def params(self) -> Floats:
        """A copy, in the user's units. It is the average once there is one."""

    def point(self) -> Point: ...


def row_entries(objective: Objective) -> float:
    """The mean number of non-zeros in a row, whichever way rows are stored."""
    return max(float(objective.moments.present.sum()) / objective.moments.weight, 1.0)


def step_cost(objective: Objective, stepping: Stepping) -> float:
    """Rough nanoseconds."""
    shape = objective.engine.shape
    row = 25 + (2.5 if shape.sparse else 0.5) * shape.stored / shape.rows
    return objective.outputs * (
        stepping.size * row + shape.columns * (stepping.rule.formula is not rules.plain)
    )


def round_steps(objective: Objective, stepping: Stepping) -> int:
    """Steps between visits to every column, which must cost little beside the steps themselves."""
    per_step = row_entries(objective) * stepping.size
    if stepping.automatic and stepping.rule.formula is rules.plain:
        per_epoch = objective.engine.shape.rows // stepping.size
        return max(min(round(12 * (objective.size + 32) / (per_step + 32)), per_epoch), 1)
    if stepping.average_from == NEVER:
        return NEVER
    return 1 if objective.size <= _NARROW else max(round(objective.size / per_step), 1)


class Sweeper:
    def __init__(self, objective: Objective, batches: Batches) -> None:
        self.objective, self.batches = objective, batches

    def restart(self, params: Floats, frame: Frame, stepping: Stepping) -> None:
        objective, loss, size = self.objective, self.objective.loss, self.objective.size
        self.frame, self.stepping, self.way = frame, stepping, self._way(stepping)
        self.w = sweeps.pad(frame.inward(params))
        self.memory, self.columns = sweeps.padded(4, objective.outputs, size), sweeps.padded(6, size)
        used = {sweep.PRECISION: frame.precision, sweep.L1: frame.penalty.l1, sweep.L2: frame.penalty.l2}
        if self.way != sweep.DIRECT:
            used |= {sweep.SCALE: np.sqrt(frame.precision), sweep.ONES: np.ones(size + 1)}
        for row, values in (used | {sweep.CENTRE: frame.view.left_to_centre}).items():
            sweeps.pad(values, self.columns[row])
        rounds = round_steps(objective, stepping)
        self.clock = np.array([0.0, rounds, 0.0, 0.0, *[float(stepping.rule.formula is not rules.plain)] * 2])
        # An automatic rate suits full batches, so a short one must count for less.
        self.counts = (
            stepping.size,
            stepping.size if stepping.automatic else 1,
            rounds,
            stepping.average_from,
        )
        unit = objective.engine.shape.rows / objective.moments.weight
        secant = 1.0 if loss.link == LOG else 0.5  # Overshooting costs more on an exponential.
        numbers = (loss.shape, unit, stepping.caution, min(loss.max_curvature, 1e300), secant)
        self.numbers = tuple(map(float, (*numbers, stepping.momentum, stepping.epsilon)))
        self.slopes = np.empty((stepping.size, objective.outputs))
        cost = step_cost(objective, stepping) * (1 if self.way == sweep.DIRECT else 4)
        self.most_steps = max(int(LONGEST_CALL / cost), 1)

    def _way(self, stepping: Stepping) -> int:
        penalty = self.objective.penalty
        if stepping.rule.formula is not rules.plain:
            return sweep.EAGER
        if stepping.automatic or not (penalty.l1.any() or penalty.l2.any()):
            return sweep.DIRECT
        return sweep.LAZY if self.objective.engine.shape.sparse else sweep.EAGER

    def advance(self, rates: Floats) -> None:
        loss, view = self.objective.loss, self.frame.view
        while len(rates):
            block = self.batches.current()
            most = min(len(rates), self.most_steps, math.ceil(view.most_rows(block) / self.stepping.size))
            order, steps = self.batches.take(most)
            (X, ids), now, rates = view.rows(block, order), rates[:steps], rates[steps:]
            variant = loss.formula, loss.normalised, len(self.w) > 1, self.stepping.rule.formula, self.way
            sweep.sweep_pass(layout_of(X), *variant)(
                storage(X), ids, order, *sweeps.per_row(block), read_only(now), self.counts, self.numbers,
                self.w, self.columns, self.memory, self.clock, self.slopes, *self._lazy_tables(now),
            )  # fmt: skip

    def _lazy_tables(self, rates: Floats) -> tuple[Floats, np.ndarray]:
        """Running sums of rateᵏ/k, and the step that each column has reached."""
        if self.way != sweep.LAZY:
            return np.empty((0, 0)), np.empty(0, np.intp)
        powers = np.zeros((len(rates) + 1, sweep.POWERS))
        np.cumsum(np.vander(rates, sweep.POWERS + 1, increasing=True)[:, 1:], axis=0, out=powers[1:])
        return powers / np.arange(1, sweep.POWERS + 1), np.zeros(self.w.shape[1], np.intp)

    def params(self) -> Floats:
        frame, averaged, owed = self.frame, self.clock[sweep.AVERAGED], self.clock[sweep.OWED]
        point = sweeps.unpad(self.memory[sweep.TOTAL] / averaged if averaged else self.w, self.objective.size)
        if self.way == sweep.DIRECT and self.stepping.automatic and not averaged:
            point = rules.shrunk(point, owed * frame.precision, frame.penalty.l1, frame.penalty.l2)
        return frame.outward(point)

    def point(self) -> Point:
        return self.objective.evaluate(self.params())


class ArrayStepper:
    """It needs only sums of gradients, so it serves any engine and device. Without `batches`, all rows are one."""

    def __init__(self, objective: Objective, batches: Batches | None, threads: int) -> None:
        self.objective, self.batches, self.threads = objective, batches, threads

    def restart(self, params: Floats, frame: Frame, stepping: Stepping) -> None:
        self.frame, self.stepping, self.scale = frame, stepping, np.sqrt(frame.precision)
        self.w, self.steps, self.averaged = frame.inward(params), 0, 0
        self.velocity, self.squares, self.total = np.zeros((3, *params.shape))
        self.known: Point | None = None  # At `w`.

    def _here(self) -> Point:
        self.known = self.known or self.objective.evaluate(self.frame.outward(self.w))
        return self.known

    def _gradient(self) -> Floats:
        if self.batches is None:
            return self._here().gradient
        objective, block = self.objective, self.batches.current()
        order = self.batches.take(1)[0]
        if (np.diff(order) == 1).all():
            batch = block.part(int(order[0]), int(order[-1]) + 1)
        else:
            batch = block.take(sums.beside(np.sort(order), block.y))
        rows = self.stepping.size if self.stepping.automatic else len(order)
        weight = objective.moments.weight * rows / objective.engine.shape.rows
        engine = LocalEngine(batch, self.threads)
        sample = replace(objective, engine=engine, moments=replace(objective.moments, weight=weight))
        return sample.evaluate(self.frame.outward(self.w)).gradient

    def advance(self, rates: Floats) -> None:
        stepping, beta = self.stepping, self.stepping.momentum
        for rate in rates:
            gradient = self.scale * self.frame.gradient(self._gradient())
            self.steps += 1
            constants = rules.constants_at(
                beta, stepping.epsilon, beta**self.steps, rules.ADAM_MEMORY**self.steps
            )
            direction, self.velocity, self.squares, gain = stepping.rule.formula(
                gradient, self.velocity, self.squares, constants
            )
            self.w = rules.moved(self.w, direction, gain, rate, self.scale, self.frame.penalty.l1)
            self.known = None
            if self.steps >= stepping.average_from:
                self.total, self.averaged = self.total + self.w, self.averaged + 1

    def params(self) -> Floats:
        return self.frame.outward(self.total / self.averaged if self.averaged else self.w)

    def point(self) -> Point:
        return self.objective.evaluate(self.params()) if self.averaged else self._here()
