"""Where the table is among the first rows of a text file or a sheet: title, header, units and data."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from schuss.errors import InputError
from schuss.tables.cells import GAPS, VALUE_GAPS, quoted
from schuss.tables.limits import check_width
from schuss.tables.names import name_key
from schuss.tables.options import Precedent

Row = list[str]

# Roughly a number, date, time or boolean. It only has to tell most data cells from most names.
_VALUE = re.compile(
    r"(?i)[-+−($€£¥ ]*+[.,]?\d[-+\d.,:/' \xa0\u202f)%$€£]*+"
    r"(?:(?!st|nd|rd|th)[a-z]{1,3}[-+\d.: ]*+z?)?|true|false"
)
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_UNIT = re.compile(r"(?i)[-%$€£]|°\w|usd|eur|gbp|[kcm]?(m[23²³]?|[gls]|wh?)(/\w+)?|years?|days?|hours?|min")
_BLANKS = frozenset(GAPS + VALUE_GAPS)
_ROWS_EXAMINED = 100


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date rather than a word."""
    return _VALUE.fullmatch(cell.strip()) is not None


def usual_width(rows: list[Row]) -> int:
    """The most common number of fields in the later rows, which no title can reach."""
    widths = Counter(len(row) for row in rows[len(rows) // 2 :] if row)
    return max(widths, key=lambda width: (widths[width], width), default=0)


@dataclass
class Layout:
    """The table's place."""

    columns: dict[str, int]  # Each name's field. The other fields must stay empty.
    width: int
    start: int  # The first row of data.
    header: Row | None
    notes: list[str] = field(default_factory=list)


class _Sample:
    """The first rows that are not blank, and which columns hold values rather than words."""

    def __init__(self, rows: list[Row]) -> None:
        filled = (index for index, row in enumerate(rows) if any(map(str.strip, row)))
        self.places = [index for index, _ in zip(filled, range(_ROWS_EXAMINED), strict=False)]
        self.rows = [[cell.strip() for cell in rows[index]] for index in self.places]
        self.width = usual_width(self.rows)
        later = [row for row in self.rows[len(self.rows) // 2 :] if len(row) == self.width][:20]
        cells = ([cell for cell in column if cell.lower() not in _BLANKS] for column in zip(*later, strict=True))
        self.typed = {c for c, column in enumerate(cells) if column and 2 * sum(map(is_value, column)) >= len(column)}

    def split(self, row: Row) -> tuple[list[str], list[str]]:
        """The row's values and its words, in the columns that should hold values."""
        cells = [cell for c, cell in enumerate(row) if c in self.typed and cell.lower() not in _BLANKS]
        return [cell for cell in cells if is_value(cell)], [cell for cell in cells if not is_value(cell)]

    def is_title(self, row: Row) -> bool:
        filled = sum(map(bool, row))
        if len(row) < self.width:
            return row[0].startswith("#") or (filled == 1 and not is_value("".join(row)))
        return filled == 1 and self.width > 2 and bool(self.split(row)[1])

    def has_numbered_names(self, row: Row) -> bool:
        """Whether the values run as names do (0, 1, 2 or 2023, 2024, or wavelengths), as in no other row."""
        values, words = self.split(row)
        if not _counts_up(values):
            return False
        is_telling = words or len(values) > 4 or values[:3] == ["0", "1", "2"] or 1900 <= float(values[0]) <= 2100
        return bool(is_telling) and sum(_counts_up(self.split(other)[0]) for other in self.rows) == 1

    def header(self, like: Precedent | None, is_certain: bool) -> int | None:
        """The header's place in `rows`, if there is one."""
        if like and like.has_header:
            known = set(map(name_key, like.names))
            for index, row in enumerate(self.rows[:20]):
                if 2 * len(known.intersection(map(name_key, row))) > max(min(len(known), len(row)), self.width / 2):
                    return index
        if not self.typed:
            return self._header_among_words(is_certain, like)
        candidates = []
        for index, row in enumerate(self.rows):
            values, words = self.split(row)
            filled = sum(map(bool, row))
            is_named = len(words) >= max(1, len(values)) or (len(self.rows) > 1 and self.has_numbered_names(row))
            if is_named and 2 * filled >= self.width and not self.is_title(row):
                candidates.append(index)
            elif values and len(row) >= self.width and (filled > 2 or filled == self.width):
                break
        if not candidates and is_certain:
            return self.first_untitled()
        return max(candidates, key=lambda index: len(set(self.rows[index]) - {""}), default=None)

    def first_untitled(self) -> int:
        return next((index for index, row in enumerate(self.rows) if not self.is_title(row)), 0)

    def _header_among_words(self, is_certain: bool, like: Precedent | None) -> int | None:
        """In a table of words, names are the cells that their column does not repeat."""
        full = (i for i, row in enumerate(self.rows) if sum(map(bool, row)) >= max(min(2, self.width), self.width / 2))
        index = next(full, 0)
        first, below = self.rows[index], self.rows[index + 1 :]
        repeated = any(row != first and any(a and a == b for a, b in zip(first, row, strict=False)) for row in below)
        return index if is_certain or not (repeated or (like and not like.has_header)) else None

    def is_units(self, row: Row) -> bool:
        cells = {c: cell for c, cell in enumerate(row) if cell}
        bracketed = [bool(_BRACKETED.fullmatch(cell)) and not is_value(cell) for cell in cells.values()]
        if all(bracketed) and self.typed:
            return True
        is_unit = [c in self.typed and cell.lower() not in GAPS and not is_value(cell) for c, cell in cells.items()]
        return all(is_unit) and (len(cells) > 1 or bool(_UNIT.fullmatch("".join(cells.values()))))


def _counts_up(cells: list[str]) -> bool:
    try:
        numbers = [float(cell) for cell in cells]
    except ValueError:
        return False
    steps = {b - a for a, b in pairwise(numbers)}
    return steps == {1} or (len(numbers) > 7 and (min(steps) > 0 or max(steps) < 0))


def find_layout(rows: list[Row], name: str, *, header: bool | None, is_placed: bool, like: Precedent | None) -> Layout:
    """Find the table. If the user skipped rows (`is_placed`), it starts in the first one."""
    sample = _Sample(rows)
    if not sample.rows:
        raise InputError(f"{name} is empty.")
    check_width(sample.width, name)
    found = None if header is False else sample.header(like, bool(header))
    top = 0 if is_placed else sample.first_untitled() if found is None else found
    notes = []
    if top:
        title = quoted(" ".join(sample.rows[0]).strip())
        notes.append(f"Skipped {sample.places[top]} rows above the table in {name}, starting with {title}.")
    if found is None:
        layout = Layout({}, sample.width, sample.places[top], None, notes)
        layout.columns = _number_columns(sample.rows[top:], sample.width, like, name, header is False)
        notes.append(f"{name} has no header, so its columns go by position, from 0.")
        return layout
    names, body = sample.rows[top], sample.rows[top + 1 :]
    if names[0] == "#" and len(names) == usual_width(body) + 1:  # numpy.savetxt, with spaces as separators.
        names = names[1:]
    layout = Layout({}, _fields_per_row(names, body), sample.places[top] + 1, rows[sample.places[top]], notes)
    if header is None and sample.has_numbered_names(names):
        notes.append(f"Took the numbers in the first row of {name} as names; --no-header makes them data.")
    if len(body) > 1 and sample.is_units(body[0]):
        layout.start = sample.places[top + 1] + 1
        notes.append(f"Skipped the row of units below the header in {name}: {quoted(' '.join(body[0]).strip())}.")
    layout.columns = _name_columns(names, body, layout)
    if like and not like.has_header and not set(like.names) & set(layout.columns):
        layout.columns = _as_in_training(list(layout.columns.values()), like) or layout.columns
    return layout


def _fields_per_row(names: Row, body: list[Row]) -> int:
    """The header's length, unless only it or only the rows end with a spare separator."""
    width = usual_width(body) or len(names)
    spare = [names[width:], *(row[len(names) :] for row in body if len(row) == width)]
    return len(names) if any(map(any, spare)) else width


def _used_fields(rows: list[Row], width: int) -> list[int]:
    """The fields without the empty margins that spreadsheets leave on either side."""
    used = {c for row in rows if len(row) >= width - 1 for c, cell in enumerate(row[:width]) if cell}
    return list(range(min(used, default=0), max(used, default=0) + 1))


def _name_columns(names: Row, body: list[Row], layout: Layout) -> dict[str, int]:
    cells = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in names] + [""] * layout.width
    cells[0] = cells[0].removeprefix("# ") if not cells[0].startswith("# of") else cells[0]
    columns: dict[str, int] = {}
    taken, copies = set(cells), Counter[str]()
    for place, position in enumerate(_used_fields([names, *body], layout.width)):
        name = written = cells[position] or f"unnamed{place}"
        while name in columns or (name in taken and name != cells[position]):
            copies[written] += 1
            name = f"{written}_{copies[written] + 1}"
        if name != written and copies[written] == 1:
            layout.notes.append(f"Several columns are called {quoted(written)}; the second is now {quoted(name)}.")
        columns[name] = position
    return columns


def _number_columns(rows: list[Row], width: int, like: Precedent | None, name: str, is_stated: bool) -> dict[str, int]:
    fields = _used_fields(rows, width)
    if like is None:
        return {f"column{place}": position for place, position in enumerate(fields)}
    if like.has_header and not is_stated:
        raise InputError(
            f"{name} has no header that names the training file's columns. Add one, or give --no-header "
            "if its columns are in the same order."
        )
    if columns := _as_in_training(list(range(width)), like, fields):
        return columns
    raise InputError(
        f"{name} has {len(fields)} columns and no header, but the training file had {len(like.names)}. "
        "It needs the same columns, with or without the target."
    )


def _as_in_training(fields: list[int], like: Precedent, used: list[int] | None = None) -> dict[str, int] | None:
    features = [name for name in like.names if name != like.target]
    for positions in (fields, used or fields):
        for names in (like.names, features):
            if len(names) == len(positions):
                return dict(zip(names, positions, strict=True))
    return None
