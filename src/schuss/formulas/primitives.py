"""The few functions that formulas are written in.

Here they act element-wise on NumPy arrays and on any array of the array API. Kernels swap in scalar
versions that vectorise. Only the first argument must be an array.
"""

from typing import Any

import numpy as np

Value = Any  # A float inside a kernel, an array outside.


def namespace(x: Value) -> Any:
    """The array library that `x` belongs to."""
    if isinstance(x, np.ndarray | np.generic | float | int):
        return np
    from array_api_compat import array_namespace

    return array_namespace(x)


def _like(x: Value, other: Value) -> Value:
    xp = namespace(x)
    return other if xp is np else xp.asarray(other, dtype=x.dtype, device=x.device)


def exp(x: Value) -> Value:
    return namespace(x).exp(x)


def log(x: Value) -> Value:
    return namespace(x).log(x)


def log1p(x: Value) -> Value:
    return namespace(x).log1p(x)


def sqrt(x: Value) -> Value:
    return namespace(x).sqrt(x)


def maximum(x: Value, other: Value) -> Value:
    return namespace(x).maximum(x, _like(x, other))


def minimum(x: Value, other: Value) -> Value:
    return namespace(x).minimum(x, _like(x, other))


def where(condition: Value, x: Value, otherwise: Value) -> Value:
    """`x` is an array too; `otherwise` may be a number."""
    return namespace(x).where(condition, x, _like(x, otherwise))
