"""The separator and quoting of delimited text: how to tell them, and where records end."""

import csv
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from schuss.tables.blocks import last_line_end, take_lines
from schuss.tables.layout import Row, is_value, usual_width
from schuss.tables.limits import MAX_LINE_BYTES
from schuss.tables.options import ReadOptions

_SEPARATORS = ("\t", ";", "|", ",")  # Between equals the earlier wins: commas also occur inside numbers.
_LINES_TRIED = 100


@dataclass(frozen=True)
class Dialect:
    """A space as the separator stands for any run of spaces."""

    separator: str
    quote: str | None = '"'
    escape: str | None = None

    def read(self, lines: list[str], *, strict: bool = False) -> tuple[list[Row], list[int]]:
        """The rows of these lines, and the number of lines up to the end of each."""
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
        reader = csv.reader(
            (line.strip() + "\n" for line in lines) if self.separator == " " else lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        pairs = [(row, reader.line_num) for row in reader]
        return [row for row, _ in pairs], [end for _, end in pairs]

    def take_records(self, pending: bytearray) -> bytearray:
        """Remove and return the whole records, in the strict form that Arrow reads."""
        end = last_line_end(pending)
        if not self.quote or ord(self.quote) not in pending:
            block = take_lines(pending, end)
        elif (balanced := self._balanced_end(pending, end)) is not None:
            block = take_lines(pending, balanced)
        else:
            records = self._records.match(pending, 0, end)
            block = take_lines(pending, records.end() if records else 0)
            block = bytearray(re.sub(rb"(?<![^%b\r\n]) *+(%b)" % (self._mark, self._quoted), rb"\1", block))
        if self.separator == " ":
            spare = rb"(%b)|(?<![^\r\n]) ++| +(?=[ \r\n])" % (self._quoted if self.quote else b"(?!)")
            return bytearray(re.sub(spare, rb"\1", block))
        return block

    def _balanced_end(self, data: bytearray, end: int) -> int | None:
        """If quotes only surround whole fields, a line break after an even number of them ends a record."""
        if self.escape or not self.quote:
            return None
        text = np.frombuffer(data, np.uint8)[:end]
        quotes = np.flatnonzero(text == ord(self.quote))
        is_edge = np.zeros(256, bool)
        is_edge[list(f"\r\n{self.separator}{self.quote}".encode())] = True
        if not (is_edge[text[quotes[0::2] - 1]].all() and is_edge[text[quotes[1::2] + 1]].all()):
            return None
        while (count := int(np.searchsorted(quotes, end))) % 2:
            end = last_line_end(data, int(quotes[count - 1]))
        return end

    @property
    def _mark(self) -> bytes:
        return re.escape(self.separator.encode())

    @property
    def _quoted(self) -> bytes:
        """A quoted field. Across lines it must end at a separator, or a stray quote would swallow rows."""
        escape = rb"\\" if self.escape else b""
        inside = rb'""|\\[\s\S]' if self.escape else b'""'
        one_line, spanning = (rb'"(?:[^"%b]++|%b)*+"' % (stops + escape, inside) for stops in (rb"\r\n", b""))
        pattern = rb"(?:%b|%b(?= *[%b\r\n]))" % (one_line, spanning, self._mark)
        return pattern.replace(b'"', re.escape((self.quote or "").encode()))

    @cached_property
    def _records(self) -> re.Pattern[bytes]:
        opening = re.escape((self.quote or "").encode())
        field = rb"(?> *+%b|(?! *+%b))[^%b\r\n]*+" % (self._quoted, opening, self._mark)
        return re.compile(rb"(?:(?>%b(?:%b%b)*+[\r\n]))*+" % (field, self._mark, field))


def find_dialect(lines: list[str], options: ReadOptions, stated: str | None) -> Dialect:
    """The dialect under which the first lines are most like a table. `stated` is a known separator."""
    quote = None if options.quote == "none" else options.quote or '"'
    dialect = Dialect(stated or _find_separator(lines[:_LINES_TRIED], quote), quote)
    if options.quote or _is_well_quoted(dialect, lines):
        return dialect
    if any('\\"' in line for line in lines) and _is_well_quoted(escaped := replace(dialect, escape="\\"), lines):
        return escaped
    bare = replace(dialect, quote=None)
    gain = _even_rows(bare.read(lines)[0]) - _even_rows(dialect.read(lines)[0])
    return bare if gain > 0 or (gain == 0 and dialect.separator == "\t") else dialect


def _is_well_quoted(dialect: Dialect, lines: list[str]) -> bool:
    try:
        dialect.read([line for line in lines if '"' in line], strict=True)
    except csv.Error as error:
        return "end of data" in str(error) and dialect.separator != "\t"  # The sample may stop inside a field.
    return True


def _even_rows(rows: list[Row]) -> int:
    width = usual_width(rows)
    return sum(len(row) == width for row in rows) if width > 1 else 0


def _value_share(rows: list[Row]) -> float:
    cells = [cell for row in rows[-5:] for cell in islice(row, 200)]
    return sum(map(is_value, cells)) / max(1, len(cells))


def _find_separator(lines: list[str], quote: str | None) -> str:
    lines = [line for line in lines if line.strip()]
    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    tables = {mark: Dialect(mark, quote).read(lines)[0] for mark in present}
    best = max(present, key=lambda mark: (_even_rows(tables[mark]), _value_share(tables[mark])), default=",")
    if present and _even_rows(tables[best]):
        return best
    spaced = Dialect(" ", quote).read(lines)[0]
    if (
        _even_rows(spaced) >= max(1, len(spaced) - 2)
        and len(spaced[0]) > 1
        and _value_share(spaced[1:] or spaced) > 0.5
    ):
        return " "
    return next((mark for mark in present if mark in lines[0]), ",")
