"""Update rules: how a gradient, and the memory of earlier ones, become a direction.

A rule takes one coefficient's gradient and its two memories, in a kernel or as whole arrays. It returns
the direction, the new memories and its gain: how far a steady gradient of 1 moves the coefficient.
"""

from collections.abc import Callable
from typing import NamedTuple

from schuss.formulas.penalties import soft_threshold
from schuss.formulas.primitives import Value, sqrt

ADAM_MEMORY = 0.999
EPSILON = 1e-8

Constants = tuple[float, float, float, float]  # Momentum, epsilon, and Adam's two bias corrections.
Move = tuple[Value, Value, Value, Value]
RuleFormula = Callable[[Value, Value, Value, Constants], Move]


def plain(gradient: Value, velocity: Value, squares: Value, constants: Constants) -> Move:
    """g"""
    return gradient, velocity, squares, 1.0


def momentum(gradient: Value, velocity: Value, squares: Value, constants: Constants) -> Move:
    """v = β·v + g (Polyak, 1964)"""
    velocity = constants[0] * velocity + gradient
    return velocity, velocity, squares, 1 / (1 - constants[0])


def nesterov(gradient: Value, velocity: Value, squares: Value, constants: Constants) -> Move:
    """g + β·v, where v = β·v + g (Sutskever and others, 2013)"""
    velocity = constants[0] * velocity + gradient
    return gradient + constants[0] * velocity, velocity, squares, 1 / (1 - constants[0])


def adagrad(gradient: Value, velocity: Value, squares: Value, constants: Constants) -> Move:
    """g / (√Σg² + ε) (Duchi, Hazan and Singer, 2011)"""
    squares = squares + gradient * gradient
    gain = 1 / (sqrt(squares) + constants[1])
    return gain * gradient, velocity, squares, gain


def adam(gradient: Value, velocity: Value, squares: Value, constants: Constants) -> Move:
    """m̂ / (√v̂ + ε), from running means of g and g² (Kingma and Ba, 2015)"""
    velocity = constants[0] * velocity + (1 - constants[0]) * gradient
    squares = ADAM_MEMORY * squares + (1 - ADAM_MEMORY) * gradient * gradient
    gain = 1 / (sqrt(squares * constants[3]) + constants[1])
    return gain * velocity * constants[2], velocity, squares, gain


def constants_at(beta: float, epsilon: float, beta_power: float, memory_power: float) -> Constants:
    """The powers are β and `ADAM_MEMORY` raised to the number of the step, counted from 1."""
    return beta, epsilon, 1 / (1 - beta_power), 1 / (1 - memory_power)


def moved(w: Value, direction: Value, gain: Value, rate: Value, scale: Value, l1: Value) -> Value:
    """Step against a direction found in coordinates w / scale. The L1 threshold shares the rule's gain."""
    return soft_threshold(w - rate * scale * direction, rate * scale * scale * gain * l1)


def shrunk(w: Value, rate: Value, l1: Value, l2: Value) -> Value:
    """The proximal step of the whole penalty, which is stable at any rate."""
    return soft_threshold(w, rate * l1) / (1 + rate * l2)


class Rule(NamedTuple):
    formula: RuleFormula
    heavy: bool = False  # A steady gradient builds up to 1 / (1 − β) times itself.
    adaptive: bool = False  # The size of a step does not follow the size of the gradient.


RULES = {
    "plain": Rule(plain),
    "momentum": Rule(momentum, heavy=True),
    "nesterov": Rule(nesterov, heavy=True),
    "adagrad": Rule(adagrad, adaptive=True),
    "adam": Rule(adam, adaptive=True),
}
