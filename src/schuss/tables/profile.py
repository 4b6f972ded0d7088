"""What one column holds, in a form that adds up over batches."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schuss.tables.arrow import (
    Array,
    factorise,
    is_moment,
    is_number,
    matches,
    subset,
    to_floats,
    to_numpy,
)
from schuss.tables.cells import VALUE_GAPS, Cells, Rows, among, row_number
from schuss.tables.dates import CALENDAR, ORDERS, calendar_positions, parse_in_each_order
from schuss.tables.numbers import parse_numbers
from schuss.tables.tally import Tally
from schuss.tables.words import UNSPACED, split_words, word_counts

MARKS = (".", ",")
LONGEST_LEVEL = 250  # Bytes. Longer cells count only through their words.
_UNITS_TRACKED = 8
_NUMBER_LIST = r"^\[[\s\[]*[-+.]*\d([-+.,\d\seE\[\]]|(?i:nan|none|null))*\]$"

Example = tuple[int, str]  # A row's number and its cell.
Way = tuple[str, str | None]  # A decimal mark or date order, and the unit; None for the unreadable cells.


class Reading(NamedTuple):
    """The cells that can be read in one way."""

    cells: int
    total: float
    first: Example
    calendar: Any = 0  # For dates, the rows in each entry of CALENDAR.

    def merge(self, other: "Reading") -> "Reading":
        first = min(self.first, other.first)
        return Reading(self.cells + other.cells, self.total + other.total, first, self.calendar + other.calendar)


@dataclass
class Profile:
    """Counts that decide a column's type. Each field is a sum over rows."""

    filled: int = 0
    vague: int = 0  # Filled cells such as "unknown", which are gaps if the column holds numbers or dates.
    typed: int = 0  # Filled cells that arrived as numbers or dates and whose text is not counted.
    categorical: int = 0  # Filled cells that arrived with a categorical type.
    lists: int = 0  # Cells such as [0.5, 2].
    whole: int = 0  # Cells with a whole number; exact only if that is all of them.
    squares: float = 0.0  # The sum of their squares.
    word_count: float = 0.0
    levels: Tally = field(default_factory=Tally)
    words: Tally = field(default_factory=Tally)  # Of phrases and long cells; `levels` has the rest.
    readings: dict[Way, Reading] = field(default_factory=dict)
    infinite: list[Example] = field(default_factory=list)
    extremes: list[float] = field(default_factory=list)  # Of the numbers; typed batches without gaps add none.

    def merge(self, other: "Profile") -> "Profile":
        """The profile of both sets of rows."""
        readings = dict(self.readings)
        for way, reading in other.readings.items():
            if way in readings:
                readings[way] = readings[way].merge(reading)
            elif len(readings) < 8 * _UNITS_TRACKED or not way[1]:
                readings[way] = reading
        summed = (part.name for part in fields(self) if part.name != "readings")
        both = Profile(**{name: getattr(self, name) + getattr(other, name) for name in summed}, readings=readings)
        both.infinite = sorted(both.infinite)[:1]
        both.extremes = _extremes(np.array(both.extremes))
        return both

    def all_words(self) -> Tally:
        """The rows that contain each word."""
        single = self.levels.where(~_is_phrase(self.levels.values))
        return self.words + _count_words(single.values, single.counts)


def profile_column(column: Array, rows: Rows = 1, *, count_levels: bool = False) -> Profile:
    """Profile one batch. Typed numbers and dates have their levels counted only if that is asked for."""
    if is_moment(column.type) and not count_levels:
        return _profile_moments(to_numpy(to_floats(column)), rows)
    if is_number(column.type):
        profile = _profile_numbers(to_floats(column), rows)
        if count_levels:
            cells = Cells(column)
            profile.levels, profile.typed = Tally.of(cells.values, cells.counts() * ~cells.gaps), 0
        return profile
    profile = _profile_cells(Cells(column), rows)
    profile.categorical = profile.filled if pa.types.is_dictionary(column.type) else 0
    return profile


def _profile_numbers(column: Array, rows: Rows) -> Profile:
    count, total = len(column) - column.null_count, pc.sum(column).as_py() or 0.0
    profile = Profile()
    if not np.isfinite(total):
        values = to_numpy(column)
        count, total = int((~np.isnan(values)).sum()), float(values[np.isfinite(values)].sum())
        spots = np.flatnonzero(np.isinf(values))[:1]
        profile.infinite = [(row_number(rows, spot), str(values[spot])) for spot in spots]
    if count:
        profile.filled = profile.typed = count
        first = (row_number(rows, 0), "a number")
        profile.readings = {(mark, ""): Reading(count, total, first) for mark in MARKS}
    if count < len(column):
        profile.extremes = _extremes(to_numpy(column))
    elif not profile.infinite and total.is_integer():
        values = to_numpy(column)
        if (values == np.floor(values)).all():
            profile.whole, profile.squares = count, _sum_of_products(values, values)
    return profile


