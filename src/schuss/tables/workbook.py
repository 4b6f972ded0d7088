"""Excel workbooks. A sheet has at most about a million rows and is read whole."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from schuss.errors import InputError, import_extra
from schuss.tables.arrow import Table, to_text
from schuss.tables.cells import quoted
from schuss.tables.layout import find_layout
from schuss.tables.names import listed, name_key
from schuss.tables.notation import find_decimal_marks
from schuss.tables.rows import without_blank_rows
from schuss.tables.table_file import TableFile

_SAMPLE_ROWS = 200


class WorkbookFile(TableFile):
    """One sheet of an xlsx, xls or ods file."""

    def inspect(self) -> None:
        fastexcel = import_extra("fastexcel", "excel")
        with self.source.open() as stream:
            content = stream.read()
        try:
            self._load(fastexcel.read_excel(content))
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"Cannot read {self.source.name} as a workbook: {reason}") from error

    def _load(self, book: Any) -> None:
        options, skip = self.options, self.options.skip_rows or 0
        sheet = self._choose_sheet(book)
        head = _cells(book, sheet, skip, n_rows=_SAMPLE_ROWS, dtypes="string")
        rows = [[cell or "" for cell in row] for row in zip(*head.to_pydict().values(), strict=True)]
        is_placed = options.skip_rows is not None
        layout = find_layout(
            rows, self.source.name, header=options.header, is_placed=is_placed, like=self.like
        )
        self.names, self.has_header, self.may_have_totals = (
            list(layout.columns),
            layout.header is not None,
            True,
        )
        self.notes += layout.notes
        body = without_blank_rows(
            _cells(book, sheet, skip + layout.start, schema_sample_rows=None), layout.header
        )
        for position in set(range(body.num_columns)).difference(layout.columns.values()):
            if body.column(position).null_count < len(body):
                raise InputError(
                    f"{self.source.name} has cells in a column that has no name and starts empty."
                )
        self.table = body.select(list(layout.columns.values())).rename_columns(self.names)
        self.decimal, own = options.decimal, dict[str, str]()
        written = [name for name in self.names if self.table[name].type == pa.large_string()]
        if not self.decimal:
            sample = {name: [row[layout.columns[name]] for row in rows[layout.start :]] for name in written}
            own = find_decimal_marks(sample, None, None, self.source.name)[1]
        self.comma_names = {name for name in written if own.get(name, self.decimal) == ","}

    def _choose_sheet(self, book: Any) -> str:
        names, wanted = book.sheet_names, self.options.sheet
        if wanted is not None:
            by_key = {str(place): name for place, name in enumerate(names)} | {name_key(n): n for n in names}
            if name_key(str(wanted)) not in by_key:
                raise InputError(
                    f"--sheet: {self.source.name} has no sheet {wanted!r}, only {listed(names)}."
                )
            return str(wanted if wanted in names else by_key[name_key(str(wanted))])
        if len(names) == 1:
            return str(names[0])
        sheets = [book.load_sheet(name, header_row=None) for name in names]
        cells = {
            s.name: s.height * s.width
            for s in sheets
            if s.visible == "visible" and s.height > 1 and s.width > 1
        }
        tables = [name for name, size in cells.items() if 10 * size >= max(cells.values())]
        if len(tables) > 1:
            raise InputError(
                f"{self.source.name} has tables on the sheets {listed(tables)}. Choose with --sheet."
            )
        chosen = str((tables or names)[0])
        self.note(f"Read the sheet {quoted(chosen)} of {self.source.name}; --sheet chooses another.")
        return chosen

    def pieces(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Table]:
        columns = [to_text(self.table[name]) if name in as_text else self.table[name] for name in names]
        yield pa.table(columns, names)


def _cells(book: Any, sheet: str, skip: int, **options: Any) -> Table:
    table = pa.table(book.load_sheet(sheet, header_row=None, skip_rows=skip, **options).to_arrow())
    is_text = (pa.types.is_string(kind) or pa.types.is_null(kind) for kind in table.schema.types)
    columns = [
        to_text(column) if wanted else column for column, wanted in zip(table.columns, is_text, strict=True)
    ]
    return pa.table(columns, table.column_names)
