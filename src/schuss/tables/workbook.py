"""Excel workbooks. A sheet has at most about a million rows and is read whole."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schuss.errors import InputError, import_extra
from schuss.tables.arrow import Table, flat, from_numpy, matches, to_numpy, to_text
from schuss.tables.cells import quoted
from schuss.tables.layout import find_layout
from schuss.tables.names import listed, name_key
from schuss.tables.notation import find_decimal_marks
from schuss.tables.numbers import PLAIN, parse_numbers
from schuss.tables.rows import without_blank_rows
from schuss.tables.sheet_source import sheet_xml, uncomputed_cell, unmerged
from schuss.tables.table_file import TableFile

_SAMPLE_ROWS = 200


class WorkbookFile(TableFile):
    """One sheet of an xlsx, xls or ods file."""

    def inspect(self) -> None:
        fastexcel = import_extra("fastexcel", "excel")
        with self.source.open() as stream:
            content = stream.read()
        try:
            self._load(fastexcel.read_excel(content), content)
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"Cannot read {self.source.name} as a workbook: {reason}") from error

    def _load(self, book: Any, content: bytes) -> None:
        options, skip = self.options, self.options.skip_rows or 0
        sheet = self._choose_sheet(book)
        start = book.load_sheet(sheet, header_row=None, skip_rows=skip, n_rows=_SAMPLE_ROWS, dtypes="string")
        head = _as_table(start)
        rows = [[cell or "" for cell in row] for row in zip(*head.to_pydict().values(), strict=True)]
        is_placed = options.skip_rows is not None
        layout = find_layout(rows, self.source.name, header=options.header, is_placed=is_placed, like=self.like)
        self.names, self.has_header = list(layout.columns), layout.header is not None
        self.notes += layout.notes
        body, corner = _body(book, sheet, skip + layout.start), start.selected_columns[0].absolute_index
        if any(column.null_count for column in body.itercolumns()):
            body = self._explain_gaps(body, sheet_xml(content, sheet), skip + layout.start, corner)
        body = self.without_totals(without_blank_rows(body, layout.header))
        self.check_margins(map(body.column, set(range(body.num_columns)).difference(layout.columns.values())))
        self.table = body.select(list(layout.columns.values())).rename_columns(self.names)
        written = [name for name in self.names if self.table[name].type == pa.large_string()]
        if not self.decimal:
            self._find_commas({name: [row[layout.columns[name]] for row in rows[layout.start :]] for name in written})

    def _explain_gaps(self, body: Table, xml: bytes, row: int, column: int) -> Table:
        if cell := uncomputed_cell(xml, range(row, row + len(body)), range(column, column + body.num_columns)):
            raise InputError(
                f"Cell {cell} of {self.source.name} has a formula but no result. "
                "Open the file in a spreadsheet program and save it again."
            )
        return unmerged(body, xml, row, column)

    def _find_commas(self, sample: dict[str, list[str]]) -> None:
        marks = find_decimal_marks(sample, None, None, self.source.name)[1]
        self.comma_names = {name for name, mark in marks.items() if mark == ","}
        for name in self.comma_names:
            # Among text cells, a true number 1.234 looks just like a thousand with a point.
            if matches(self.table[name], r"^-?[1-9]\d?\d?\.\d{3}$").any():
                raise InputError(
                    f"Column {quoted(name)} of {self.source.name} has numbers as text with decimal "
                    "commas, beside cells like 1.234. Store them as numbers, or give --decimal ',' if points "
                    "mark thousands."
                )

    def _choose_sheet(self, book: Any) -> str:
        names, wanted = book.sheet_names, self.options.sheet
        if wanted is not None:
            by_key = {str(place): name for place, name in enumerate(names)} | {name_key(n): n for n in names}
            if name_key(str(wanted)) not in by_key:
                raise InputError(f"--sheet: {self.source.name} has no sheet {wanted!r}, only {listed(names)}.")
            return str(wanted if wanted in names else by_key[name_key(str(wanted))])
        if len(names) == 1:
            return str(names[0])
        sheets = [book.load_sheet(name, header_row=None) for name in names]
        cells = {s.name: s.height * s.width for s in sheets if s.visible == "visible" and s.height > 1 and s.width > 1}
        tables = [name for name, size in cells.items() if 10 * size >= max(cells.values())]
        if len(tables) > 1:
            raise InputError(f"{self.source.name} has tables on the sheets {listed(tables)}. Choose with --sheet.")
        chosen = str((tables or names)[0])
        self.note(f"Read the sheet {quoted(chosen)} of {self.source.name}; --sheet chooses another.")
        return chosen

    def pieces(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Table]:
        columns = [to_text(self.table[name]) if name in as_text else self.table[name] for name in names]
        yield pa.table(columns, names)


def _body(book: Any, sheet: str, skip: int) -> Table:
    """The typed cells. Among mixed types fastexcel rounds numbers to nine places, which this undoes."""
    table = _cells(book, sheet, skip, schema_sample_rows=None)
    floats = None
    for position, column in enumerate(table.columns):
        if column.type == pa.large_string() and (plain := matches(column, PLAIN)).any():
            floats = floats or _cells(book, sheet, skip, dtypes="float")
            exact, rounded = floats.column(position), parse_numbers(flat(column), ".")[0]
            differs = plain & (np.abs(to_numpy(exact) - rounded) > 0)
            column = pc.if_else(from_numpy(differs), to_text(exact), column)
            table = table.set_column(position, table.column_names[position], column)
    return table


def _cells(book: Any, sheet: str, skip: int, **options: Any) -> Table:
    return _as_table(book.load_sheet(sheet, header_row=None, skip_rows=skip, **options))


def _as_table(sheet: Any) -> Table:
    table = pa.Table.from_batches([sheet.to_arrow()])
    is_text = (pa.types.is_string(kind) or pa.types.is_null(kind) for kind in table.schema.types)
    columns = [to_text(column) if wanted else column for column, wanted in zip(table.columns, is_text, strict=True)]
    return pa.table(columns, table.column_names)