def _extremes(values: NDArray[np.float64]) -> list[float]:
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return [float(low), float(high)] if low <= high else []


def _sum_of_products(left: NDArray[Any], right: NDArray[Any]) -> float:
    return float(np.einsum("i,i", left, right))  # Unlike BLAS, it neither warns nor wakes threads.


def _profile_moments(seconds: NDArray[np.float64], rows: Rows) -> Profile:
    known = seconds[~np.isnan(seconds)]
    if not len(known):
        return Profile()
    reading = _date_reading(known, np.ones(len(known)), (row_number(rows, 0), "a date"))
    return Profile(len(known), typed=len(known), readings={(order, ""): reading for order in ORDERS})


def _date_reading(seconds: NDArray[np.float64], counts: NDArray[Any], first: Example) -> Reading:
    calendar = np.bincount(calendar_positions(seconds).ravel(), np.repeat(counts, 3), len(CALENDAR))
    return Reading(int(counts.sum()), _sum_of_products(seconds, counts), first, calendar)


def _profile_cells(cells: Cells, rows: Rows) -> Profile:
    values, counts = cells.values, cells.counts() * ~cells.gaps
    vague = among(values, VALUE_GAPS)
    short = to_numpy(pc.binary_length(values)) <= LONGEST_LEVEL
    phrases = ~short | _is_phrase(values)
    profile = Profile(
        filled=int(counts.sum()),
        vague=int(counts[vague].sum()),
        lists=_count_lists(values, counts),
        word_count=_sum_of_products(word_counts(values), counts),
        levels=Tally.of(subset(values, short), counts[short]),
        words=_count_words(subset(values, phrases), counts[phrases]),
    )
    counts[vague] = 0
    _read_numbers(profile, cells, counts, rows)
    _read_dates(profile, cells, counts, rows)
    return profile


def _count_lists(values: Array, counts: NDArray[np.intp]) -> int:
    opened = to_numpy(pc.starts_with(values, "["))  # Far quicker than the pattern.
    return int(counts[opened][matches(subset(values, opened), _NUMBER_LIST)].sum())


def _read_numbers(profile: Profile, cells: Cells, counts: NDArray[np.intp], rows: Rows) -> None:
    for mark in MARKS:
        if mark == "." or matches(cells.values, r"\d[.,]|[.,]\d").any():
            numbers, units = parse_numbers(cells.values, mark)
            names, codes = factorise(units)
        readable = ~np.isnan(numbers) & (counts > 0)
        finite = np.where(np.isfinite(numbers), numbers, 0)
        unread = counts > 0
        sizes = np.bincount(codes, counts * readable)
        for code in np.argsort(-sizes, kind="stable")[: min(_UNITS_TRACKED, np.count_nonzero(sizes))]:
            chosen = readable & (codes == code)
            total = _sum_of_products(finite, counts * chosen)
            profile.readings[mark, names[code].as_py()] = Reading(int(sizes[code]), total, cells.first(chosen, rows))
            unread &= ~chosen
        if unread.any():
            profile.readings[mark, None] = Reading(int(counts[unread].sum()), 0.0, cells.first(unread, rows))
        if mark == ".":
            profile.whole = int(counts[readable & (finite == np.floor(finite))].sum())
            profile.extremes = _extremes(numbers[readable])
            profile.squares = float(np.einsum("i,i,i", finite, finite, counts))
            profile.infinite = [cells.first(np.isinf(numbers), rows)] if np.isinf(numbers).any() else []


def _read_dates(profile: Profile, cells: Cells, counts: NDArray[np.intp], rows: Rows) -> None:
    for order, seconds in parse_in_each_order(cells.values).items():
        read, unread = ~np.isnan(seconds), np.isnan(seconds) & (counts > 0)
        if read.any():
            profile.readings[order, ""] = _date_reading(seconds[read], counts[read], cells.first(read, rows))
        if unread.any():
            profile.readings[order, None] = Reading(int(counts[unread].sum()), 0.0, cells.first(unread, rows))


def _is_phrase(values: Array) -> NDArray[np.bool_]:
    # Timestamps have a space too, and splitting a million of them would be wasted work.
    return matches(values, rf"\s\PN|\PN\s|{UNSPACED}")


def _count_words(values: Array, counts: NDArray[Any]) -> Tally:
    words, strings, codes = split_words(values)
    return Tally.of(words, np.bincount(codes, counts[strings], len(words)))
