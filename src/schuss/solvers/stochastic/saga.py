"""SAGA: its steps, and its automatic rate."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from schuss.data.block import Block, Csr, Floats
from schuss.engines import sums, sweeps
from schuss.engines.compiled import layout_of, per_row, storage
from schuss.engines.protocol import Engine
from schuss.engines.sweeps import View
from schuss.formulas.losses import Loss
from schuss.kernels.sweep_saga import saga_pass
from schuss.solvers.objective import Objective, Point
from schuss.solvers.stochastic import frame as frames
from schuss.solvers.stochastic.batches import Batches, Draw
from schuss.solvers.stochastic.frame import Frame
from schuss.solvers.stochastic.methods import MOST_ROTATED, Budget, Cycles, Method, Start, settled
from schuss.solvers.stochastic.steppers import LONGEST_CALL, Measure, Stepping, step_cost

_TEMPERING = 0.5
_BOLDNESS = 0.35
_REVIEW_EPOCHS = 2
_LONGEST_FRAME, _PATIENCE = 8, 3  # Reviews.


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
        # A flat loss can bend later. Allowing for that in full would give an outlier every draw.
        later = np.minimum(lengths * self.least_bend, 10 * self.mean)
        return np.maximum(lengths * sweeps.bends(block, self.loss, self.params, 0.0), later)  # type: ignore[no-any-return]


def _stiffness_weighted(block: Block, visits: _Visits) -> Block:
    return replace(block, weight=visits.stiffness(block))


def _total_weight(block: Block) -> float:
    return float(block.weights().sum())


def _visit_counts(stiff: Block, mean: float) -> Floats:
    """From a block that is weighted by stiffness. A `mean` of infinity draws evenly."""
    return np.ones(len(stiff)) if mean == math.inf else 0.5 + stiff.weights() * (0.5 / mean)


def _presence_as_drawn(stiff: Block, mean: float) -> Floats:
    return sums.moments(replace(stiff, weight=_visit_counts(stiff, mean))).present


class SagaStepper:
    """Rows in one block keep their slopes. In several blocks, slopes are worked out anew each epoch."""

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        self.objective, self.rng = objective, rng

    def restart(self, params: Floats, frame: Frame, stepping: Stepping) -> None:
        objective, rows = self.objective, self.objective.engine.shape.rows
        self.frame, self.w = frame, sweeps.pad(frame.inward(params))
        self.visits, self.stiffness, stiff = None, math.inf, objective.engine
        if stepping.automatic:
            unit, least = rows / objective.moments.weight, frame.curvature[-1]
            self.visits = _Visits(frame.view, frame.precision, objective.loss, params, unit, least, frame.trace)
            stiff = stiff.map(_stiffness_weighted, self.visits)
            self.stiffness = max(stiff.sum(_total_weight, passes=0) / rows, 1e-300)
        self.rarity, self.rate = np.ones(objective.size + 1), math.nan
        if stiff.shape.sparse and frame.view.basis is None:
            drawn = stiff.sum(_presence_as_drawn, self.stiffness)
            self.rarity[:-1] = np.where(drawn > 0, rows / np.maximum(drawn, 1e-300), 1.0)
            self.rarity[frame.view.centred] = 1.0
            # No step reaches a column of zeros, and a penalty would have taken it to zero.
            self.w[:, : objective.size] *= (drawn > 0) | ((frame.penalty.l1 + frame.penalty.l2)[:-1] == 0)
        self.centre, self.batches = sweeps.pad(frame.view.left_to_centre), Batches(self._draws(stiff), 1)
        self.most_steps = max(int(LONGEST_CALL / (3 * step_cost(objective, stepping))), 1)

    def _draws(self, stiff: Engine) -> Iterator[Draw]:
        engine, first = self.objective.engine, next(stiff.visit(None))
        if len(first) == engine.shape.rows:
            yield from self._block_draws(next(engine.visit(None)), first, self._anchor())
        for _ in itertools.count():
            anchor = self._anchor()
            for block in engine.visit(int(self.rng.integers(1 << 31))):
                own = block if self.visits is None else _stiffness_weighted(block, self.visits)
                yield next(self._block_draws(block, own, anchor))

    def _anchor(self) -> Floats:
        """Take the mean gradient at the present point, which is returned."""
        point = self.point(self.objective.evaluate)
        self.mean = sweeps.pad(self.frame.gradient(point.gradient - point.params * self.objective.penalty.l2))
        return point.params

    def _block_draws(self, block: Block, stiff: Block, anchor: Floats) -> Iterator[Draw]:
        """Epochs over one block, in each of which a row comes as often as expected, give or take one."""
        objective, counts = self.objective, _visit_counts(stiff, self.stiffness)
        self.remembered = sweeps.slopes(block, objective.loss, anchor)
        self.boost, edges = objective.engine.shape.rows / counts, np.append(0.0, counts.cumsum())
        block = replace(block, weight=block.weights() / objective.moments.weight)
        while True:
            times = np.diff((edges + self.rng.random()).astype(np.intp))
            drawn = np.repeat(np.arange(len(block)), times)
            yield Draw(block, drawn[sweeps.shuffled(len(drawn), self.rng)])

    def _set_rate(self, rate: float, by_column: bool) -> None:
        """Work out each column's factors, as `saga_pass` reads them."""
        penalty, pace = self.frame.penalty, rate * self.frame.precision
        catching_up = pace * self.rarity
        factors = np.array([pace, catching_up, catching_up * penalty.l1, 1 / (1 + catching_up * penalty.l2)])
        self.rate, self.factors = rate, np.ascontiguousarray(factors.T) if by_column else factors

    def advance(self, rates: Floats) -> None:
        """The rates are all the same."""
        loss, view, z, left = self.objective.loss, self.frame.view, np.empty(len(self.w)), len(rates)
        while left:
            block = self.batches.current()
            order, steps = self.batches.take(min(left, self.most_steps, view.most_rows(block)))
            (X, ids), left = view.rows(block, order), left - steps
            if rates[0] != self.rate:
                self._set_rate(rates[0], isinstance(X, Csr))
            saga_pass(layout_of(X), loss.formula, loss.normalised)(
                storage(X), ids, order, *per_row(block), self.boost, self.remembered,
                float(loss.shape), self.w, self.mean, self.centre, self.factors, z,
            )  # fmt: skip

    def params(self) -> Floats:
        return self.frame.outward(sweeps.unpad(self.w, self.objective.size))

    def point(self, measure: Measure) -> Point:
        return measure(self.params())


