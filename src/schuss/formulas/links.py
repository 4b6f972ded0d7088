"""Links between a linear score and the mean of the target."""

from collections.abc import Callable
from typing import NamedTuple

from schuss.formulas.primitives import Value, exp, log, maximum, minimum, namespace


class Link(NamedTuple):
    to_score: Callable[[Value], Value]
    to_mean: Callable[[Value], Value]


def _same(x: Value) -> Value:
    return x


def _logit(p: Value) -> Value:
    return log(p / (1 - p))


def expit(z: Value) -> Value:
    return 1 / (1 + exp(minimum(-z, 709.0)))


def log_expit(z: Value) -> Value:
    return minimum(z, 0.0) - namespace(z).log1p(exp(-abs(z)))


def log_softmax(z: Value) -> Value:
    """Normalise along the last axis."""
    xp = namespace(z)
    shifted = z - xp.max(z, axis=-1, keepdims=True)
    return shifted - log(xp.sum(exp(shifted), axis=-1, keepdims=True))


def _softmax(z: Value) -> Value:
    xp = namespace(z)
    odds = exp(z - xp.max(z, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)


def _margin(p: Value) -> Value:
    return 2 * p - 1


def _clipped_share(z: Value) -> Value:
    return (minimum(maximum(z, -1.0), 1.0) + 1) / 2


IDENTITY = Link(_same, _same)
LOG = Link(log, exp)
LOGIT = Link(_logit, expit)
MULTINOMIAL = Link(log, _softmax)
MARGIN = Link(_margin, _clipped_share)
