"""Nested values as JSON plus named tensors, and back. Unpacking builds only plain data and solver settings."""

import dataclasses
import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from schuss.solvers.registry import solver_class, solver_name

Tensors = dict[str, np.ndarray]
_MOMENTS = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


class UnpackableError(TypeError):
    """A value, such as a function, that only pickle could store."""


def pack(value: Any, name: str, tensors: Tensors) -> Any:
    """JSON for `value`. Every JSON object in it has one key, which names the kind of value that it holds."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, list | tuple):
        items = [pack(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key.isidentifier() for key in value):
            return {"record": {key: pack(item, f"{name}.{key}".lstrip("."), tensors) for key, item in value.items()}}
        return {"pairs": pack([list(pair) for pair in value.items()], name, tensors)}
    if solver := solver_name(value):
        options = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"solver": [solver, pack(storable(options), name, tensors)]}
    for kind, moment in _MOMENTS.items():
        if isinstance(value, moment):
            return {kind: value.isoformat()}  # type: ignore[attr-defined]
    if hasattr(value, "__array__"):
        return _pack_array(np.asarray(value), name, tensors)
    raise UnpackableError(f"{name} is a {type(value).__name__}")


def _pack_array(array: np.ndarray, name: str, tensors: Tensors) -> Any:
    if array.dtype.kind in "fiub" and array.itemsize <= 8:
        tensors[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        return {"tensor": name}
    if array.dtype.kind in "mM":
        return {"times": [array.dtype.name, _pack_array(array.astype(np.int64), name, tensors)]}
    if array.ndim == 1 and array.dtype.kind in "OUST":
        return {"objects" if array.dtype.kind in "OT" else "strings": pack(array.tolist(), name, tensors)}
    raise UnpackableError(f"{name} is an array of {array.dtype}")


def storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the options that are code, such as a schedule function. They load as their defaults."""

    def can_pack(value: Any) -> bool:
        try:
            pack(value, "option", {})
        except UnpackableError:
            return False
        return True

    return {name: value for name, value in options.items() if can_pack(value)}


def unpack(packed: Any, tensors: Tensors) -> Any:
    """The inverse of `pack`. Malformed input raises KeyError, TypeError or ValueError."""
    if isinstance(packed, list):
        return [unpack(item, tensors) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((kind, content),) = packed.items()
    if kind == "record":
        return {key: unpack(item, tensors) for key, item in dict(content).items()}
    content = unpack(content, tensors)
    if kind in _MOMENTS:
        return _MOMENTS[kind].fromisoformat(content)  # type: ignore[attr-defined]
    readers: dict[str, Any] = {
        "float": float,
        "bytes": bytes.fromhex,
        "tuple": tuple,
        "pairs": dict,
        "tensor": tensors.__getitem__,
        "solver": lambda both: solver_class(both[0])(**both[1]),
        "times": lambda both: np.asarray(both[1], np.int64).view(both[0]),
        "objects": lambda items: np.fromiter(items, object, len(items)),
        "strings": np.array,
    }
    return readers[kind](content)
