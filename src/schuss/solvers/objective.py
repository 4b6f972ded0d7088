"""The one objective that every solver minimises.

Parameters are an array with one row per output: the coefficients in the user's units, then the intercept.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from schuss.data.block import Floats, Indices
from schuss.data.moments import Moments
from schuss.engines import sums
from schuss.engines.protocol import Engine
from schuss.formulas.losses import Loss
from schuss.formulas.penalties import Penalty
from schuss.solvers.baseline import Baseline, intercept_only


class Point(NamedTuple):
    params: Floats
    value: float  # The whole objective, with kinks rounded off to the loss's width.
    gradient: Floats  # Of everything but the L1 penalty.
    l1_value: float
    slack: float  # How far the rounding can keep this point's true value above the optimum.
    values: Floats  # The true objective of each output: no rounding and no `emphasis`.


class FirstPass(NamedTuple):
    """The sums of a first pass, taken at the intercept-only model while the columns were measured."""

    engine: Engine
    loss: Loss
    intercept: Floats
    totals: Floats


@dataclass(frozen=True)
class Objective:
    engine: Engine
    loss: Loss
    outputs: int
    fit_intercept: bool
    moments: Moments  # Of the columns in use.
    penalty: Penalty  # With a last entry of zero for the intercept.
    target_mean: Floats  # Per output; for a classifier, the class's share.
    has_offset: bool = False
    first_pass: FirstPass | None = None
    # `reduced` sets these three.
    columns: Indices | None = None
    stand_in: tuple[int, float] | None = None  # The constant column that plays the intercept, and its value.
    emphasis: Floats | None = None  # A factor on each output's objective.

    @property
    def size(self) -> int:
        """The number of columns in use."""
        return len(self.moments.mean)

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.penalty.l1.any())

    @property
    def is_least_squares(self) -> bool:
        """With or without a ridge: one Hessian then serves every point."""
        return self.loss.quadratic and not self.has_l1

    @cached_property
    def baseline(self) -> Baseline:
        """The best intercept-only model, or all zeros where there is no intercept."""
        return intercept_only(self, self.fit_intercept)

    @cached_property
    def _constant_model(self) -> Baseline:
        return self.baseline if self.fit_intercept else intercept_only(self, True)

    def start(self) -> Floats:
        params = np.zeros((self.outputs, self.size + 1))
        params[:, -1] = self.baseline.intercept
        return params

    def known_totals(self, intercept: Floats) -> Floats | None:
        """`sums.loss_sums` for zero coefficients and this intercept, if the first pass took them."""
        first = self.first_pass
        fits = first and first.engine is self.engine and first.loss is self.loss
        return first.totals if first and fits and (first.intercept == intercept).all() else None

    def at_start(self) -> Point:
        params, totals = self.start(), self.known_totals(self.baseline.intercept)
        return self.evaluate(params) if totals is None else self._point(params, totals)

    def evaluate(self, params: Floats) -> Point:
        """One pass over the rows."""
        passes = 1 + 0.3 * (self.outputs - 1)
        return self._point(params, self.engine.sum(sums.loss_sums, self.loss, self.widened(params), passes=passes))

    def _point(self, params: Floats, totals: Floats) -> Point:
        gradient = totals[:, :-3] if self.columns is None else totals.take(self._kept, axis=1)
        gradient = gradient / self.moments.weight
        if not self.fit_intercept:
            gradient[:, -1] = 0
        pull = params * self.penalty.l2
        gradient += pull
        losses, sharp, squares = totals[:, -3:].T / self.moments.weight
        values = losses + 0.5 * np.vecdot(pull, params)
        l1_value = 0.0
        if self.has_l1:
            l1_values = self.penalty.l1_value(params)
            values, l1_value = values + l1_values, float(l1_values.sum())
        if self.emphasis is not None:
            gradient *= self.emphasis[:, None]
        value, slack = self.total(values), 0.0
        if self.loss.rounded:
            values = values + (sharp - losses)
        if self.loss.kinked:
            slack = max(float((sharp - losses - 0.5 * self.loss.width * squares).sum()), 0.0)
        return Point(params, value, gradient, l1_value, slack, values)

    def total(self, values: Floats) -> float:
        if self.emphasis is not None:
            return float(values @ self.emphasis)
        return sum(values.tolist())

    def span(self, values: Floats) -> float:
        """The gap's denominator: how far `values` lie below the intercept-only model's.

        Without an intercept the optimum may lie above that model, and is then measured from zero coefficients.
        """
        before, now = self._constant_model.values, self.total(values)
        if not self.fit_intercept and now >= self.total(before):
            before = self.baseline.values
        top = self.total(before)
        # Below this, the usual tolerance of the gap is rounding noise.
        floor = (1e-6 if self.loss.kinked else 1e-9) * abs(top) + 1e-300
        if self.emphasis is None:
            return max(top - now, floor)
        gains = (before - values) * self.emphasis
        return max(float(gains.min()), 1e-4 * float(gains.mean()), floor)

    def gap(self, values: Floats, excess: float) -> float:
        """The gap of a point that lies `excess` above the optimum."""
        if not math.isfinite(excess):
            return math.inf
        best = values - excess / self.total(np.ones(self.outputs))
        return max(excess, 0.0) / self.span(best)

    def rounded(self, width: float) -> "Objective":
        """The same objective with its kinks rounded off over `width`."""
        if width == self.loss.width:
            return self
        return self._keeping_baseline(replace(self, loss=replace(self.loss, width=width)))

    def scaled_penalty(self, factor: float) -> "Objective":
        return self._keeping_baseline(
            replace(self, penalty=Penalty(factor * self.penalty.l1, factor * self.penalty.l2))
        )

    def _keeping_baseline(self, other: "Objective") -> "Objective":
        vars(other).update(baseline=self.baseline, _constant_model=self._constant_model)
        return other

    def on(self, engine: Engine, moments: Moments, l2: Floats) -> "Objective":
        """The objective on a sample of the rows, which keeps the baseline of all of them."""
        penalty = Penalty(self.penalty.l1, l2)
        return self._keeping_baseline(replace(self, engine=engine, moments=moments, penalty=penalty))

    def output(self, output: int) -> "Objective":
        """The objective of one output, where outputs do not depend on each other."""
        engine = self.engine.map(sums.one_output, self.outputs, output)
        return replace(self, engine=engine, outputs=1, target_mean=self.target_mean[output : output + 1])

    def reduced(self) -> "Objective":
        """Leave out the columns whose coefficient is known to be zero. `expand` undoes it."""
        constant = self.moments.squares == 0
        reduced = self
        if not self.fit_intercept:
            unpenalised = (self.penalty.l1 + self.penalty.l2)[:-1] == 0
            stand_ins = np.flatnonzero(constant & unpenalised & (self.moments.mean != 0))
            if len(stand_ins):
                stand_in = int(stand_ins[0]), float(self.moments.mean[stand_ins[0]])
                reduced = replace(self, fit_intercept=True, stand_in=stand_in)
            else:
                constant &= self.moments.mean == 0
        if constant.any():
            columns = np.flatnonzero(~constant)
            kept = np.append(columns, self.size)
            penalty = Penalty(self.penalty.l1[kept], self.penalty.l2[kept])
            reduced = replace(reduced, columns=columns, moments=self.moments.of(columns), penalty=penalty)
        return reduced

    @cached_property
    def used(self) -> Indices:
        """The numbers in `X` of the columns in use."""
        return np.arange(self.size) if self.columns is None else self.columns

    @cached_property
    def _kept(self) -> Indices:
        return np.append(self.used, self.engine.shape.columns)

    def moments_of(self, engine: Engine, bend: sums.Bend | None = None) -> Moments:
        """The columns' statistics on other rows, or with rows weighted by curvature."""
        moments = engine.sum(sums.moments) if bend is None else engine.sum(sums.bent_moments, bend, passes=2)
        return moments if self.columns is None else moments.of(self.columns)

    def widened(self, params: Floats) -> Floats:
        """Parameters for all columns of `X`, as engines take them."""
        if self.columns is None:
            return params
        wide = np.zeros((len(params), self.engine.shape.columns + 1))
        for row, values in zip(wide, params, strict=True):
            row[self._kept] = values
        return wide

    def expand(self, params: Floats) -> Floats:
        """Parameters of the objective that this one was reduced from."""
        wide = self.widened(params)
        if self.stand_in is not None:
            column, value = self.stand_in
            wide[:, column], wide[:, -1] = wide[:, -1] / value, 0
        return wide

    def contract(self, params: Floats, moments: Moments) -> Floats:
        """The inverse of `expand`. `moments` are those of all columns: constant ones join the intercept."""
        if self.columns is None:
            return params.copy()
        narrow = params.take(self._kept, axis=1)
        if self.fit_intercept:
            narrow[:, -1] += params[:, :-1] @ np.where(moments.squares == 0, moments.mean, 0)
        return narrow
