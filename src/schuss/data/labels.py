"""Class labels of any type, as class numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from schuss.data.block import Floats
from schuss.data.checks import is_sparse, not_finite
from schuss.errors import InputError

MAX_CLASSES = 10_000
_MOST_FRACTIONAL_CLASSES = 20

Labels = NDArray[Any]


def as_labels(y: Any) -> Labels:
    """One label per row, none of them missing."""
    if is_sparse(y):
        raise InputError("y must be dense, not a sparse matrix. Pass y.toarray().")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise _missing(int(np.argwhere(np.ma.getmaskarray(y))[0, 0]))
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and not all(isinstance(v, str) for v in y):
        labels = np.asarray(y, object)  # NumPy would have turned NaN into the word "nan".
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"y should be a 1d array with one label per row, not shape {labels.shape}.")
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported: y must hold class labels.")
    return labels


def encode(labels: Labels) -> tuple[Labels, Floats]:
    """The sorted classes, and each row's class number as a column."""
    if labels.dtype.kind == "O":
        classes, numbers = _encode_objects(labels)
    elif labels.dtype.kind in "fiub" and len(labels):
        classes, numbers = _encode_numbers(labels)
    else:
        if labels.dtype.kind in "mM" and np.isnat(labels).any():
            raise _missing(int(np.argmax(np.isnat(labels))))
        classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. For a quantity, use LinearRegressor."
        )
    return classes, np.ascontiguousarray(numbers, np.float64)[:, None]


def _missing(row: int) -> InputError:
    return InputError(f"y contains NaN or another missing label at row {row}.")


def _encode_numbers(labels: Labels) -> tuple[Labels, Any]:
    """Sorting a million labels takes longer than fitting them, so the usual cases avoid it."""
    low, high = labels.min(), labels.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        row = int(np.argmin(np.isfinite(labels)))
        raise not_finite("y", labels[row], (row,))
    is_high = labels == high
    if np.count_nonzero(is_high) + np.count_nonzero(labels == low) == len(labels):
        return np.array([low, high]), labels if (low, high) == (0, 1) else is_high
    if float(low) > -(2**31) and float(high) < min(float(low) + 2**16, 2**31):
        whole = labels.astype(np.intp)
        if labels.dtype.kind != "f" or np.array_equal(whole, labels):
            whole -= int(low)
            seen = np.bincount(whole) > 0
            return (np.flatnonzero(seen) + int(low)).astype(labels.dtype), (np.cumsum(seen) - 1.0)[whole]
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) > min(_MOST_FRACTIONAL_CLASSES, len(labels) / 2) and (classes % 1).any():
        raise InputError("Unknown label type: y looks continuous, not like class labels. Use LinearRegressor.")
    return classes, numbers


def _is_missing(label: Any) -> bool:
    return label is None or ((label == label) is not True and (label == label) is not np.True_)


def _encode_objects(labels: Labels) -> tuple[Labels, Any]:
    values = labels.tolist()
    try:
        distinct = set(values)
        if any(map(_is_missing, distinct)):
            raise _missing(next(row for row, label in enumerate(values) if _is_missing(label)))
        ordered = sorted(distinct)
    except TypeError as error:
        raise InputError(
            f"Unknown label type: the labels in y must be of one kind that can be sorted ({error})."
        ) from error
    number = {label: place for place, label in enumerate(ordered)}
    classes = np.fromiter(ordered, object, len(ordered))
    return classes, np.fromiter(map(number.__getitem__, values), np.float64, len(values))


def numbers_in(classes: Labels, labels: Labels, unknown: float | None = None) -> Floats:
    """Each label's place in `classes`, as a column. Other labels are an error, or get the number `unknown`."""
    seen, numbers = encode(labels)
    place = {label: number for number, label in enumerate(classes.tolist())}
    places = np.array([place.get(label, np.nan if unknown is None else unknown) for label in seen.tolist()], float)
    result = numbers if (places == np.arange(len(places))).all() else places[numbers.astype(np.intp)]
    if np.isnan(places).any():
        row = int(np.argmax(np.isnan(result)))
        known = ", ".join(map(repr, classes[:10].tolist())) + ", ..." * (len(classes) > 10)
        raise InputError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, but the classes are {known}."
        )
    return result
