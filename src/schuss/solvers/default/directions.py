"""Preconditioned steps, corrected by the last few changes of the gradient (L-BFGS)."""

from collections import deque
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import daxpy

from schuss.data.block import Floats
from schuss.solvers.default.hessian import Hessian
from schuss.solvers.default.preconditioner import Preconditioner
from schuss.solvers.objective import Objective, Point

_LEAST_GAIN = 0.1  # Less means one stiff direction that the sample missed, not a wrong overall size.
_MOST_PAIRS, _FEWEST_PAIRS = 16, 8


class Pair(NamedTuple):
    step: Floats
    change: Floats  # Of the gradient.
    product: float


class Proposal(NamedTuple):
    step: Floats
    decrease: float  # What the step would gain if the model of the objective were exact.
    outgrown: bool = False  # Much of that lies in columns that the Hessian's estimate leaves out.
    doubt: float = 1.0  # How many times larger the decrease may be, for all that could be resolved.


class Directions(Protocol):
    hessian: Hessian
    pairs: deque[Pair]
    gain: float  # The factor by which the last proposal took the inverse of the estimate to be too small.

    def propose(self, objective: Objective, point: Point, careful: bool) -> Proposal:
        """`careful` is for a decrease that may end the descent.

        It leaves out the pairs, which may remember curvature that has drained away since.
        """


def pair_memory(objective: Objective) -> deque[Pair]:
    """Room for as many pairs as stay small beside the data."""
    fitting = max(objective.engine.shape.stored, 2**22) // (24 * objective.outputs * (objective.size + 1))
    return deque(maxlen=min(max(fitting, _FEWEST_PAIRS), _MOST_PAIRS))


def remember(pairs: deque[Pair], before: Point, after: Point) -> None:
    step, change = after.params - before.params, after.gradient - before.gradient
    product = float(np.vdot(step, change))
    if product > 1e-10 * abs(float(np.vdot(step, before.gradient))) and product > 1e-300:
        pairs.append(Pair(step, change, product))


class SmoothDirections:
    def __init__(self, hessian: Hessian, objective: Objective) -> None:
        self.preconditioner = Preconditioner(hessian, objective)
        self.hessian, self.pairs, self.gain = self.preconditioner.hessian, pair_memory(objective), 1.0

    def propose(self, objective: Objective, point: Point, careful: bool) -> Proposal:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        remainder, shares, pairs = -point.gradient.ravel(), [], () if careful else self.pairs
        for pair in reversed(pairs):
            shares.append(np.dot(pair.step.ravel(), remainder) / pair.product)
            daxpy(pair.change.ravel(), remainder, a=-shares[-1])
        # The newest pair sets the preconditioner's overall size.
        step = self.preconditioner.solve(remainder.reshape(point.params.shape)).ravel()
        if pairs:
            last = pairs[-1]
            self.gain = last.product / (
                float(np.vdot(last.change, self.preconditioner.solve(last.change))) or last.product
            )
        if self.pairs:
            self.gain = max(self.gain, _LEAST_GAIN)
            step *= max(self.gain, 1.0) if careful else self.gain
        for pair, share in zip(pairs, reversed(shares), strict=True):
            daxpy(pair.step.ravel(), step, a=share - np.dot(pair.change.ravel(), step) / pair.product)
        doubt = self.preconditioner.doubt
        return Proposal(step.reshape(point.params.shape), -0.5 * float(np.vdot(point.gradient, step)), False, doubt)
