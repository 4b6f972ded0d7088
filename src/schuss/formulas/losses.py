"""Every loss: one formula and one entry in `LOSSES`.

A formula takes the target `y`, the score `z`, the loss's own parameter `shape` and a `width`, and returns
the value with its first and second derivative in `z`. It has no branches, so the same text vectorises in a
kernel and runs on whole arrays. A class target is 1 for the class that the score belongs to, else 0.
Kinks are rounded off over `width` (a Moreau envelope); at `SHARP` the rounding is invisible.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal, NamedTuple

from schuss.errors import InputError
from schuss.formulas.links import IDENTITY, LOG, LOGIT, MARGIN, MULTINOMIAL, Link, log_softmax
from schuss.formulas.primitives import Value, exp, log, log1p, maximum, minimum, where

Terms = tuple[Value, Value, Value]
Formula = Callable[[Value, Value, float, float], Terms]
Task = Literal["regression", "classification"]

SHARP = 1e-30
_TINY = 1e-300  # Stands in for a target of zero under a logarithm.


def squared_error(y: Value, z: Value, shape: float, width: float) -> Terms:
    """(z − y)² / 2"""
    residual = z - y
    return 0.5 * residual * residual, residual, 0 * y + 1


def huber(y: Value, z: Value, shape: float, width: float) -> Terms:
    """Half the squared residual up to the threshold `epsilon`, and linear beyond it"""
    residual = z - y
    zone = max(shape, width)
    inside = minimum(maximum(residual, -zone), zone)
    slope = inside * (shape / zone)
    return slope * (residual - 0.5 * inside), slope, where(abs(residual) <= zone, 0 * y + shape / zone, 0.0)


def quantile(y: Value, z: Value, shape: float, width: float) -> Terms:
    """The pinball loss max(q·r, (q − 1)·r), where r = y − z"""
    residual = y - z
    inside = minimum(maximum(residual, (shape - 1) * width), shape * width)
    pull = inside / width
    return pull * (residual - 0.5 * inside), -pull, where(inside == residual, 0 * y + 1 / width, 0.0)


def _ramp(excess: Value, direction: Value, width: float) -> Terms:
    """max(0, excess), where excess moves by `direction` = ±1 with the score."""
    inside = minimum(maximum(excess, 0.0), width)
    pull = inside / width
    return (
        pull * (excess - 0.5 * inside),
        direction * pull,
        where(inside == excess, 0 * pull + 1 / width, 0.0),
    )


def epsilon_insensitive(y: Value, z: Value, shape: float, width: float) -> Terms:
    """max(0, abs(z − y) − epsilon)"""
    return _ramp(abs(z - y) - shape, where(z > y, 0 * y + 1, -1.0), width)


def poisson(y: Value, z: Value, shape: float, width: float) -> Terms:
    """Half the Poisson deviance of the mean exp(z)"""
    mean = exp(z)
    return mean - y + y * (log(maximum(y, _TINY)) - z), mean - y, mean


def gamma(y: Value, z: Value, shape: float, width: float) -> Terms:
    """Half the gamma deviance of the mean exp(z)"""
    log_ratio = log(y) - z
    ratio = exp(log_ratio)
    return ratio - 1 - log_ratio, 1 - ratio, ratio


def tweedie(y: Value, z: Value, shape: float, width: float) -> Terms:
    """Half the Tweedie deviance of the mean exp(z), for a `power` from 1 to 2"""
    down, up = 1 - shape, 2 - shape
    falling, rising = where(y > 0, y * exp(down * z), 0.0), exp(up * z)
    perfect = where(y > 0, exp(up * log(maximum(y, _TINY))), 0.0) / (down * up)
    return perfect - falling / down + rising / up, rising - falling, up * rising - down * falling


def log_loss(y: Value, z: Value, shape: float, width: float) -> Terms:
    """Logistic regression; softmax above two classes"""
    sign = 1 - 2 * y
    small = exp(-abs(z))
    share = 1 / (1 + small)
    miss = where(sign * z > 0, share, small * share)
    return maximum(sign * z, 0.0) + log1p(small), sign * miss, small * share * share


def cross_entropy(y: Value, z: Value, shape: float, width: float) -> Terms:
    """One class's term of the softmax loss. Here `z` is the class's log probability."""
    probability = exp(z)
    return -y * z, probability - y, probability * (1 - probability)


def brier(y: Value, z: Value, shape: float, width: float) -> Terms:
    """(sigmoid(z) − y)² / 2, the single perceptron. Not convex"""
    _, miss, spread = log_loss(y, z, shape, width)
    return 0.5 * miss * miss, miss * spread, spread * spread  # Gauss-Newton curvature, never negative.


def hinge(y: Value, z: Value, shape: float, width: float) -> Terms:
    """max(0, 1 − margin), the support vector machine"""
    sign = 1 - 2 * y
    return _ramp(1 + sign * z, sign, width)


def squared_hinge(y: Value, z: Value, shape: float, width: float) -> Terms:
    """max(0, 1 − margin)²"""
    sign = 1 - 2 * y
    excess = maximum(1 + sign * z, 0.0)
    return excess * excess, 2 * sign * excess, where(excess > 0, 0 * y + 2, 0.0)


def modified_huber(y: Value, z: Value, shape: float, width: float) -> Terms:
    """The squared hinge down to a margin of −1, and linear below it"""
    value, slope, curvature = hinge(y, z, shape, 2.0)
    return 4 * value, 4 * slope, 4 * curvature


def working_curvature(value: Value, slope: Value, curvature: Value, piecewise: bool) -> Value:
    """The curvature, but at least a little on a straight stretch, in inverse proportion to the distance from the bend.

    Without that a Newton step along such rows would have no length. A smooth loss's value near zero is rounding noise.
    """
    return maximum(curvature, 0.003 * slope * slope / maximum(value, _TINY if piecewise else 1e-12))


class Domain(NamedTuple):
    holds: Callable[[Value], Value]
    wording: str


def _not_negative(x: Value) -> Value:
    return x >= 0


def _positive(x: Value) -> Value:
    return x > 0


def _proper_fraction(x: Value) -> Value:
    return 0 < x < 1


def _one_to_two(x: Value) -> Value:
    return 1 <= x <= 2


_NOT_NEGATIVE = Domain(_not_negative, "zero or more")
_POSITIVE = Domain(_positive, "above zero")


class Parameter(NamedTuple):
    """The setting that supplies a formula's `shape`. A default of NaN is estimated from the residuals."""

    name: str
    default: float
    domain: Domain


