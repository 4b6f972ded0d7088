"""SAGA: its steps, and its automatic rate."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from schuss.data.block import Block, Floats
from schuss.engines import sums, sweeps
from schuss.engines.compiled import layout_of, read_only, storage
from schuss.engines.sweeps import View
from schuss.formulas.losses import Loss
from schuss.kernels.sweep_saga import saga_pass
from schuss.solvers.objective import Objective, Point
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic.batches import Batches, Draw
from schuss.solvers.stochastic.frame import Frame
from schuss.solvers.stochastic.methods import MOST_ROTATED, Budget, Method, Start, in_pieces, settled
from schuss.solvers.stochastic.steppers import LONGEST_CALL, Stepping, step_cost

_TEMPERING = 0.5
_BOLDNESS = 0.25
_ROTATE_AFTER = 8  # Epochs.
_LONGEST_FRAME = 16
_PATIENCE = 6


@dataclass(frozen=True)
class _Visits:
    """How often each row is drawn in an epoch: half evenly, and half by the curvature along its own step.

    The rate can then suit the mean row instead of the worst.
    """

    view: View
    precision: Floats
    loss: Loss
    params: Floats
    unit: float  # Rows per weight.
    least_bend: float
    mean: float = 1.0  # Of `stiffness`.

    def stiffness(self, block: Block) -> Floats:
        lengths = self.view.lengths(block, self.precision) * block.weights() * self.unit
        if self.loss.quadratic:
            return lengths  # type: ignore[no-any-return]
        # A flat loss can bend later. That is allowed for on ordinary rows, but an outlier would take every draw.
        later = np.minimum(lengths * self.least_bend, 10 * self.mean)
        return np.maximum(lengths * sweeps.bends(block, self.loss, self.params, 0.0), later)  # type: ignore[no-any-return]


def _total_stiffness(block: Block, visits: _Visits) -> float:
    return float(visits.stiffness(block).sum())


def _visit_counts(block: Block, visits: _Visits | None, mean: float) -> Floats:
    return np.ones(len(block)) if visits is None else 0.5 + visits.stiffness(block) * (0.5 / mean)


def _moments_as_drawn(block: Block, visits: _Visits | None, mean: float) -> Floats:
    return sums.moments(replace(block, weight=_visit_counts(block, visits, mean))).present


class SagaStepper:
    """Rows in one block keep their slopes from epoch to epoch. In several blocks they are worked out each epoch."""

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        self.objective, self.rng = objective, rng

    def restart(self, params: Floats, frame: Frame, stepping: Stepping) -> None:
        objective, engine = self.objective, self.objective.engine
        self.frame, self.w, rows = frame, sweeps.pad(frame.inward(params)), engine.shape.rows
        self.visits, self.stiffness = None, 1.0
        if stepping.automatic:
            unit, least = rows / objective.moments.weight, frame.curvature[-1]
            self.visits = _Visits(
                frame.view, frame.precision, objective.loss, params, unit, least, frame.trace
            )
            self.stiffness = max(engine.sum(_total_stiffness, self.visits, passes=3) / rows, 1e-300)
        rarity = np.ones(objective.size + 1)
        if engine.shape.sparse and frame.view.basis is None:
            drawn = engine.sum(_moments_as_drawn, self.visits, self.stiffness, passes=4)
            rarity[:-1] = np.where(drawn > 0, rows / np.maximum(drawn, 1e-300), 1.0)
            rarity[frame.view.centred] = 1.0
            # No step reaches a column of zeros, and a penalty would have taken it to zero.
            self.w[:, : objective.size] *= (drawn > 0) | ((frame.penalty.l1 + frame.penalty.l2)[:-1] == 0)
        penalty = frame.penalty
        parts = frame.view.left_to_centre, frame.precision, rarity, penalty.l1, penalty.l2
        self.columns = [sweeps.pad(part) for part in parts]
        self.batches = Batches(self._draws(), 1)
        self.most_steps = max(int(LONGEST_CALL / (3 * step_cost(objective, stepping))), 1)

    def _draws(self) -> Iterator[Draw]:
        objective, rows, whole = self.objective, self.objective.engine.shape.rows, False
        for _ in itertools.count():
            if not whole:
                anchor = self.point(objective)
                gradient = anchor.gradient - anchor.params * objective.penalty.l2
                self.mean = sweeps.pad(self.frame.gradient(gradient))
            for block in objective.engine.visit(int(self.rng.integers(1 << 31))):
                if not whole:
                    counts = _visit_counts(block, self.visits, self.stiffness)
                    self.remembered = sweeps.slopes(block, objective.loss, anchor.params)
                    self.boost, shares = rows / counts, block.weights() / objective.moments.weight
                    whole, edges = len(block) == rows, np.append(0.0, counts.cumsum())
                times = np.diff(np.floor(edges + self.rng.random())).astype(np.intp)
                drawn = np.repeat(np.arange(len(block)), times)
                yield Draw(replace(block, weight=shares), drawn[sweeps.shuffled(len(drawn), self.rng)])

    def advance(self, rates: Floats) -> None:
        loss, view, z = self.objective.loss, self.frame.view, np.empty(len(self.w))
        while len(rates):
            block = self.batches.current()
            order, steps = self.batches.take(min(len(rates), self.most_steps, view.most_rows(block)))
            X, ids = view.rows(block, order)
            saga_pass(layout_of(X), loss.formula, loss.normalised)(
                storage(X), ids, order, *sweeps.per_row(block), self.boost, self.remembered,
                read_only(rates[:steps]), float(loss.shape), self.w, self.mean, *self.columns, z,
            )  # fmt: skip
            rates = rates[steps:]

    def params(self) -> Floats:
        return self.frame.outward(sweeps.unpad(self.w, self.objective.size))

    def point(self, objective: Objective) -> Point:
        return objective.evaluate(self.params())


class AutomaticSaga(Method):
    """A constant rate, which is halved whenever an epoch does real harm or several bring nothing."""

    stepper: SagaStepper

    def __init__(
        self, objective: Objective, stepper: SagaStepper, stepping: Stepping, budget: Budget, start: Start
    ) -> None:
        self.objective, self.stepper, self.stepping, self.budget = objective, stepper, stepping, budget
        self.best, self.frame = settled(objective, start), frames.first_frame(objective, _TEMPERING)
        self.boldness, self.epochs, self.waited, self.next_frame = _BOLDNESS, 0, 0, 2
        self.next_review = math.ceil(budget.per_epoch)
        self._begin(self.best.params)

    def _begin(self, params: Floats) -> None:
        self.stepper.restart(params, self.frame, self.stepping)
        self.rate = self.boldness / (0.5 + self.stepper.stiffness)

    def advance(self, step: int, stop: int) -> None:
        for first, last in in_pieces(step, stop):
            self.stepper.advance(np.full(last - first, self.rate))

    def review(self, step: int, point: Point) -> Point:
        objective, best = self.objective, float(self.best.values.sum())
        self.epochs, self.next_review = self.epochs + 1, step + math.ceil(self.budget.per_epoch)
        gained = max(float(objective.baseline.values.sum()) - best, 0.0)
        self.waited = 0 if point.value <= best * (1 + 1e-14) else self.waited + 1
        failed = not point.value <= best + max(0.5 * gained, 0.2 * best) or self.waited >= _PATIENCE
        if failed or (self.waited and step >= self.budget.steps):
            point, self.boldness, self.waited = objective.evaluate(self.best.params), self.boldness / 2, 0
        if step >= self.budget.steps:
            return point
        if not self.waited and not point.value <= objective.baseline.values.sum():
            point, failed = objective.evaluate(objective.start()), True
        if not self.waited:
            self.best = Start(point.params, point.values)
        if self.epochs >= self.next_frame:
            self.next_frame += min(self.epochs, _LONGEST_FRAME)
            rotate = self.epochs >= _ROTATE_AFTER and objective.size <= MOST_ROTATED
            self.frame = frames.frame_at(
                objective, point.params, point.values, self.frame, _TEMPERING, rotate
            )
            self.boldness = min(1.4 * self.boldness, _BOLDNESS)
        elif not failed:
            return point
        self._begin(point.params)
        return point
