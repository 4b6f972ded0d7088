"""pandas, Polars and Arrow frames behind one small interface. Importing this imports none of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schuss.errors import InputError
from schuss.tables.limits import check_width

_FRAMES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch"),
}


def _library(frame: object) -> str | None:
    for kind in type(frame).__mro__:
        library = kind.__module__.partition(".")[0]
        if kind.__name__ in _FRAMES.get(library, ()):
            return library
    return None


def is_frame(data: object) -> bool:
    """Whether this is a pandas, Polars or Arrow table."""
    return _library(data) is not None


def wrap(frame: Any) -> "Frame":
    """The interface to a user's frame."""
    if isinstance(frame, Frame):
        return frame
    match _library(frame):
        case "pandas":
            return _PandasFrame(frame, frame.columns.tolist())
        case "polars":
            frame = frame.collect() if hasattr(type(frame), "collect") else frame
            return _PolarsFrame(frame, frame.columns)
        case "pyarrow":
            return Frame(frame, frame.schema.names)
    raise InputError(f"Expected a pandas, Polars or Arrow table, not {type(frame).__name__}.")


class Frame:
    """An Arrow table; the subclasses adapt the other libraries."""

    def __init__(self, native: Any, names: Sequence[object]) -> None:
        check_width(len(names), "The table")
        self.native = native
        self.names = tuple(map(str, names))
        self.row_count = len(native)

    @property
    def threads(self) -> int | None:
        """How many columns to work on at once; None is one for each core."""
        return None if self.row_count > 20_000 else 1

    def column(self, position: int) -> Any:
        """One column as an Arrow array."""
        return self.native.column(position)

    def numbers(self, positions: Sequence[int] | None = None) -> NDArray[np.floating] | None:
        """These columns, or all, as one array with NaN for gaps; None unless they all hold numbers."""
        import pyarrow as pa

        from schuss.tables.arrow import is_number, to_floats

        table = self.native if positions is None else self.native.select(positions)
        kinds = set(table.schema.types)
        if not kinds or not all(map(is_number, kinds)):
            return None
        if kinds not in ({pa.float64()}, {pa.float32()}):
            table = type(table).from_arrays([to_floats(column) for column in table.columns], table.schema.names)
        matrix = np.empty(table.shape, np.float32 if kinds == {pa.float32()} else np.float64)
        _copy_rows(pa.Table.from_batches([table]) if isinstance(table, pa.RecordBatch) else table, matrix)
        return matrix


def _copy_rows(table: Any, matrix: NDArray[np.floating]) -> None:
    """Transpose columns into rows, in pieces that stay in the processor's cache."""
    from schuss.threads import in_threads, thread_count

    pieces = [piece for piece in table.to_batches(max(1024, 2**17 // table.num_columns)) if len(piece)]
    starts = np.cumsum([0, *map(len, pieces)])

    def copy(numbers: NDArray[np.intp]) -> None:
        for number in numbers:
            tensor = pieces[number].to_tensor(null_to_nan=True)
            matrix[starts[number] : starts[number + 1]] = np.asarray(memoryview(tensor))

    threads = min(thread_count(), 1 + matrix.size // 2**20)
    list(in_threads(copy, np.array_split(np.arange(len(pieces)), threads), threads))


class _PandasFrame(Frame):
    def column(self, position: int) -> Any:
        import pyarrow as pa

        from schuss.tables.arrow import texts

        series = self.native.iloc[:, position]
        if series.dtype.kind == "c":
            raise InputError(f"Column {self.names[position]!r} holds complex numbers, which are not supported.")
        if hasattr(series, "sparse"):
            series = series.sparse.to_dense()
        if series.dtype.name.startswith("period"):
            series = series.dt.to_timestamp()
        try:
            column = pa.array(series, from_pandas=True)
            inner = getattr(column.type, "value_type", column.type)
            if not isinstance(inner, pa.BaseExtensionType):
                return column
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
            pass  # Objects of several types, which are then read as a file's cells would be.
        column = texts("" if gap else str(value) for value, gap in zip(series, series.isna(), strict=True))
        return column.dictionary_encode() if series.dtype.name == "category" else column

    def numbers(self, positions: Sequence[int] | None = None) -> NDArray[np.floating] | None:
        frame = self.native if positions is None else self.native.take(positions, axis=1)
        kinds = set(frame.dtypes.to_numpy())
        if not kinds or any(kind.kind not in "fiub" for kind in kinds):
            return None
        dtype = np.float32 if kinds == {np.dtype(np.float32)} else np.float64
        if all(isinstance(kind, np.dtype) for kind in kinds):
            return np.asarray(frame.to_numpy(dtype))
        return np.asarray(frame.to_numpy(dtype, na_value=np.nan))


class _PolarsFrame(Frame):
    def column(self, position: int) -> Any:
        from schuss.tables.arrow import texts

        series = self.native.to_series(position)
        if series.dtype.is_object() or str(series.dtype).endswith("Int128"):  # Arrow has neither.
            return texts("" if value is None else str(value) for value in series)
        return series.to_arrow()

    def numbers(self, positions: Sequence[int] | None = None) -> NDArray[np.floating] | None:
        import polars as pl

        frame = self.native if positions is None else self.native[:, list(positions)]
        kinds = set(frame.dtypes)
        if not kinds or not all(kind.is_numeric() or kind == pl.Boolean for kind in kinds):
            return None
        if kinds not in ({pl.Float64()}, {pl.Float32()}):
            frame = frame.cast(pl.Float64)
        return np.asarray(frame.to_numpy())
