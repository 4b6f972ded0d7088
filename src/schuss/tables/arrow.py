"""Conversions between Arrow and NumPy that leave pandas alone.

`pa.array`, `pa.scalar` and `to_numpy` import pandas when it is installed, which takes longer than most fits.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array: TypeAlias = Any  # pyarrow ships no type information.
Table: TypeAlias = Any


def texts(values: Iterable[str]) -> Array:
    """An Arrow array of these strings."""
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def text(value: str) -> Any:
    """An Arrow scalar of this string."""
    return texts([value])[0]


def from_numpy(values: NDArray[Any]) -> Array:
    """An Arrow array of these numbers or booleans."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def flat(column: Array) -> Array:
    """A column in one piece."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def to_numpy(column: Array) -> NDArray[Any]:
    """Numbers or booleans, perhaps as a read-only view. Null gives NaN, or False among booleans."""
    values = flat(column)
    if pa.types.is_boolean(values.type):
        return np.asarray(to_numpy(values.cast(pa.uint8())) == 1)
    if values.null_count:
        values = pc.fill_null(values.cast(pa.float64(), safe=False), from_numpy(np.array([np.nan]))[0])
    return np.from_dlpack(values)


def is_number(kind: Any) -> bool:
    """Whether an Arrow type holds numbers; booleans and durations count."""
    types = pa.types
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_duration)
    return any(test(kind) for test in tests)


def is_moment(kind: Any) -> bool:
    """Whether an Arrow type holds dates or times."""
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind))


def to_floats(column: Array) -> Array:
    """A column of a number or moment type as float64; durations and moments become seconds."""
    kind = column.type
    if pa.types.is_date(kind):
        return to_floats(column.cast(pa.timestamp("ms")))
    if pa.types.is_temporal(kind):
        ticks = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(to_floats(ticks), from_numpy(np.array([per_second]))[0])
    return column if kind == pa.float64() else column.cast(pa.float64(), safe=False)


def to_text(column: Array) -> Array:
    """Any column as strings. Whole floats lose their point, and lists and records are written out."""
    if pa.types.is_dictionary(column.type):
        pieces = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        return flat(pa.chunked_array([to_text(p.dictionary).take(p.indices) for p in pieces], pa.large_string()))
    if pa.types.is_floating(column.type):
        values = to_numpy(to_floats(column))
        whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
        digits = from_numpy(np.where(whole, values, 0).astype(np.int64)).cast(pa.large_string())
        return pc.if_else(from_numpy(whole), digits, flat(column.cast(pa.large_string())))
    try:
        return flat(column.cast(pa.large_string()))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return texts("" if value is None else str(value) for value in column.to_pylist())


def matches(values: Array, pattern: str) -> NDArray[np.bool_]:
    """Which strings contain the RE2 pattern."""
    return to_numpy(pc.match_substring_regex(values, pattern))


def rewrite(values: Array, pattern: str, replacement: str) -> Array:
    """Replace an RE2 pattern. Searching is much quicker than replacing, so it searches first."""
    if not matches(values, pattern).any():
        return values
    return pc.replace_substring_regex(values, pattern, replacement)


def subset(values: Array, mask: NDArray[np.bool_]) -> Array:
    """The values, or a table's rows, where the mask holds."""
    return values if mask.all() else values.filter(from_numpy(mask))


def factorise(values: Array) -> tuple[Array, NDArray[np.int32]]:
    """The distinct values as strings, in order of appearance, and each row's position. Null becomes ""."""
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return pc.fill_null(to_text(encoded.dictionary), text("")), to_numpy(encoded.indices)
