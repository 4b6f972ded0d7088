"""Putting the features of all columns together in one dense or CSR matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schuss.tables.cells import Rows, row_number
from schuss.tables.columns import Entries, Spelling
from schuss.tables.frames import Frame
from schuss.tables.readings import infinity_error
from schuss.tables.schema import Schema
from schuss.threads import in_order


def assemble(
    schema: Schema, frame: Frame, positions: Sequence[int], numbers: NDArray[np.floating] | None, rows: Rows
) -> Any:
    """The frame's matrix. `positions` locates the used columns; `numbers` has the number ones, if typed."""
    if numbers is None:
        numbers = np.empty((frame.row_count, len(schema.number_names)), order="F")
        for index, name in enumerate(schema.number_names):
            spelling = schema.spellings.get(name, Spelling())
            numbers[:, index] = spelling.read(frame.column(positions[index]), name, rows)
    numbers, gaps = _fill_gaps(schema, numbers, rows)
    starts = np.cumsum(schema.widths)
    if starts[-1] == starts[0]:
        return numbers
    placed = [(starts[0], gaps)]
    jobs = zip(schema.columns, map(frame.column, positions[starts[0] :]), strict=True)
    encoded = list(in_order(lambda job: job[0].encode(job[1], rows), jobs, frame.threads))
    placed += [(start, entries) for start, parts in zip(starts[1:-1], encoded, strict=True) for entries in parts]
    return (_sparse if schema.is_sparse else _dense)(numbers, placed, int(starts[-1]))


def _fill_gaps(schema: Schema, numbers: NDArray[np.floating], rows: Rows) -> tuple[NDArray[np.floating], Entries]:
    finite = np.isfinite(numbers)
    if finite.all():
        return numbers, Entries(np.zeros(0, np.intp), np.zeros(0, np.intp))
    gap_rows, gap_columns = np.nonzero(~finite)
    for spot in np.flatnonzero(np.isinf(numbers[gap_rows, gap_columns])):
        raise infinity_error(schema.number_names[gap_columns[spot]], row_number(rows, gap_rows[spot]))
    indicators = {name: index for index, name in enumerate(schema.with_gaps)}
    features = np.array([indicators.get(name, -1) for name in schema.number_names])[gap_columns]
    filled = np.where(finite, numbers, schema.fills)  # A new array: `numbers` may be the user's memory.
    return filled, Entries(gap_rows[features >= 0], features[features >= 0])


def _dense(numbers: NDArray[np.floating], placed: list[tuple[int, Entries]], width: int) -> NDArray[np.float64]:
    matrix = np.zeros((len(numbers), width))
    matrix[:, : numbers.shape[1]] = numbers
    for start, entries in placed:
        matrix[entries.rows, start + entries.features] = entries.values
    return matrix


def _sparse(numbers: NDArray[np.floating], placed: list[tuple[int, Entries]], width: int) -> Any:
    from scipy.sparse import coo_array

    nonzero = numbers != 0
    number_rows, number_features = np.nonzero(nonzero)
    placed = [(0, Entries(number_rows, number_features, numbers[nonzero].astype(np.float64))), *placed]
    values = np.concatenate([np.broadcast_to(entries.values, len(entries.rows)) for _, entries in placed])
    index = np.int32 if max(len(values), len(numbers), width) < 2**31 else np.int64
    rows = np.concatenate([entries.rows for _, entries in placed], dtype=index)
    features = np.concatenate([(start + entries.features).astype(index) for start, entries in placed])
    return coo_array((values, (rows, features)), shape=(len(numbers), width)).tocsr()
