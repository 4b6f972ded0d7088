"""Checks of shape and type on what users pass. Rows and columns in messages count from 0, as in NumPy."""

import sys
from typing import Any

import numpy as np

from schuss.data.block import Csr, Floats
from schuss.errors import InputError

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(X))


def is_on_device(X: Any) -> bool:
    """Whether `X` is a PyTorch, CuPy or other array API array."""
    if isinstance(X, np.ndarray | np.generic) or not hasattr(X, "__dlpack__") or not hasattr(X, "device"):
        return False
    from array_api_compat import is_array_api_obj

    return bool(is_array_api_obj(X))


def numbers(values: Any, name: str) -> Any:
    """An array of real numbers, of any size of float, integer or boolean. It is a copy only if it must be."""
    if is_sparse(values):
        raise InputError(f"{name} must be dense, not a sparse matrix. Pass {name}.toarray().")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype.kind == "O" and not array.ndim:
        raise InputError(f"{name} must be an array here, not {type(values).__name__}.")
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind in "fiub":
        return array
    try:
        return array.astype(np.float64)
    except ValueError as error:
        where = next((place for place in np.ndindex(array.shape) if not _is_number(array[place])), ())
        advice = " Pass a DataFrame to have text encoded." if name == "X" else ""
        raise InputError(f"{name} must hold numbers, but {_place(where)} does not: {error}.{advice}") from error


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return value is None
    return True


def _place(where: tuple[int, ...]) -> str:
    return ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), where, strict=False)) or "its value"


def not_finite(name: str, value: float, where: tuple[int, ...]) -> InputError:
    kind = "NaN" if np.isnan(value) else "infinity"
    advice = " Fill the gaps, or pass a DataFrame to have them imputed." if (name, kind) == ("X", "NaN") else ""
    return InputError(f"{name} contains {kind} at {_place(where)}.{advice}")


def finite(values: Any, name: str) -> Floats:
    """A C-ordered float64 array without NaN or infinity."""
    array = np.asarray(numbers(values, name), np.float64, order="C")
    if not np.isfinite(array).all():
        where = tuple(np.argwhere(~np.isfinite(array))[0]) if array.ndim else ()
        raise not_finite(name, array[where], where)
    return array


def check_target_given(y: Any) -> None:
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(f"Found inconsistent numbers of samples: X has {rows} rows, but {name} has {length}.")


def per_row(values: Any, name: str, rows: int) -> Floats:
    """Finite numbers of shape (rows, columns), from one or several per row."""
    array = finite(values, name)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise InputError(f"{name} must have one value, or one row of values, per row of X, not shape {array.shape}.")
    check_length(name, len(array), rows)
    return array[:, None] if array.ndim == 1 else array


def weights(values: Any, rows: int) -> Floats | None:
    if values is None:
        return None
    array = finite(values, "sample_weight")
    if array.ndim == 0:
        array = np.full(rows, array)
    if array.ndim != 1:
        raise InputError(f"sample_weight must have one dimension, not shape {array.shape}.")
    check_length("sample_weight", len(array), rows)
    if array.min(initial=0) < 0:
        row = int(np.argmax(array < 0))
        raise InputError(f"sample_weight must not be negative, but is {array[row]:g} at row {row}.")
    return array


def scoring_weights(values: Any, rows: int) -> Floats | None:
    array = weights(values, rows)
    if array is not None and not array.any():
        raise InputError("There is nothing to score: sample_weight is zero in every row.")
    return array


def offsets(values: Any, rows: int, outputs: int) -> Floats | None:
    """Shape (rows, outputs). One offset per row serves every output."""
    if values is None:
        return None
    array = per_row(np.full(rows, values) if np.ndim(values) == 0 else values, "offset", rows)
    if array.shape[1] not in (1, outputs):
        raise InputError(f"offset has {array.shape[1]} columns, but the model has {outputs} output(s).")
    return array if array.shape[1] == outputs else np.repeat(array, outputs, axis=1)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"X must have two dimensions, not shape {tuple(shape)}. Reshape your data with X.reshape(-1, 1) if it "
            "is one column, or X.reshape(1, -1) if it is one row."
        )
    if not shape[0]:
        raise InputError(f"X has no rows: 0 sample(s) (shape={tuple(shape)}) while a minimum of 1 is required.")
    if not shape[1]:
        raise InputError(f"X has no columns: 0 feature(s) (shape={tuple(shape)}) while a minimum of 1 is required.")


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smaller float type that holds `dtype` exactly, or float64."""
    return _FLOATS[1] if np.can_cast(dtype, np.float32) else _FLOATS[0]


def is_ready(X: Any) -> bool:
    """Whether kernels can read this dense array as it is."""
    return bool(X.dtype in _FLOATS and X.flags.c_contiguous and X.flags.aligned)


def _check_range(indices: Any, size: int, what: str) -> None:
    if indices.dtype.kind not in "iu" or (indices.size and not 0 <= indices.min() <= indices.max() < size):
        raise InputError(f"X is a damaged sparse matrix: its {what} indices must lie from 0 to {size - 1}.")


def _check_pointers(X: Any, lines: int) -> None:
    pointers = X.indptr
    shaped = pointers.shape == (lines + 1,) and pointers.dtype.kind in "iu" and X.indices.dtype.kind in "iu"
    if not shaped or X.indices.ndim != 1 or len(X.indices) != len(X.data):
        raise InputError("X is a damaged sparse matrix: its data, indices and indptr do not fit its shape.")
    if pointers[0] != 0 or pointers[-1] > len(X.indices) or (pointers[1:] < pointers[:-1]).any():
        raise InputError("X is a damaged sparse matrix: its indptr must rise from 0 to the number of entries.")


def _parts_agree(X: Any) -> bool:
    if X.format == "lil":
        return len(X.rows) == X.shape[0] and list(map(len, X.rows)) == list(map(len, X.data))
    if X.format == "dia":
        return bool(X.data.ndim == 2 and X.offsets.shape == X.data.shape[:1])
    return all(part.shape == X.data.shape for part in (X.coords if X.format == "coo" else [X.indices]))


def compressed_rows(X: Any) -> Csr:
    """Any SciPy sparse matrix as CSR with sound row pointers. Column indices are still to be checked."""
    check_shape(X.shape)
    rows, columns = X.shape
    # SciPy's conversions trust these arrays, and would write out of bounds.
    if X.format in ("dia", "lil", "coo", "csc") and not _parts_agree(X):
        raise InputError("X is a damaged sparse matrix: its data do not fit its indices.")
    if X.format == "csc":
        _check_pointers(X, columns)
        _check_range(X.indices[: X.indptr[-1]], rows, "row")
    elif X.format == "bsr":
        _check_pointers(X, rows // X.blocksize[0])
        _check_range(X.indices[: X.indptr[-1]], columns // X.blocksize[1], "block column")
    elif X.format == "coo":
        _check_range(X.row, rows, "row")
        _check_range(X.col, columns, "column")
    X = X.tocsr()
    _check_pointers(X, rows)
    data = numbers(X.data, "X")[: X.indptr[-1]]
    if data.ndim != 1:
        raise InputError("X is a damaged sparse matrix: its data must have one dimension.")
    size = max(X.indices.itemsize, 4)
    indices, indptr = (np.ascontiguousarray(a, f"i{size}").view(f"u{size}") for a in (X.indices, X.indptr))
    return Csr(np.require(data, float_type(data.dtype), ["C", "A"]), indices[: len(data)], indptr, (rows, columns))
