"""Schedules: the factor on the learning rate at each of an array of steps, counted from 0."""

from collections.abc import Callable

import numpy as np

from schuss.formulas.primitives import Value

Schedule = Callable[[Value, int, float], Value]  # From steps, the budget and `decay`.


def constant(step: Value, budget: int, decay: float) -> Value:
    """1"""
    return np.ones_like(step)


def inverse_time(step: Value, budget: int, decay: float) -> Value:
    """1 / (1 + decay·step)"""
    return 1 / (1 + decay * step)


def inverse_root(step: Value, budget: int, decay: float) -> Value:
    """1 / √(1 + decay·step)"""
    return np.sqrt(inverse_time(step, budget, decay))


def cosine(step: Value, budget: int, decay: float) -> Value:
    """(1 + cos(π·step / budget)) / 2"""
    return 0.5 + 0.5 * np.cos(step * (np.pi / budget))


def cooling(step: Value, budget: int, decay: float) -> Value:
    """(1 − step / budget)²: one cycle of an automatic rate."""
    left = 1 - step / budget
    return left * left


# "plateau" is constant between the cuts that the solver makes, which depend on the objective.
SCHEDULES: dict[str, Schedule] = {
    "constant": constant,
    "inverse_time": inverse_time,
    "inverse_root": inverse_root,
    "cosine": cosine,
    "plateau": constant,
}
