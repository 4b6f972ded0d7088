"""Whether a column holds numbers or dates, and how they are written. Stray cells are refused, not hidden."""

from typing import Any

import numpy as np

from schuss.errors import InputError
from schuss.tables.arrow import matches
from schuss.tables.cells import VALUE_GAPS, among, quoted
from schuss.tables.dates import NEEDS_ORDER, ORDERS, parse_dates
from schuss.tables.numbers import is_scale, parse_numbers
from schuss.tables.profile import MARKS, Example, Profile, Reading

MANY_VALUES = 20
_AROUND_CLOCK = r"(?:[-+\d\s:.,/]|[a-zA-Z]{1,4}\b)*"
_LOOKALIKES = {
    "numbers": r"""^[<>≤≥~≈='" ]*[-+]?\d+(?:[.,]\d+)?(?:D[-+]\d+)?['"*+?]*$""",
    "dates or durations": rf"^{_AROUND_CLOCK}\d:[0-5]\d\b{_AROUND_CLOCK}$",
}


def type_option(name: str, kind: str) -> str:
    """How to set a column's type, in both interfaces."""
    return f"--column-type {quoted(f'{name}={kind}')} (in Python, column_types={{{quoted(name)}: {kind!r}}})"


def infinity_error(name: str, row: int) -> InputError:
    """The refusal of an infinite number."""
    return InputError(f"Row {row} of column {quoted(name)} is infinite. Correct the cell or leave it empty.")


class Readable:
    """The cells of a column that one decimal mark and unit, or one date order, can read."""

    def __init__(self, profile: Profile, way: str, unit: str = "") -> None:
        self.profile, self.way, self.unit = profile, way, unit
        found = {key[1]: reading for key, reading in profile.readings.items() if key[0] == way}
        read = [found.pop(key) for key in {"", unit} if key in found]
        self.cells = sum(reading.cells for reading in read)
        self.mean = sum(reading.total for reading in read) / max(1, self.cells)
        self.calendar: Any = sum(reading.calendar for reading in read)
        self.others: dict[str | None, Reading] = found
        self.strays = profile.filled - profile.vague - self.cells

    def first_stray(self) -> Example:
        return min((reading.first for reading in self.others.values()), default=(1, "a value of another type"))

    def is_column_type(self) -> bool:
        """Whether the column holds such values, apart from slips; if not, it is a category or text."""
        profile = self.profile
        if not self.cells:
            return False
        if not self.strays or profile.typed:
            return True
        if self.strays > self.cells:
            return False
        levels = profile.levels.where(~among(profile.levels.values, VALUE_GAPS))
        if self.way in MARKS:
            numbers, units = parse_numbers(levels.values, self.way)
            read = ~np.isnan(numbers) & (among(units, ("",)) | bool(self.unit))
        else:
            read = ~np.isnan(parse_dates(levels.values, self.way))
        words = levels.counts[~read]
        if len(words) > max(3, read.sum() / 10):  # Codes such as 113803 and PC 17599.
            return bool(self.strays <= self.cells / 20)
        # A few numbers and a word that is no slip, such as 0, 1, 2, 3+, are levels.
        is_level = len(words) and words.max() >= max(3, profile.filled / 100)
        return bool(read.sum() > MANY_VALUES or not is_level)

    def stray_message(self, name: str) -> str:
        """What the column holds and which cell does not fit."""
        row, value = self.first_stray()
        held = "dates" if self.way in ORDERS else f"numbers in {self.unit}" if self.unit else "numbers"
        more = f" ({self.strays:,} cells do not fit)" if self.strays > 1 else ""
        return f"Column {quoted(name)} holds {held}, but row {row} has {quoted(value)}{more}."


def best_numbers(profile: Profile) -> Readable:
    """The decimal mark and unit that read the most cells; between equals, the point."""
    candidates = [Readable(profile, mark) for mark in MARKS]
    for (way, unit), reading in sorted(profile.readings.items(), key=str):
        if unit and (not unit[-1].isalpha() or _is_unit(profile, reading)):
            candidates.append(Readable(profile, way, unit))
    return max(candidates, key=lambda readable: (readable.cells, readable.way == "."))


def _is_unit(profile: Profile, reading: Reading) -> bool:
    """Letters in a few cells are slips (12a); after a few repeated numbers they make labels (4G, 5G)."""
    are_labels = 0 < len(profile.levels) <= min(MANY_VALUES / 2, profile.filled / 3)
    return reading.cells >= (profile.filled - profile.vague) / 2 and not are_labels


def mixes_units(profile: Profile) -> list[str]:
    """The units of a column of many measurements, such as 5 kg and 300 g, if it has several."""
    by_unit = {unit: reading.cells for (way, unit), reading in profile.readings.items() if way == "." and unit}
    if by_unit and all(map(is_scale, by_unit)) and (bare := profile.readings.get((".", ""))):
        by_unit["none"] = bare.cells
    is_measured = sum(by_unit.values()) >= 0.9 * profile.filled and len(profile.levels) > MANY_VALUES
    return sorted(by_unit) if is_measured and len(by_unit) > 1 else []


def lookalike(profile: Profile) -> tuple[str, str] | None:
    """What a column of many unreadable values seems to hold, with an example. As labels they would be lost."""
    levels = profile.levels
    for kind, pattern in _LOOKALIKES.items() if len(levels) > MANY_VALUES else ():
        if not matches(levels.values[:1000], pattern).any():  # Spares a search of every identifier.
            continue
        found = matches(levels.values, pattern)
        if levels.counts[found].sum() >= 0.9 * (profile.filled - profile.vague):
            numbers = parse_numbers(levels.values, best_numbers(profile).way)[0]
            unread = found & np.isnan(numbers) & np.isnan(parse_dates(levels.values, ORDERS[0]))
            if levels.counts[unread].sum() > levels.counts[~found].sum():
                return kind, levels.values[int(unread.argmax())].as_py()
    return None


def date_orders(profile: Profile) -> list[str]:
    """The orders that read the most cells. None if the dates need no order, and both if it is ambiguous."""
    cells = {order: Readable(profile, order).cells for order in ORDERS}
    best = [order for order in ORDERS if cells[order] == max(cells.values())]
    return best if len(best) == 1 or ambiguous_date(profile) else []


def ambiguous_date(profile: Profile) -> str | None:
    """A cell that the two orders read as different dates."""
    values = profile.levels.where(matches(profile.levels.values, NEEDS_ORDER)).values
    differing = np.abs(parse_dates(values, ORDERS[0]) - parse_dates(values, ORDERS[1])) > 0
    return str(values[int(differing.argmax())].as_py()) if differing.any() else None
