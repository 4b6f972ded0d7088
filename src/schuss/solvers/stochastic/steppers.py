"""Steps at given rates: in a compiled sweep for small batches, and on whole arrays for large ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from schuss.data.block import Floats, Matrix
from schuss.engines import sums, sweeps
from schuss.engines.compiled import layout_of, per_row, read_only, storage
from schuss.engines.local import LocalEngine
from schuss.formulas import rules
from schuss.formulas.links import LOG
from schuss.formulas.rules import Rule
from schuss.kernels import sweep, sweep_chain
from schuss.solvers.objective import Objective, Point
from schuss.solvers.stochastic.batches import Batches
from schuss.solvers.stochastic.frame import Frame

NEVER = 1 << 52  # A count of steps.
LONGEST_CALL = 3e7  # Nanoseconds. Ctrl-C waits for a kernel to return.
_NARROW = 1024  # Up to this many columns, visiting them all costs about as much as a sparse step.

Measure = Callable[[Floats], Point]


@dataclass(frozen=True)
class Stepping:
    """What a stepper needs besides the data and the rates."""

    rule: Rule
    momentum: float
    size: int  # Rows in a batch.
    automatic: bool
    average_from: int = NEVER
    # The share of an epoch's batches that rows fill. With an automatic rate, every row counts the same,
    # and so a short last batch for less.
    fill: float = 1.0
    epsilon: float = rules.EPSILON
    caution: float = 0.0  # Times the rate, this is the rate of the plain rule that moves as far.

    @property
    def averages(self) -> bool:
        return self.average_from != NEVER

    @property
    def is_plain(self) -> bool:
        return self.rule.formula is rules.plain


class Stepper(Protocol):
    def restart(self, params: Floats, frame: Frame, stepping: Stepping) -> None:
        """Forget the rule's memory and the average."""

    def advance(self, rates: Floats) -> None: ...

    def params(self) -> Floats:
        """A copy, in the user's units. It is the average once there is one."""

    def point(self, measure: Measure) -> Point: ...


def row_entries(objective: Objective) -> float:
    """The mean number of non-zeros in a row, whichever way rows are stored."""
    return max(float(objective.moments.present.sum()) / objective.moments.weight, 1.0)


def step_cost(objective: Objective, stepping: Stepping) -> float:
    """Rough nanoseconds."""
    shape = objective.engine.shape
    row = 25 + (2.5 if shape.sparse else 0.5) * shape.stored / shape.rows
    return objective.outputs * (stepping.size * row + shape.columns * (not stepping.is_plain))


def round_steps(objective: Objective, stepping: Stepping) -> int:
    """Steps between visits to every column, which must cost little beside the steps themselves."""
    per_step = row_entries(objective) * stepping.size
    if stepping.automatic and stepping.is_plain:
        per_epoch = objective.engine.shape.rows // stepping.size
        return max(min(round(24 * (objective.size + 128) / (per_step + 32)), per_epoch), 1)
    if not stepping.averages:
        return NEVER
    return 1 if objective.size <= _NARROW else max(round(objective.size / per_step), 1)


class Sweeper:
    """Small batches, in `sweep_pass`."""

    def __init__(self, objective: Objective, batches: Batches) -> None:
        self.objective, self.batches = objective, batches

    def restart(self, params: Floats, frame: Frame, stepping: Stepping) -> None:
        objective, loss, rounds = self.objective, self.objective.loss, round_steps(self.objective, stepping)
        self.frame, self.stepping, self.way = frame, stepping, way_of(objective, stepping)
        remembers = float(not stepping.is_plain)
        self.clock = np.array([0.0, rounds, 0.0, 0.0, remembers, remembers])
        least = stepping.size if stepping.automatic else 1
        self.counts = (stepping.size, least, rounds, stepping.average_from)
        unit = objective.engine.shape.rows / (objective.moments.weight * stepping.fill)
        secant = 1.0 if loss.link == LOG else 0.5  # Overshooting costs more on an exponential.
        numbers = (loss.shape, unit, stepping.caution, min(loss.max_curvature, 1e300), secant)
        self.numbers = tuple(map(float, (*numbers, stepping.momentum, stepping.epsilon)))
        cost = step_cost(objective, stepping) * (1 if self.way == sweep.DIRECT else 4)
        self.most_steps = max(int(LONGEST_CALL / cost), 1)
        self._lay_out(frame.inward(params))

    def _lay_out(self, w: Floats) -> None:
        frame, size = self.frame, self.objective.size
        self.w, self.slopes = sweeps.pad(w), np.empty((self.stepping.size, len(w)))
        self.memory, self.columns = sweeps.padded(4, len(w), size), sweeps.padded(6, size)
        used = {sweep.PRECISION: frame.precision, sweep.L1: frame.penalty.l1, sweep.L2: frame.penalty.l2}
        if self.way != sweep.DIRECT:
            used |= {sweep.SCALE: np.sqrt(frame.precision), sweep.ONES: np.ones(size + 1)}
        for row, values in (used | {sweep.CENTRE: frame.view.left_to_centre}).items():
            sweeps.pad(values, self.columns[row])

    def advance(self, rates: Floats) -> None:
        view = self.frame.view
        while len(rates):
            block = self.batches.current()
            most = min(len(rates), self.most_steps, math.ceil(view.most_rows(block) / self.stepping.size))
            order, steps = self.batches.take(most)
            (X, ids), now, rates = view.rows(block, order), read_only(rates[:steps]), rates[steps:]
            self._sweep(X, now, (storage(X), ids, order, *per_row(block), now, self.counts, self.numbers))

    def _sweep(self, X: Matrix, rates: Floats, shared: tuple[Any, ...]) -> None:
        loss, rule = self.objective.loss, self.stepping.rule.formula
        sweep.sweep_pass(layout_of(X), loss.formula, loss.normalised, len(self.w) > 1, rule, self.way)(
            *shared, self.w, self.columns, self.memory, self.clock, self.slopes, *self._lazy_tables(rates)
        )

    def _lazy_tables(self, rates: Floats) -> tuple[Floats, np.ndarray]:
        """Running sums of rateᵏ/k, and the step that each column has reached."""
        if self.way != sweep.LAZY:
            return np.empty((0, 0)), np.empty(0, np.intp)
        powers = np.zeros((len(rates) + 1, sweep.POWERS))
        np.cumsum(np.vander(rates, sweep.POWERS + 1, increasing=True)[:, 1:], axis=0, out=powers[1:])
        return powers / np.arange(1, sweep.POWERS + 1), np.zeros(self.w.shape[1], np.intp)

    def _read(self, summed: bool) -> Floats:
        return sweeps.unpad(self.memory[sweep.TOTAL] if summed else self.w, self.objective.size)

    def params(self) -> Floats:
        frame, averaged, owed = self.frame, self.clock[sweep.AVERAGED], self.clock[sweep.OWED]
        point = self._read(True) / averaged if averaged else self._read(False)
        if self.way == sweep.DIRECT and self.stepping.automatic and owed and not averaged:
            point = rules.shrunk(point, owed * frame.precision, frame.penalty.l1, frame.penalty.l2)
        return frame.outward(point)

    def point(self, measure: Measure) -> Point:
        return measure(self.params())


