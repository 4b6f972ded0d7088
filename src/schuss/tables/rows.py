"""Rows that are not data: blank ones, repeated headers and totals."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.tables.arrow import Array, Table, is_number, matches, subset, text, to_numpy
from schuss.tables.cells import GAPS
from schuss.tables.layout import Row, is_value

TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|totale|totaal|合计|合計|итого)( \d{4})?:?")
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|min|minimum|max|maximum|count|std|stdev)\.?:?")
SUMMARY_ROWS = 8


def is_blank(column: Array, written: str = "") -> NDArray[np.bool_]:
    """Which cells are null, or hold nothing but spaces and the written text."""
    if column.type != pa.large_string():
        return to_numpy(pc.is_null(column))
    return to_numpy(pc.equal(pc.ascii_trim_whitespace(pc.fill_null(column, text(""))), text(written.strip())))


def _rows_like(table: Table, cells: Sequence[str]) -> NDArray[np.bool_]:
    found = np.ones(len(table), bool)
    for position, cell in enumerate(cells[: table.num_columns]):
        found &= is_blank(table.column(position), cell)
        if not found.any():
            break
    return found


def may_have_blank_rows(table: Table, header: Row | None, positions: Sequence[int]) -> bool:
    """Whether some fields of a file, at these positions, allow a row to be blank or to repeat the header."""
    if any(column.null_count == 0 and is_number(column.type) for column in table.itercolumns()):
        return False
    names = [(header[p] if p < len(header) else "") for p in positions] if header else None
    return bool(_rows_like(table, [""] * len(positions)).any() or (names and _rows_like(table, names).any()))


def without_blank_rows(table: Table, header: Row | None = None) -> Table:
    """The rows with content. In a table of one column, an empty cell is a row with a gap."""
    if table.num_columns == 1:
        return table
    unwanted = _rows_like(table, [""] * table.num_columns)
    if header and not all(map(is_value, filter(None, header))):
        unwanted |= _rows_like(table, header)
    return subset(table, ~unwanted)


class Totals(NamedTuple):
    row: int
    label: str
    subtotal: str | None  # The label of one among the rows above.


def find_totals(table: Table) -> Totals | None:
    """A row of totals at the end, or above only rows such as "Average". It has no other word, and no twin."""
    written = [column for column in table.itercolumns() if column.type == pa.large_string()]
    for row in range(len(table) - 1, max(len(table) - 1 - SUMMARY_ROWS, 0), -1):
        cells = [(column, (column[row].as_py() or "").strip()) for column in written]
        words = [(column, cell) for column, cell in cells if cell.lower() not in GAPS and not is_value(cell)]
        if len(words) != 1 or is_blank(*words[0]).sum() > 1:
            return None
        column, label = words[0]
        if TOTAL.fullmatch(label):
            above = column.slice(0, row).drop_null()
            pattern = r"total:?\s*$" if label.lower().startswith("grand") else r"^\s*sub-?\s?total"
            subtotals = subset(above, matches(above, f"(?i){pattern}"))
            return Totals(row, label, subtotals[0].as_py() if len(subtotals) else None)
        if not _STATISTIC.fullmatch(label):
            return None
    return None