@dataclass(frozen=True)
class Loss:
    name: str
    task: Task
    formula: Formula
    max_curvature: float  # The most that the second derivative can be; infinite at a kink.
    link: Link = IDENTITY
    fits_mean: bool = False  # The best constant score is the link of the mean target.
    probabilistic: bool = False  # `link.to_mean` gives class probabilities.
    quadratic: bool = False
    kinked: bool = False
    rounded: bool = False  # `width` has an effect.
    piecewise: bool = False  # The curvature jumps.
    convex: bool = True
    normalised: bool = False  # The formula takes log probabilities over the class axis.
    targets: Domain | None = None
    parameter: Parameter | None = None
    shape: float = 0.0
    width: float = SHARP

    @property
    def default_tol(self) -> float:
        return 1e-4 if self.kinked else 1e-6

    def terms(self, y: Value, z: Value) -> Terms:
        """The formula on arrays of shape (rows, outputs)."""
        return self.formula(y, log_softmax(z) if self.normalised else z, self.shape, self.width)


_ENTRIES = [
    Loss("squared_error", "regression", squared_error, 1.0, fits_mean=True, quadratic=True),
    Loss(
        "huber",
        "regression",
        huber,
        1.0,
        rounded=True,
        piecewise=True,
        parameter=Parameter("epsilon", math.nan, _POSITIVE),
    ),
    Loss(
        "quantile",
        "regression",
        quantile,
        math.inf,
        kinked=True,
        piecewise=True,
        rounded=True,
        parameter=Parameter("quantile", 0.5, Domain(_proper_fraction, "between 0 and 1")),
    ),
    Loss(
        "epsilon_insensitive",
        "regression",
        epsilon_insensitive,
        math.inf,
        kinked=True,
        piecewise=True,
        rounded=True,
        parameter=Parameter("epsilon", 0.1, _NOT_NEGATIVE),
    ),
    Loss("poisson", "regression", poisson, math.inf, LOG, fits_mean=True, targets=_NOT_NEGATIVE),
    Loss("gamma", "regression", gamma, math.inf, LOG, fits_mean=True, targets=_POSITIVE),
    Loss(
        "tweedie",
        "regression",
        tweedie,
        math.inf,
        LOG,
        fits_mean=True,
        targets=_NOT_NEGATIVE,
        parameter=Parameter("power", 1.5, Domain(_one_to_two, "from 1 to 2, where the loss is convex")),
    ),
    Loss("log_loss", "classification", log_loss, 0.25, LOGIT, fits_mean=True, probabilistic=True),
    Loss("brier", "classification", brier, 0.0771, LOGIT, fits_mean=True, probabilistic=True, convex=False),
    Loss("hinge", "classification", hinge, math.inf, MARGIN, kinked=True, piecewise=True, rounded=True),
    Loss("squared_hinge", "classification", squared_hinge, 2.0, MARGIN, piecewise=True, fits_mean=True),
    Loss(
        "modified_huber",
        "classification",
        modified_huber,
        2.0,
        MARGIN,
        piecewise=True,
        fits_mean=True,
        probabilistic=True,
    ),
]
LOSSES = {loss.name: loss for loss in _ENTRIES}
SOFTMAX = replace(LOSSES["log_loss"], formula=cross_entropy, max_curvature=0.5, link=MULTINOMIAL, normalised=True)


def loss_names(task: Task) -> list[str]:
    return [name for name, loss in LOSSES.items() if loss.task == task]


def find_loss(name: str, task: Task, n_classes: int = 0, **settings: float | None) -> Loss:
    """Look a loss up and give it its parameter, which is taken from `settings` by name."""
    if not isinstance(name, str) or name not in loss_names(task):
        raise InputError(f"loss must be one of {', '.join(loss_names(task))} for {task}, not {name!r}.")
    loss = SOFTMAX if name == "log_loss" and n_classes > 2 else LOSSES[name]
    if loss.parameter is None:
        return loss
    setting, default, domain = loss.parameter
    value = settings.get(setting)
    if value is not None and not (isinstance(value, Real) and math.isfinite(value) and domain.holds(value)):
        raise InputError(f"{setting} must be {domain.wording} for loss={name!r}, not {value!r}.")
    if name == "tweedie" and value in (1, 2):  # The general formula divides by zero at its ends.
        return LOSSES["poisson" if value == 1 else "gamma"]
    return replace(loss, shape=default if value is None else float(value))
