"""Steps under an L1 penalty: minimise a quadratic model plus that penalty, over the columns that can move.

The model is the estimated Hessian with BFGS corrections, as for smooth objectives. Zeros come out exact.
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import blas, lapack

from schuss.data.block import Floats, Indices
from schuss.engines import factorise
from schuss.kernels.coordinates import coordinate_sweeps
from schuss.solvers.default.directions import Directions, Pair, Proposal, SmoothDirections, pair_memory
from schuss.solvers.default.hessian import Hessian
from schuss.solvers.default.preconditioner import UNRESOLVED
from schuss.solvers.objective import Objective, Point

_DAMPING = 1e-14  # Keeps the model bounded below where the estimate is singular.
_SMALLEST_PIVOT = 1e-11
_SWEEPS, _ROUNDS = 40, 6
_LARGEST_SUPPORT = 2500  # For a Newton step on the non-zeros.
_FEWEST_NEWCOMERS = 500


def directions_for(hessian: Hessian, objective: Objective) -> Directions:
    return (ProximalDirections if objective.has_l1 else SmoothDirections)(hessian, objective)


class ProximalDirections:
    def __init__(self, hessian: Hessian, objective: Objective) -> None:
        self.hessian, self.pairs = hessian, pair_memory(objective)
        self.gain = 1.0

    def propose(self, objective: Objective, point: Point, careful: bool) -> Proposal:
        hessian = self.hessian
        gradient, l1 = hessian.centred(point.gradient), hessian.spread(objective.penalty.l1)
        origin = point.params.reshape(gradient.shape)
        # A diagonal says little about dense columns, so only those in the head may leave zero.
        confined = not objective.engine.shape.sparse and len(hessian.head) < objective.size
        working, left_out = self._working_set(origin, gradient, l1, confined)
        whole = len(hessian.head) == objective.size and hessian.plan.rows >= objective.engine.shape.rows
        pairs = () if careful or (whole and objective.loss.quadratic) else self.pairs  # It is exact then.
        model = _Model(hessian, working, hessian.spread(objective.penalty.l2), pairs)
        origin, gradient, l1 = (a.take(model.columns, axis=-1) for a in (origin, gradient, l1))
        x = model.minimise(origin, gradient, l1, careful)
        step = np.zeros((len(x), len(hessian.diagonal)))
        step[:, model.columns] = x - origin
        gain = abs(model.value(x, origin, gradient, l1))  # It is positive only by rounding, of about that size.
        return Proposal(hessian.uncentred_step(step), gain + left_out, confined and left_out > gain, model.doubt)

    def _working_set(self, origin: Floats, gradient: Floats, l1: Floats, confined: bool) -> tuple[np.ndarray, float]:
        """Which columns may move, and about what the others would gain if they could."""
        hessian, working = self.hessian, (origin != 0).any(axis=0) | (l1 == 0)
        for pair in self.pairs:
            working |= (pair.step.reshape(origin.shape) != 0).any(axis=0)
        excess = np.abs(gradient).max(axis=0) - l1
        waiting = np.flatnonzero(~working & (excess > -0.1 * l1))
        gains = 0.5 * excess[waiting] * np.abs(excess[waiting]) / np.maximum(hessian.diagonal[waiting], 1e-100)
        room = max(int(working.sum()), _FEWEST_NEWCOMERS)
        if confined or len(hessian.head) + 1 >= len(l1):
            working[hessian.head] = True
        else:
            working[waiting if len(waiting) <= room else waiting[np.argpartition(-gains, room)[:room]]] = True
        return working, float(gains[(gains > 0) & ~working[waiting]].sum())


def _follow_newton(factor: Floats, values: Floats, slope: Floats, strength: Floats) -> Floats:
    """Take Newton steps with an exact line search. A value may pass through zero, or stop there for good.

    `slope` includes the penalty's at the present signs. Dropping a value updates the inverse by one outer product.
    """
    step, inverse, dropped = -lapack.dpotrs(factor, slope, lower=1)[0], None, []
    for _ in range(2 * len(values)):
        crossing = np.flatnonzero((strength > 0) & (values * (values + step) < 0))
        descent = -float(slope @ step)
        if not len(crossing) or not descent > 0:
            return values + step * (descent > 0)  # type: ignore[no-any-return]
        crossing = crossing[np.argsort(-values[crossing] / step[crossing])]
        lengths = -values[crossing] / step[crossing]
        # Each sign that changes makes the penalty steeper, and so brings the minimum nearer.
        minima = 1 - np.cumsum(2 * strength[crossing] * np.abs(step[crossing])) / descent
        passed = int(np.count_nonzero(minima > lengths))
        length = min(minima[passed - 1] if passed else 1.0, lengths[passed] if passed < len(lengths) else 1.0)
        values, slope = values + length * step, slope * (1 - length)
        slope[crossing[:passed]] += 2 * (strength * np.sign(step))[crossing[:passed]]
        if inverse is None:
            inverse = lapack.dpotri(factor, lower=1)[0]
        if passed < len(lengths) and length == lengths[passed]:
            j = crossing[passed]
            column = np.concatenate((inverse[j, :j], inverse[j:, j]))
            if not column[j] > 0:
                break
            blas.dsyr(-1 / column[j], column, lower=1, a=inverse, overwrite_a=1)
            values[j] = slope[j] = 0
            dropped.append(j)
        step = blas.dsymv(-1.0, inverse, slope, lower=1)
        step[dropped] = 0
    return values


class _Model:
    """The matrix B of kernels/coordinates.py on the working set, with the head's columns first."""

    def __init__(self, hessian: Hessian, working: np.ndarray, l2: Floats, pairs: Iterable[Pair]) -> None:
        slots = np.flatnonzero(working[hessian.head])
        tail = working.copy()
        tail[hessian.head] = False
        self.columns: Indices = np.concatenate((hessian.head[slots], np.flatnonzero(tail)))
        scale = hessian.scale[slots]
        self.gram = hessian.gram.take(slots, axis=0).take(slots, axis=1)
        self.gram /= scale
        self.gram /= scale[:, None]
        self.classes, self.diagonal = hessian.classes, hessian.diagonal[self.columns]
        self.diagonal[: len(slots)] = np.diag(self.gram)
        self.l2 = l2[self.columns] + np.maximum(_DAMPING * self.diagonal, 1e-100)
        self.l2[: len(slots)] += _DAMPING / scale**2
        self.doubt = 1.0
        self.U, self.signs = np.empty((len(self.classes), len(self.columns), 0)), np.empty(0)
        self._correct([self._restricted(hessian, pair) for pair in pairs])

    def _restricted(self, hessian: Hessian, pair: Pair) -> Pair:
        step, change = hessian.centred_step(pair.step), hessian.centred(pair.change)
        return Pair(step.take(self.columns, axis=1), change.take(self.columns, axis=1), pair.product)

    def _correct(self, pairs: list[Pair]) -> None:
        """BFGS updates, each of which adds one outer product and takes one away."""
        if not pairs:
            return
        last = pairs[-1]
        self.classes = self.classes * np.clip(last.product / np.vdot(last.step, self.times(last.step)), 0.3, 3)
        vectors, signs = np.zeros((2 * len(pairs), last.step.size)), np.tile([1.0, -1.0], len(pairs))
        for i, pair in enumerate(pairs):
            step = pair.step.ravel()
            expected = self.times(pair.step).ravel() + (signs * (vectors @ step)) @ vectors
            if expected @ step > 0:
                vectors[2 * i] = pair.change.ravel() / np.sqrt(pair.product)
                vectors[2 * i + 1] = expected / np.sqrt(expected @ step)
        self.U, self.signs = np.ascontiguousarray(vectors.T).reshape(*last.step.shape, -1), signs

    def _column_product(self, step: Floats) -> Floats:
        product, size = step * self.diagonal, len(self.gram)
        product[:, :size] = step[:, :size] @ self.gram
        return product

    def _along(self, step: Floats) -> Floats:
        return self.signs * (step.ravel() @ self.U.reshape(step.size, -1)) if len(self.signs) else np.empty(0)

    def times(self, step: Floats) -> Floats:
        return self.classes @ self._column_product(step) + self.l2 * step + self.U @ self._along(step)

    def value(self, x: Floats, origin: Floats, gradient: Floats, l1: Floats) -> float:
        step = x - origin
        return float(np.vdot(step, gradient + 0.5 * self.times(step)) + ((np.abs(x) - np.abs(origin)) @ l1).sum())

    def minimise(self, origin: Floats, gradient: Floats, l1: Floats, careful: bool) -> Floats:
        """Coordinate descent finds the non-zeros. Where correlated columns slow it, Newton steps finish."""
        x, total = origin.copy(), 0.0
        plain = np.outer(np.diag(self.classes), self.diagonal) + self.l2
        curvature = np.maximum(plain + (self.U * self.U) @ self.signs, 1e-6 * plain)
        matrix = self.classes, self.gram, self.diagonal, self.U, self.signs, curvature
        for attempt in range(_ROUNDS):
            state = self._column_product(x - origin), self._along(x - origin)
            last, gained = coordinate_sweeps()(x, origin, gradient, l1, self.l2, *matrix, *state, _SWEEPS, 1e-6)
            total += gained
            settled = last <= 1e-5 * total if attempt == 0 else gained <= 1e-3 * total
            if settled and (attempt or not careful):
                return x
            total += self._newton(x, origin, gradient, l1)
        self.doubt = UNRESOLVED
        return x

    def _newton(self, x: Floats, origin: Floats, gradient: Floats, l1: Floats) -> float:
        """Solve for the non-zeros, dropping each that stops at zero. Return the gain."""
        free = (x != 0) | (l1 == 0)
        if len(x) == 1 and not len(self.signs):  # Outside the head no column depends on another, so sweeps are exact.
            free[:, len(self.gram) :] = False
        classes, slots = np.nonzero(free)
        if not 0 < len(slots) <= _LARGEST_SUPPORT:
            return 0.0
        B = self._submatrix(classes, slots)
        scale = 1 / np.sqrt(np.maximum(B.diagonal(), 1e-300))
        B *= scale
        B *= scale[:, None]
        factor, failed = factorise.cholesky(B.copy())
        self.doubt = UNRESOLVED if failed or factor.diagonal().min() ** 2 < _SMALLEST_PIVOT else 1.0
        if failed:
            factor, failed = factorise.cholesky(B + _SMALLEST_PIVOT * np.eye(len(B)))
        if failed:
            return 0.0
        values, strength = x[classes, slots] / scale, l1[slots] * scale
        slope = (gradient + self.times(x - origin))[classes, slots] * scale + strength * np.sign(values)
        trial = x.copy()
        trial[classes, slots] = _follow_newton(factor, values, slope, strength) * scale
        gain = self.value(x, origin, gradient, l1) - self.value(trial, origin, gradient, l1)
        if gain > 0:
            x[:] = trial
        return max(gain, 0.0)

    def _submatrix(self, classes: Indices, slots: Indices) -> Floats:
        A = (slots[:, None] == slots) * self.diagonal[slots]
        in_head = np.flatnonzero(slots < len(self.gram))
        A[np.ix_(in_head, in_head)] = self.gram.take(slots[in_head], axis=0).take(slots[in_head], axis=1)
        A *= self.classes[np.ix_(classes, classes)] if len(self.classes) > 1 else self.classes[0, 0]
        U = self.U[classes, slots]
        A += (U * self.signs) @ U.T
        A.flat[:: len(A) + 1] += self.l2[slots]
        return A  # type: ignore[no-any-return]