class AutomaticSaga(Method):
    """A constant rate, which is halved whenever it does real harm or brings nothing for a while.

    An epoch of plain SGD, `opening`, comes first: it gets further than SAGA can with nothing remembered.
    """

    def __init__(
        self, saga: SagaStepper, stepping: Stepping, budget: Budget, start: Start, opening: Cycles | None
    ) -> None:
        self.objective, self.saga, self.stepping, self.budget = saga.objective, saga, stepping, budget
        self.best, self.opening = settled(self.objective, start), opening
        self.boldness, self.waited, self.next_review = _BOLDNESS, 0, math.ceil(budget.per_epoch)
        self.frames, self.gains = 0, list[float]()  # What each review since the last frame has gained.
        if opening:
            self.frame, self.stepper = opening.frame, opening.stepper
        else:
            self.frame = frames.first_frame(self.objective, _TEMPERING)
            self._begin(self.best.params)

    def _begin(self, params: Floats) -> None:
        self.stepper, self.opening = self.saga, None
        self.saga.restart(params, self.frame, self.stepping)
        self.rate = self.boldness / (0.5 + self.saga.stiffness)

    def advance(self, step: int, stop: int) -> None:
        if self.opening:
            self.opening.advance(step, stop)
        else:
            self.saga.advance(np.broadcast_to(self.rate, stop - step))

    def review(self, step: int, point: Point) -> Point:
        objective, best, over = self.objective, float(self.best.values.sum()), step >= self.budget.steps
        gained = max(float(objective.baseline.values.sum()) - best, 0.0)
        self.next_review = step + _REVIEW_EPOCHS * math.ceil(self.budget.per_epoch)
        self.waited = 0 if point.value <= best * (1 + 1e-14) else self.waited + 1
        self.gains.append(best - point.value)
        failed = not point.value <= best + max(0.5 * gained, 0.2 * best) or self.waited >= _PATIENCE
        if failed or (self.waited and (self.opening or (over and gained))):
            point, self.waited = objective.evaluate(self.best.params), 0
            self.boldness /= 1 if self.opening else 2
        if over:
            return point
        if not self.waited and not point.value <= objective.baseline.values.sum():
            point, failed = objective.evaluate(objective.start()), True
        if not self.waited:
            self.best = Start(point.params, point.values)
        if self.opening or self._is_slow():
            rotate = not self.opening and objective.size <= MOST_ROTATED
            self.frame = frames.frame_at(objective, point.params, point.values, self.frame, _TEMPERING, float(rotate))
            self.frames, self.gains, self.boldness = self.frames + 1, [], min(1.4 * self.boldness, _BOLDNESS)
        elif not failed:
            return point
        self._begin(point.params)
        return point

    def _is_slow(self) -> bool:
        """Whether to measure the curvature again. That costs some epochs, so it is done ever less often."""
        gains = self.gains
        return len(gains) > min(self.frames + 1, _LONGEST_FRAME) and not 0 <= gains[-1] < 0.3 * gains[-2]
