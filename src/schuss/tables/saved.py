"""Checks for JSON that comes from a model file, which nobody vouches for."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from schuss.errors import InputError

Check = Callable[[Any], bool]


def record(saved: object, checks: Mapping[str, Check], what: str) -> dict[str, Any]:
    """The JSON object, with its lists as tuples, if it has exactly these keys and each passes its check."""
    if not isinstance(saved, dict) or saved.keys() != checks.keys():
        raise InputError(f"The saved {what} must be an object with the keys {', '.join(checks)}.")
    for key, check in checks.items():
        if not check(saved[key]):
            raise InputError(f"The saved {what} has an invalid {key!r}.")
    return {key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()}


def of_type(*kinds: type) -> Check:
    return lambda value: type(value) in kinds


def one_of(options: Collection[object]) -> Check:
    return lambda value: isinstance(value, str | None) and value in options


def list_of(check: Check) -> Check:
    return lambda values: isinstance(values, list) and all(map(check, values))


def is_text(value: object) -> bool:
    return isinstance(value, str)


def is_names(values: Any) -> bool:
    """A list of different strings."""
    return list_of(is_text)(values) and len(set(values)) == len(values)


def is_finite(value: Any) -> bool:
    return math.isfinite(value) if type(value) is float else type(value) is int and abs(value) < 2**1000
