"""How each kind of column becomes features. Saved models hold these, so their meaning cannot change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schuss.errors import InputError
from schuss.tables.arrow import Array, is_moment, is_number, subset, texts, to_floats, to_numpy
from schuss.tables.cells import VALUE_GAPS, Cells, Rows, among, fold, quoted, row_number
from schuss.tables.dates import CALENDAR, DAY, ORDERS, calendar_positions, parse_in_each_order
from schuss.tables.numbers import is_scale, parse_numbers
from schuss.tables.words import split_words, spread


class Entries(NamedTuple):
    """The non-zero features of a column."""

    rows: NDArray[np.integer]
    features: NDArray[np.integer]
    values: NDArray[np.float64] | float = 1.0


@dataclass(frozen=True)
class Spelling:
    """How a number column is written when it comes as text."""

    decimal: str = "."
    unit: str = ""
    lenient: bool = False  # Whether unreadable cells are gaps rather than errors.

    def read(self, column: Array, name: str, rows: Rows) -> NDArray[np.float64]:
        """The column's numbers, with NaN for gaps."""
        if is_number(column.type):
            numbers = to_numpy(to_floats(column))
            if is_scale(self.unit):
                self._refuse_bare(numbers, name, rows)
            return numbers
        cells = Cells(column)
        numbers, units = parse_numbers(cells.values, self.decimal)
        if is_scale(self.unit):
            self._refuse_bare(np.where(among(units, ("",)), numbers, 0)[cells.codes], name, rows)
        numbers[~among(units, ("", self.unit.encode().lower().decode()))] = np.nan
        if not self.lenient:
            _refuse_unread(cells, numbers, name, rows, f"a number in {self.unit}" if self.unit else "a number")
        return numbers[cells.codes]

    def _refuse_bare(self, numbers: NDArray[np.float64], name: str, rows: Rows) -> None:
        for spot in np.flatnonzero(np.abs(numbers) > 0):
            raise InputError(
                f"Column {quoted(name)} holds numbers in {quoted(self.unit)}, but row {row_number(rows, spot)} has "
                f"a bare {numbers[spot]:g}, which could be on another scale. Write all of them in one way."
            )


def _unread(cells: Cells, values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.isnan(values) & ~cells.gaps & ~among(cells.values, VALUE_GAPS)


def _refuse_unread(cells: Cells, values: NDArray[np.float64], name: str, rows: Rows, expected: str) -> None:
    if (unread := _unread(cells, values)).any():
        row, value = cells.first(unread, rows)
        raise InputError(
            f"Row {row} of column {quoted(name)} has {quoted(value)}, which is not {expected}. "
            "Correct the cell or leave it empty."
        )


class Lookup:
    """Finds strings among levels: as written, else in another spelling."""

    def __init__(self, levels: Sequence[str]) -> None:
        self.exact = {level: position for position, level in enumerate(levels)}

    @cached_property
    def folded(self) -> dict[str, int]:
        pairs = list(zip(fold(texts(self.exact)).to_pylist(), self.exact.values(), strict=True))
        return dict(reversed(pairs))

    def find(self, values: Array) -> NDArray[np.intp]:
        """Each tidy string's position, or -1."""
        found = _positions(self.exact, values)
        if (absent := found < 0).any():
            found[absent] = _positions(self.folded, fold(subset(values, absent)))
        return found


def _positions(known: dict[str, int], values: Array) -> NDArray[np.intp]:
    return np.array([known.get(value, -1) for value in values.to_pylist()], np.intp)


@dataclass(frozen=True)
class Category:
    """One indicator for each level, and one for gaps if training had any."""

    name: str
    levels: tuple[str, ...]
    has_gaps: bool

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels] + [f"{self.name} is missing"] * self.has_gaps

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.levels)

    def encode(self, column: Array, rows: Rows) -> list[Entries]:
        cells = Cells(column)
        found = self._lookup.find(cells.values)
        found[cells.gaps] = len(self.levels) if self.has_gaps else -1
        features = found[cells.codes]
        known = np.flatnonzero(features >= 0)
        return [Entries(known, features[known])]


@dataclass(frozen=True)
class Text:
    """One indicator for each word, and one for gaps if training had any."""

    name: str
    words: tuple[str, ...]
    has_gaps: bool

    def feature_names(self) -> list[str]:
        return [f"{self.name} has {word}" for word in self.words] + [f"{self.name} is missing"] * self.has_gaps

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self.words)}

    def encode(self, column: Array, rows: Rows) -> list[Entries]:
        cells = Cells(column)
        words, strings, codes = split_words(cells.values)
        features = _positions(self._positions, words)[codes]
        known = (features >= 0) & ~cells.gaps[strings]
        owners, items = spread(np.bincount(strings[known], minlength=len(cells.values)), cells.codes)
        gaps = np.flatnonzero(cells.gaps[cells.codes] & self.has_gaps)
        return [Entries(owners, features[known][items]), Entries(gaps, np.full(len(gaps), len(self.words)))]


@dataclass(frozen=True)
class Date:
    """Days since `origin`, indicators for some months, weekdays and hours, and one for gaps."""

    name: str
    origin: float  # Seconds since 1970: the training mean, so a gap is imputed with zero days.
    calendar: tuple[str, ...]
    has_gaps: bool
    order: str | None = None  # How training wrote 01/02/2024, if it did.
    lenient: bool = False

    def feature_names(self) -> list[str]:
        indicators = [f"{self.name}={entry}" for entry in self.calendar]
        return [f"{self.name} (days)", *indicators] + [f"{self.name} is missing"] * self.has_gaps

    def encode(self, column: Array, rows: Rows) -> list[Entries]:
        seconds = to_numpy(to_floats(column)) if is_moment(column.type) else self._read(Cells(column), rows)
        known, gaps = np.flatnonzero(~np.isnan(seconds)), np.flatnonzero(np.isnan(seconds) & self.has_gaps)
        features = np.zeros(len(CALENDAR), np.intp)
        features[[CALENDAR.index(entry) for entry in self.calendar]] = 1 + np.arange(len(self.calendar))
        entries = [Entries(known, np.zeros_like(known), (seconds[known] - self.origin) / DAY)]
        for part in features[calendar_positions(seconds[known])].T:
            entries.append(Entries(known[part > 0], part[part > 0]))
        return [*entries, Entries(gaps, np.full(len(gaps), 1 + len(self.calendar)))]

    def _read(self, cells: Cells, rows: Rows) -> NDArray[np.float64]:
        """Use the order that reads more cells; between equals, the one of the training data."""
        by_order = parse_in_each_order(cells.values)
        unread = {order: int(_unread(cells, seconds).sum()) for order, seconds in by_order.items()}
        best = min(ORDERS, key=lambda order: (unread[order], order != self.order))
        if not self.lenient:
            _refuse_unread(cells, by_order[best], self.name, rows, "a date")
        differing = np.abs(by_order[ORDERS[0]] - by_order[ORDERS[1]]) > 0
        if self.order is None and len(set(unread.values())) == 1 and differing.any():
            row, value = cells.first(differing, rows)
            raise InputError(
                f"Row {row} of column {quoted(self.name)} has {quoted(value)}, which could have the day "
                "or the month first. Write the year first, or give --date-order day-first or month-first."
            )
        return by_order[best][cells.codes]


Column = Category | Text | Date