class RowSweeper(Sweeper):
    """Single rows for one output the DIRECT way, in `chain_pass`."""

    def _lay_out(self, w: Floats) -> None:
        frame, size = self.frame, self.objective.size
        if self.objective.engine.shape.sparse and frame.view.basis is None:
            self.table = sweeps.padded(2, 2 * size)
            self.w, precision = self.table[0, : 2 * size].reshape(size, 2).T
        else:
            self.table = sweeps.padded(sweep_chain.RECENT + 2, size)
            self.w, precision, centre = self.table[: sweep_chain.RECENT, :size]
            centre[:] = frame.view.left_to_centre[:-1]
        self.w[:], precision[:] = w[0, :-1], frame.precision[:-1]
        self.intercept, self.summed = np.array([w[0, -1], frame.precision[-1]]), np.zeros(size + 1)

    def _sweep(self, X: Matrix, rates: Floats, shared: tuple[Any, ...]) -> None:
        penalty = self.frame.penalty
        sweep_chain.chain_pass(layout_of(X), self.objective.loss.formula)(
            *shared, self.table, self.intercept, penalty.l1, penalty.l2, self.summed, self.clock
        )

    def _read(self, summed: bool) -> Floats:
        return (self.summed if summed else np.concatenate((self.w, self.intercept[:1])))[None]


def way_of(objective: Objective, stepping: Stepping) -> int:
    if not stepping.is_plain:
        return sweep.EAGER
    if stepping.automatic or not (objective.has_l1 or objective.penalty.l2.any()):
        return sweep.DIRECT
    return sweep.LAZY if objective.engine.shape.sparse else sweep.EAGER


def sweeper(objective: Objective, batches: Batches, stepping: Stepping) -> Sweeper:
    single = stepping.size == objective.outputs == 1 and way_of(objective, stepping) == sweep.DIRECT
    return (RowSweeper if single else Sweeper)(objective, batches)


class ArrayStepper:
    """It needs only sums, so it serves any engine and device. Without `batches`, all rows are one."""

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
        rows = self.stepping.size * self.stepping.fill if self.stepping.automatic else len(order)
        weight = objective.moments.weight * rows / objective.engine.shape.rows
        engine = LocalEngine(batch, self.threads)
        sample = replace(objective, engine=engine, moments=replace(objective.moments, weight=weight))
        return sample.evaluate(self.frame.outward(self.w)).gradient

    def advance(self, rates: Floats) -> None:
        stepping, beta = self.stepping, self.stepping.momentum
        for rate in rates:
            gradient = self.scale * self.frame.gradient(self._gradient())
            self.steps += 1
            constants = rules.constants_at(beta, stepping.epsilon, beta**self.steps, rules.ADAM_MEMORY**self.steps)
            direction, self.velocity, self.squares, gain = stepping.rule.formula(
                gradient, self.velocity, self.squares, constants
            )
            self.w = rules.moved(self.w, direction, gain, rate, self.scale, self.frame.penalty.l1)
            self.known = None
            if self.steps >= stepping.average_from:
                self.total, self.averaged = self.total + self.w, self.averaged + 1

    def params(self) -> Floats:
        return self.frame.outward(self.total / self.averaged if self.averaged else self.w)

    def point(self, measure: Measure) -> Point:
        return measure(self.params()) if self.averaged or self.batches else self._here()
