"""CSV and TSV. Arrow parses each block, reading numbers directly where the first rows show numbers."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import csv

from schuss.errors import InputError
from schuss.tables import blocks, limits
from schuss.tables.arrow import Array, Table, from_numpy, matches, subset
from schuss.tables.cells import GAPS, quoted
from schuss.tables.dialect import find_dialect
from schuss.tables.layout import find_layout, is_value
from schuss.tables.names import name_key
from schuss.tables.notation import (
    as_floats_if_possible,
    commas_to_points,
    find_decimal_marks,
    is_plainly_numeric,
)
from schuss.tables.rows import SUMMARY_ROWS, TOTAL, may_have_blank_rows, without_blank_rows
from schuss.tables.table_file import TableFile
from schuss.threads import in_order

_NULLS = sorted({pad + word for gap in GAPS for word in (gap, gap.upper()) for pad in ("", " ")})
_REMARK = re.compile(r"$|[#(*`\x1a]|[^:]+: ")
_SAMPLE_ROWS = 1000
_KERNEL_BYTES = 1 << 25  # From this size on, a file of numbers repays loading Numba.
_NO_SEPARATOR = "\x1f"


class _UnevenRowError(Exception):
    """Holds Arrow's description of the row."""


class DelimitedFile(TableFile):
    """Text with one record a line and a separator between fields."""

    def inspect(self) -> None:
        options, name = self.options, self.source.name
        lines, self.offset = blocks.head_lines(self.source, options.encoding, options.skip_rows or 0)
        stated = options.separator or ("\t" if options.format == "tsv" else None)
        if lines and (hint := re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0])):  # Excel's own convention.
            stated, self.offset = stated or hint[1], self.offset + len(lines.pop(0).encode())
        self.dialect = find_dialect(lines, options, stated or self._inherited_separator(lines))
        rows, ends = self.dialect.read(lines[: 2 * _SAMPLE_ROWS])
        is_placed = options.skip_rows is not None
        self.layout = layout = find_layout(rows, name, header=options.header, is_placed=is_placed, like=self.like)
        self.offset += len("".join(lines[: [0, *ends][layout.start]]).encode())
        self.names, self.notes = list(layout.columns), layout.notes
        self.has_header, self.separator = layout.header is not None, self.dialect.separator
        body = [row for row in rows[layout.start :] if len(row) == layout.width and row != layout.header]
        fields = list(zip(*body[:_SAMPLE_ROWS], strict=True)) or [()] * layout.width
        self._find_types({column: fields[position] for column, position in layout.columns.items()})

    def _inherited_separator(self, lines: list[str]) -> str | None:
        """A model of one column may get a file of one column, where commas belong to the cells."""
        like = self.like
        if like and not like.has_header and len(like.names) == 2:
            return like.separator
        if like and lines and name_key(lines[0].strip().strip('"')) in map(name_key, like.names):
            return _NO_SEPARATOR
        return None

    def _find_types(self, sample: dict[str, tuple[str, ...]]) -> None:
        self.decimal, own = self.options.decimal, dict[str, str]()
        if not self.decimal:
            usual = self.like.decimal if self.like and self.like.separator == self.separator else None
            self.decimal, own = find_decimal_marks(sample, self.separator, usual, self.source.name)
        mark = self.decimal or "."
        self.comma_names = {name for name in sample if own.get(name, mark) == ","}
        self.text_names = {name for name, cells in sample.items() if not is_plainly_numeric(cells, mark)}
        self.is_large_grid = self.source.size > _KERNEL_BYTES and not (self.text_names or self.comma_names)
        if self.comma_names:
            self.note(f"Read the numbers in {self.source.name} with a decimal comma.")

    def pieces(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Table]:
        numeric = set(names).difference(as_text, self.text_names)
        usual = blocks.BLOCK_BYTES * (4 if self.is_large_grid else 1)
        size = min(max(usual, 2048 * self.layout.width), limits.MAX_LINE_BYTES // 2)
        done = blank = 0
        with blocks.open_text(self.source, self.options.encoding) as stream:
            stream.read(self.offset)
            pieces = blocks.split_blocks(stream, size, self.dialect.take_records, self._endless_record)
            try:
                for table, skipped in in_order(partial(self._parse, names, numeric), pieces):
                    done, blank = done + len(table), blank + skipped
                    yield table
            except _UnevenRowError as uneven:
                raise self._uneven_row(uneven.args[0], done) from None
        if blank:
            self.note(f"Skipped {blank:,} rows of {self.source.name} that are empty or repeat the header.")

    def _parse(self, names: Sequence[str], numeric: set[str], piece: tuple[bytearray, bool]) -> tuple[Table, int]:
        block, is_last = piece
        if is_last:
            self._cut_footer(block)
        positions = [self.layout.columns[name] for name in names]
        margins = sorted(set(range(self.layout.width)).difference(self.layout.columns.values()))
        may_have_totals = is_last and self._may_end_in_totals(block)
        with suppress(pa.ArrowInvalid):  # A cell that is no plain number; the schema will say what to make of it.
            table = self._read(block, positions + margins, {self.layout.columns[name] for name in numeric})
            if not (may_have_totals or may_have_blank_rows(table, self.layout.header, positions + margins)):
                return self._named(table, names), 0
        try:
            cells = self._read(block, range(self.layout.width), set())
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise blocks.encoding_error(self.source.name, self.options.encoding) from error
            raise InputError(f"Cannot read {self.source.name}: {error}") from error
        filled = without_blank_rows(cells, self.layout.header)
        rows = self.without_totals(filled) if may_have_totals else filled
        table = self._named(rows.select(positions + margins), names)
        commas = self.comma_names or self._late_comma_names(table, numeric, block)
        columns = [_restored(table[name], name in commas) if name in numeric else table[name] for name in names]
        return pa.table(columns, names), len(cells) - len(filled)

    def _may_end_in_totals(self, block: bytearray) -> bool:
        end = len(block.rstrip(f' \t\r\n\x1a"{self.separator}'.encode()))
        start = end
        for _ in range(2 * SUMMARY_ROWS):  # Blank rows may lie between.
            start = blocks.last_line_end(block, max(start - 1, 0))
        return bool(TOTAL.search(block[start:end].decode(errors="replace")))

    def _late_comma_names(self, table: Table, numeric: set[str], block: bytearray) -> set[str]:
        """If the first rows showed no decimal mark, as when they hold only zeros, each block must show its own."""
        if self.decimal or self.separator == "," or b"," not in block:
            return set()
        marked = {name: subset(table[name], matches(table[name], r"[.,]\d")) for name in sorted(numeric)}
        sample = {name: cells[:_SAMPLE_ROWS].to_pylist() for name, cells in marked.items()}
        mark, own = find_decimal_marks(sample, self.separator, None, self.source.name)
        return {name for name in numeric if own.get(name, mark) == ","}

    def _named(self, table: Table, names: Sequence[str]) -> Table:
        self.check_margins(table.columns[len(names) :])
        return table.select(range(len(names))).rename_columns(names)

    def _read(self, block: bytearray, positions: Sequence[int], numeric: set[int]) -> Table:
        if self.is_large_grid and numeric.issuperset(positions):
            from schuss.kernels.parse_grid import parse_grid

            grid = parse_grid(block, self.separator, self.layout.width, pa.allocate_buffer)
            if grid is not None:
                return pa.table([from_numpy(grid[p]) for p in positions], list(map(str, positions)))
        uneven = []

        def on_uneven_row(row: Any) -> str:
            if row.text.strip(f" \t\x1a{self.separator}") and not row.text.startswith("#"):
                uneven.append(row)
                return "error"
            if row.text.startswith("#"):
                self.note(f"Skipped comment lines, which start with #, in {self.source.name}.")
            return "skip"

        reading = csv.ReadOptions(
            use_threads=False,
            block_size=len(block) + 2,
            column_names=list(map(str, range(self.layout.width))),
        )
        parsing = csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self.dialect.quote or False,
            escape_char=self.dialect.escape or False,
            newlines_in_values=True,
            invalid_row_handler=on_uneven_row,
        )
        converting = csv.ConvertOptions(
            column_types={str(p): pa.float64() if p in numeric else pa.large_string() for p in positions},
            include_columns=list(map(str, positions)),
            null_values=_NULLS,
            decimal_point=self.decimal or ".",
        )
        try:
            return csv.read_csv(pa.BufferReader(pa.py_buffer(block or b"\n")), reading, parsing, converting)
        except pa.ArrowInvalid:
            if uneven:
                raise _UnevenRowError(uneven[0]) from None
            raise

    def _cut_footer(self, block: bytearray) -> None:
        """Remove the last lines if they have no separator and follow a blank line or look like remarks."""
        end, cut = len(block.rstrip()), None
        for _ in range(10 if self.layout.width > 1 else 0):
            start = blocks.last_line_end(block, end)
            line = block[start:end].decode(errors="replace")
            if self.dialect.separator in line or '"' in line or is_value(line):
                break
            cut = start if _REMARK.match(line.strip()) else cut
            end = max(0, start - (2 if block[:start].endswith(b"\r\n") else 1))
        if cut is not None:
            if footer := block[cut:].decode(errors="replace").strip(" \r\n\x1a"):
                self.note(f"Skipped the end of {self.source.name}, below the table: {quoted(footer)}.")
            del block[cut:]

    def _uneven_row(self, row: Any, rows_before: int) -> InputError:
        return InputError(
            f"Row {rows_before + (row.number or 1)} of {self.source.name} has {row.actual_columns} fields "
            f"where {row.expected_columns} are expected: {quoted(row.text)}. Correct the row, or check "
            f"--separator (taken to be {self.separator!r}), --quote and --skip-rows."
        )

    def _endless_record(self, pending: bytearray) -> InputError:
        if not blocks.last_line_end(pending):
            return limits.long_line_error(self.source.name)
        start = quoted(pending[:200].decode(errors="replace").strip())
        return InputError(
            f"In {self.source.name}, a quote opens and does not close in the row that starts {start}. "
            "Correct the row, or give --quote none if quotes are ordinary characters in this file."
        )


def _restored(column: Array, has_commas: bool) -> Array:
    floats = as_floats_if_possible(commas_to_points(column) if has_commas else column)
    return floats if floats.type == pa.float64() else column
